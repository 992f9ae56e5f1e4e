"""How a file writes its values, such as its decimal mark, and how an error names one of its rows."""

from collections.abc import Callable

from ltr.errors import AmbiguousError

Where = Callable[[int], str]  # names a row's file and line


class Conventions(dict[tuple[str, str], object]):
    """What earlier parts of a file have settled about its columns, so that a later part is not read another way."""

    def settle(self, question: str, column: str, vote: object, where: str) -> object:
        """`vote` is None where this part's values do not settle it."""
        if vote is None:
            return self.get((question, column))
        if self.setdefault((question, column), vote) != vote:
            raise AmbiguousError(
                f"{where}: from about here {column} has another {question.removeprefix('assumed ')}. "
                "Write it one way throughout, or name it under [files]."
            )
        return vote


def row_number(row: int) -> str:
    return f"row {row + 1}"
