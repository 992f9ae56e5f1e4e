"""What a title says that its product is, and is for. A `Case for Apple iPad` is a case, and no iPad."""

import regex

from ltr.text.analyzer import ACCESSORY_FOR, FRAGMENT, HEAD, OVERLAY, WORD_START, Token, phrase_of, stem, words_of
from ltr.text.identifiers import FUNCTION_WORDS

MOST_TERMS = 4  # a longer query names no product
_FOR = regex.compile(
    r"(?<=\S) (?:for|fits|compatible with) (?P<host>(?:(?! [-–|/] | with |[;(]).){1,200})"
    r"|适用于?(?P<host>[^，,;；]{1,40})",
    regex.IGNORECASE,
)
_DASH = regex.compile(r" [-–] ")
_END_OF_NAME = regex.compile(r" (?:[|/]|for|fits|compatible|with|in|by) |[,;:(]|适用", regex.IGNORECASE)


def roles_in(title: str) -> list[Token]:
    """A term for the word that says what it is, and one for each word that it has only after `for`."""
    terms = [HEAD + term for term in _heads_of(title)] + [ACCESSORY_FOR + term for term in _hosts_of(title)]
    return [Token(term, OVERLAY | WORD_START | FRAGMENT) for term in terms]


def product_terms(query: str) -> tuple[str, ...]:
    """Those that say what is wanted, and not what for, what with or what size. The head comes last."""
    terms = phrase_of(_END_OF_NAME.split(query, 1)[0])
    return tuple(term for term in terms if term not in FUNCTION_WORDS and not term[0].isdigit())


def _heads_of(title: str) -> list[str]:
    """The last plain word of its name. In `Acme - Laptop Sleeve - Black` the name is the middle part."""
    parts = _DASH.split(title, 2)
    if len(parts) > 1:
        brand, name = (len(part.split()) for part in parts[:2])
        parts = parts[1:2] if len(parts) > 2 or brand < name else parts
    names = [words_of(_END_OF_NAME.split(part, 1)[0]) for part in parts]
    plain = [[word for word in words if word.isascii() and word.isalpha()] for words in names]
    return [stem(words[-1]) for words in plain if words]


def _hosts_of(title: str) -> list[str]:
    found = _FOR.search(title)
    if not found:
        return []
    own = {*phrase_of(title[: found.start()]), *FUNCTION_WORDS}
    return list(dict.fromkeys(term for term in phrase_of(found["host"]) if term not in own))
