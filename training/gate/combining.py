"""A model has a part for searches and one for lists. Neither goes live on the strength of the other's evidence."""

from dataclasses import replace
from datetime import UTC, datetime

import polars as pl

from ltr.features.model.model import Model, ModelManifest
from ltr.index.signature import Signature
from ltr.training.data.dataset import Dataset
from ltr.training.gate.gate import Verdict
from ltr.training.gate.lists import ListResult


def combine(
    data: Dataset,
    signature: Signature,
    live: Model | None,
    searches: tuple[Model, Verdict] | None,
    lists: ListResult | None,
    objection: str,
) -> tuple[Model | None, Verdict]:
    """Where one part passes, the other stays as it is live. Where neither does, both are new, to promote by hand."""
    verdicts = {"searches": searches[1]} if searches else {}
    verdicts |= {"lists with no query": lists.verdict} if lists else {}
    passed = not objection and any(verdict.passed for verdict in verdicts.values())
    reason = ". For ".join(f"{name}, {verdict.reason}" for name, verdict in verdicts.items())
    verdict = Verdict(
        passed=passed,
        reason=objection or (f"for {reason}" if lists else verdicts["searches"].reason),
        findings=[finding for verdict in verdicts.values() for finding in verdict.findings],
    )
    if not (searches or (lists and lists.trees)):
        return None, verdict
    kept = live or Model("", ModelManifest(created=datetime.now(UTC), signature=signature))
    model = searches[0] if searches and (searches[1].passed or not passed) else kept
    trees, learnt = kept.lists, kept.sources.lists
    if lists and lists.trees and (lists.verdict.passed or not passed):
        trees, learnt = lists.trees, data.traffic.searches.filter(pl.col("key") == "")["fingerprint"].to_numpy()
    manifest = model.manifest.model_copy(update={"created": datetime.now(UTC)})
    return replace(model, manifest=manifest, lists=trees, sources=replace(model.sources, lists=learnt)), verdict
