"""Dates as people and spreadsheets write them."""

import re
import warnings
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import cached_property, lru_cache

from dateutil import parser

from tastegraph.app.errors import Ambiguous, InvalidInput, quoted
from tastegraph.app.files.cells import MISSING
from tastegraph.app.files.kinds import DateOrder
from tastegraph.app.values import SECOND, UNDATED, checked_timestamp, microseconds, read_timestamp

_DAY_AND_MONTH = re.compile(r"(?<![\d:/.-])(\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d)(?!\d)")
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
        elif _is_serial(moment) and self._all_serial:
            raise Ambiguous(f"{quoted(text)} looks like a spreadsheet's day number; format the column as dates")
        return checked_timestamp(moment, text)

    def _read_spelled(self, text: str) -> int | None:
        day_first = False
        if match := _DAY_AND_MONTH.search(text):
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
                one, other = (parser.parse(text, default=day, dayfirst=day_first) for day in _DEFAULTS)
            # If the defaults show through, the text lacks its year, month or day.
            return microseconds(one) if one == other else None
        except (ValueError, OverflowError, parser.UnknownTimezoneWarning):
            return None

    @cached_property
    def _all_serial(self) -> bool:
        return all(_is_serial(read_timestamp(text) or 0) for text in self._scan() if text not in MISSING)

    @cached_property
    def _order(self) -> DateOrder | None:
        if self._given:
            return self._given
        for match in filter(None, map(_DAY_AND_MONTH.search, self._scan())):
            if max(int(match[1]), int(match[3])) > 12:
                return "dmy" if int(match[1]) > 12 else "mdy"
        return None


def _is_serial(moment: int) -> bool:
    """As days since 1900 these are the years 1982 to 2064. As seconds they would all fall on 1 January 1970."""
    return 30_000 * SECOND < moment < 60_000 * SECOND
