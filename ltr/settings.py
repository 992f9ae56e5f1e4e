"""What `ltr.toml` may say. Where ltr writes a setting there, its description is the comment above it."""

import re
import tomllib
from collections.abc import Mapping, MutableMapping
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from ltr.errors import InputError, RequestError
from ltr.filters import parse_filter

SETTINGS_FILE = "ltr.toml"

Role = Literal["title", "text", "keyword", "private", "number", "date", "vector", "stored", "ignored"]
CLOSED_ROLES: tuple[Role, ...] = ("private", "ignored")
Format = Literal["", "documents", "shopify", "woocommerce", "merchant"]
Language = Literal["en", "zh"]
Part = Literal["query", "both", "cross-encoder"]  # what `ltr finetune` tunes
ExportKind = Literal["judgments", "boosts", "synonyms", "suggestions"]
Layout = Literal["trec", "ranklib", "workbench"]  # of exported judgments
DateOrder = Literal["auto", "day-first", "month-first"]
DecimalMark = Literal["auto", ".", ","]
Duplicates = Literal["refuse", "first", "last"]
Action = Literal["impression", "click", "add_to_cart", "purchase", "ignored"]
EventColumn = Literal[
    "search_id", "timestamp", "query", "doc_id", "doc_ids", "position", "clicked", "action", "session_id", "user_id",
    "dwell_seconds", "carted", "converted", "value", "filters", "query_id", "grade", "count", "ignored",
]  # fmt: skip
EVENT_COLUMNS: tuple[str, ...] = tuple(name for name in get_args(EventColumn) if name != "ignored")
MAX_ATTRIBUTES = 20

DEFAULT_MODELS: dict[Language, tuple[str, str]] = {
    "en": ("sentence-transformers/all-MiniLM-L6-v2", "cross-encoder/ms-marco-MiniLM-L6-v2"),
    "zh": (
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1",
    ),
}


def _bare_address(address: str) -> str:
    parts = urlsplit(address)
    if "@" in address:
        raise ValueError("put the user and password in LTR_CLUSTER_USER and LTR_CLUSTER_PASSWORD, not in the address")
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.port == 0:
        raise ValueError("write each like https://search:9200")
    return address.rstrip("/")


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class CatalogSettings(Section):
    path: str = Field(
        description="The catalog's file or folder, absolute or relative to this folder. Empty for an attached index."
    )
    id: str = Field(description="The column that identifies a document.")
    format: Format = Field(
        "",
        description="documents: a file is a document. shopify, woocommerce, merchant: variant rows make one product.",
    )
    passages: str = Field("", description="A column of long texts, which are ranked by their best passage.")
    timezone: ZoneInfo = Field(
        ZoneInfo("UTC"), description='The time zone of times written without one, such as "Asia/Shanghai".'
    )
    duplicates: Duplicates = Field("refuse", description="Where rows differ but share an id: refuse, first or last.")
    columns: dict[str, Role] = Field(
        description="Each column's role. After a change, run `ltr index`, and `ltr train` if you have a model.\n"
        "  title, text: searched | keyword: searched and filtered | number, date: filtered, and used in ranking\n"
        "  stored: only returned | private: only for rules and keys | vector: your own embeddings | ignored"
    )

    @property
    def stored(self) -> dict[str, Role]:
        return {column: role for column, role in self.columns.items() if role != "ignored"}

    def named(self, *roles: Role) -> list[str]:
        return [column for column, role in self.columns.items() if role in roles]

    @model_validator(mode="after")
    def _searchable(self) -> Self:
        if len(self.named("title")) > 1:
            raise ValueError(f"only one column can be the title, not {self.named('title')}")
        if len(self.named("vector")) > 1:
            raise ValueError(f"only one column can hold vectors, not {self.named('vector')}")
        if self.passages and self.passages not in self.named("text"):
            raise ValueError(f"passages names {self.passages!r}, which does not have the role text")
        if not self.named("title", "text", "keyword"):
            raise ValueError("no column is searchable: give one the role title, text or keyword")
        return self


class FileSettings(Section):
    date_order: DateOrder = Field(
        "auto", description="How to read 03/04/2026 where its column does not settle it: day-first or month-first."
    )
    decimal_mark: DecimalMark = Field("auto", description='Likewise for 1,234 in a CSV file: "." or ",".')
    sheets: list[str] = Field([], description="The sheets to read in a workbook that has several.")


