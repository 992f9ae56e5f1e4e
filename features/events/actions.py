"""What teams call the things that visitors do."""

from ltr.files.headers import header_key
from ltr.settings import Action, Settings

_USUAL: dict[Action, tuple[str, ...]] = {
    "impression": ("impression", "shown", "not_helpful", "曝光"),
    "click": ("click", "clicked", "cite", "cited", "点击"),
    "add_to_cart": ("add_to_cart", "cart", "helpful", "加购"),
    "purchase": ("purchase", "conversion", "buy", "order", "购买", "下单"),
    "ignored": ("ignored",),
}
_ACTIONS = {header_key(name): action for action, names in _USUAL.items() for name in names}


def action_named(name: str, settings: Settings) -> Action | None:
    """None for any other name: a `view` may be an impression or a click, and a `rating` good or bad."""
    mapped = {header_key(theirs): action for theirs, action in settings.ingest.actions.items()}
    return (_ACTIONS | mapped).get(header_key(name))
