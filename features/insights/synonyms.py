"""Synonyms to propose: the words that visitors swap when a search fails, and those that lead to the same clicks."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Literal, NamedTuple

import polars as pl
import tomlkit
from pydantic import BaseModel
from rapidfuzz.distance import OSA

from ltr.settings import QuerySettings
from ltr.text.analyzer import chinese_words, phrase_of
from ltr.text.folding import HAN

REWORDING_TIME = timedelta(minutes=5)
LEAST_VISITORS = 3
REWORDED_SHARE = 0.3  # of those who changed a word and then clicked, the share that changed it to this one
FAILING_CLICK_RATE = 0.5  # times that of the new wording; `red` is often changed to `blue`, and is no worse a word
LEAST_CLICKS = 5  # of each query
ALIKE_CLICKS = 0.8  # the cosine between two queries' clicks
MOST_QUERIES = 5000
MOST_QUERIES_A_DOCUMENT = 30
MOST_WORDS = 3
MOST_OVERLAP = 0.2  # of the rarer word's documents; a brand and its product lead to the same clicks too

Overlap = Callable[[str, str], float]


class ProposedSynonym(BaseModel, frozen=True):
    typed: str
    meant: str
    evidence: Literal["reworded", "same clicks"]  # the first works one way, and the second both
    visitors: int
    example: tuple[str, str]  # two whole queries


class _Swap(NamedTuple):
    typed: str
    meant: str


def propose_synonyms(searches: pl.DataFrame, settings: QuerySettings, overlap: Overlap) -> list[ProposedSynonym]:
    """`searches` are `RecentSearches.rows`. `overlap` gives the share of the rarer word's documents that have both."""
    known = [*settings.synonyms, *([word, each] for word, found in settings.also_finds.items() for each in found)]
    taken = [set(map(phrase_of, group)) for group in known]
    proposed = []
    grouped: set[tuple[str, ...]] = set()  # in one group at most, or a popular product's names would all be paired
    for each in [*_by_rewording(searches), *sorted(_by_clicks(searches), key=lambda each: -each.visitors)]:
        pair = {phrase_of(each.typed), phrase_of(each.meant)}
        if each.evidence == "same clicks" and not grouped.isdisjoint(pair):
            continue
        if not any(pair <= group for group in taken) and overlap(each.typed, each.meant) <= MOST_OVERLAP:
            taken.append(pair)
            grouped |= pair
            proposed.append(each)
    return sorted(proposed, key=lambda each: (-each.visitors, each.typed, each.meant))


def as_settings(proposed: list[ProposedSynonym], settings: QuerySettings) -> str:
    """The end of [queries] as `ltr init` lays it out, with what it has already."""
    if not proposed:
        return ""
    groups, one_way = with_proposed(proposed, settings)
    lines = tomlkit.dumps({"synonyms": groups})
    return f"{lines}\n[queries.also_finds]\n{tomlkit.dumps(one_way)}"


def with_proposed(
    proposed: list[ProposedSynonym], settings: QuerySettings
) -> tuple[list[list[str]], dict[str, list[str]]]:
    groups = [*settings.synonyms, *([each.typed, each.meant] for each in proposed if each.evidence == "same clicks")]
    one_way = {word: list(found) for word, found in settings.also_finds.items()}
    for each in proposed:
        if each.evidence == "reworded":
            one_way.setdefault(each.typed, []).append(each.meant)
    return groups, one_way


