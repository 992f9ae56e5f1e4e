"""How numbers are written, and the one term that each stands for."""

from decimal import Decimal

# Those of a ruler or a measuring cup. 24/7, 9/11 and a wire's 12/2 are two numbers each.
FRACTION = r"(?:1/2|[12]/3|[1-3]/4|[1-7]/8|(?:1[0-5]|[1-9])/16|(?:3[01]|[12]?\d)/32|[1-6]?\d/64)(?![\d/]|\.\d)"
AFTER_A_WHOLE_NUMBER = r"(?<=(?<![\d./,])\d{1,3})"
DECIMAL_COMMA = r"(?<=(?<![\d,.])\d{1,3}),(?=\d{1,2}(?![\d,]|\.\d))"  # 1,5 but not 1,2,3
_WITH_A_FRACTION = rf"(?<![\d/])(?:\d{{1,3}}(?:-| {{1,2}}))?{FRACTION}"
NUMBER_PATTERN = rf"{_WITH_A_FRACTION}|\d+{DECIMAL_COMMA}\d+|^\.\d+(?![\d.])|(?<=[x*])\.\d+|\d+(?:\.\d+)*"
_PLACES = 5


def number_term(written: str) -> str:
    """`1-1/2` and `1,5` are `1.5`, and `.5` is `0.5`. Zeros at the end stay, since Python 3.10 is not 3.1."""
    if "/" in written:
        *whole, fraction = written.replace("-", " ").split()
        numerator, denominator = map(Decimal, fraction.split("/"))
        return plain_decimal(sum(map(Decimal, whole)) + numerator / denominator)
    return f"0{written}" if written.startswith(".") else written.replace(",", ".")


def plain_decimal(value: Decimal) -> str:
    return f"{value:.{_PLACES}f}".rstrip("0").removesuffix(".")
