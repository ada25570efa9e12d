"""How a file's columns would be read, for someone who may want to correct that."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from tastegraph.app.domain.file_options import ImportOptions
from tastegraph.app.errors import InvalidInput
from tastegraph.app.files import columns
from tastegraph.app.files.catalogue import CatalogueFile
from tastegraph.app.files.cells import number
from tastegraph.app.files.links import LinksFile
from tastegraph.app.files.ratings import RatingsFile
from tastegraph.app.files.sources import Source, sources

_ROWS, _COLUMNS, _CHARACTERS = 6, 200, 60


@dataclass(frozen=True)
class Preview:
    header: list[str] | None = None
    rows: list[list[str]] = field(default_factory=list)
    roles: list[str] = field(default_factory=list)
    """Each column's, as `--columns` would name it."""
    fixed: bool = False
    """The columns cannot be changed, because this is one of several files or has too many."""
    problem: str | None = None


def preview(path: Path, options: ImportOptions, name: str) -> Preview:
    try:
        with sources(path, options, name) as found:
            shown = _look(found[0])
            return replace(shown, fixed=shown.fixed or len(found) > 1)
    except InvalidInput as error:
        return Preview(problem=str(error))


def _look(source: Source) -> Preview:
    kind, problem = source.options.kind, None
    try:
        reader = RatingsFile if kind == "ratings" else LinksFile if kind.endswith("links") else CatalogueFile
        header, roles, rows = reader(source).outline()
    except InvalidInput as error:
        # The columns are unclear, which is just when they must be shown.
        problem, rows = str(error), [cells for _, cells in source.table(2).sample if len(cells) > 1]
        header = rows.pop(0) if rows and all(number(cell) is None for cell in rows[0]) else None
        named = columns.named_roles(header or []) if kind == "ratings" else {}
        roles = {positions[0]: role for role, positions in named.items()}
        roles = dict(enumerate(source.options.columns.split(","))) if source.options.columns else roles
    rows = rows[:_ROWS]
    width = max(map(len, [header or [], *rows]))
    return Preview(
        header and header[:_COLUMNS],
        [[cell[:_CHARACTERS] for cell in cells[:_COLUMNS]] for cells in rows],
        [roles.get(at) or "-" for at in range(min(width, _COLUMNS))],
        width > _COLUMNS,
        problem,
    )
