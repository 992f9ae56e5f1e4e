"""`ltr evaluate`: judgments, probes or both, on the cascade that serves."""

from pathlib import Path

import polars as pl

from ltr.errors import InputError
from ltr.features.events.ingest.formats.judgments import read_judgments
from ltr.features.events.log import EventLog, by_query_key
from ltr.features.model.model import Model
from ltr.ranking.cascade import Cascade
from ltr.training.data.judged import JudgedQuery, judged_queries, judgments_version
from ltr.training.evaluation.probes import draw_probes, run_probes
from ltr.training.evaluation.report import Report
from ltr.training.evaluation.rule_costs import rule_costs
from ltr.training.evaluation.runs import available_rankers, run_rankers, traffic_bands
from ltr.training.evaluation.summary import summarise
from ltr.workspace import Workspace


def evaluate(
    workspace: Workspace,
    cascade: Cascade,
    file: Path | None,
    *,
    probes_only: bool,
    cross_encoder_queries: int,
    queries_file: Path | None = None,
) -> Report:
    """Without a `file`, the golden judgments are used."""
    index, events = cascade.retriever.index, EventLog(workspace.events)
    notes = [*cascade.problems, *([] if cascade.trained.scorer else [cascade.trained.no_scorer])]
    if probes_only and file is None:
        return Report(
            index=index.version,
            model=cascade.trained.model,
            notes=notes,
            probes=run_probes(cascade, draw_probes(index)),
        )

    if file:
        read = read_judgments(file, workspace.settings, queries_file)
        judgments = by_query_key(read.rows)
        notes += [f"skipped {count:,} rows of {file.name}: {reason}" for reason, count in read.skipped.counts.items()]
    else:
        judgments = events.judgments(golden=True)
    if not (queries := judged_queries(judgments)):
        raise InputError(
            f"{file} has no grade above 0."
            if file
            else "Name a judgments file, or add one with `ltr ingest --judgments FILE --golden`, or use --probes."
        )
    notes += _cautions(workspace, cascade, judgments, queries)
    rankers = available_rankers(cascade, cross_encoder=cross_encoder_queries > 0)
    bands = traffic_bands(events.searches())
    return Report(
        index=index.version,
        model=cascade.trained.model,
        judgments=file.name if file else "golden judgments",
        judgments_version=judgments_version(judgments),
        notes=notes,
        summary=summarise(run_rankers(cascade, queries, rankers, bands, cross_encoder_queries)),
        rules=rule_costs(cascade, queries),
        probes=run_probes(cascade, draw_probes(index), "lambdamart" if cascade.trained.scorer else "blend"),
    )


def _cautions(workspace: Workspace, cascade: Cascade, judgments: pl.DataFrame, queries: list[JudgedQuery]) -> list[str]:
    cautions = []
    if unknown := sum(doc_id not in cascade.retriever.index for doc_id in judgments["doc_id"]):
        if unknown == judgments.height:
            raise InputError(
                f"No judged id, such as {judgments['doc_id'][0]!r}, is in the index. Use the catalog's ids."
            )
        cautions.append(f"{unknown:,} judgments name ids that are not in the index, and count as not found")
    if hopeless := judgments["key"].n_unique() - len(queries):
        cautions.append(f"left out {hopeless:,} queries with no relevant document")
    if cascade.trained.model:
        learnt = set(Model.read(workspace.models / cascade.trained.model).sources.judged_keys)
        if seen := sum(query.key in learnt for query in queries):
            cautions.append(
                f"the model learnt from the grades of {seen:,} of these queries, so it will do worse on new ones"
            )
    return cautions