def _by_rewording(searches: pl.DataFrame) -> Iterator[ProposedSynonym]:
    first_pages = searches.filter(pl.col("count") > 0, "is_paged")
    click_rates = dict(first_pages.group_by("key").agg((pl.col("clicks") > 0).mean()).iter_rows())
    following = pl.col("key", "timestamp", "clicks").shift(-1).over("visitor").name.prefix("next_")
    steps = first_pages.drop_nulls("visitor").with_columns(following)
    is_soon = pl.col("next_timestamp") - pl.col("timestamp") <= REWORDING_TIME
    steps = steps.filter(pl.col("clicks") == 0, pl.col("next_clicks") > 0, is_soon)
    by_swap: dict[_Swap, set[str]] = defaultdict(set)
    by_word: dict[str, set[str]] = defaultdict(set)
    examples: dict[_Swap, tuple[str, str]] = {}
    for before, after, who in steps.group_by("key", "next_key", maintain_order=True).agg("visitor").iter_rows():
        if swap := _swap_between(before, after):
            by_word[swap.typed].update(who)
            if click_rates[before] <= FAILING_CLICK_RATE * click_rates[after]:
                by_swap[swap].update(who)
                examples.setdefault(swap, (before, after))
    for swap, who in by_swap.items():
        if len(who) >= max(LEAST_VISITORS, REWORDED_SHARE * len(by_word[swap.typed])):
            yield ProposedSynonym(**swap._asdict(), evidence="reworded", visitors=len(who), example=examples[swap])


def _by_clicks(searches: pl.DataFrame) -> Iterator[ProposedSynonym]:
    who = pl.coalesce("visitor", "search_id")
    clicks = searches.select("key", "chosen", who).explode("chosen").drop_nulls("chosen").unique()
    pairs = clicks.group_by("key", "chosen").agg(votes=pl.len().cast(pl.Float64))
    pairs = pairs.with_columns(total=pl.sum("votes").over("key"), norm=(pl.col("votes") ** 2).sum().sqrt().over("key"))
    pairs = pairs.filter(pl.col("total") >= LEAST_CLICKS).sort("total", "key", descending=True)
    pairs = pairs.filter(pl.col("key").rle_id() < MOST_QUERIES)
    pairs = pairs.filter(pl.int_range(pl.len()).over("chosen") < MOST_QUERIES_A_DOCUMENT)
    cosine = (pl.col("votes") * pl.col("votes_right") / pl.col("norm") / pl.col("norm_right")).sum()
    both = pairs.join(pairs, "chosen").filter(pl.col("key") < pl.col("key_right"))
    alike = both.group_by("key", "key_right").agg(
        cosine=cosine, shared=pl.len(), fewer=pl.min_horizontal("total", "total_right").first()
    )
    support = Counter[_Swap]()
    examples: dict[_Swap, list[tuple[str, str]]] = defaultdict(list)
    alike = alike.filter(pl.col("cosine") >= ALIKE_CLICKS).sort("key", "key_right")
    for first, second, _, shared, fewer in alike.iter_rows():
        swap = _swap_between(first, second)
        # A model number leads to the same click as any description of its product.
        if swap and (shared > 1 or not any(map(str.isdigit, swap.typed + swap.meant))):
            support[swap] += int(fewer)
            examples[swap].append((first, second))
    for swap, queries in examples.items():
        # One product may be both `steel kettle` and `acme kettle`, so a swap within a query must be seen twice.
        if len(queries) > 1 or queries[0] == swap:
            yield ProposedSynonym(**swap._asdict(), evidence="same clicks", visitors=support[swap], example=queries[0])


def _swap_between(first: str, second: str) -> _Swap | None:
    """What is left once the words that they begin and end with alike are gone, unless it is only a typo or a number."""
    before, after = (chinese_words(each) if HAN.search(each) else each.split() for each in (first, second))
    for end in (0, -1):
        while before and after and phrase_of(before[end]) == phrase_of(after[end]):
            before.pop(end)
            after.pop(end)
    typed, meant = (("" if HAN.search("".join(words)) else " ").join(words).strip() for words in (before, after))
    if not (typed and meant) or max(len(before), len(after)) > MOST_WORDS:
        return None
    if "_" in typed + meant or not set(phrase_of(typed)).isdisjoint(phrase_of(meant) if meant.isascii() else ()):
        return None  # a campaign's link, or the same thing with more said
    letters, other_letters = ("".join(filter(str.isalpha, each)) for each in (typed, meant))
    if not (letters and other_letters) or letters.startswith(other_letters) or other_letters.startswith(letters):
        return None
    is_a_typo = letters.isascii() and OSA.distance(letters, other_letters) <= min(len(letters), len(other_letters)) // 3
    return None if is_a_typo else _Swap(typed, meant)
