"""The quantities that a query names, each with all the ways in which a document may write it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from itertools import product

import regex

from ltr.text.analyzer import phrase_of
from ltr.text.numbers import plain_decimal

Terms = tuple[str, ...]
BY = "x"
MAX_QUANTITIES = 4

# Each unit's spellings, and its size in the first unit of its family.
_FAMILIES: list[dict[str, int]] = [
    {"in|inch|英寸|寸": 1, "ft|foot|feet|英尺": 12},
    {"mm|millimeter|millimetre|毫米": 1, "cm|centimeter|centimetre|厘米|公分": 10, "m|meter|metre|米": 1000},
    {"ml|milliliter|millilitre|毫升": 1, "l|liter|litre|ltr|升": 1000},
    {"g|gram|克": 1, "kg|kilo|kilogram|千克|公斤": 1000},
    {"w|watt|瓦": 1, "kw|kilowatt|千瓦": 1000},
    {"oz|ounce|fl oz": 1},
    {"lb|lbs|pound|磅": 1},
    {"gal|gallon": 1},
    {"qt|quart": 1},
    {"cu ft|cuft|cubic ft|cubic foot|cubic feet": 1},
    {"sq ft|sqft|square ft|square foot|square feet": 1},
    {"gb|gig|gigabyte": 1},
    {"tb|terabyte": 1},
    {"mb|megabyte": 1},
    {"v|volt|伏": 1},
    {"amp|ampere": 1},
    {"mah|毫安": 1},
    {"hp|horsepower": 1},
    {"mp|megapixel": 1},
    {"pack|pk": 1},
    {"piece|pc|pcs": 1},
    {"gauge|ga": 1},
    *({unit: 1} for unit in ("ah", "btu", "psi", "hz", "ghz", "mg", "ton", *"室厅卫层斤岁人件片只支瓶包盒")),
]
_ENGLISH = "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_NUMBER_WORDS = dict(enumerate(f"{_ENGLISH} seventeen eighteen nineteen twenty".split(), start=1))
_DIGITS = "一二三四五六七八九"
_DECIMAL = regex.compile(r"[0-9]{1,9}(?:\.[0-9]{1,5})?")
_SIDE = regex.compile(r"(?!0$)[0-9]{1,4}(?:\.[0-9]{1,5})?")  # 0x80070005 is a code
_LONGEST = 3  # terms, of a number or a unit


@dataclass(frozen=True)
class Quantity:
    """A number and its unit, as in `16 gb` or `三室`."""

    typed: Terms
    unit: Terms  # as typed
    same_unit: tuple[Terms, ...]  # its other spellings too
    units: tuple[Terms, ...]  # those of its whole family, any of which another number contradicts it with
    spellings: tuple[tuple[Terms, Terms], ...]  # each a number and a unit


@dataclass(frozen=True)
class Dimensions:
    """Numbers with an x between them, as in `2x4x8`. A document may give each its unit."""

    numbers: Terms


@dataclass(frozen=True)
class Measures:
    quantities: tuple[Quantity, ...] = ()
    dimensions: tuple[Dimensions, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.quantities or self.dimensions)

    @property
    def numbers(self) -> set[str]:
        """As typed."""
        in_quantities = {term for each in self.quantities for term in each.typed[: -len(each.unit)]}
        return in_quantities | {number for each in self.dimensions for number in each.numbers}


def measures_in(sequence: Terms) -> Measures:
    if not any(term in spelt_numbers() or term[0].isdigit() for term in sequence):
        return Measures()
    quantities = tuple(dict.fromkeys(_quantities(sequence)))
    return Measures(quantities[:MAX_QUANTITIES], tuple(dict.fromkeys(_dimensions(sequence)))[:MAX_QUANTITIES])


def _quantities(sequence: Terms) -> Iterator[Quantity]:
    start = 0
    while start < len(sequence):
        found = _quantity_at(sequence, start)
        if found:
            yield found
        start += len(found.typed) if found else 1


def _quantity_at(sequence: Terms, start: int) -> Quantity | None:
    for middle, length in product(range(start + _LONGEST, start, -1), range(_LONGEST, 0, -1)):
        end = middle + length
        unit = sequence[middle:end]
        if end > len(sequence) or unit not in _units() or (value := _value_of(sequence[start:middle])) is None:
            continue
        if unit == ("in",) and sequence[end : end + 1] == ("1",):  # 3 in 1
            return None
        size, family = _units()[unit]
        spellings = [(number, each) for each, its in family.items() for number in _ways_to_write(value * size / its)]
        same_unit = tuple(each for each, its in family.items() if its == size)
        return Quantity(sequence[start:end], unit, same_unit, tuple(family), tuple(spellings))
    return None


def _dimensions(sequence: Terms) -> Iterator[Dimensions]:
    numbers: list[str] = []
    is_linked = False
    for term in (*sequence, ""):
        if _SIDE.fullmatch(term) and (is_linked or not numbers):
            numbers.append(term)
            is_linked = False
        elif term in (BY, "by") and numbers:
            is_linked = True
        elif (term,) not in _units() and term not in ("d", "h"):  # depth and height
            if len(numbers) > 1:
                yield Dimensions(tuple(numbers))
            numbers = [term] if _SIDE.fullmatch(term) else []
            is_linked = False


def _value_of(number: Sequence[str]) -> Decimal | None:
    if len(number) == 1 and _DECIMAL.fullmatch(number[0]):
        return Decimal(number[0])
    return spelt_numbers().get("".join(number))


def _ways_to_write(value: Decimal) -> list[Terms]:
    plain = plain_decimal(value)
    if Decimal(plain) != value:
        return []
    padded = [f"{plain}0", f"{plain}00"] if "." in plain else [f"{plain}.0", f"{plain}.00"]
    spelt = [phrase_of(words) for words in _words_for().get(value, ())]
    return list(dict.fromkeys([(plain,), *((each,) for each in padded), *spelt]))


@cache
def _units() -> dict[Terms, tuple[Decimal, dict[Terms, Decimal]]]:
    """Each spelling's size, and the sizes of its whole family."""
    families = [
        {phrase_of(spelling): Decimal(size) for spellings, size in family.items() for spelling in spellings.split("|")}
        for family in _FAMILIES
    ]
    return {unit: (size, family) for family in families for unit, size in family.items()}


@cache
def _words_for() -> dict[Decimal, list[str]]:
    words = {Decimal(number): [_in_chinese(number)] for number in range(1, 100)}
    for number, word in _NUMBER_WORDS.items():
        words[Decimal(number)].append(word)
    words[Decimal(2)].append("两")
    return words | {Decimal("0.5"): ["half", "半"]}


@cache
def spelt_numbers() -> dict[str, Decimal]:
    return {"".join(phrase_of(word)): value for value, words in _words_for().items() for word in words}


def _in_chinese(number: int) -> str:
    tens, ones = divmod(number, 10)
    leading = _DIGITS[tens - 1] if tens > 1 else ""
    return (f"{leading}十" if tens else "") + (_DIGITS[ones - 1] if ones else "")
