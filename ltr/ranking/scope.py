"""What a request may ask about. A column that ltr.toml has not marked is treated as if it did not exist."""

from ltr.errors import RequestError
from ltr.filters import parse_filter
from ltr.index.interface import Scope
from ltr.index.signature import Signature
from ltr.ranking.messages import SearchRequest
from ltr.ranking.rules import Rules
from ltr.settings import Role, Settings


def open_columns(settings: Settings, signature: Signature, *roles: Role) -> list[str]:
    return [column for column in settings.api.filters if signature.columns.get(column) in roles]


def scope_of(request: SearchRequest, settings: Settings, signature: Signature, rules: Rules) -> Scope:
    if request.given is None and request.ranker == "given":
        raise RequestError("ranker", "'given' is the order of a caller's ids, so it works only on /rerank")
    keywords, sortable = (
        open_columns(settings, signature, "keyword"),
        open_columns(settings, signature, "number", "date"),
    )
    for field, named, allowed in (
        ("facets", request.facets, keywords),
        ("collapse", [request.collapse] if request.collapse else [], keywords),
        ("sort", [request.sort.removeprefix("-")] if request.sort else [], sortable),
    ):
        if unknown := [column for column in named if column not in allowed]:
            raise RequestError(field, f"{unknown[0]!r} cannot be used; these can: {', '.join(allowed) or 'none'}")
    roles = {column: signature.columns[column] for column in keywords + sortable}
    return Scope(
        filter=parse_filter(request.filters or {}, roles, settings.catalog.timezone),
        hidden=rules.selections("hide", request.query),
        expected=tuple(each for action in ("boost", "bury", "pin") for each in rules.selections(action, request.query)),
    )
