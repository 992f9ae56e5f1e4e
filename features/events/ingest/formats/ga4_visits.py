"""Which search each of a visitor's Google Analytics events belongs to. When in doubt, to none."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote_plus

from ltr.features.events.attribution import CREDIT_DAYS

SEARCHES = ("search", "view_search_results")
LIST = "view_item_list"
EVENTS = (*SEARCHES, LIST, "select_item", "view_item", "add_to_cart", "purchase")
VISIT_PAUSE = timedelta(minutes=30)  # where Google Analytics ends a session, for events that name none

_RESULTS = re.compile("search|result|serp|such|recherch|b[uú]squeda|busca|ricerca|zoek|搜索|検索")
_OTHER_LIST = re.compile(
    "recommend|related|similar|suggest|also|recent|popular|trending|featured|best.?sell|(?:up|cross).?sell|sponsor"
    r"|promo|carousel|may.like|might.like|for.you|together|arrival|wish.?list|\b(?:recs?|home(?:page)?|cart|basket)\b"
    "|empf|recomm?[ae]nd|推荐|猜你|相关|热销"
)
_BROWSING = re.compile("categor|collection|分类")
_TERM_PARAMETER = re.compile("[qsk]|kw|wd|text|ntt|.*(?:query|search|keyword|term).*")


class Step(NamedTuple):
    visitor: str
    visit: str | None
    at: datetime
    event: str | None  # None for one that only says which page the visitor is on
    query: str | None
    page: str | None
    referrer: str | None
    list_name: str | None
    doc_id: str | None


@dataclass
class VisitSearch:
    start: int  # the number of its first step
    at: datetime
    term: str  # folded
    page: str | None
    list_name: str | None = None  # of its results, where that name does not say so itself
    has_list: bool = False
    was_left: bool = False


def searches_of(steps: Iterable[Step]) -> Iterator[int | None]:
    """For each step, the number of the step that began its search. They come by visitor, in order of time."""
    for _, own in groupby(enumerate(steps), key=lambda numbered: numbered[1].visitor):
        origins: dict[str | None, VisitSearch | None] = {}
        for numbered in _visits(own):
            visit = Visit(origins, (step for _, step in numbered))
            for number, step in numbered:
                search = visit.follow(number, step)
                yield search.start if search else None


def _visits(numbered: Iterable[tuple[int, Step]]) -> Iterator[list[tuple[int, Step]]]:
    visit: list[tuple[int, Step]] = []
    name = None
    for number, step in numbered:
        if visit:
            same = step.visit == name if step.visit and name else step.at - visit[-1][1].at <= VISIT_PAUSE
            if not same:
                yield visit
                visit = []
                name = None
        visit.append((number, step))
        name = step.visit or name
    yield visit


class Visit:
    """One session, followed step by step."""

    def __init__(self, origins: dict[str | None, VisitSearch | None], steps: Iterable[Step]) -> None:
        self._origins = origins  # where the visitor last chose each product, in any session; None is outside search
        self._names_results = any(_is_named_results(step.list_name or "") for step in steps)
        self._searches: dict[str, VisitSearch] = {}
        self._latest: VisitSearch | None = None
        self._last_listed: dict[str | None, VisitSearch | None] = {}  # where each product was last shown
        self._selected: set[str | None] = set()
        self._page: str | None = None
        self._page_before: str | None = None

    def follow(self, number: int, step: Step) -> VisitSearch | None:
        if step.page != self._page:
            self._page_before = self._page
            self._page = step.page
            if self._latest:
                self._latest.was_left = True
        if step.event in SEARCHES:
            search = self._open(number, step)
            search.page = step.page
            search.was_left = False
            return search
        if step.query and step.event in (LIST, "select_item") and not _is_other_list(step, step.query):
            self._open(number, step)
        match step.event:
            case "view_item_list":
                return self._listed(step)
            case "select_item":
                self._selected.add(step.doc_id)
                return self._chosen(step, self._results_for(step))
            case "view_item":
                return self._viewed(step)
            case "add_to_cart":
                return self._carted(step)
            case "purchase":
                return self._origin(step)
        return None

    def _open(self, number: int, step: Step) -> VisitSearch:
        """The same term again is the same search: its next page, or a return to it."""
        term = _folded(step.query or "")
        self._latest = self._searches.setdefault(term, VisitSearch(number, step.at, term, step.page))
        return self._latest

    def _listed(self, step: Step) -> VisitSearch | None:
        search = self._results_for(step)
        self._last_listed[step.doc_id] = search
        if search:
            search.has_list = True
        return search

    def _viewed(self, step: Step) -> VisitSearch | None:
        """On a site that sends no select_item, opening a product from the results is the click."""
        if step.doc_id in self._selected:
            return self._origin(step)
        if step.list_name:
            return self._chosen(step, self._results_for(step))
        came_from = step.referrer or self._page_before
        search = self._search_in(came_from)
        if not search and self._latest and came_from == self._latest.page:
            search = self._latest if came_from or not self._latest.was_left else None
        if not search or self._last_listed.get(step.doc_id, None if search.has_list else search) is not search:
            return None
        return self._chosen(step, search)

    def _carted(self, step: Step) -> VisitSearch | None:
        if step.doc_id in self._selected and not step.list_name:
            return self._origin(step)
        if step.list_name and _is_other_list(step, self._latest.term if self._latest else ""):
            return self._chosen(step, None)
        # Results may have a button of their own.
        return self._origin(step) or self._chosen(step, self._results_for(step))

    def _chosen(self, step: Step, search: VisitSearch | None) -> VisitSearch | None:
        self._origins[step.doc_id] = search
        if not search and step.list_name and not step.page and self._latest:  # with no pages, the only sign of leaving
            self._latest.was_left = True
        return search

    def _origin(self, step: Step) -> VisitSearch | None:
        search = self._origins.get(step.doc_id)
        return search if search and step.at - search.at <= timedelta(days=CREDIT_DAYS) else None

    def _results_for(self, step: Step) -> VisitSearch | None:
        """The search whose results are this step's list."""
        if not self._latest:
            return None
        here = self._search_in(step.page) or (None if self._latest.was_left else self._latest)
        if not step.list_name:
            return here if step.event == LIST else self._last_listed.get(step.doc_id, here)
        search = here or self._latest
        if _is_other_list(step, search.term):
            return None
        if _RESULTS.search(_folded(step.list_name)):
            return search
        if not here or self._names_results:
            return None
        # A name such as `Product grid` is that of the results if it is the first on their page.
        here.list_name = here.list_name or step.list_name
        return here if here.list_name == step.list_name else None

    def _search_in(self, address: str | None) -> VisitSearch | None:
        return next((self._searches[term] for term in _terms_in(address or "") if term in self._searches), None)


