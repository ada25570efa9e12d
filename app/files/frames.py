"""Data frames as input. pandas, polars and their like hand over Arrow data, so none of them is imported."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tastegraph.app.domain.arguments import Table
from tastegraph.app.errors import InvalidInput, quoted


def is_frame(value: object) -> bool:
    return hasattr(value, "__arrow_c_stream__")


def as_arrow(frame: object) -> Any:
    """In plain types, with a pandas index that has a name as a column."""
    import pyarrow as arrow

    if not is_frame(frame):
        raise InvalidInput(f"give a data frame, an Arrow table or a path, not a {type(frame).__name__}")
    with _unreadable():
        table = arrow.table(frame)
        for at, field in enumerate(table.schema):
            if getattr(field.type, "extension_name", None) == "pandas.period":
                raise InvalidInput(f"{quoted(field.name)} holds periods; make them times with to_timestamp()")
            if arrow.types.is_dictionary(field.type) and arrow.types.is_string_view(field.type.value_type):
                # As polars gives its categories, and Parquet cannot hold them.
                text = arrow.dictionary(field.type.index_type, arrow.large_string())
                table = table.set_column(at, field.name, table[at].cast(text))
        for index in (table.schema.pandas_metadata or {}).get("index_columns", ()):
            # Arrow keeps only the ends of an index that counts in even steps.
            if isinstance(index, dict) and index["name"] and index["name"] not in table.column_names:
                labels = range(index["start"], index["stop"], index["step"])
                table = table.add_column(0, index["name"], arrow.array(labels, arrow.int64()))
    return table


@contextmanager
def as_file(table: Table) -> Iterator[Path]:
    """A frame becomes a Parquet file for a while, so that it is read by the same rules as any other."""
    if isinstance(table, str | os.PathLike):
        yield Path(table)
        return
    from pyarrow import parquet

    with tempfile.TemporaryDirectory(prefix="tastegraph-") as folder:
        rows, path = as_arrow(table), Path(folder, "table")
        with _unreadable():
            # Unpacked, since a file that packs too well is refused.
            parquet.write_table(rows, path, compression="none", use_dictionary=False)
        yield path


@contextmanager
def _unreadable() -> Iterator[None]:
    from pyarrow import ArrowException

    try:
        yield
    except (ArrowException, ValueError) as error:
        raise InvalidInput(f"the table cannot be read: {'; '.join(map(str, error.args))}") from None
