"""MovieLens as GroupLens ships it: which files of a folder matter, and the catalogues that have no header."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from tastegraph.app.domain.kinds import FileKind
from tastegraph.app.errors import InvalidInput, quoted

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


def layout_of(name: str, kind: str) -> Layout | None:
    layout = _LAYOUTS.get(name.lower())
    if layout and layout.kind != kind:
        raise InvalidInput(f"it is a MovieLens file of {layout.kind}s; import it with --kind {layout.kind}s")
    return layout


_SHIPPED: dict[str, FileKind] = {
    **dict.fromkeys(("u.data", "ratings.dat", "ratings.csv"), "ratings"),
    **dict.fromkeys(("u.item", "movies.dat", "movies.csv", "items.csv"), "items"),
    **dict.fromkeys(("u.user", "users.dat", "users.csv"), "users"),
}


def choose(members: list[str], kind: FileKind) -> list[str]:
    """The members of a folder or zip to read: one of each kind at most, the ratings first."""
    named = [(_SHIPPED[name], each) for name in _SHIPPED for each in members if PurePosixPath(each).name == name]
    if kind not in dict(named) or len(dict(named)) < len(named):
        raise InvalidInput(
            f"it holds {quoted([PurePosixPath(each).name for each in members])}, which is not one MovieLens data set "
            f"with its {kind} ({', '.join(name for name in _SHIPPED if _SHIPPED[name] == kind) or 'it has none'}); "
            "import its files one by one"
        )
    return [each for _, each in named]


def describe(files: dict[str, Path], kind: FileKind) -> Iterator[tuple[str, Path, FileKind, str | None]]:
    """Each file to import, with its kind and encoding. Any `kind` but ratings asks for that file alone."""
    # Only ML-1M, the one set in this layout that is Latin-1, has users with a sex. Others' users.dat say nothing.
    is_1m = False
    if "users.dat" in files:
        with files["users.dat"].open("rb") as users:
            is_1m = bool(re.match(rb"\d+::[FM]::", users.read(100)))
    for name, path in files.items():
        if kind in ("ratings", _SHIPPED[name]) and (is_1m or name != "users.dat" or kind == "users"):
            yield name, path, _SHIPPED[name], "latin-1" if is_1m else None
