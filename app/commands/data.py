"""`import`, `export` and `migrate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tastegraph.app.commands.options import Encoding, connect
from tastegraph.app.commands.terminal import progress_bar
from tastegraph.app.domain.kinds import DateOrder, ExportFormat, FileKind
from tastegraph.app.runtime.memory import collect_rarely
from tastegraph.models.data.scale import Scale

if TYPE_CHECKING:
    from tastegraph.app.files.importing import FileSummary


def import_(
    path: Annotated[Path, Argument(help="A table in any usual format, a MovieLens folder, or - for standard input.")],
    kind: Annotated[FileKind, Option()] = "ratings",
    columns: Annotated[str | None, Option(help="The columns in order, such as user,item,-,rating.")] = None,
    encoding: Encoding = None,
    date_order: Annotated[DateOrder | None, Option(help="For dates like 03/04/2020.")] = None,
    sheet: Annotated[str | None, Option(help="For a workbook with several.")] = None,
    header: Annotated[bool | None, Option(help="Whether the first row is one, where its cells do not tell.")] = None,
    scale: Annotated[str | None, Option(metavar="MIN:MAX", help="Declare the scale of the ratings.")] = None,
    restore_deleted: Annotated[bool, Option("--restore-deleted", help="Bring back what has been deleted.")] = False,
    skip_bad_rows: Annotated[bool, Option("--skip-bad-rows", help="Count them instead of stopping.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the summary, and store nothing.")] = False,
) -> None:
    """Import a file, all or nothing."""
    from tastegraph.app.recommender import Recommender

    collect_rarely()
    with Recommender() as recommender, progress_bar("Importing") as report:
        summary = recommender.add(
            path,
            kind,
            progress=report,
            columns=columns,
            encoding=encoding,
            date_order=date_order,
            sheet=sheet,
            header=header,
            scale=scale,
            restore_deleted=restore_deleted,
            skip_bad_rows=skip_bad_rows,
            dry_run=dry_run,
        )
    for file in summary.files:
        _print(file, f"{file.name}: " if len(summary.files) > 1 else "")
    print(f"Scale: {Scale(*summary.scale)}.", *["This was a dry run, so nothing was stored."] * dry_run)


def export(
    path: Annotated[Path, Argument(help="Ends in .csv, .jsonl or .parquet, and .gz to pack it; - is standard output.")],
    kind: Annotated[FileKind, Option()] = "ratings",
    format: Annotated[ExportFormat | None, Option(help="If the name does not say.")] = None,
) -> None:
    """Write everything of one kind to a file that imports back as the same data."""
    from tastegraph.app.recommender import Recommender

    collect_rarely()
    with Recommender() as recommender:
        if str(path) == "-":
            recommender.export(path, kind, format)
            return
        with progress_bar("Exporting") as report:
            count = recommender.export(path, kind, format, progress=report)
        print(f"Wrote {count:,} {kind.replace('-', ' ')} to {path}.")
        if kind == "ratings":
            print(f"The file does not hold the scale. Import it elsewhere with --scale={recommender.scale}.")


def migrate() -> None:
    """Create the database schema, or upgrade it."""
    connect(upgrade=True)
    print("The schema is up to date.")


def _print(file: "FileSummary", label: str) -> None:
    print(
        f"{label}Read {file.rows:,} {file.kind.replace('-', ' ')}: {file.added:,} added, {file.updated:,} updated, "
        f"{file.unchanged:,} unchanged, {file.older:,} older, {file.deleted:,} deleted, {file.repeated:,} repeated, "
        f"{file.skipped:,} skipped."
    )
    if file.deleted:
        print("  Rows for what has been deleted were left out. --restore-deleted would bring them back.")
    print(f"  Columns: {file.columns}.")
    if empty := file.skipped - file.bad:
        print(f"  Skipped for an empty rating: {empty:,}.")
    if file.bad:
        print(f"  Skipped as bad: {file.bad:,}, such as", *file.bad_examples, sep="\n    ")
