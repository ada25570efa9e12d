"""Training data and test ratings, from files or from the stored ratings. Nothing stored is changed."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from tastegraph.app.domain.file_options import ImportOptions
from tastegraph.app.domain.kinds import FileKind
from tastegraph.app.errors import InvalidInput
from tastegraph.app.files.importing import blaming, import_file
from tastegraph.app.files.ratings import read_ratings
from tastegraph.app.settings import Settings
from tastegraph.app.storage.database import Database
from tastegraph.app.storage.scale import outside
from tastegraph.app.storage.schema import open_database
from tastegraph.app.storage.snapshot import Snapshot
from tastegraph.models.arrays import Floats


@dataclass(frozen=True)
class Split:
    train: Snapshot
    pairs: list[tuple[str, str]]
    ratings: Floats


def from_files(settings: Settings, files: Mapping[FileKind, Path], test: Path, encoding: str | None = None) -> Split:
    """The files go through the ordinary import, into a database that is then thrown away."""
    with blaming(test):
        rows = read_ratings(test, encoding)
        if not rows:
            raise InvalidInput("there are no ratings in it")
    with tempfile.TemporaryDirectory() as home:
        database = open_database(settings.model_copy(update={"home": Path(home), "database_url": None}))
        try:
            for kind, path in files.items():
                import_file(database, path, ImportOptions(kind=kind, encoding=encoding))
            with database.read() as connection:
                train = Snapshot.read(connection, dated=True)
        finally:
            database.close()
    low, high = scale = train.state.scale
    with blaming(test):
        # A small training file may miss the ends of its scale, so only a value far outside is an error.
        for line, _, _, rating, *_ in rows:
            if abs(rating - (low + high) / 2) > high - low:
                raise InvalidInput(f"line {line}: the rating {outside(rating, scale)}")
    return Split(train, [(row[1], row[2]) for row in rows], np.array([row[3] for row in rows]))


def from_stored(database: Database, by: Literal["random", "time"], test_share: float, seed: int) -> Split:
    with database.read() as connection:
        stored = Snapshot.read(connection, dated=True)
    count, times = len(stored.ratings), stored.times
    assert times is not None
    tested = round(count * test_share)
    if not 0 < tested < count:
        raise InvalidInput(f"{count} stored ratings are too few to split. Import more, or give --train and --test.")
    if by == "random":
        is_test = np.random.default_rng(seed).permutation(count) < tested
    else:
        is_test = times > np.sort(times)[-tested - 1]
        if not is_test.any():
            raise InvalidInput("The latest ratings all have the same time, or none. Use --split random.")
    test = stored.ratings[is_test]
    pairs = [
        (stored.users[user].id, stored.items[item].id)
        for user, item in zip(test.users.tolist(), test.items.tolist(), strict=True)
    ]
    return Split(stored.keeping(~is_test), pairs, test.values)
