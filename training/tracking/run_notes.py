"""What a training says of its data and its model, in words."""

from ltr.features.model.model import Model
from ltr.features.model.tuned import BLIND_TO_HALF
from ltr.features.registry import Subject
from ltr.training.data.dataset import Dataset
from ltr.training.learners.contenders import SearchTrees

_LEFT_OUT = {
    "unsampled_searches": "searches when labelling, mostly of frequent queries, to stay within training.max_searches",
    "unsampled_queries": "queries when labelling, chosen evenly, to stay within 50,000",
    "uncounted_rare_searches": "searches from the click counters: their queries are too rare to keep",
    "uncounted_click_only_searches": "click-only searches from the click counters: they were not in the sample",
    "uncounted_unusable_searches": "searches from the click counters, by the same rules as from the sample",
    "tuned_queries": "queries from training and from the gate, since the encoder was tuned on them",
    "future_searches": "searches that are dated in the future",
    "browsers_lists": "reranks and searches filtered by id that lacked the admin key; send it, and they will count",
    "bounded_results": "results, so that no one browser steers the ranking; behind a proxy, set FORWARDED_ALLOW_IPS",
    "sorted_searches": "searches that were sorted by a column",
    "similar_lists": "lists of similar documents, which answer no query",
    "bot_searches": "searches by bots",
    "odd_searches": "searches from times when the click rate was far from usual; check the click tracking",
    "repeated_searches": "searches that one visitor had already made five times",
    "unknown_results": "shown results whose ids are not in the index",
    "untracked_results": "shown results from a department or a new range that gets no clicks; check its tracking",
    "campaign_results": "shown results of documents that a campaign put on the page whatever the query",
    "deep_results": "shown results past position 200",
    "searches_with_lost_filters": "searches' filters, which do not fit the index's columns",
    "click_only_lists": "click-only visits to category pages, whose result lists cannot be guessed",
    "unknown_judged_documents": "judgments whose ids are not in the index",
}
_ADJUSTS_FOR: dict[Subject, str] = {
    "context": "the request's context",
    "engine": "the caller's scores",
    "visitor": "each visitor's earlier clicks",
}


def left_out(data: Dataset) -> list[str]:
    counts = data.summary.counts
    notes = [f"left out {counts[name]:,} {what}" for name, what in _LEFT_OUT.items() if counts.get(name)]
    engine = data.summary.old_engine
    if engine and engine.obstacle:
        notes.append(_unusable_clicks(data))
    elif engine:
        notes.append(f"{counts['click_only_searches']:,} searches list only their clicks, so {engine}")
    return notes


def _unusable_clicks(data: Dataset) -> str:
    assert data.summary.old_engine
    return (
        f"left out {data.summary.counts['click_only_searches']:,} searches that list only their clicks: "
        f"{data.summary.old_engine.obstacle}; log each click's position, or better the results shown"
    )


def unlabelled(trees: SearchTrees | None) -> list[str]:
    if not (trees and trees.unlabelled_clicks):
        return []
    return [
        f"{trees.unlabelled_clicks:,} clicks were on results that no retriever found. LambdaMART did not train on "
        "them, but they help to retrieve those documents from now on"
    ]


def why_nothing_to_learn(data: Dataset) -> str:
    counts = data.summary.counts
    if data.summary.old_engine and data.summary.old_engine.obstacle:
        return _unusable_clicks(data)
    if counts["browsers_lists"]:
        return f"nothing to learn from: left out {counts['browsers_lists']:,} {_LEFT_OUT['browsers_lists']}"
    if counts["unknown_results"] or counts["unknown_judged_documents"]:
        return "no clicked or relevant document is in the index; check that the files use the catalog's ids"
    return f"nothing to learn from: {counts['searches']:,} searches, but no visitor's click and no relevant grade"


def what_it_uses(model: Model, data: Dataset) -> list[str]:
    notes = [model.manifest.no_cross_encoder] if model.manifest.no_cross_encoder else []
    notes += [f"it has a tuned {name}" for name in model.tuned.folders if name not in BLIND_TO_HALF]
    for part, trees in model.parts.items():
        notes += [f"for {part} it uses {_ADJUSTS_FOR[subject]}" for subject in trees.adjustments]
    uses_scores = any("engine" in trees.adjustments for trees in model.parts.values())
    if model.parts and data.cascade.settings.ingest.scores and not uses_scores:
        notes.append("it does not use your engine's scores, since they were not shown to add to its own features")
    return notes
