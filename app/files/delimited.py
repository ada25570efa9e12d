"""Rows of cells from delimited text, gzipped or not."""

import csv
import gzip
import io
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from tastegraph.app.errors import InvalidInput

Line = tuple[int, list[str]]
"""A line number and that row's cells, without padding or empty cells at the end."""

SAMPLE_LINES = 500
MAX_LINE = 1_000_000
_SEPARATORS = ("::", "\t", ";", ",", "|", " ")

csv.field_size_limit(MAX_LINE)


class DelimitedFile:
    def __init__(self, path: Path, encoding: str | None, min_width: int, separator: str | None = None) -> None:
        if not path.is_file():
            raise InvalidInput("it is not a file" if path.exists() else "there is no such file")
        self._path, self._encoding = path, encoding
        sample = list(islice(self._lines(), SAMPLE_LINES))
        self.separator = separator or max(_SEPARATORS, key=lambda each: _fit(sample, each, min_width))
        # Spreadsheets quote cells between tabs, but databases write a quote there as it is.
        self._quoted = self.separator != "::" and (self.separator != "\t" or _quotes_pair_up(sample))

    def rows(self, report: Callable[[float], None] | None = None) -> Iterator[Line]:
        """Every row that is not blank. `report` is told the share of the file that has been read."""
        return _split(self._lines(report), self.separator, quoted=self._quoted)

    def _lines(self, report: Callable[[float], None] | None = None) -> Iterator[str]:
        size = self._path.stat().st_size
        try:
            with self._path.open("rb") as raw:
                unpacked = gzip.GzipFile(fileobj=raw) if self._path.suffix.lower() == ".gz" else raw
                text = io.TextIOWrapper(unpacked, self._encoding or "utf-8", newline="")
                for number, line in enumerate(iter(lambda: text.readline(MAX_LINE), ""), 1):
                    if len(line) == MAX_LINE:
                        raise InvalidInput(f"line {number} is over the limit of {MAX_LINE:,} characters")
                    if report and not number % 10_000:
                        report(raw.tell() / size)
                    yield line if number > 1 else line.removeprefix("\ufeff")
        except UnicodeError:
            raise InvalidInput(
                f"it is not {self._encoding or 'UTF-8'} text. If it is a text file, name its encoding, such as "
                "--encoding latin-1 or --encoding utf-16; a gzipped one must end in .gz"
            ) from None
        except LookupError:
            raise InvalidInput(f"--encoding {self._encoding} is not a known text encoding") from None
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InvalidInput(f"it is not a whole gzip file ({error})") from None


def refuse_data_above(sample: list[Line], header: Line, is_data: Callable[[list[str]], bool]) -> None:
    """What stands above a header is skipped as a title, so it must not be data."""
    for line, cells in sample:
        if line < header[0] and is_data(cells):
            raise InvalidInput(
                f"line {line} looks like data, but the header is on line {header[0]}; move it to the top"
            )


def _split(lines: Iterable[str], separator: str, *, quoted: bool) -> Iterator[Line]:
    if len(separator) > 1:
        lines, separator = (line.replace("::", "\x1f") for line in lines), "\x1f"
    reader = csv.reader(
        lines, delimiter=separator, quotechar='"' if quoted else None, skipinitialspace=True, strict=True
    )
    number = 1
    try:
        for row in reader:
            if reader.line_num > number and separator == "\t" and any("\t" in cell for cell in row):
                raise csv.Error("a quoted cell runs over other rows")
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise InvalidInput(f"line {number}: its quotes do not pair up ({error})") from None


def _quotes_pair_up(sample: list[str]) -> bool:
    try:
        deque(_split(sample, "\t", quoted=True), 0)
    except InvalidInput as error:
        # The sample may end inside a quoted cell.
        return len(sample) == SAMPLE_LINES and "unexpected end" in str(error)
    return True


def _fit(sample: list[str], separator: str, min_width: int) -> float:
    """How many lines a separator cuts into enough cells, with quotes honoured or not, whichever is more."""
    fitting = [0, 0]
    for quoted in (False, True):
        with suppress(InvalidInput):
            for _, cells in _split(sample, separator, quoted=quoted):
                fitting[quoted] += (len(cells) >= min_width) * (1 + sum(cell.count("\n") for cell in cells))
    # Spaces occur inside cells too, so they count less.
    return max(fitting) / (4 if separator == " " else 1)
