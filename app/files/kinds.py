"""The choices that reading a file takes."""

from typing import Literal

FileKind = Literal["ratings", "users", "items", "user-links", "item-links"]
DateOrder = Literal["dmy", "mdy"]
