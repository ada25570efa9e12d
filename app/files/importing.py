"""Importing a file of any kind, all or nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tastegraph.app.errors import InvalidInput
from tastegraph.app.files.catalogue import CatalogueFile
from tastegraph.app.files.kinds import DateOrder, FileKind
from tastegraph.app.files.links import LinksFile
from tastegraph.app.files.ratings import RatingsFile
from tastegraph.app.storage import catalogue
from tastegraph.app.storage.database import Database
from tastegraph.app.storage.imports import import_ratings


@dataclass(frozen=True)
class Summary:
    rows: int
    changed: int
    notes: str


def import_file(
    database: Database,
    path: Path,
    kind: FileKind,
    *,
    columns: str | None = None,
    encoding: str | None = None,
    date_order: DateOrder | None = None,
    report: Callable[[float], None] = lambda done: None,
) -> Summary:
    owner = catalogue.USERS if kind.startswith("user") else catalogue.ITEMS
    with blaming(path):
        if kind == "ratings":
            ratings = RatingsFile(path, column_option=columns, encoding=encoding, date_order=date_order)
            done = import_ratings(database, ratings.rows(lambda read: report(read / 2)))
            return Summary(done.rows, done.changed, f"Scale: {done.scale}. Columns: {ratings.describe_columns()}.")
        file: CatalogueFile | LinksFile
        # Read whole before the lock is taken, so that live writes do not wait for parsing.
        if kind.endswith("links"):
            file = LinksFile(path, column_option=columns, encoding=encoding)
            written = catalogue.link(database, owner, list(file.rows(report)))
        else:
            file = CatalogueFile(path, owner.name, column_option=columns, encoding=encoding)
            written, _ = catalogue.edit(database, owner, list(file.rows(report)))
        if not written.rows:
            raise InvalidInput(f"there are no {kind} in it")
        return Summary(written.rows, written.changed, f"Columns: {file.describe_columns()}.")


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {str(error).rstrip('.')}. Nothing was stored.") from None
