"""`ltr evaluate`: judgments, probes or both, on the cascade that serves."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from ltr.errors import InputError, LtrError
from ltr.features.events.ingest.formats.judgments import read_judgments
from ltr.features.events.log import EventLog, by_query_key
from ltr.features.lifecycle.models import model_folder
from ltr.features.model.assembly import assemble, cascade_to_learn_on, open_model, with_model
from ltr.features.model.model import Model, ModelManifest
from ltr.files.queries import is_beir, read_queries
from ltr.ranking.cascade import Cascade
from ltr.storage.atomic import staged_file
from ltr.text.query import query_key
from ltr.training.data.judged import JudgedQuery, judged_queries, judgments_version
from ltr.training.evaluation.probes import draw_probes, run_probes
from ltr.training.evaluation.report import Report
from ltr.training.evaluation.rule_costs import rule_costs
from ltr.training.evaluation.runs import available_rankers, run_rankers, traffic_bands
from ltr.training.evaluation.summary import summarise
from ltr.workspace import Workspace


@dataclass(frozen=True)
class Question:
    file: Path | None = None  # of judgments; without one, the golden judgments are used
    queries_file: Path | None = None
    probes_only: bool = False
    cross_encoder_queries: int = 200


class Evaluation(Report):
    report: Path  # the same, as a web page


def evaluate_and_report(workspace: Workspace, question: Question, model: str | None, out: Path | None) -> Evaluation:
    if out and out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out}: the report is a web page, so end its name in .html.")
    report = evaluate(workspace, cascade_of(workspace, model), question)
    path = out or workspace.state / "report.html"
    page = report.html().encode()
    with staged_file(path) as staging:
        staging.write_bytes(page)
    run_id = ModelManifest.read(workspace.models / report.model).run_id if report.model else None
    if run_id:
        from ltr.training.tracking.tracking import Tracker  # MLflow takes seconds to import

        try:
            Tracker(workspace).attach(run_id, {f"evaluations/{report.judgments_version or 'probes'}.html": page})
        except LtrError as error:
            report.notes.append(f"the report was not added to the model's run: {error}")
    return Evaluation(**vars(report), report=path)


def cascade_of(workspace: Workspace, model: str | None) -> Cascade:
    """The live one, or a stored model's. That may have learnt on the staged index."""
    live = assemble(workspace)
    if model is None:
        return live
    stored = open_model(workspace, model_folder(workspace, model).name)
    latest = cascade_to_learn_on(workspace, live)
    fits_latest = not latest.retriever.index.signature.differences_for(stored.manifest.signature)
    return with_model(latest if fits_latest else live, stored)


def evaluate(workspace: Workspace, cascade: Cascade, question: Question) -> Report:
    index = cascade.retriever.index
    events = EventLog(workspace.events)
    file = question.file
    notes = list(cascade.problems)
    if not cascade.trained.scorer:
        notes.append(cascade.trained.no_scorer)
    if question.probes_only and file is None:
        probes = run_probes(cascade, draw_probes(index))
        return Report(index=index.version, model=cascade.trained.model, notes=notes, probes=probes)

    if file:
        read = read_judgments(file, workspace.settings, question.queries_file)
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
    if file and question.queries_file and is_beir(question.queries_file):
        queries = _with_own_documents(queries, read_queries(question.queries_file))
    notes += _cautions(workspace, cascade, judgments, queries)
    rankers = available_rankers(cascade, cross_encoder=question.cross_encoder_queries > 0)
    bands = traffic_bands(events.searches())
    return Report(
        index=index.version,
        model=cascade.trained.model,
        judgments=file.name if file else "golden judgments",
        judgments_version=judgments_version(judgments),
        notes=notes,
        summary=summarise(run_rankers(cascade, queries, rankers, bands, question.cross_encoder_queries), index),
        rules=rule_costs(cascade, queries),
        probes=run_probes(cascade, draw_probes(index), "lambdamart" if cascade.trained.scorer else "blend"),
    )


def _with_own_documents(queries: list[JudgedQuery], texts: Mapping[str, str]) -> list[JudgedQuery]:
    """Unless it is judged relevant, which shows that the two ids are equal only by chance."""
    id_of = {query_key(text): query_id for query_id, text in texts.items()}
    owned = ((query, id_of.get(query.key)) for query in queries)
    return [query if query.grades.get(own or "", 0) > 0 else replace(query, own_document=own) for query, own in owned]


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
