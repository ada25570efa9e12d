"""A ratings file, read into checked rows."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache, partial
from itertools import dropwhile
from pathlib import Path

from tastegraph.app.domain.file_options import ImportOptions
from tastegraph.app.domain.values import MAX_RATING, UNDATED, parse_id
from tastegraph.app.errors import InvalidInput, OutsideScale, quoted
from tastegraph.app.files import columns
from tastegraph.app.files.cells import EMPTY, as_id, number, refuse_ambiguous
from tastegraph.app.files.dates import DateColumn
from tastegraph.app.files.sources import Source, sources
from tastegraph.app.files.table import Line, Outline, Report, Skipped, Table, check_width
from tastegraph.app.storage.scale import outside
from tastegraph.app.storage.staged_ratings import Row
from tastegraph.models.data.scale import Scale

_WHOLE_FLOAT = re.compile(r"\d+\.0+")


class RatingsFile:
    def __init__(self, source: Source) -> None:
        self._table, options = source.table(min_width=3), source.options
        self._dates = DateColumn(lambda: self._cells(self.columns.timestamp), options.date_order)
        given = columns.parse_option(options.columns) if options.columns else None
        if not (sample := _from_first_row(self._table)):
            raise InvalidInput("there are no ratings in it: a row needs a user, an item and a rating")
        self._first_line, first = sample[0]
        is_header = _is_header(first, given) if options.header is None else options.header
        self.header = first if is_header or not self._first_line else None
        if given:
            self.columns = given
        elif self.header:
            self.columns = columns.from_header(self.header)
        else:
            self.columns = columns.from_values([[number(cell) for cell in cells] for _, cells in sample])
        self._width = len(self.header) if self.header else None if given else 4
        if not given:
            self._refuse_ids_as_floats([cells for _, cells in sample[bool(self.header) :]])

    def describe_columns(self) -> str:
        return ", ".join(
            f"{role} = " + (repr(self.header[at]) if self.header and at < len(self.header) else f"column {at + 1}")
            for role, at in self.columns._asdict().items()
            if at is not None
        )

    def outline(self) -> Outline:
        roles = {at: role for role, at in self.columns._asdict().items() if at is not None}
        return self._table.outline(self._first_line, self.header, roles)

    def rows(self, report: Report | None, skipped: Skipped, scale: Scale | None = None) -> Iterator[Row]:
        at_user, at_item, at_rating, at_time = self.columns
        needed, width, line = max(at_user, at_item, at_rating) + 1, self._width, 0
        read_id, read_date = cache(lambda cell: parse_id(as_id(cell))), self._dates.read
        read_rating = lru_cache(2**12)(partial(self._rating, scale))
        for line, cells in self._table.body(self._first_line, self.header, report, skipped):
            field = "row"
            try:
                if width and len(cells) > width:
                    check_width(cells, width)
                if len(cells) < needed:
                    raise InvalidInput(f"{quoted(self._table.separator.join(cells))} has too few cells")
                field = "rating"
                if (rating := read_rating(cells[at_rating])) is None:
                    skipped.empty += 1
                    continue
                field = "user"
                user = read_id(cells[at_user])
                field = "item"
                item = read_id(cells[at_item])
                field = "timestamp"
                moment = UNDATED if at_time is None or at_time >= len(cells) else read_date(cells[at_time])
            except InvalidInput as error:
                skipped.reject(line, field, error)
            else:
                yield line, user, item, rating, moment
        skipped.refuse_another_scale(rows=line)

    def _refuse_ids_as_floats(self, sample: list[list[str]]) -> None:
        """Data frames write 196 as 196.0, which here is another id. No export writes a rating in that way."""

        def floats(at: int) -> list[str]:
            return [cells[at] for cells in sample if at < len(cells) and _WHOLE_FLOAT.fullmatch(cells[at])]

        for role, at in (("user", self.columns.user), ("item", self.columns.item)):
            if (
                floats(self.columns.rating)
                and floats(at)
                and all(map(_WHOLE_FLOAT.fullmatch, filter(None, self._cells(at))))
            ):
                raise InvalidInput(
                    f"every {role} id is written like {quoted(floats(at)[0])}, which is another id than the whole "
                    "number. Write them without the point or, to keep them as they are, name the columns with --columns"
                )

    def _cells(self, at: int | None) -> Iterator[str]:
        body = self._table.body(self._first_line, self.header)
        return (cells[at] for _, cells in body if at is not None and at < len(cells))

    def _rating(self, scale: Scale | None, text: str) -> float | None:
        if text in EMPTY:
            return None
        refuse_ambiguous(text, self._table.separator)
        rating = number(text)
        if rating is None or abs(rating) > MAX_RATING:
            raise InvalidInput(f"{quoted(text)} is not a finite number within ±{MAX_RATING:g}")
        if scale and not scale.holds(rating):
            raise OutsideScale(outside(rating, scale))
        return rating


def read_ratings(path: Path, encoding: str | None = None) -> list[Row]:
    """A whole file in memory, for measuring against."""
    with sources(path, ImportOptions(encoding=encoding)) as found:
        return list(RatingsFile(found[0]).rows(None, Skipped()))


def _from_first_row(table: Table) -> list[Line]:
    """Drop the title and notes above the header or, with no header, lines of plain text above the data."""
    for index, (line, cells) in enumerate(table.sample):
        if _names_the_roles(cells):
            table.refuse_data_above(line, partial(_holds_a_rating, columns.named_roles(cells)["rating"][0]))
            return table.sample[index:]
    return list(dropwhile(lambda row: row[0] and len(row[1]) == 1 and number(row[1][0]) is None, table.sample))


def _holds_a_rating(at: int, cells: list[str]) -> bool:
    return len(cells) >= 3 and at < len(cells) and number(cells[at]) is not None


def _is_header(cells: list[str], given: columns.Columns | None) -> bool:
    at_rating = given.rating if given else 2
    named = len(cells) > at_rating and cells[at_rating] not in EMPTY
    return _names_the_roles(cells) or (named and all(number(cell) is None for cell in cells))


def _names_the_roles(cells: list[str]) -> bool:
    return columns.named_roles(cells).keys() >= {"user", "item", "rating"}
