"""The choices that reading or writing a file takes."""

from dataclasses import dataclass
from typing import Literal

FileKind = Literal["ratings", "users", "items", "user-links", "item-links"]
DateOrder = Literal["dmy", "mdy"]
ExportFormat = Literal["csv", "jsonl", "parquet"]


@dataclass(frozen=True)
class ImportOptions:
    kind: FileKind = "ratings"
    columns: str | None = None
    encoding: str | None = None
    date_order: DateOrder | None = None
    sheet: str | None = None
    skip_bad_rows: bool = False
    dry_run: bool = False
    header: bool | None = None
    """Whether the first row is a header. None leaves that to its cells."""
    scale: str | None = None
    """MIN:MAX, to declare it."""
    restore_deleted: bool = False
