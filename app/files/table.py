"""What every file format gives to the readers of ratings, descriptions and links: numbered rows of text cells."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from typing import TypeVar

from tastegraph.app.errors import Ambiguous, InvalidInput, OutsideScale
from tastegraph.app.files.cells import MISSING, number

T = TypeVar("T")
Line = tuple[int, list[str]]
"""A line number and that row's cells, without padding."""
Report = Callable[[float], None]

Outline = tuple[list[str] | None, dict[int, str], list[list[str]]]
"""The header, the role of each column that is used, and the first rows."""

SAMPLE_ROWS = 500
MAX_LINE = 40_000_000
"""Above what a request may hold, so that whatever was stored can be exported and imported again."""
_SAMPLE_CHARACTERS = 2_000_000
_EXAMPLES = 5
_SLIPS, _SHARE_OF_SLIPS = 10, 0.01


@dataclass
class Skipped:
    """The rows that an import leaves out."""

    bad_allowed: bool = False
    empty: int = 0
    bad: int = 0
    examples: list[str] = field(default_factory=list)
    _outside: int = 0
    _first_outside: str = ""

    def reject(self, line: int, place: str, error: InvalidInput) -> None:
        """Doubt about how to read the whole file is never a reason to skip a row."""
        message = f"line {line}, {place}: {error}"
        if isinstance(error, Ambiguous) or (isinstance(error, OutsideScale) and not self.bad_allowed):
            raise InvalidInput(message) from None
        if not self.bad_allowed:
            raise InvalidInput(f"{message}. To leave such rows out, give --skip-bad-rows") from None
        self.bad += 1
        if isinstance(error, OutsideScale):
            self._outside, self._first_outside = self._outside + 1, self._first_outside or message
        self.examples += [message][: _EXAMPLES - len(self.examples)]

    def refuse_another_scale(self, rows: int) -> None:
        """A few ratings outside the scale are slips. More show that the file has another, which skipping would cut."""
        if self._outside > max(_SLIPS, _SHARE_OF_SLIPS * rows):
            raise InvalidInput(f"{self._outside:,} ratings are too many to skip, such as {self._first_outside}")

    def unless_all(self, rows: Iterator[T]) -> Iterator[T]:
        """The rows, or an error if nothing but bad ones was there."""
        if (first := next(rows, None)) is None:
            if self.bad:
                raise InvalidInput(f"every row is bad, beginning with {self.examples[0]}")
            return rows
        return chain([first], rows)


class Table(ABC):
    separator = ","

    @abstractmethod
    def rows(self, report: Report | None = None, skipped: Skipped | None = None) -> Iterator[Line]:
        """Every row that is not blank. A row that is not well formed goes to `skipped`, if there is one."""

    @cached_property
    def sample(self) -> list[Line]:
        """The first rows, without the empty cells at their ends."""
        sample, size = [], 0
        for line, cells in islice(self.rows(), SAMPLE_ROWS):
            sample.append((line, trimmed(cells)))
            if (size := size + sum(map(len, cells)) + len(cells)) > _SAMPLE_CHARACTERS:
                break
        return sample

    def body(
        self, first_line: int, header: list[str] | None, report: Report | None = None, skipped: Skipped | None = None
    ) -> Iterator[Line]:
        """The rows from a line on. The header is left out wherever it stands, as files are often joined end to end."""
        mark = header[0] if header else None
        for row in self.rows(report, skipped):
            if row[0] >= first_line and (row[1][0] != mark or trimmed(row[1]) != header):
                yield row

    def outline(self, first_line: int, header: list[str] | None, roles: dict[int, str]) -> Outline:
        return header, roles, [cells for line, cells in self.sample if line >= first_line and cells != header]

    def has_word_above_numbers(self, column: int) -> bool:
        first, *others = ("".join(cells[column : column + 1]) for _, cells in self.sample[:20])
        below = [number(text) for text in others if text not in MISSING]
        return first not in MISSING and number(first) is None and bool(below) and None not in below

    def refuse_data_above(self, header_line: int, is_data: Callable[[list[str]], bool]) -> None:
        """What stands above a header is skipped as a title, so it must not be data."""
        for line, cells in self.sample:
            if line < header_line and is_data(cells):
                raise InvalidInput(
                    f"line {line} looks like data, but the header is on line {header_line}; move it to the top"
                )


def trimmed(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]


def check_width(cells: list[str], most: int) -> None:
    if any(cells[most:]):
        raise InvalidInput(f"it has {len(trimmed(cells))} cells, and at most {most} were expected")
