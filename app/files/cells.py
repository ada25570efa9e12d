"""Reading one cell, and naming the place when it cannot be read."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from tastegraph.app.errors import InvalidInput

MISSING = frozenset({"", "\\N", "NULL", "null", "None", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NaT"})
"""How databases, spreadsheets and data frames write a missing value."""

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", re.ASCII)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def number(text: str) -> float | None:
    """With a decimal point or a decimal comma."""
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def refuse_ambiguous(text: str, separator: str) -> None:
    """Only a file separated by semicolons can be taken to use decimal commas."""
    if separator != ";" and _THOUSANDS.fullmatch(text):
        raise InvalidInput(f"the comma in {text!r} could mark decimals or thousands; use a point or nothing")


def check_width(cells: list[str], most: int | None) -> None:
    if most and len(cells) > most:
        raise InvalidInput(f"it has {len(cells)} cells, and at most {most} were expected")


@contextmanager
def at(line: int, field: str) -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        raise InvalidInput(f"line {line}, {field}: {error}") from None
