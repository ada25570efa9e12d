"""Writing everything of one kind to a file that imports back as the same data."""

import csv
import gzip
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from io import TextIOWrapper
from pathlib import Path
from typing import IO, Any

from pydantic_core import to_json

from tastegraph.app.domain.kinds import ExportFormat, FileKind
from tastegraph.app.domain.values import UNDATED, format_timestamp
from tastegraph.app.errors import InvalidInput
from tastegraph.app.files import cells
from tastegraph.app.files.replacing import replacing
from tastegraph.app.files.table import Report
from tastegraph.app.storage import contents
from tastegraph.app.storage.database import Database

Columns = dict[str, Sequence[Any]]

_FORMATS: dict[str, ExportFormat] = {".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".parquet": "parquet"}
_NAMES: dict[FileKind, tuple[str, ...]] = {
    "ratings": ("user", "item", "rating", "timestamp"),
    "users": ("user", "features"),
    "items": ("item", "title", "categories", "hidden", "features"),
    "user-links": ("source", "target"),
    "item-links": ("source", "target"),
}


def export_file(
    database: Database, path: Path, kind: FileKind, format: ExportFormat | None, report: Report = lambda done: None
) -> int:
    """Without a `format`, the extension gives it. `.gz` after that packs the file."""
    format = format or _FORMATS.get(Path(path.name.lower().removesuffix(".gz")).suffix)
    if format is None:
        raise InvalidInput(f"{path}: end the name in .csv, .jsonl or .parquet, or give --format.")
    with replacing(path) as file:
        if path.suffix.lower() != ".gz":
            return export(database, file, kind, format, report)
        with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
            return export(database, packed, kind, format, report)  # type: ignore[arg-type]


def export(database: Database, file: IO[bytes], kind: FileKind, format: ExportFormat, report: Report) -> int:
    """Write from one snapshot, and return the number of rows."""
    names = _NAMES[kind]
    with database.read() as connection:
        count = contents.count_rows(connection, kind)

        def batches() -> Iterator[Columns]:
            done = 0
            for rows in contents.read_rows(connection, kind):
                yield dict(zip(names, zip(*rows, strict=True), strict=True))
                report((done := done + len(rows)) / count)

        {"csv": _write_csv, "jsonl": _write_json_lines, "parquet": _write_parquet}[format](file, names, batches())
    return count


def _converted(batch: Columns, converters: dict[str, Callable[[Any], object]]) -> list[Iterable[Any]]:
    return [map(converters[name], values) if name in converters else values for name, values in batch.items()]


@lru_cache(2**16)
def _text(text: str | None) -> str:
    return cells.inert(cells.exact(text or ""))


def _categories(names: list[str] | None) -> str:
    joined = "|".join(names or ())
    plain = not names or (cells.exact(joined) == joined and cells.as_list(joined) == names and joined[0] != "(")
    return cells.inert(joined) if plain else _json(names)


def _json(value: object) -> str:
    return json.dumps(value or {}, ensure_ascii=False)


def _write_csv(file: IO[bytes], names: Sequence[str], batches: Iterable[Columns]) -> None:
    converters: dict[str, Callable[[Any], object]] = {
        **dict.fromkeys(("user", "item", "title", "source", "target"), _text),
        "rating": lru_cache(2**12)(lambda rating: repr(rating).removesuffix(".0")),
        "timestamp": format_timestamp,
        "categories": _categories,
        "hidden": json.dumps,
        "features": _json,
    }
    text = TextIOWrapper(file, "utf-8", newline="")
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(names)
    for batch in batches:
        writer.writerows(zip(*_converted(batch, converters), strict=True))
    text.detach()


def _write_json_lines(file: IO[bytes], names: Sequence[str], batches: Iterable[Columns]) -> None:
    converters: dict[str, Callable[[Any], object]] = {
        "timestamp": format_timestamp,
        "categories": lambda names: names or [],
        "features": lambda features: features or {},
    }
    for batch in batches:
        rows = zip(*_converted(batch, converters), strict=True)
        file.write(b"".join(to_json(dict(zip(names, row, strict=True))) + b"\n" for row in rows))


def _write_parquet(file: IO[bytes], names: Sequence[str], batches: Iterable[Columns]) -> None:
    import pyarrow as arrow
    from pyarrow import parquet

    types = {
        "rating": arrow.float64(),
        "timestamp": arrow.timestamp("us", "UTC"),
        "categories": arrow.list_(arrow.string()),
        "hidden": arrow.bool_(),
    }
    converters: dict[str, Callable[[Any], object]] = {
        "timestamp": lambda moment: None if moment == UNDATED else moment,
        "features": _json,
    }
    schema = arrow.schema((name, types.get(name, arrow.string())) for name in names)
    with parquet.ParquetWriter(file, schema) as writer:
        for batch in batches:
            writer.write_batch(arrow.record_batch(list(map(list, _converted(batch, converters))), schema=schema))
