"""Files of links between users, or between items: two ids a row."""

import re
from collections.abc import Iterator

from tastegraph.app.domain.values import parse_id
from tastegraph.app.errors import InvalidInput, quoted
from tastegraph.app.files import cells as cell
from tastegraph.app.files import columns
from tastegraph.app.files.sources import Source
from tastegraph.app.files.table import Outline, Report, Skipped, Table, check_width

_HEADERS = (("source", "target"), ("sourceid", "targetid"), ("src", "dst"), ("from", "to"))
_END_NAME = re.compile(
    r"(follow(er|ee|ed|ing)|friend|trust(er|or|ee)|(user|item|node|id)_?[12ab])(_?id)?", re.IGNORECASE
)
_REMEDY = "Head the two id columns source and target, or place them with --columns, such as source,target,-"


class LinksFile:
    _header: list[str] | None

    def __init__(self, source: Source) -> None:
        self._table, given = source.table(min_width=2), source.options.columns
        sample, is_header = self._table.sample, source.options.header
        self._first_line, self._header = next((row for row in sample if _ends(row[1])), (0, None))
        self._table.refuse_data_above(self._first_line, lambda cells: len(cells) == len(self._header or ()))
        names = given.split(",") if given else self._header or ["source", "target"]
        if not (ends := _ends(names)):
            raise InvalidInput("--columns must name source and target")
        self._ends, self._width = ends, len(names)
        if (
            not self._header
            and sample
            and (not sample[0][0] or (_has_other_header(self._table) if is_header is None else is_header))
        ):
            if not (given or is_header):
                raise InvalidInput(
                    f"{quoted(','.join(sample[0][1]))} looks like a header. {_REMEDY}; or give --no-header"
                )
            self._first_line, self._header = sample[0]

    def describe_columns(self) -> str:
        return f"source = column {self._ends[0] + 1}, target = column {self._ends[1] + 1}"

    def outline(self) -> Outline:
        return self._table.outline(self._first_line, self._header, dict(zip(self._ends, _HEADERS[0], strict=True)))

    def rows(self, report: Report, skipped: Skipped) -> Iterator[tuple[int, str, str]]:
        for line, cells in self._table.body(self._first_line, self._header, report, skipped):
            try:
                check_width(cells, self._width)
                if len(cells) <= max(self._ends):
                    raise InvalidInput(f"{quoted(','.join(cells))} has too few cells. {_REMEDY}")
                one, other = (parse_id(cell.as_id(cells[at])) for at in self._ends)
            except InvalidInput as error:
                skipped.reject(line, "link", error)
            else:
                yield line, one, other


def _ends(cells: list[str]) -> tuple[int, int] | None:
    names = [columns.simplified(name) for name in cells]
    return next(((names.index(one), names.index(other)) for one, other in _HEADERS if {one, other} <= {*names}), None)


def _has_other_header(table: Table) -> bool:
    first = table.sample[0][1]
    named = columns.named_roles(first).keys() & {"user", "item"} or any(map(_END_NAME.fullmatch, first))
    # Ids such as user1 and user2 come again below; names of columns do not.
    recurs = any(text in cells for _, cells in table.sample[1:] for text in first)
    return bool(named and not recurs) or any(map(table.has_word_above_numbers, range(len(first))))
