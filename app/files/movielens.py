"""The MovieLens catalogue files that have no header, known by their names."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tastegraph.app.errors import InvalidInput

NO_GENRES = "(no genres listed)"

_GENRES = (
    *("unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime", "Documentary", "Drama"),
    *("Fantasy", "Film-Noir", "Horror", "Musical", "Mystery", "Romance", "Sci-Fi", "Thriller", "War", "Western"),
)


class Layout(NamedTuple):
    kind: str
    separator: str
    columns: tuple[str, ...]
    encoding: str | None = None
    tidy: Callable[[list[str]], list[str]] = list


def _item_100k(cells: list[str]) -> list[str]:
    """Id, title, release date, video date, URL, then a flag for each genre."""
    if len(cells) != 5 + len(_GENRES):
        raise InvalidInput(f"MovieLens's u.item has {5 + len(_GENRES)} cells a row, and this has {len(cells)}")
    genres = [genre for genre, flag in zip(_GENRES, cells[5:], strict=True) if flag == "1"]
    return [cells[0], cells[1], "|".join(genres), cells[2][-4:]]


def _user_1m(cells: list[str]) -> list[str]:
    """Occupations are numbered, and must not be read as quantities."""
    return [f"code {text}" if at == 3 else text for at, text in enumerate(cells)]


_LAYOUTS = {
    "u.item": Layout("item", "|", ("item", "title", "categories", "year"), "latin-1", _item_100k),
    "u.user": Layout("user", "|", ("user", "age", "gender", "occupation", "-")),
    # Other publishers use this name and layout with UTF-8, so the encoding cannot be assumed.
    "movies.dat": Layout("item", "::", ("item", "title", "categories")),
    "users.dat": Layout("user", "::", ("user", "gender", "age", "occupation", "-"), tidy=_user_1m),
}


def layout_of(path: Path, kind: str) -> Layout | None:
    layout = _LAYOUTS.get(path.name.lower().removesuffix(".gz"))
    if layout and layout.kind != kind:
        raise InvalidInput(f"it is a MovieLens file of {layout.kind}s; import it with --kind {layout.kind}s")
    return layout
