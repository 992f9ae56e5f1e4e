"""What each business rule costs in relevance."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic import BaseModel

from ltr.measures.metrics import ndcg
from ltr.measures.statistics import Estimate
from ltr.ranking.cascade import Cascade
from ltr.ranking.messages import Ranker, SearchRequest
from ltr.ranking.rules import Rules
from ltr.runtime.progress import track
from ltr.settings import Rule
from ltr.training.data.judged import JudgedQuery

MAX_SEARCHES = 10_000  # over all rules; past it, the queries are an even sample


class RuleCost(BaseModel, frozen=True):
    rule: str
    change: Estimate
    changed_pages: float


def rule_costs(cascade: Cascade, queries: Sequence[JudgedQuery]) -> list[RuleCost]:
    """Each rule alone and, if there are several, all together; on the trees, or else the blend."""
    rules = cascade.settings.rules
    if not rules:
        return []
    variants = [(rule.label, [rule]) for rule in rules]
    if len(rules) > 1:
        variants.append(("all together", rules))
    step = 1 + len(queries) * len(variants) // MAX_SEARCHES
    queries = queries[::step]
    ranker: Ranker = "auto" if cascade.trained.scorer else "blend"

    def first_pages(chosen: list[Rule]) -> list[list[str]]:
        chosen_rules = Rules(chosen, cascade.settings.catalog.timezone, cascade.retriever.index.signature)
        with_rules = replace(cascade, rules=chosen_rules)
        replies = (with_rules.search(SearchRequest(query=query.text, ranker=ranker)) for query in queries)
        return [
            [hit.id for hit in reply.hits if hit.id != query.own_document]
            for query, reply in zip(queries, replies, strict=True)
        ]

    without_rules = first_pages([])
    costs = []
    for label, chosen in track(variants, "Weighing the rules"):
        pages = list(zip(queries, without_rules, first_pages(chosen), strict=True))
        change = Estimate.of([ndcg(after, query.grades) - ndcg(before, query.grades) for query, before, after in pages])
        changed = sum(before != after for _, before, after in pages) / len(pages)
        costs.append(RuleCost(rule=label, change=change, changed_pages=changed))
    return costs
