"""Values as the text of one cell."""

import ast
import csv
import json
import re
from contextlib import suppress

from pydantic_core import from_json

from tastegraph.app.errors import Ambiguous, InvalidInput, quoted

EMPTY = frozenset({"", "\\N", "NULL", "null", "None", "NA", "N/A", "n/a", "#N/A"})
MISSING = EMPTY | {"NaN", "nan", "NaT", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!"}
"""How databases, spreadsheets and data frames write a missing value."""
FLAGS = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(("false", "f", "no", "n", "0"), False)

_RESERVED = MISSING | {"user", "item", "source"}
"""A row that begins with one of the last three could be taken for the header."""
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,.\xa0\u202f])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?", re.ASCII)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d\d")
"""What a spreadsheet makes of a long number."""
_FORMULA = "=+-@"
_ESCAPED = re.compile(f"'[{re.escape(_FORMULA)}\"]")
_JSON_LIST = re.compile(r'\[\s*(\]|["\d].*\])', re.DOTALL)
_PYTHON_LIST = re.compile(r"\[['\"].*['\"]\]")


def number(text: str) -> float | None:
    """With a decimal point or a decimal comma, and with thousands marked where that leaves no doubt."""
    if not _NUMBER.fullmatch(text):
        if not (grouped := _GROUPED.fullmatch(text)):
            return None
        text = text.replace(grouped[1], "")
    return float(text.replace(",", "."))


def refuse_ambiguous(text: str, separator: str, *, decimal_commas: bool = False) -> None:
    """Only a file separated by semicolons can be taken to use decimal commas."""
    if separator != ";" and _THOUSANDS.fullmatch(text):
        raise Ambiguous(f"the comma in {text!r} could mark decimals or thousands; use a point or nothing")
    if decimal_commas and "." in text and _THOUSANDS.fullmatch(text.replace(".", ",")):
        raise Ambiguous(f"beside decimal commas, the point in {text!r} could mark thousands; write all alike")


def flag(text: str) -> bool:
    if text.lower() not in FLAGS:
        raise InvalidInput(f"{quoted(text)} is neither true nor false")
    return FLAGS[text.lower()]


def exact(text: str) -> str:
    """A cell that `as_text` reads back unchanged: text that would be trimmed or misread is written `'"as JSON"`."""
    misread = text != text.strip() or text in _RESERVED or _ESCAPED.match(text) or _ROUNDED.fullmatch(text)
    return "'" + json.dumps(text, ensure_ascii=False) if text and (misread or not text.isprintable()) else text


def inert(cell: str) -> str:
    """The apostrophe is the spreadsheets' own mark for text that must not run as a formula."""
    return "'" + cell if cell and cell[0] in _FORMULA else cell


def as_text(cell: str) -> str:
    if _ESCAPED.match(cell):
        if cell[1] != '"':
            return cell[1:]
        with suppress(ValueError):
            return str(json.loads(cell[1:]))
    return cell


def as_id(cell: str) -> str:
    if _ROUNDED.fullmatch(cell):
        raise InvalidInput(f"{quoted(cell)} is an id that a spreadsheet has rounded; format the column as text")
    return "" if cell == "\\N" else as_text(cell)


def is_list(cell: str) -> bool:
    return "|" in cell or _bracketed(cell) is not None


def as_list(cell: str) -> list[object]:
    """Written `a|b`, or as Postgres, JSON or Python write an array."""
    found = _bracketed(cell)
    return [part.strip() for part in as_text(cell).split("|")] if found is None else found


def as_object(cell: str) -> dict[str, object] | None:
    with suppress(ValueError):
        if (text := as_text(cell)).startswith("{"):
            return dict(from_json(text))
    return None


def _bracketed(cell: str) -> list[object] | None:
    if cell.startswith("{") and cell.endswith("}") and not as_object(cell):
        with suppress(csv.Error):
            parts = next(csv.reader([cell[1:-1]], escapechar="\\", doublequote=False, skipinitialspace=True), [])
            return [part for part in parts if part != "NULL"]
    for pattern, parse in ((_JSON_LIST, from_json), (_PYTHON_LIST, ast.literal_eval)):
        with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            if pattern.fullmatch(cell):
                return [part for part in parse(cell) if part is not None]
    return None
