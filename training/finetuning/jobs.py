"""Which queries each neural model is tuned on, and against which documents."""

from collections.abc import Sequence
from pathlib import Path

from ltr.catalog.documents import ID
from ltr.errors import InputError
from ltr.features.model.tuned import BLIND_TO_HALF, CROSS_ENCODER, LEARNT_BY_BOTH_SIDES, QUERY_ENCODER, half_of
from ltr.index.document_text import titles_and_bodies, whole_text
from ltr.index.interface import Index
from ltr.neural.cache import prepare
from ltr.neural.encoder import Encoder
from ltr.neural.network import NetworkManifest
from ltr.neural.pinning import TUNED_ENCODER, load_identified
from ltr.neural.tuning_job import TuningJob, run_tuning
from ltr.runtime.arrays import Floats
from ltr.runtime.progress import note
from ltr.settings import Part
from ltr.training.data.dataset import Dataset
from ltr.training.finetuning.examples import LabelledQuery

MOST_NEGATIVES = 100_000  # documents drawn from the catalog, beside the relevant ones, for a query encoder's softmax
TEXT_CHARACTERS = 700  # about the 160 tokens that the cross-encoder reads when serving


def tune_part(
    part: Part, queries: Sequence[LabelledQuery], data: Dataset, root: Path, folder: Path, seconds: float
) -> tuple[list[str], dict[str, float]]:
    """Prepares the tuned models in `folder`, and returns the run's notes and metrics."""
    retriever = data.cascade.retriever
    index = retriever.index.reader()
    by_model = _shared_out(part, queries, data)
    if not all(by_model.values()):
        raise InputError("No query is left to tune on: recall finds none of the relevant documents. Check the ids.")
    ids = sorted({doc_id for query in queries for doc_id in query.relevant})
    if part == "query":
        others = index.sample(MOST_NEGATIVES, data.splits.seed)[ID].to_list()
    else:
        others = sorted({doc_id for query in queries for doc_id in query.recalled})
    ids = list(dict.fromkeys(ids + others))
    number_of = {doc_id: number for number, doc_id in enumerate(ids)}

    encoder = index.signature.encoder
    if part == "cross-encoder":
        stock = NetworkManifest.read(prepare(data.cascade.settings.models.cross_encoder, "cross-encoder", root))
    else:
        assert encoder
        stock = load_identified(encoder.stock, "encoder", root).manifest
    example_of = LabelledQuery.reranking_example if part == "cross-encoder" else LabelledQuery.example
    job = TuningJob(
        part=part,
        stock=stock,
        query_prefix=encoder.query_prefix if encoder else "",
        document_prefix=encoder.document_prefix if encoder else "",
        examples={name: [example_of(query, number_of) for query in own] for name, own in by_model.items()},
        averaged_as=QUERY_ENCODER if part == "query" else None,
        texts=[] if part == "query" else _texts(index, ids),
        seconds=seconds,
        seed=data.splits.seed,
    )
    count = sum(map(len, by_model.values()))
    note(f"Tuning {stock.name} on {count:,} queries, on the device {job.device}")
    vectors = _first_passages(index, retriever.encoder, ids) if part == "query" and retriever.encoder else None
    outcome = run_tuning(job, folder, vectors)
    notes = [f"tuned {stock.name} on {count:,} of the {len(queries):,} queries with a click or a relevant grade"]
    if part == "query" and len(ids) < len(index):
        notes.append(f"its negatives were {len(ids):,} of the {len(index):,} documents")
    if outcome.steps < outcome.planned_steps:
        notes.append(f"time ran out after {outcome.steps:,} of {outcome.planned_steps:,} steps; see --minutes")
    metrics = {
        "queries": count,
        "steps": outcome.steps,
        "first_loss": outcome.first_loss,
        "last_loss": outcome.last_loss,
    }
    return notes, {f"finetune/{name}": float(value) for name, value in metrics.items()}


def _shared_out(part: Part, queries: Sequence[LabelledQuery], data: Dataset) -> dict[str, list[LabelledQuery]]:
    """The trees and the gate need queries that a model has not learnt."""
    if part == "query":
        return {
            name: [each for each in queries if half_of(each.text) != half] for half, name in enumerate(BLIND_TO_HALF)
        }
    if part == "both":
        return {TUNED_ENCODER: [each for each in queries if half_of(each.text) == LEARNT_BY_BOTH_SIDES]}
    held_out = {query.key for query in data.judgments.to_learn if data.splits.gate_fold(query.key) == 0}
    rerankable = [each for each in queries if not each.relevant.keys().isdisjoint(each.recalled)]
    return {CROSS_ENCODER: [each for each in rerankable if each.keys.isdisjoint(held_out)]}


def _texts(index: Index, ids: list[str]) -> list[str]:
    return [whole_text(*each)[:TEXT_CHARACTERS] for each in titles_and_bodies(index.documents(ids), index.signature)]


def _first_passages(index: Index, encoder: Encoder, ids: list[str]) -> Floats:
    return index.similarities(ids, encoder.encode_query("")).vectors
