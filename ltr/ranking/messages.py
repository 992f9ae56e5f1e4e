"""Requests and replies, the same from Python, the command line and HTTP."""

import operator
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from ltr.ranking.caller import Caller
from ltr.ranking.context import EngineScores
from ltr.settings import MAX_ATTRIBUTES
from ltr.text.long_queries import key_parts

Ranker = Literal[
    "auto", "lambdamart", "cross-encoder", "late-interaction", "blend", "rrf", "bm25", "vector", "sparse", "given"
]

ServedRanker = Ranker | Literal["lambdamart+cross-encoder", "interleaved", "quality", "sort", "similar"]

MAX_QUERY_CHARACTERS = 100_000
MAX_BUDGET = 200_000  # characters
MOST_PASSAGES = 100  # within a budget
MAX_RESULTS = 10_000  # how deep paging goes
MAX_IDS = 2000  # in one request or reply
MAX_SORT_KEYS = 5
MAX_SCORES = 20  # kinds of score that a caller may bring
MAX_ATTRIBUTE_CHARACTERS = 200


def storable(text: str) -> str:
    text.encode()  # JSON can spell half a surrogate pair, which no file or tokenizer takes
    return text


def attribute_value(value: object) -> object:
    """`Phone` is `phone`, and JSON's `true` and `2` are what a log's `true` and `2` are."""
    return str(value).strip().lower() if isinstance(value, str | int | float) else value


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


_is_none = partial(operator.is_, None)  # called for each hit, so with no frame of Python's


Name = Annotated[str, Field(min_length=1, max_length=512), AfterValidator(storable)]
Score = Annotated[float, Field(ge=-1e30, le=1e30)]
QueryText = Annotated[str, Field(max_length=MAX_QUERY_CHARACTERS), AfterValidator(storable), AfterValidator(key_parts)]
SortKeys = Annotated[
    list[Name], Field(max_length=MAX_SORT_KEYS), BeforeValidator(_listed, json_schema_input_type=list[str] | str)
]
AttributeValue = Annotated[
    str, BeforeValidator(attribute_value), Field(max_length=MAX_ATTRIBUTE_CHARACTERS), AfterValidator(storable)
]


def with_example(**fields: Any) -> ConfigDict:
    """For /docs, which would otherwise fill every field with a placeholder that is refused."""
    return ConfigDict(json_schema_extra={"examples": [fields]})