def _folded(text: str) -> str:
    return " ".join(text.casefold().split())


def _is_other_list(step: Step, term: str) -> bool:
    return _names_other_list(step.list_name or "", term)


@lru_cache(maxsize=4096)
def _names_other_list(name: str, term: str) -> bool:
    """The results' name may quote the term, as `Search: popular games` does."""
    words = _folded(name.replace("_", " "))
    if _RESULTS.search(words):
        return bool(_OTHER_LIST.search(re.sub(rf"\b{re.escape(_folded(term))}\b", "", words)))
    return bool(_OTHER_LIST.search(words) or _BROWSING.search(words))


def _is_named_results(name: str) -> bool:
    return bool(name) and bool(_RESULTS.search(_folded(name))) and not _names_other_list(name, "")


@lru_cache(maxsize=4096)
def _terms_in(address: str) -> tuple[str, ...]:
    """What a results page's address may say was searched for: `/find?q=red+lamp` or `/search/red%20lamp`."""
    path, _, parameters = address.partition("?")
    terms = [
        value for name, value in parse_qsl(parameters.partition("#")[0]) if _TERM_PARAMETER.fullmatch(name.lower())
    ]
    terms += map(unquote_plus, re.findall("/search/([^/#]+)", path))
    return tuple(map(_folded, terms))
