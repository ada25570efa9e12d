"""The kinds and formats of files. This module imports nothing heavy, so that `--help` is instant."""

from typing import Literal

FileKind = Literal["ratings", "users", "items", "user-links", "item-links"]
DateOrder = Literal["dmy", "mdy"]
ExportFormat = Literal["csv", "jsonl", "parquet"]