class IngestSettings(Section):
    scores: list[str] = Field([], description="Columns of a click log that hold your own engine's scores.")
    columns: dict[str, EventColumn] = Field(
        {}, description='Your names for the columns of logs and judgments, such as "搜索词" = "query", or "ignored".'
    )
    actions: dict[str, Action] = Field(
        {}, description='Your names for impression, click, add_to_cart and purchase, such as like = "click".'
    )


class ModelSettings(Section):
    encoder: str = Field(
        DEFAULT_MODELS["en"][0], description='The sentence-transformers model for vector search; "" turns that off.'
    )
    query_prefix: str = Field("", description='Replaces the prompt that the encoder stores; e5 models need "query: ".')
    document_prefix: str = Field("", description='Likewise for passages; e5 models need "passage: ".')
    late_interaction: str = Field("", description='A model such as "colbert-ir/colbertv2.0", to rerank by MaxSim.')
    sparse: str = Field("", description="A sentence-transformers SparseEncoder (SPLADE), as a further recall leg.")
    cross_encoder: str = Field(
        DEFAULT_MODELS["en"][1], description='Reranks while there is no trained model; "" turns it off.'
    )
    cross_encoder_budget_ms: int = Field(
        500, ge=1, le=30_000, description="Its depth and text length are fitted to this time."
    )


class Bm25Settings(Section):
    k1: float = Field(1.2, gt=0, description="How slowly repeats of a term saturate.")
    b: float = Field(0.75, ge=0, le=1, description="How much length counts against a document.")
    boosts: dict[str, Annotated[float, Field(gt=0)]] = Field(
        {}, description="A column's weight in the score over all fields; 1 unless named."
    )


class RecallSettings(Section):
    bm25_depth: int = Field(100, ge=0, le=2000, description="Candidates from BM25; 0 turns the leg off.")
    vector_depth: int = Field(50, ge=0, le=2000, description="Candidates from vectors; 0 turns the leg off.")
    vector_weight: float = Field(0.5, ge=0, le=1, description="The vector leg's share in RRF and in the blend.")
    rrf_k: int = Field(60, ge=1, description="RRF scores a rank as 1 / (k + rank).")
    min_similarity: Annotated[float, Field(ge=-1, le=1)] | Literal["auto"] = Field(
        "auto", description="A query with no known word needs a document this near; auto is just over nonsense."
    )
    cached_queries: int = Field(10_000, ge=0, le=1_000_000, description="Recall results that each worker keeps.")


class FunnelSettings(Section):
    lambdamart_depth: int = Field(4000, ge=1, description="How many of the blend's best the trees order.")
    cross_encoder_depth: int = Field(30, ge=2, le=200, description="The most that it reranks, time allowing.")
    diversity: float = Field(0, ge=0, le=0.9, description="Push near-duplicates down; 0 is off, and 0.3 is firm.")
    diversity_depth: int = Field(50, ge=3, le=500, description="How many of the best that looks at.")
    collapse: str = Field("", description="A keyword column: one hit for each of its values.")
    browse: list[str] = Field([], description='The columns that order a page with no query; "-rating" is high to low.')


class Rule(Section):
    action: Literal["boost", "bury", "pin", "hide"]
    name: str = ""
    where: dict[str, Any] = {}
    ids: list[Annotated[str, BeforeValidator(str)]] = []
    queries: list[str] = []
    page: dict[str, Any] = {}
    until: date | None = None
    position: int = Field(1, ge=1, le=100)
    strength: float = Field(0.5, ge=-1, le=1)
    by: str = ""
    most: int = Field(1, ge=1, le=20)

    @property
    def label(self) -> str:
        return self.name or f"{self.action} {', '.join([*self.columns, *self.ids[:3]])}"

    @property
    def columns(self) -> list[str]:
        return [*self.where, *([self.by.removeprefix("-")] if self.by else [])]

    @model_validator(mode="after")
    def _selects_something(self) -> Self:
        if not (self.where or self.ids or (self.by and self.action == "boost")):
            raise ValueError("say which documents it is for, with where or ids")
        if self.action != "boost" and self.by:
            raise ValueError("by is for boosts only")
        if self.action != "pin" and self.position != 1:
            raise ValueError("position is for pins only")
        return self


class QuerySettings(Section):
    correct_spelling: bool = Field(True, description="Correct unknown words to the catalog's own.")
    synonyms: list[Annotated[list[str], Field(min_length=2)]] = Field(
        [], description='Groups of words that mean the same, such as [["sofa", "couch"], ["tv", "television"]].'
    )
    also_finds: dict[str, list[str]] = Field(
        {}, description='Synonyms that work one way, such as laptop = ["macbook", "chromebook"].'
    )


