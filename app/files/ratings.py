"""A ratings file, read into checked rows."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import dropwhile, islice
from pathlib import Path

from tastegraph.app.errors import InvalidInput, quoted
from tastegraph.app.files import columns
from tastegraph.app.files.cells import check_width, number, refuse_ambiguous
from tastegraph.app.files.dates import DateColumn
from tastegraph.app.files.delimited import SAMPLE_LINES, DelimitedFile, Line, refuse_data_above
from tastegraph.app.files.kinds import DateOrder
from tastegraph.app.storage.imports import Row
from tastegraph.app.values import MAX_RATING, UNDATED, now, parse_id


class RatingsFile:
    def __init__(
        self,
        path: Path,
        *,
        column_option: str | None = None,
        encoding: str | None = None,
        date_order: DateOrder | None = None,
    ) -> None:
        self._file = DelimitedFile(path, encoding, min_width=3)
        self._dates = DateColumn(self._date_cells, date_order)
        sample = list(islice(self._file.rows(), SAMPLE_LINES))
        given = columns.parse_option(column_option) if column_option else None
        sample = _from_first_row(sample)
        if not sample:
            raise InvalidInput("there are no ratings in it: a row needs a user, an item and a rating")
        self._first_line, first = sample[0]
        self.header = first if _is_header(first) else None
        if given:
            self.columns = given
        elif self.header:
            self.columns = columns.from_header(self.header)
        else:
            self.columns = columns.from_values([[number(cell) for cell in cells] for _, cells in sample])
        self._width = len(self.header) if self.header else None if given else 4

    def describe_columns(self) -> str:
        return ", ".join(
            f"{role} = " + (repr(self.header[at]) if self.header and at < len(self.header) else f"column {at + 1}")
            for role, at in self.columns._asdict().items()
            if at is not None
        )

    def rows(self, report: Callable[[float], None] | None = None) -> Iterator[Row]:
        at_user, at_item, at_rating, at_time = self.columns
        needed, arrival = max(at_user, at_item, at_rating) + 1, now()
        read_id, read_rating = lru_cache(2**18)(parse_id), lru_cache(2**12)(self._rating)
        for line, cells in self._body(report):
            field = "row"
            try:
                check_width(cells, self._width)
                if len(cells) < needed:
                    raise InvalidInput(f"{quoted(self._file.separator.join(cells))} has too few cells")
                field = "user"
                user = read_id(cells[at_user])
                field = "item"
                item = read_id(cells[at_item])
                field = "rating"
                rating = read_rating(cells[at_rating])
                field = "timestamp"
                moment = UNDATED if at_time is None or at_time >= len(cells) else self._dates.read(cells[at_time])
            except InvalidInput as error:
                raise InvalidInput(f"line {line}, {field}: {error}") from None
            yield line, user, item, rating, min(moment, arrival), moment > arrival

    def _body(self, report: Callable[[float], None] | None = None) -> Iterator[Line]:
        # The header is skipped wherever it stands, since files are often joined end to end.
        first, header = self._first_line, self.header
        return (row for row in self._file.rows(report) if row[0] >= first and row[1] != header)

    def _date_cells(self) -> Iterator[str]:
        at = self.columns.timestamp
        return (cells[at] for _, cells in self._body() if at is not None and at < len(cells))

    def _rating(self, text: str) -> float:
        refuse_ambiguous(text, self._file.separator)
        rating = number(text)
        if rating is None or abs(rating) > MAX_RATING:
            raise InvalidInput(f"{quoted(text)} is not a finite number within ±{MAX_RATING:g}")
        return rating


def _from_first_row(sample: list[Line]) -> list[Line]:
    """Drop the title and notes above the header or, with no header, lines of plain text above the data."""
    for index, row in enumerate(sample):
        if _names_the_roles(row[1]):
            refuse_data_above(sample, row, partial(_holds_a_rating, columns.named_roles(row[1])["rating"][0]))
            return sample[index:]
    return list(dropwhile(lambda row: len(row[1]) == 1 and number(row[1][0]) is None, sample))


def _holds_a_rating(at: int, cells: list[str]) -> bool:
    return len(cells) >= 3 and at < len(cells) and number(cells[at]) is not None


def _is_header(cells: list[str]) -> bool:
    return _names_the_roles(cells) or (len(cells) >= 3 and all(number(cell) is None for cell in cells))


def _names_the_roles(cells: list[str]) -> bool:
    return columns.named_roles(cells).keys() >= {"user", "item", "rating"}
