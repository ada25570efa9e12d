"""Reading a large JSON body without holding up other requests.

Parsing holds the interpreter until it ends, and takes up to sixty times the text's size. So the text is first scanned,
which builds nothing, and an array is then parsed and checked a few rows at a time, as far as the first bad ones.
"""

import codecs
import json
import re
from typing import Any

import numpy as np
from fastapi.exceptions import RequestValidationError
from numpy.typing import NDArray
from pydantic import TypeAdapter, ValidationError

from tastegraph.app.domain.fields import MAX_BATCH
from tastegraph.app.errors import InvalidInput, TooLarge
from tastegraph.app.live.pacing import pause
from tastegraph.models.arrays import Ints
from tastegraph.models.kernels.compiling import kernel

LARGE_BYTES = 64 * 2**10
MAX_VALUES = 2_500_000

_DEEPEST, _MOST_NESTED = 8, 2 * MAX_BATCH
"""Both lie beyond any schema. The second counts the arrays and objects in one row, or in a body that is an object."""
_MOST_DIGITS = 400
"""More than any float has. The time to read a whole number grows with the square of its length."""
_PIECE_BYTES = 16 * 2**10
_FINE, _TOO_LONG, _TOO_NESTED, _TOO_MANY_DIGITS, _TOO_MANY_VALUES = range(5)
_FAULTS = {
    _TOO_LONG: f"it should have at most {MAX_BATCH} items; send it in parts",
    _TOO_NESTED: "it is nested deeper than the schema",
    _TOO_MANY_DIGITS: f"it holds a number of over {_MOST_DIGITS} digits",
}
_ZERO, _NINE = b"09"
_QUOTE, _BACKSLASH, _COMMA, _OPEN_ARRAY, _CLOSE_ARRAY, _OPEN_OBJECT, _CLOSE_OBJECT = b'"\\,[]{}'
_NAME = re.compile(rb'\s{0,200}"([^"]{0,60})')


def read_large(text: bytes, schema: TypeAdapter[Any]) -> Any:
    text = text.removeprefix(codecs.BOM_UTF8)
    pause()
    cuts = _cuts(text)
    pause()
    if not cuts:
        value = _parsed(text, 0, len(text))
        pause()
        return checked(schema, value, "body")
    rows: list[Any] = []
    for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True):
        rows += checked(schema, _parsed(text, start, end), "body", first_row=len(rows))
        pause()
    return rows


def checked(schema: TypeAdapter[Any], value: object, *place: str, first_row: int = 0) -> Any:
    try:
        return schema.validate_python(value)
    except ValidationError as invalid:
        errors = []
        for error in invalid.errors(include_url=False):
            path = list(error["loc"])
            if rows := [at for at, step in enumerate(path) if isinstance(step, int)]:
                path[rows[0]] = int(path[rows[0]]) + first_row
            errors.append(error | {"loc": (*place, *path)})
        raise RequestValidationError(errors) from None


def compile_scanner() -> None:
    _cuts(b"[]")


def _parsed(text: bytes, start: int, end: int) -> object:
    """The whole text, or its rows between two commas as an array of their own."""
    opening, closing = b"[" if start else b"", b"]" if end < len(text) else b""
    try:
        value = json.loads((opening + text[start + len(opening) : end] + closing).decode())
        if (opening or closing) and not value:
            raise json.JSONDecodeError("Expecting value", "", 1)
    except json.JSONDecodeError as error:
        at = len(text[:start].decode()) + error.pos
        raise InvalidInput(f"body: malformed JSON at character {at} ({error.msg})") from None
    except UnicodeDecodeError:
        raise InvalidInput("body: it cannot be read as JSON; send UTF-8") from None
    return value


def _cuts(text: bytes) -> list[int]:
    """Commas at which a body that is an array may be cut into pieces. It refuses what would be costly to parse."""
    cuts, levels = np.zeros(len(text) // _PIECE_BYTES + 1, np.int64), np.zeros((_DEEPEST, 3), np.int64)
    fault, depth = _scan(np.frombuffer(text, np.uint8), cuts, levels)
    if fault == _TOO_MANY_VALUES:
        raise TooLarge(f"body: it holds over {MAX_VALUES:,} values; send it in parts")
    if fault:
        path: list[int | str] = []
        for bracket, commas, member in levels[: depth - 1].tolist():
            name = _NAME.match(text, member)
            path.append(commas if bracket == _OPEN_ARRAY or not name else name[1].decode(errors="replace"))
        raise RequestValidationError([{"type": "too_large", "loc": ("body", *path), "msg": _FAULTS[fault]}])
    found: list[int] = cuts[cuts > 0].tolist()
    return found


@kernel
def _scan(text: NDArray[np.uint8], cuts: Ints, levels: Ints) -> tuple[int, int]:
    """Returns the first fault and its depth. Malformed JSON is left for the parser to find.

    `levels` holds, for each array or object that is open: its bracket, its commas so far, and where its latest member
    began.
    """
    depth = values = nested = digits = pieces = last_cut = 0
    in_string = escaped = False
    for at, byte in enumerate(text):
        if in_string:
            in_string, escaped = escaped or byte != _QUOTE, not escaped and byte == _BACKSLASH
            continue
        digits = digits + 1 if _ZERO <= byte <= _NINE else 0
        if digits > _MOST_DIGITS:
            return _TOO_MANY_DIGITS, max(depth, 1)
        if byte == _QUOTE:
            in_string = True
        elif byte in (_OPEN_ARRAY, _OPEN_OBJECT):
            if depth == _DEEPEST or nested == _MOST_NESTED:
                return _TOO_NESTED, depth
            levels[depth, 0], levels[depth, 1], levels[depth, 2] = byte, 0, at + 1
            depth, nested, values = depth + 1, nested + 1, values + 1
        elif byte in (_CLOSE_ARRAY, _CLOSE_OBJECT):
            depth -= 1
            if depth <= 0:
                break
        elif byte == _COMMA and depth:
            levels[depth - 1, 1] += 1
            levels[depth - 1, 2], values = at + 1, values + 1
            if levels[depth - 1, 1] == MAX_BATCH:
                return _TOO_LONG, depth
            if depth == 1 and levels[0, 0] == _OPEN_ARRAY:
                nested = 0
                if at - last_cut >= _PIECE_BYTES:
                    cuts[pieces], pieces, last_cut = at, pieces + 1, at
        if values > MAX_VALUES:
            return _TOO_MANY_VALUES, depth
    return _FINE, 0
