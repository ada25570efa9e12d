"""`import` and `migrate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tastegraph.app.commands.options import Encoding, connect
from tastegraph.app.files.kinds import DateOrder, FileKind
from tastegraph.app.terminal import progress_bar


def import_(
    path: Annotated[Path, Argument(help="Delimited text; gzipped if it ends in .gz.")],
    kind: Annotated[FileKind, Option()] = "ratings",
    columns: Annotated[str | None, Option(help="The columns in order, such as user,item,-,rating.")] = None,
    encoding: Encoding = None,
    date_order: Annotated[DateOrder | None, Option(help="For dates like 03/04/2020.")] = None,
) -> None:
    """Import a file, all or nothing."""
    from tastegraph.app.files.importing import import_file

    _, database = connect()
    with progress_bar("Importing") as report:
        done = import_file(
            database, path, kind, columns=columns, encoding=encoding, date_order=date_order, report=report
        )
    print(f"Read {done.rows:,} {kind.replace('-', ' ')}: {done.changed:,} added or updated.\n{done.notes}")


def migrate() -> None:
    """Create the database schema, or upgrade it."""
    connect(upgrade=True)
    print("The schema is up to date.")
