"""Data frames as input. pandas, polars and their like hand over Arrow data, so none of them is imported."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tastegraph.app.domain.arguments import Table
from tastegraph.app.errors import InvalidInput


def is_frame(value: object) -> bool:
    return hasattr(value, "__arrow_c_stream__")


def as_arrow(frame: object) -> Any:
    import pyarrow as arrow

    if not is_frame(frame):
        raise InvalidInput(f"give a data frame, an Arrow table or a path, not a {type(frame).__name__}")
    try:
        return arrow.table(frame)
    except (arrow.ArrowException, ValueError) as error:
        raise InvalidInput(f"the table cannot be read: {'; '.join(map(str, error.args))}") from None


@contextmanager
def as_file(table: Table) -> Iterator[Path]:
    """A frame becomes a Parquet file for a while, so that it is read by the same rules as any other."""
    if isinstance(table, str | os.PathLike):
        yield Path(table)
        return
    from pyarrow import parquet

    with tempfile.TemporaryDirectory(prefix="tastegraph-") as folder:
        # Unpacked, since a file that packs too well is refused.
        parquet.write_table(as_arrow(table), path := Path(folder, "table"), compression="none", use_dictionary=False)
        yield path
