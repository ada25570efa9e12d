"""Dates as people and spreadsheets write them."""

import re
import warnings
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import cached_property, lru_cache

from dateutil import parser

from tastegraph.app.domain.kinds import DateOrder
from tastegraph.app.domain.values import SECOND, UNDATED, checked_timestamp, microseconds, read_timestamp
from tastegraph.app.errors import Ambiguous, InvalidInput, quoted
from tastegraph.app.files.cells import MISSING

_DAY_AND_MONTH = re.compile(r"(?<![\d:/.-])(\d\d?)( ?[/.-] ?| )(\d\d?)\2(\d{4}|\d\d)(?![\d:])")
_NAMED_OFFSET = re.compile(r"(GMT|UTC) ?(?=[+-]\d)")
"""dateutil reads GMT+2 as POSIX does, two hours behind, which is not what people and JavaScript mean."""
_NOT_EPOCHS = {
    "a spreadsheet's day number": re.compile(r"[345]\d{4}(\.\d+)?"),
    "a year": re.compile(r"(19|20)\d\d"),
    "a date and time with no separators": re.compile(r"20[0-3]\d(0[1-9]|1[0-2])[0-3]\d[0-2]\d[0-5]\d"),
}
"""As epoch times, a whole column of these would fall in 1970 or 1976."""
_LATEST_DOUBTED = 204_000_000 * SECOND
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 2)


class DateColumn:
    """Reads one column's cells. `scan` gives them all, should one like 03/04/2020 need the rest to decide it."""

    def __init__(self, scan: Callable[[], Iterable[str]], order: DateOrder | None) -> None:
        self._scan, self._given = scan, order
        self._spelled = lru_cache(100_000)(self._read_spelled)

    def read(self, text: str) -> int:
        if (moment := read_timestamp(text)) is None:
            if text in MISSING:
                return UNDATED
            moment = self._spelled(text)
        elif moment < _LATEST_DOUBTED and self._lookalike:
            raise Ambiguous(
                f"{quoted(text)} looks like {self._lookalike}; write the column as dates, or skip it with --columns"
            )
        return checked_timestamp(moment, text)

    def _read_spelled(self, text: str) -> int | None:
        day_first, plain = False, _NAMED_OFFSET.sub("", text)
        if match := _DAY_AND_MONTH.search(text):
            plain = plain.replace(match[0], "/".join(match.group(1, 3, 4)))
            first, second = int(match[1]), int(match[3])
            if match[2] == "-" and len(match[4]) == 2 and not self._given:
                raise Ambiguous(
                    f"{quoted(text)} could begin or end with the year; write it in full, or give --date-order"
                )
            if first != second and self._order is None:
                raise Ambiguous(f"{quoted(text)} could be day or month first; give --date-order dmy or mdy")
            day_first = first != second and self._order == "dmy"
            if (second if day_first else first) > 12:
                doubt = InvalidInput if self._given else Ambiguous
                raise doubt(f"{quoted(text)} is not in the {self._order} order of the other dates (--date-order)")
        try:
            with warnings.catch_warnings(action="error"):
                one, other = (parser.parse(plain, default=day, dayfirst=day_first) for day in _DEFAULTS)
            # If the defaults show through, the text lacks its year, month or day.
            return microseconds(one) if one == other else None
        except (ValueError, OverflowError, parser.UnknownTimezoneWarning):
            return None

    @cached_property
    def _lookalike(self) -> str | None:
        for name, pattern in _NOT_EPOCHS.items():
            if all(pattern.fullmatch(text) for text in self._scan() if text not in MISSING):
                return name
        return None

    @cached_property
    def _order(self) -> DateOrder | None:
        if self._given:
            return self._given
        for match in filter(None, map(_DAY_AND_MONTH.search, self._scan())):
            if max(int(match[1]), int(match[3])) > 12:
                return "dmy" if int(match[1]) > 12 else "mdy"
        return None