def _attribute_name(name: str) -> str:
    if name in (*EVENT_COLUMNS, "context") or not re.fullmatch(r"\w{1,64}", name):
        raise ValueError(f"{name!r} cannot name an attribute: use one word that is not a column of the click log")
    return name


class ContextSettings(Section):
    attributes: list[Annotated[str, AfterValidator(_attribute_name)]] = Field(
        [],
        max_length=MAX_ATTRIBUTES,
        description='What a request\'s context, or a click log\'s columns, may say, such as ["device", "country"].',
    )


class TrainingSettings(Section):
    seed: int = Field(0, ge=0, lt=2**31, description="The same data and seed give the same model.")
    holdout: float = Field(0.2, gt=0, le=0.5, description="The share of searches and judged queries that judge.")
    window_days: int = Field(90, ge=1, le=36_500, description="Learn from this long before the latest search.")
    window_searches: int = Field(
        100_000, ge=1, description="The window reaches further back until it has this many searches."
    )
    max_searches: int = Field(200_000, ge=1000, description="A larger window is sampled down to about this many.")
    personalise: bool = Field(True, description="Rank by each visitor's earlier clicks, where that is shown to help.")
    feature_modules: list[str] = Field(
        [], description='Features of your own: Python files such as "my_features.py", or installed modules.'
    )
    registered_model: str = Field("ltr", min_length=1, description="The experiment and model name in MLflow.")


class WorthSettings(Section):
    long_dwell: float = Field(1.5, ge=1, le=100, description="In plain clicks: one with a dwell of 30 seconds.")
    cart: float = Field(2, ge=1, le=100, description="A click that led to the cart, or a hit marked helpful.")
    purchase: float = Field(3, ge=1, le=100, description="A click that led to a purchase of the median value.")
    value_power: float = Field(
        0, ge=0, le=1, description="At 1 a purchase's worth is in proportion to its value; at 0 all are alike."
    )


class NightlySettings(Section):
    sources: list[str] = Field(
        [], description='The click logs that `ltr nightly` reads: files, folders or patterns such as "logs/*.csv.gz".'
    )
    keep_models: int = Field(5, ge=1, description="The newest models kept, beside the live one and the one before it.")
    finetune_every_days: int = Field(0, ge=0, le=36_500, description="Run `ltr finetune` this often; 0 never does.")
    retention_days: int = Field(0, ge=0, le=36_500, description="Delete searches older than this; 0 keeps them all.")
    alert_silent_hours: int = Field(
        48, ge=1, le=1_000_000, description="`ltr status --check` fails after this long with no search, click or run."
    )
    alert_refusals: int = Field(3, ge=1, description="It also fails after this many refused models in a row.")


class ApiSettings(Section):
    fields: list[str] = Field([], description="The columns returned with each hit.")
    snippet: str = Field("", description='The column that snippets are cut from; "" for none.')
    filters: list[str] = Field(
        [], description="The columns that callers may filter, facet, collapse and sort by, which reveals their values."
    )
    facet_values: int = Field(20, ge=1, le=1000, description="How many values each facet lists.")
    concurrency: int = Field(4, ge=1, le=32, description="Searches that a worker runs at once.")
    queue_ms: int = Field(1000, ge=0, le=30_000, description="How long a search may wait its turn before a 503.")


class ClusterSettings(Section):
    hosts: list[Annotated[str, AfterValidator(_bare_address)]] = Field(
        [], description='OpenSearch or Elasticsearch nodes, such as ["https://search:9200"]; none keeps the index here.'
    )
    index: str = Field(
        "", pattern=r"^([a-z0-9][a-z0-9._-]{0,150})?$", description="The alias to load, or index to attach."
    )
    attach: bool = Field(False, description="Search that index as it is, and never write to it.")
    shards: int = Field(1, ge=1, le=1024, description="For each index that ltr creates.")
    copies: int = Field(1, ge=0, le=50, description="Of each shard, beside the first, where there are nodes for them.")
    vectors: Literal["auto", "local"] = Field("auto", description="auto uses the cluster's k-NN, if it has any.")
    timeout_ms: int = Field(1000, ge=20, le=60_000, description="For each round trip; a shard gets half of it.")
    publish: bool = Field(False, description="Send each release to MLflow for replicas, and collect their events.")
    collected_share: float = Field(1, gt=0, le=1, description="Of the replicas' visitors, whose events are collected.")

    @model_validator(mode="after")
    def _is_somewhere(self) -> Self:
        if (self.hosts and not self.index) or ((self.attach or self.publish) and not self.hosts):
            raise ValueError("give both hosts and index")
        return self


