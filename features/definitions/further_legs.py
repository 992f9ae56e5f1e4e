"""What each recall leg beyond BM25 and vectors makes of a document."""

from collections.abc import Iterator

from ltr.features.choices import CLICKS, JUDGMENTS
from ltr.features.definitions.semantic import DEEPEST_RANK
from ltr.features.history import History
from ltr.features.registry import FALLING, RISING, Column, Description, Group, feature
from ltr.ranking.candidates import Candidates
from ltr.ranking.legs.leg import BM25, LATE_INTERACTION, PASSAGE, SPARSE, TUNED_VECTOR, VECTOR

_LEGS: dict[str, tuple[Group, str, str]] = {
    CLICKS: ("clicks", "Chosen for this query and similar ones", "在此查询及相似查询下被选择"),
    JUDGMENTS: ("clicks", "Approved by judges for similar queries", "在相似查询下获得标注认可"),
    SPARSE: ("meaning", "Matches the query's related words", "与查询的扩展词匹配"),
    LATE_INTERACTION: ("meaning", "Close in meaning, word by word", "逐词比较的语义相近程度"),
    PASSAGE: ("words", "How well its best passage matches", "最佳段落的匹配程度"),
    TUNED_VECTOR: ("meaning", "Close in meaning, by the tuned encoder", "按微调编码器计算的语义相近程度"),
}
_FORMS = {
    "leg": ("", ""),
    "leg_over_best": (", against the best", "（相对于最佳者）"),
    "leg_rank": (": its rank", "的名次"),
}


@feature(
    about={
        f"{form}.{leg}": Description(group, en + en_ending, zh + zh_ending)
        for leg, (group, en, zh) in _LEGS.items()
        for form, (en_ending, zh_ending) in _FORMS.items()
    }
)
def further_legs(candidates: Candidates, history: History) -> Iterator[Column]:
    for name in candidates.legs:
        if name in (BM25, VECTOR):  # stored models know these by other names, such as `cosine` and `bm25_rank`
            continue
        scores = candidates.leg_scores(name)
        yield Column(f"leg.{name}", scores, RISING)
        yield Column(f"leg_over_best.{name}", candidates.leg_over_best(name), RISING)
        yield Column(f"leg_rank.{name}", candidates.rank_among_recalled(scores, DEEPEST_RANK), FALLING)
