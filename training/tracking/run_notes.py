"""What a training says of its data and its model, in words."""

from ltr.features.model.model import Model
from ltr.features.model.tuned import BLIND_TO_HALF
from ltr.features.registry import Subject
from ltr.training.data.dataset import Dataset
from ltr.training.learners.contenders import SearchTrees

_LEFT_OUT = {
    "unsampled_searches": "searches from the labels, mostly of frequent queries, to keep within training.max_searches",
    "unsampled_queries": "queries from the labels, chosen evenly, to keep within 50,000",
    "uncounted_rare_searches": "searches from the counters, whose queries are neither learnt nor among the top 100,000",
    "uncounted_click_only_searches": "searches from the counters, which list only their clicks and were not sampled",
    "uncounted_unusable_searches": "searches from the counters, by the rules that filter the sample",
    "tuned_queries": "queries from the trees' rows and the gate, since the encoder was tuned on them",
    "future_searches": "searches that are dated in the future",
    "browsers_lists": "reranks and filters by id without the admin key, which may never have been shown; send it",
    "bounded_results": "results that one browser had met already, or alone; behind a proxy, see FORWARDED_ALLOW_IPS",
    "sorted_searches": "searches that were sorted by a column",
    "similar_lists": "lists of similar documents, which answer no query",
    "bot_searches": "searches by bots",
    "odd_searches": "searches from stretches whose click rate was far from the usual",
    "repeated_searches": "searches that one visitor had already made five times",
    "unknown_results": "shown results whose ids are not in the index",
    "untracked_results": "shown results from a department or a new range that gets no clicks; check its tracking",
    "campaign_results": "shown results of documents that a campaign put on the page whatever the query",
    "deep_results": "shown results past position 200",
    "searches_with_lost_filters": "searches' filters, which the index's columns cannot answer",
    "click_only_lists": "click-only searches with no query, whose page cannot be guessed",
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
        f"{trees.unlabelled_clicks:,} clicks were on results that recall had not found; they made votes, not labels"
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


def what_it_uses(model: Model) -> list[str]:
    notes = [model.manifest.no_cross_encoder] if model.manifest.no_cross_encoder else []
    notes += [f"it has a tuned {name}" for name in model.tuned.folders if name not in BLIND_TO_HALF]
    for part, trees in model.parts.items():
        notes += [f"for {part} it uses {_ADJUSTS_FOR[subject]}" for subject in trees.adjustments]
    return notes
