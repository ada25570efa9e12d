"""Importing a file, or a MovieLens folder, all or nothing."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from sqlalchemy import Connection

from tastegraph.app.errors import InvalidInput, naming
from tastegraph.app.files.catalogue import CatalogueFile
from tastegraph.app.files.kinds import FileKind, ImportOptions
from tastegraph.app.files.links import LinksFile
from tastegraph.app.files.ratings import RatingsFile
from tastegraph.app.files.sources import Source, sources
from tastegraph.app.files.table import Report, Skipped
from tastegraph.app.storage.catalogue import kind_of
from tastegraph.app.storage.database import Database
from tastegraph.app.storage.revisions import read_state
from tastegraph.app.storage.staged_catalogue import StagedDescriptions, StagedLinks
from tastegraph.app.storage.staged_ratings import StagedRatings
from tastegraph.app.storage.staging import Counts, Staged, staging
from tastegraph.models.scale import Scale


@dataclass(frozen=True)
class _Tally(Counts):
    skipped: int
    """Rows with an empty rating, and bad rows."""
    rows: int


@dataclass(frozen=True)
class FileSummary(_Tally):
    name: str
    kind: FileKind
    columns: str
    bad: int
    bad_examples: list[str]


@dataclass(frozen=True)
class Summary(_Tally):
    """The counts are the sums over `files`."""

    dry_run: bool
    scale: tuple[float, float]
    files: list[FileSummary]


def import_file(
    database: Database,
    path: Path,
    options: ImportOptions,
    report: Report = lambda done: None,
    *,
    name: str | None = None,
    scale: Scale | None = None,
) -> Summary:
    """`name` is the file's own, if the path is not. `scale` is one that a dry run must act on but not store."""
    files = []
    with (
        blaming(name or ("standard input" if str(path) == "-" else path)),
        sources(path, options, name) as found,
        staging(database, dry_run=options.dry_run) as (connection, parts),
    ):
        state = read_state(connection)
        known, shown = scale or (None if state.scale_low is None else state.scale), scale or state.scale
        for source in found:
            with naming(source.name) if len(found) > 1 else nullcontext():
                # The rest of the time goes to the database, which tells nothing of its progress.
                part, summary = _stage(connection, source, known, lambda read: report(0 if parts else read * 0.6))
            parts.append(part)
            files.append(summary)
            shown = part.scale if isinstance(part, StagedRatings) else shown
            report(0.7)
    totals = {count.name: sum(getattr(each, count.name) for each in files) for count in fields(_Tally)}
    return Summary(dry_run=options.dry_run, scale=shown, files=files, **totals)


@contextmanager
def blaming(name: Path | str) -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        raise type(error)(f"{name}: {str(error).rstrip('.')}. Nothing was stored.") from None


def _stage(connection: Connection, source: Source, scale: Scale | None, report: Report) -> tuple[Staged, FileSummary]:
    kind, skipped = source.options.kind, Skipped(source.options.skip_bad_rows)
    file: RatingsFile | LinksFile | CatalogueFile
    part: Staged
    if kind == "ratings":
        file = RatingsFile(source)
        part = StagedRatings(connection, skipped.unless_all(file.rows(report, skipped, scale)), scale)
    elif kind.endswith("links"):
        file = LinksFile(source)
        part = StagedLinks(connection, kind_of(kind), skipped.unless_all(file.rows(report, skipped)))
    else:
        file = CatalogueFile(source)
        part = StagedDescriptions(connection, kind_of(kind), skipped.unless_all(file.rows(report, skipped)))
    counts = asdict(part.counts) | {"skipped": skipped.empty + skipped.bad}
    return part, FileSummary(
        name=source.name,
        kind=kind,
        columns=file.describe_columns(),
        rows=sum(counts.values()),
        bad=skipped.bad,
        bad_examples=skipped.examples,
        **counts,
    )
