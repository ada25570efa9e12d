"""Importing a file, or a MovieLens folder, all or nothing."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from tastegraph.app.domain.file_options import ImportOptions
from tastegraph.app.domain.kinds import FileKind
from tastegraph.app.domain.values import parse_scale
from tastegraph.app.errors import InvalidInput, naming
from tastegraph.app.files.catalogue import CatalogueFile
from tastegraph.app.files.links import LinksFile
from tastegraph.app.files.ratings import RatingsFile
from tastegraph.app.files.sources import Source, sources
from tastegraph.app.files.table import Report, Skipped
from tastegraph.app.storage.catalogue import kind_of
from tastegraph.app.storage.database import Database
from tastegraph.app.storage.scale import stored_while_open
from tastegraph.app.storage.staged_catalogue import StagedDescriptions, StagedLinks
from tastegraph.app.storage.staged_ratings import StagedRatings
from tastegraph.app.storage.staging import Counts, Stage, Staged, staging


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
) -> Summary:
    """`name` is the file's own, if the path is not."""
    with naming("scale"):
        scale = parse_scale(options.scale) if options.scale else database.scale_setting
    files: list[FileSummary] = []
    with (
        blaming(name or ("standard input" if str(path) == "-" else path)),
        sources(path, options, name) as found,
        staging(database, scale, dry_run=options.dry_run, restore_deleted=options.restore_deleted) as stage,
    ):
        for source in found:
            with naming(source.name) if len(found) > 1 else nullcontext():
                # The rest of the time goes to the database, which tells nothing of its progress.
                files.append(_stage(stage, source, lambda read: report(0 if files else read * 0.6)))
            report(0.7)
    totals = {count.name: sum(getattr(each, count.name) for each in files) for count in fields(_Tally)}
    return Summary(dry_run=options.dry_run, scale=stage.state.scale, files=files, **totals)


@contextmanager
def blaming(name: Path | str) -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        raise type(error)(f"{name}: {str(error).rstrip('.')}. Nothing was stored.") from None


def _stage(stage: Stage, source: Source, report: Report) -> FileSummary:
    kind, skipped = source.options.kind, Skipped(source.options.skip_bad_rows)
    file: RatingsFile | LinksFile | CatalogueFile
    part: Staged
    if kind == "ratings":
        file = RatingsFile(source)
        scale = stage.state.scale if stored_while_open(stage.connection, stage.state) is None else None
        part = StagedRatings(stage, skipped.unless_all(file.rows(report, skipped, scale)))
    elif kind.endswith("links"):
        file = LinksFile(source)
        part = StagedLinks(stage, kind_of(kind), skipped.unless_all(file.rows(report, skipped)))
    else:
        file = CatalogueFile(source)
        part = StagedDescriptions(stage, kind_of(kind), skipped.unless_all(file.rows(report, skipped)))
    stage.parts.append(part)
    counts = asdict(part.counts) | {"skipped": skipped.empty + skipped.bad}
    return FileSummary(
        name=source.name,
        kind=kind,
        columns=file.describe_columns(),
        rows=sum(counts.values()),
        bad=skipped.bad,
        bad_examples=skipped.examples,
        **counts,
    )
