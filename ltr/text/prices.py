"""A price in plain words: `lipstick under $10`, `口红 100元以下`."""

import regex

from ltr.text.analyzer import phrase_of
from ltr.text.identifiers import FUNCTION_WORDS, Phrase
from ltr.text.quantities import spelt_numbers
from ltr.text.spelling import Vocabulary

LEAST_BARE_PRICE = 20  # `toys under 5` is about age
NAMING_SHARE = 0.1  # of the documents that have the query's other words

_MULTIPLES = {"k": 1000, "百": 100, "千": 1000, "万": 10_000}
_SIGN = r"(?:[$€£¥]|usd|rmb) ?"
_MONEY = r"(?:[$€£]| ?(?:dollars?|bucks|usd|euros?|eur|yuan|rmb)\b| ?(?:元|块钱?))"
_DIGITS = r"\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d{1,9}(?:[.,]\d{1,2})?"
_SPELT = r"[一二两三四五六七八九十]{1,3}|[a-z]{3,9}(?= (?:dollars?|bucks|euros?)\b)"
_AMOUNT = rf"(?<![\w.--\p{{Han}}])(?:{_SIGN})?(?P<amount>(?:{_DIGITS}|{_SPELT})(?:k\b|[百千万])?){_MONEY}?"
_ENDS = r"(?![\d.,]*[\w\"'--\p{Han}])的?"
_NOT = r"(?P<not>\bnot? |不要?)?"
_OPPOSITE = {"lt": "gte", "gt": "lte"}
# Its bounds, whether it is a price even with no currency, and how it is written.
_FORMS = [
    (bounds, may_be_bare, regex.compile(pattern, regex.IGNORECASE | regex.V1))
    for bounds, may_be_bare, pattern in [
        (["gte", "lte"], False, rf"(?:\b(?:between|from) )?{_AMOUNT} ?(?:[-–~到至]|to|and) ?{_AMOUNT}(?:之间)?{_ENDS}"),
        (["lte"], False, rf"(?:\b(?:up to|at most|max) |<= ?){_AMOUNT}{_ENDS}"),
        (["gte"], False, rf"(?:\bat least |>= ?|至少){_AMOUNT}{_ENDS}"),
        (["lt"], True, rf"{_NOT}(?:\b(?:under|below|less than|cheaper than) |[低少]于|不到|< ?){_AMOUNT}{_ENDS}"),
        (["gt"], False, rf"{_NOT}(?:\b(?:over|above|more than) |[高多]于|超过|> ?){_AMOUNT}{_ENDS}"),
        (["lte"], True, rf"{_AMOUNT}(?: or (?:less|under)\b| and under\b|以下|以内)的?"),
        (["gte"], False, rf"{_AMOUNT}(?: or more\b| and up\b|以上)的?"),
    ]
]
_HAS_CURRENCY = regex.compile(rf"{_SIGN}\d|\w{_MONEY}", regex.IGNORECASE)
_MAY_HAVE_A_PRICE = regex.compile(r"\d|dollar|buck|euro|[元块]|以[下内]", regex.IGNORECASE)


def without_price(text: str, vocabulary: Vocabulary) -> tuple[str, dict[str, float]]:
    """The rest of the text, and the price's bounds as a filter writes them."""
    price: dict[str, float] = {}
    if not _MAY_HAVE_A_PRICE.search(text):
        return text, price
    for bounds, may_be_bare, pattern in _FORMS:
        for found in pattern.finditer(text):
            amounts = sorted(each for each in map(_value_of, found.captures("amount")) if each is not None)
            rest = f"{text[: found.start()]} {text[found.end() :]}"
            if len(amounts) < len(bounds):
                continue
            is_plainly_a_limit = may_be_bare and not text[found.end() :].strip() and amounts[0] >= LEAST_BARE_PRICE
            if (_HAS_CURRENCY.search(found[0]) or is_plainly_a_limit) and not _is_a_name(found[0], rest, vocabulary):
                names = [_OPPOSITE[bounds[0]]] if found.groupdict().get("not") else bounds
                price |= dict(zip(names, amounts, strict=True))
                text = rest
                break
    return text, price


def _value_of(amount: str) -> float | None:
    multiple = _MULTIPLES.get(amount[-1].lower(), 1)
    number = "".join(phrase_of(amount[:-1] if multiple > 1 else amount))
    value = number if number[:1].isdigit() else spelt_numbers().get(number)
    return None if value is None else float(value) * multiple


def _is_a_name(written: str, rest: str, vocabulary: Vocabulary) -> bool:
    """As in the book `Dinners under $10`."""
    others = [term for term in phrase_of(rest) if term not in FUNCTION_WORDS and vocabulary.document_frequency(term)]
    words = phrase_of(written)
    if not others or all(term[0].isdigit() for term in words):
        return False
    return vocabulary.phrase_frequency(Phrase(words), others) > NAMING_SHARE * vocabulary.joint_frequencies([others])[0]
