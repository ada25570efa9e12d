"""Delimited text."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

from tastegraph.app.errors import InvalidInput
from tastegraph.app.files.table import MAX_LINE, SAMPLE_ROWS, Line, Report, Skipped, Table
from tastegraph.app.files.text import read_lines

_SEPARATORS = ("::", "\t", ";", ",", "|", " ")
_SAMPLED_OF_A_LINE = 10_000

csv.field_size_limit(MAX_LINE)


class DelimitedFile(Table):
    def __init__(self, path: Path, encoding: str | None, min_width: int, separator: str | None = None) -> None:
        self._path, self._encoding = path, encoding
        sample = [line[:_SAMPLED_OF_A_LINE] for line in islice(read_lines(path, encoding), SAMPLE_ROWS)]
        self.separator = separator or max(_SEPARATORS, key=lambda each: _fit(sample, each, min_width))
        # Spreadsheets quote cells between tabs, but databases write a quote there as it is.
        self._quoted = self.separator != "::" and (self.separator != "\t" or self._quotes_pair_up())

    def rows(self, report: Report | None = None, skipped: Skipped | None = None) -> Iterator[Line]:
        """Broken quotes are never skipped: nobody can tell where that row ends."""
        return _split(read_lines(self._path, self._encoding, report), self.separator, quoted=self._quoted)

    def _quotes_pair_up(self) -> bool:
        with self._path.open("rb") as file:
            if not any(b'"' in block for block in iter(partial(file.read, 2**20), b"")):
                return True
        try:
            deque(_split(read_lines(self._path, self._encoding), "\t", quoted=True), 0)
        except InvalidInput:
            return False
        return True


def _split(lines: Iterable[str], separator: str, *, quoted: bool) -> Iterator[Line]:
    if len(separator) > 1:
        lines, separator = (line.replace("::", "\x1f") for line in lines), "\x1f"
    reader = csv.reader(
        lines, delimiter=separator, quotechar='"' if quoted else None, skipinitialspace=True, strict=True
    )
    number = 1
    try:
        for row in reader:
            if separator == "\t" and reader.line_num > number and any("\t" in cell for cell in row):
                raise csv.Error("a quoted cell runs over other rows")
            cells = list(map(str.strip, row))
            if any(cells):
                yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise InvalidInput(f"line {number}: its quotes do not pair up ({error})") from None


def _fit(sample: list[str], separator: str, min_width: int) -> float:
    """How many lines a separator cuts into enough cells, with quotes honoured or not, whichever is more."""
    fitting = [0, 0]
    for quoted in (False, True):
        with suppress(InvalidInput):
            for _, cells in _split(sample, separator, quoted=quoted):
                fitting[quoted] += (len(cells) >= min_width) * (1 + sum(cell.count("\n") for cell in cells))
    # Spaces occur inside cells too, so they count less.
    return max(fitting) / (4 if separator == " " else 1)
