"""JSON Lines, Parquet and xlsx. Their values become the cells that a CSV would hold, so all formats read alike."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from tastegraph.app.errors import InvalidInput, quoted
from tastegraph.app.files.cells import exact
from tastegraph.app.files.table import Line, Report, Skipped, Table
from tastegraph.app.files.text import read_lines

MAX_COLUMNS = 5000

_exact = lru_cache(2**16)(exact)


class JsonLinesFile(Table):
    """Its header, on line 0, is every name that occurs in it."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        self._path, self._encoding = path, encoding
        names: dict[str, object] = {}
        for _, record in self._records():
            names |= record
            _check_columns(len(names))
        self._names = list(names)
        if not names:
            # Reading it again names what is wrong with its first line.
            next(self._records(skipped=Skipped()), None)

    def rows(self, report: Report | None = None, skipped: Skipped | None = None) -> Iterator[Line]:
        yield 0, [name.strip() for name in self._names]
        for line, record in self._records(report, skipped):
            if any(cells := list(map(_cell, map(record.get, self._names)))):
                yield line, cells

    def _records(self, report: Report | None = None, skipped: Skipped | None = None) -> Iterator[tuple[int, Any]]:
        for line, text in enumerate(read_lines(self._path, self._encoding, report), 1):
            try:
                if not isinstance(record := from_json(text), dict):
                    raise ValueError("each line must hold one object")
            except ValueError as error:
                if skipped and text.strip():
                    cause = str(error).replace("at line 1 column", "at column")
                    skipped.reject(line, "row", InvalidInput(f"{quoted(text.strip())} is not JSON Lines ({cause})"))
            else:
                yield line, record


class ParquetFile(Table):
    """Its rows are numbered from 1."""

    def __init__(self, path: Path, check_size: Callable[[int], None]) -> None:
        from pyarrow import parquet

        with _arrow_errors():
            self._file = parquet.ParquetFile(path)
        about = self._file.metadata
        _check_columns(about.num_columns)
        check_size(about.num_rows + sum(about.row_group(at).total_byte_size for at in range(about.num_row_groups)))
        # pandas stores its row labels as a column.
        self._names = [name for name in self._file.schema_arrow.names if not name.startswith("__index_level_")]

    def rows(self, report: Report | None = None, skipped: Skipped | None = None) -> Iterator[Line]:
        yield 0, [name.strip() for name in self._names]
        done = 0
        with _arrow_errors():
            for batch in self._file.iter_batches(max(100_000 // (len(self._names) or 1), 1), columns=self._names):
                rows = enumerate(zip(*map(_column, batch.columns), strict=True), done + 1)
                yield from ((line, list(cells)) for line, cells in rows if any(cells))
                done += len(batch)
                if report:
                    report(done / self._file.metadata.num_rows)


class Worksheet(Table):
    """Text here is as loose as in a CSV, and its lines are the sheet's row numbers."""

    def __init__(self, path: Path, name: str | None) -> None:
        from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

        try:
            with path.open("rb") as file:
                book = CalamineWorkbook.from_filelike(file)
            if name and name not in book.sheet_names:
                raise InvalidInput(f"it has no sheet {quoted(name)}, only {quoted(book.sheet_names)}")
            shown = [name] if name else [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            sheets = [
                sheet for each in shown if (sheet := book.get_sheet_by_name(each, load_merged_cells=False)).height
            ]
        except CalamineError as error:
            raise InvalidInput(f"it is not a whole workbook ({error})") from None
        if len(sheets) != 1:
            choice = f"choose one of {quoted([sheet.name for sheet in sheets])} with --sheet"
            raise InvalidInput(f"it has several sheets; {choice}" if sheets else "its sheet is empty")
        self._sheet = sheets[0]

    def rows(self, report: Report | None = None, skipped: Skipped | None = None) -> Iterator[Line]:
        for line, values in enumerate(self._sheet.iter_rows(), 1):
            if report and not line % 10_000:
                report(line / (self._sheet.total_height + 1))
            if any(cells := [value.strip() if isinstance(value, str) else _cell(value) for value in values]):
                yield line, cells


def _cell(value: object) -> str:
    if isinstance(value, str):
        return _exact(value)
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 2**53 else repr(value) if value == value else ""
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, bytes):
        return _exact(value.decode())
    return "" if value is None else value.isoformat() if isinstance(value, date) else str(value)


def _column(column: Any) -> Sequence[str]:
    import pyarrow as arrow

    if arrow.types.is_float32(column.type):
        # By way of its shortest spelling, or 4.1 would become 4.099999904632568.
        column = column.cast(arrow.string()).cast(arrow.float64())
    elif arrow.types.is_timestamp(column.type):
        column = column.cast(arrow.timestamp("us"), safe=False).cast(arrow.string())
    elif arrow.types.is_integer(column.type):
        cells: list[str] = column.cast(arrow.string()).fill_null("").to_pylist()
        return cells
    return list(map(_cell, column.to_pylist(maps_as_pydicts="lossy")))


def _check_columns(count: int) -> None:
    if count > MAX_COLUMNS:
        raise InvalidInput(f"it has over {MAX_COLUMNS:,} columns, which is the limit")


@contextmanager
def _arrow_errors() -> Iterator[None]:
    from pyarrow import ArrowException

    try:
        yield
    except (ArrowException, OSError, UnicodeError, OverflowError, TypeError) as error:
        raise InvalidInput(f"it cannot be read as Parquet ({str(error).splitlines()[0][:200]})") from None
