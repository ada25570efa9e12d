"""Files of links between users, or between items: two ids a row."""

from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from tastegraph.app.errors import InvalidInput, quoted
from tastegraph.app.files import cells as cell
from tastegraph.app.files import columns
from tastegraph.app.files.delimited import SAMPLE_LINES, DelimitedFile, refuse_data_above
from tastegraph.app.values import parse_id

_HEADERS = (("source", "target"), ("sourceid", "targetid"), ("src", "dst"), ("from", "to"))
_REMEDY = "Head the two id columns source and target, or place them with --columns, such as source,target,-"


class LinksFile:
    _header: list[str] | None

    def __init__(self, path: Path, *, column_option: str | None = None, encoding: str | None = None) -> None:
        self._file = DelimitedFile(path, encoding, min_width=2)
        sample = list(islice(self._file.rows(), SAMPLE_LINES))
        self._first_line, self._header = next((row for row in sample if _ends(row[1])), (0, None))
        refuse_data_above(sample, (self._first_line, []), lambda cells: len(cells) == len(self._header or ()))
        names = column_option.split(",") if column_option else self._header or ["source", "target"]
        if not (ends := _ends(names)):
            raise InvalidInput("--columns must name source and target")
        self._ends, self._width = ends, len(names)
        if not self._header and len(sample) > 1 and _is_other_header(sample[0][1], sample[1][1]):
            if not column_option:
                raise InvalidInput(
                    f"line {sample[0][0]}, {quoted(','.join(sample[0][1]))}, looks like a header. {_REMEDY}"
                )
            self._first_line, self._header = sample[0]

    def describe_columns(self) -> str:
        return f"source = column {self._ends[0] + 1}, target = column {self._ends[1] + 1}"

    def rows(self, report: Callable[[float], None] | None = None) -> Iterator[tuple[str, str]]:
        for line, cells in self._file.rows(report):
            if line > self._first_line and cells != self._header:
                with cell.at(line, "link"):
                    if not max(self._ends) < len(cells) <= self._width:
                        raise InvalidInput(f"it has {len(cells)} cells, and {self._width} were expected. {_REMEDY}")
                    pair = parse_id(cells[self._ends[0]]), parse_id(cells[self._ends[1]])
                yield pair


def _ends(cells: list[str]) -> tuple[int, int] | None:
    names = [columns.simplified(name) for name in cells]
    return next(((names.index(one), names.index(other)) for one, other in _HEADERS if {one, other} <= {*names}), None)


def _is_other_header(first: list[str], second: list[str]) -> bool:
    words_over_numbers = all(cell.number(text) is None for text in first) and any(map(str.isdigit, second))
    return words_over_numbers or bool(columns.named_roles(first).keys() & {"user", "item"})