class ComputeSettings(Section):
    ray: str = Field(
        "",
        pattern=r"^([^/\s]+:[0-9]{1,5})?$",
        description='A Ray cluster to embed and train on, such as "10.0.0.5:6379"; none uses this machine alone.',
    )


class Settings(Section):
    format: Literal[1] = Field(1, description="The version of this file's layout.")
    catalog: CatalogSettings
    files: FileSettings = FileSettings()
    ingest: IngestSettings = IngestSettings()
    models: ModelSettings = ModelSettings()
    bm25: Bm25Settings = Bm25Settings()
    recall: RecallSettings = RecallSettings()
    funnel: FunnelSettings = FunnelSettings()
    queries: QuerySettings = QuerySettings()
    context: ContextSettings = ContextSettings()
    training: TrainingSettings = TrainingSettings()
    worth: WorthSettings = WorthSettings()
    nightly: NightlySettings = NightlySettings()
    api: ApiSettings = ApiSettings()
    cluster: ClusterSettings = ClusterSettings()
    compute: ComputeSettings = ComputeSettings()
    rules: list[Rule] = []

    @model_validator(mode="after")
    def _known_columns(self) -> Self:
        searched = self.catalog.named("title", "text", "keyword", "date")
        ordered = self.catalog.named("number", "date")
        if self.cluster.attach and self.models.sparse:
            raise ValueError("models.sparse must add its terms to the index, and ltr never writes to an attached one")
        for number, rule in enumerate(self.rules):
            if ignored := [column for column in rule.columns if self.catalog.columns.get(column) == "ignored"]:
                raise ValueError(
                    f"the rule {rule.label!r} needs {ignored[0]!r}, which is ignored; under catalog.columns give it "
                    'the role "private" or "number", then run `ltr index`'
                )
            try:
                parse_filter(rule.where, self.catalog.stored, self.catalog.timezone, f"rules.{number}.where")
                parse_filter(rule.page, self.catalog.stored, self.catalog.timezone, f"rules.{number}.page")
            except RequestError as error:
                raise ValueError(str(error)) from None
        for setting, named, allowed in (
            ("api.filters", self.api.filters, list(self.catalog.columns)),
            ("funnel.collapse", [self.funnel.collapse] if self.funnel.collapse else [], self.catalog.named("keyword")),
            ("funnel.browse", [key.removeprefix("-") for key in self.funnel.browse], list(self.catalog.columns)),
            ("a rule's by", [rule.by.removeprefix("-") for rule in self.rules if rule.by], ordered),
            ("bm25.boosts", list(self.bm25.boosts), searched),
            ("api.fields", self.api.fields, searched + self.catalog.named("number", "stored")),
            ("api.snippet", [self.api.snippet] if self.api.snippet else [], self.catalog.named("title", "text")),
        ):
            for column in named:
                if column not in allowed:
                    raise ValueError(f"{setting} names {column!r}; it can name {', '.join(allowed)}")
        return self


def read_settings(path: Path) -> Settings:
    try:
        return Settings.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        is_repeated = str(error).startswith(("Cannot declare", "Cannot overwrite"))
        advice = ". A heading or a setting may appear only once, so change the earlier one." if is_repeated else ""
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}{advice}") from None
    except ValidationError as error:
        raise InputError(f"{path}: {describe(error)}") from None


def validated_settings(values: Mapping[str, Any]) -> Settings:
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        raise InputError(describe(error)) from None


def merge_into(values: MutableMapping[str, Any], changes: Mapping[str, Any]) -> None:
    """A table is changed key by key, and any other value is replaced."""
    for name, value in changes.items():
        if isinstance(value, Mapping) and isinstance(values.get(name), MutableMapping):
            merge_into(values[name], value)
        else:
            values[name] = value


def describe(error: ValidationError) -> str:
    problems = []
    for problem in error.errors():
        cause = "unknown name; check its spelling" if problem["type"] == "extra_forbidden" else problem["msg"]
        place = ".".join(map(str, problem["loc"]))
        problems.append(f"{place}: {cause}" if place else cause)
    return "; ".join(problems).replace("Value error, ", "")