class Message(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


class VisitorMessage(Message):
    """One that may name a visitor."""

    user_id: Name | None = None
    session_id: Name | None = None
    _caller: Caller = PrivateAttr(default_factory=Caller)

    @property
    def caller(self) -> Caller:
        return self._caller

    @property
    def named_user_id(self) -> str | None:
        """Whether or not anyone vouches for it."""
        return self.user_id or self.caller.claimed_user_id

    def sent_by(self, caller: Caller) -> Self:
        """From here on, `user_id` is one that the shop vouches for."""
        user_id = caller.user_id if caller.is_browser else self.user_id
        if self.user_id and not user_id:
            caller = replace(caller, claimed_user_id=self.user_id)
        message = self.model_copy(update={"user_id": user_id})
        message._caller = caller
        return message


class SearchRequest(VisitorMessage):
    model_config = with_example(query="red kettle", limit=5)

    query: QueryText
    limit: int = Field(10, ge=1, le=MAX_IDS)
    offset: int = Field(0, ge=0, le=MAX_RESULTS - 1)
    continues: Name | None = Field(None, description="For a later page: the first page's search_id.")
    filters: dict[Name, Any] | None = Field(
        None, description='For each field a value, range, null, list or {"not": ...}.'
    )
    facets: list[Name] = Field(
        default_factory=list, max_length=20, description="Fields whose values, or ranges, to count."
    )
    multi_select: bool = Field(False, description="Count each facet as if its own filter were not set.")
    count: bool = Field(False, description="Give `total` even with no facets.")
    sort: SortKeys | None = Field(
        None, description="A number or date field, or several in turn; `-price` is from high to low."
    )
    fields: list[Name] | None = Field(None, max_length=100, description="Those to return, in place of api.fields.")
    collapse: str | None = Field(None, max_length=512, description='One hit for each value of this field; "" for all.')
    diversity: float | None = Field(None, ge=0, le=0.9, description="Push near-duplicates down; 0 is off.")
    passages: bool = Field(False, description="Give each hit its best passage.")
    budget: int | None = Field(
        None, ge=100, le=MAX_BUDGET, description="The hits are the best passages of all, within so many characters."
    )
    min_confidence: float = Field(0, ge=0, le=1, description="With a lower `confidence`, there are no hits. Try 0.5.")
    ranker: Ranker = "auto"
    cross_encoder: bool = Field(False, description="Rerank LambdaMART's best with the cross-encoder too.")
    explain: bool = False
    context: dict[Name, AttributeValue | None] | None = Field(
        None, max_length=MAX_ATTRIBUTES, description='The attributes that ltr.toml declares, as {"device": "phone"}.'
    )
    log: bool = Field(True, description="False leaves no event.")
    _was_cut: bool = PrivateAttr(False)

    @model_validator(mode="wrap")
    @classmethod
    def _noting_a_cut(cls, sent: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        request = validate(sent)
        if isinstance(sent, dict) and isinstance(query := sent.get("query"), str) and query != request.query:
            request._was_cut = True
        return request

    @property
    def was_cut(self) -> bool:
        """`query` is only the key parts of what was sent."""
        return self._was_cut

    @property
    def attributes(self) -> dict[str, str]:
        """The context without its blanks."""
        return {name: value for name, value in (self.context or {}).items() if value}

    @property
    def given(self) -> list[str] | None:
        """The caller's own candidates, if it brought any."""
        return None

    @property
    def engine_scores(self) -> EngineScores:
        return EngineScores()


class SimilarRequest(SearchRequest):
    model_config = with_example(id="42", limit=5)

    id: Name = Field(description="Of the document that the hits are to be like.")
    query: Literal[""] = ""
    _found: list[str] = PrivateAttr([])

    @property
    def given(self) -> list[str]:
        return self._found

    def among(self, found: list[str]) -> Self:
        request = self.model_copy()
        request._found = found
        return request


class RerankRequest(SearchRequest):
    model_config = with_example(query="red kettle", ids=["42", "7"])

    query: QueryText = ""
    limit: int = Field(MAX_IDS, ge=1, le=MAX_IDS)
    ids: list[Name] = Field(max_length=MAX_IDS, description="The caller's candidates, in the caller's order.")
    scores: dict[Name, list[Score | None]] = Field(
        {}, max_length=MAX_SCORES, description="The caller's own scores by name, each with a value for every id."
    )

    @field_validator("scores")
    @classmethod
    def _one_for_each_id(cls, scores: dict[str, list[float | None]], about: ValidationInfo) -> object:
        for name, values in scores.items():
            if "ids" in about.data and len(values) != len(about.data["ids"]):
                raise ValueError(f"{name!r} has {len(values)} values for {len(about.data['ids'])} ids")
        return scores

    @property
    def engine_scores(self) -> EngineScores:
        def by_id(values: list[float | None]) -> dict[str, float]:
            return {doc_id: value for doc_id, value in zip(self.ids, values, strict=True) if value is not None}

        return EngineScores.of({name: by_id(values) for name, values in self.scores.items()})

    @property
    def given(self) -> list[str]:
        return list(dict.fromkeys(self.ids))


class LegExplanation(BaseModel, frozen=True):
    score: float
    rank: int | None = Field(description="Null when this leg did not recall the document.")


class Explanation(BaseModel, frozen=True):
    bm25: float | None = None  # None for a hit from beyond the candidates
    bm25_rank: int | None = None  # None when the leg did not recall the document
    cosine: float | None = None
    vector_rank: int | None = None
    legs: dict[str, LegExplanation] = {}
    features: dict[str, float | None] = {}
    contributions: dict[str, float] = {}
    rules: list[str] = []
    rank_before_rules: int | None = None


class Highlight(BaseModel, frozen=True):
    html: str = Field("", description="The text, escaped, with <mark> around what matched.")
    offsets: list[tuple[int, int]] = Field([], description="The start and end of each match, in code points.")


class FacetValue(BaseModel, frozen=True):
    value: str
    count: int
    parent: str | None = Field(None, exclude_if=_is_none, description="The category above it.")
    range: dict[str, float | str] | None = Field(None, exclude_if=_is_none, description="A bucket's own filter.")


class FacetStats(BaseModel, frozen=True):
    min: float | str
    max: float | str


class Document(BaseModel, frozen=True):
    id: str
    fields: dict[str, Any]


class CitedPassage(BaseModel, frozen=True):
    text: str = Field(description="As it was written, and not escaped.")
    heading: str = Field(description="The headings above it, as `Install > Linux`.")
    start: int = Field(description="In the document's text, in code points.")
    end: int
    anchor: str | None
    link: str = Field(description="What to cite: the document's link, or else its id, with the anchor.")


class Hit(BaseModel, frozen=True):
    id: str
    score: float | None = Field(description="Comparable within one reply only. Null for an id that is in no index.")
    fields: dict[str, Any]
    highlights: dict[str, Highlight] = Field({}, description="For each title or text among the fields.")
    snippet: str = ""
    snippet_highlight: Highlight = Highlight()
    passage: CitedPassage | None = Field(None, exclude_if=_is_none)
    related: bool | None = Field(None, exclude_if=_is_none, description="With `total`: near the query, but no match.")
    explain: Explanation | None = Field(None, exclude_if=_is_none)


class Enrolment(BaseModel, frozen=True):
    """A reply's part in an experiment."""

    name: str
    arm: str = Field(description="a or b in a split; both when interleaved.")
    teams: str | None = Field(None, description="Interleaved: who picked each hit, as a, b or - for neither.")
    found_by: str | None = Field(None, description="Interleaved: the arms that found anything.")


class SearchReply(BaseModel, frozen=True):
    search_id: str
    ranker: ServedRanker = Field(description="The one that made this order.")
    model: str | None
    corrected_query: str | None = Field(description="What was searched for, if the query was corrected or cut.")
    excluded: list[str] = Field([], description="The words that the query ruled out, by a dash or by saying so.")
    query_filters: dict[str, dict[str, float]] = Field({}, description="What was understood from `under $10`.")
    hits: list[Hit]
    confidence: float | None = Field(None, description="From 0 to 1, that there is an answer. Null with no query.")
    more: bool = Field(description="Whether there is a next page.")
    total: int | None = Field(None, exclude_if=_is_none, description="How many documents match.")
    facets: dict[str, list[FacetValue]] | None = Field(None, exclude_if=_is_none)
    facet_stats: dict[str, FacetStats] | None = Field(None, exclude_if=_is_none, description="For numbers and dates.")
    degraded: list[str] = Field(description="Why a better ranker did not answer.")
    degraded_codes: list[str] = Field([], description="The same, as fixed words.")
    took_ms: float
    experiment: Enrolment | None = Field(None, exclude_if=_is_none)
