"""What a request may ask about. A column that ltr.toml has not opened is treated as if it did not exist."""

from ltr.errors import RequestError
from ltr.filters import FILTERED_ROLES, ID_NAMES, parse_filter, parse_key_filter
from ltr.index.interface import Scope
from ltr.index.signature import Signature
from ltr.ranking.messages import SearchRequest
from ltr.ranking.rules import Rules
from ltr.settings import CLOSED_ROLES, Role, Settings


def open_columns(settings: Settings, signature: Signature, *roles: Role) -> list[str]:
    """ltr.toml closes a column at once, although the index keeps its old role until it is built again."""
    listed = [column for column in settings.api.filters if settings.catalog.columns[column] not in CLOSED_ROLES]
    return [column for column in listed if signature.columns.get(column) in roles]


def open_fields(settings: Settings, signature: Signature) -> list[str]:
    """A column that can be filtered by has no secret values."""
    return list(dict.fromkeys([*settings.api.fields, *open_columns(settings, signature, "keyword", "number", "date")]))


def require_open(request: SearchRequest, settings: Settings, signature: Signature) -> None:
    if request.given is None and request.ranker == "given":
        raise RequestError("ranker", "'given' is the order of a caller's ids, so it works only on /rerank")
    if (request.passages or request.budget) and settings.api.snippet not in signature.searched("text"):
        raise RequestError("passages", "they are cut from api.snippet, which must name a column of the role text")
    if request.budget and (request.offset or request.sort or not request.query.strip()):
        raise RequestError("budget", "it needs a query, and takes no offset or sort")
    if not (request.filters or request.facets or request.collapse or request.sort or request.context or request.fields):
        return
    keywords = open_columns(settings, signature, "keyword")
    measures = open_columns(settings, signature, "number", "date")
    for field, named, allowed in (
        ("facets", request.facets, keywords + measures),
        ("fields", request.fields or [], open_fields(settings, signature)),
        ("collapse", [request.collapse] if request.collapse else [], keywords),
        ("sort", [key.removeprefix("-") for key in request.sort or ()], measures),
    ):
        if unknown := [column for column in named if column not in allowed]:
            raise RequestError(field, f"{unknown[0]!r} cannot be used; these can: {_listed(allowed)}")
    for column in sorted(request.filters or ()):
        is_id = column in ID_NAMES and signature.columns.get(column) not in FILTERED_ROLES
        if column not in keywords + measures and not is_id:
            raise RequestError(f"filters.{column}", f"cannot be filtered; these can: {_listed(keywords + measures)}")
    declared = settings.context.attributes
    for name in request.context or ():
        if name not in declared:
            raise RequestError(f"context.{name}", f"is not in context.attributes, which has: {_listed(declared)}")


def scope_of(request: SearchRequest, settings: Settings, signature: Signature, rules: Rules) -> Scope:
    zone = settings.catalog.timezone
    try:
        within = parse_key_filter(request.caller.visible, signature.columns, zone)
    except RequestError as error:  # its message names private columns
        raise RequestError("key", f"its filter does not fit the index, at {error.field}") from None
    filters = parse_filter(request.filters or {}, signature.columns, zone)
    return Scope(filters, hidden=rules.in_force(request.query, None, filters).hidden, within=within)


def keeps_unknown_ids(request: SearchRequest, scope: Scope) -> bool:
    """A reply leaves out a hidden id. If it kept an unknown one, a browser could tell which ids are hidden."""
    return not (request.caller.is_browser and scope.hides_something)


def _listed(names: list[str]) -> str:
    return ", ".join(names) or "none"
