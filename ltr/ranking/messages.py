"""Requests and replies, the same from Python, the command line and HTTP."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

Ranker = Literal["auto", "lambdamart", "cross-encoder", "blend", "rrf", "bm25", "vector", "given"]

MAX_QUERY_CHARACTERS = 2000
MAX_IDS = 2000


def _storable(text: str) -> str:
    text.encode()  # JSON can spell half a surrogate pair, which no file or tokenizer takes
    return text


Name = Annotated[str, Field(min_length=1, max_length=512), AfterValidator(_storable)]
QueryText = Annotated[str, Field(max_length=MAX_QUERY_CHARACTERS), AfterValidator(_storable)]


class Message(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


class SearchRequest(Message):
    query: QueryText
    limit: int = Field(10, ge=1, le=MAX_IDS)
    offset: int = Field(0, ge=0, le=100_000)
    filters: dict[Name, Any] | None = Field(None, description="A value, a list or a range for each field.")
    ranker: Ranker = "auto"
    explain: bool = False
    session_id: Name | None = None
    user_id: Name | None = None
    log: bool = Field(True, description="False leaves no event.")

    @property
    def given(self) -> list[str] | None:
        """The caller's own candidates, if it brought any."""
        return None


class RerankRequest(SearchRequest):
    query: QueryText = ""
    limit: int = Field(MAX_IDS, ge=1, le=MAX_IDS)
    ids: list[Name] = Field(max_length=MAX_IDS, description="The caller's candidates, in the caller's order.")

    @property
    def given(self) -> list[str]:
        return list(dict.fromkeys(self.ids))


class Explanation(BaseModel, frozen=True):
    bm25: float
    bm25_rank: int | None  # None when the leg did not recall the document
    cosine: float
    vector_rank: int | None
    features: dict[str, float | None] = {}
    contributions: dict[str, float] = {}


class Hit(BaseModel, frozen=True):
    id: str
    score: float | None = Field(description="Comparable within one reply only. Null for an id that is in no index.")
    fields: dict[str, Any]
    snippet: str
    explain: Explanation | None = Field(None, exclude_if=lambda value: value is None)


class Enrolment(BaseModel, frozen=True):
    """A reply's part in an experiment."""

    name: str
    arm: str = Field(description="a or b in a split; both when interleaved.")
    teams: str | None = Field(None, description="Interleaved: who picked each hit, as a, b or - for neither.")
    found_by: str | None = Field(None, description="Interleaved: the arms that found anything.")


class SearchReply(BaseModel, frozen=True):
    search_id: str
    ranker: Ranker | Literal["interleaved"] = Field(description="The one that made this order.")
    model: str | None
    corrected_query: str | None = Field(description="What was searched for, when a misspelling was corrected.")
    hits: list[Hit]
    degraded: list[str] = Field(description="Why a better ranker did not answer.")
    took_ms: float
    experiment: Enrolment | None = Field(None, exclude_if=lambda value: value is None)
