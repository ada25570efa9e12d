"""Ids, timestamps and scales, by the same rules in requests and in files."""

import re
import time
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from tastegraph.app.errors import InvalidInput, quoted
from tastegraph.models.data.scale import Scale

MAX_ID_LENGTH = 256
MAX_RATING = 1e12
"""Models compute in float32, where the square of a rating must still be finite."""

SECOND = 1_000_000
UNDATED = -(2**62)
"""The stored time of a rating that has none. It loses to any date."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_EARLIEST = (datetime.min.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND
_DAY = 86_400 * SECOND
_MILLISECONDS_FROM = 1e11
"""As seconds this is the year 5138, and as milliseconds 1973."""
_NOT_TEXT = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_BASIC_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")


class Rating(NamedTuple):
    """One that a request brings. Times are microseconds since 1970 in UTC."""

    user: str
    item: str
    rating: float
    timestamp: int | None
    arrival: int
    """On this process's clock."""


def parse_id(value: object) -> str:
    if type(value) is int or (type(value) is float and value.is_integer() and abs(value) < 2**53):
        value = str(int(value))
    if not isinstance(value, str):
        raise InvalidInput(f"an id is text or a whole number, not {quoted(value)}")
    if not value:
        raise InvalidInput(f"it is empty, and an id has 1 to {MAX_ID_LENGTH} characters")
    if len(value) > MAX_ID_LENGTH:
        raise InvalidInput(f"an id has 1 to {MAX_ID_LENGTH} characters, and this one has {len(value)}")
    if _NOT_TEXT.search(value):
        raise InvalidInput(f"an id is text with no control characters, unlike {quoted(value)}")
    return value


def parse_scale(text: str) -> Scale:
    try:
        return checked_scale(*map(float, text.split(":")))
    except (TypeError, ValueError):
        raise InvalidInput(f"write MIN:MAX with MIN below MAX, such as 1:5, not {quoted(text)}") from None


def checked_scale(low: float, high: float) -> Scale:
    if not -MAX_RATING <= low < high <= MAX_RATING:
        raise InvalidInput(f"low must be below high, and both within ±{MAX_RATING:g}")
    return Scale(low, high)


def now() -> int:
    return time.time_ns() // 1000


def microseconds(moment: datetime) -> int:
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) // _MICROSECOND


def read_timestamp(value: object) -> int | None:
    """ISO 8601 or epoch seconds or milliseconds, as microseconds. None for anything else."""
    if isinstance(value, str):
        if ":" not in value and not (len(value) == 8 and _BASIC_DATE.fullmatch(value)):
            try:
                return _from_epoch(float(value))
            except ValueError:
                pass
        try:
            return microseconds(datetime.fromisoformat(value))
        except ValueError:
            return None
    return _from_epoch(value) if isinstance(value, int | float) and not isinstance(value, bool) else None


def _from_epoch(count: float) -> int | None:
    size = abs(count)
    return round(count * (SECOND if size < _MILLISECONDS_FROM else 1000)) if size < 1e30 else None


def checked_timestamp(moment: int | None, written: object) -> int:
    if moment is None or moment < _EARLIEST:
        raise InvalidInput(
            f"{quoted(written)} is not a time; write ISO 8601 (2024-03-01T12:00:00Z), or epoch seconds or milliseconds"
        )
    if moment > now() + _DAY:
        raise InvalidInput(f"{quoted(written)} is more than a day in the future; check the sender's clock")
    return moment


def format_timestamp(moment: int) -> str | None:
    return None if moment == UNDATED else (_EPOCH + moment * _MICROSECOND).isoformat().replace("+00:00", "Z")
