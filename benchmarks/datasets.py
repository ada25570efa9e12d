"""The public data sets, in the folder layout that docs/accuracy.md describes."""

import csv
import random
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from tastegraph.app.domain.values import format_timestamp
from tastegraph.app.files.ratings import read_ratings
from tastegraph.app.storage.ratings import StoredRating


@dataclass(frozen=True)
class Dataset:
    train: Path
    test: Path
    side: dict[str, Path] = field(default_factory=dict)
    """Files of side information, by their `--kind`."""

    def options(self, *, side: bool = False) -> list[object]:
        files = {"train": self.train, "test": self.test} | (self.side if side else {})
        return [word for kind, path in files.items() for word in (f"--{kind}", path)]


def standard(root: Path) -> dict[str, Dataset]:
    root = root.resolve()

    def monti(name: str, *linked: str) -> Dataset:
        links = {f"{kind}-links": root / name / f"{kind}_links.csv" for kind in linked}
        return Dataset(root / name / "train.csv", root / name / "test.csv", links)

    small, large = root / "ml-100k", root / "ml-1m"
    return {
        "ml-100k": Dataset(
            small / "u1.base", small / "u1.test", {"users": small / "u.user", "items": small / "u.item"}
        ),
        "douban": monti("douban", "user"),
        "flixster": monti("flixster", "user", "item"),
        "yahoo_music": monti("yahoo_music", "item"),
        "ml-1m": Dataset(large / "train.csv.gz", large / "test.csv.gz"),
    }


def with_own_splits(root: Path, folder: Path) -> dict[str, Dataset]:
    """Also ml-latest-small with a random tenth as test, and MovieTweetings with the latest tenth."""
    sets = standard(root)
    for name, file, by_time in (
        ("ml-latest-small", "ratings.csv", False),
        ("movietweetings-100k", "ratings.dat", True),
    ):
        if (root / name / file).exists():
            rows = read(root / name / file)
            random.Random(0).shuffle(rows)
            rows.sort(key=lambda row: row.timestamp * by_time)
            cut = len(rows) * 9 // 10
            sets[name] = Dataset(
                write(rows[:cut], folder / f"{name}.train"), write(rows[cut:], folder / f"{name}.test")
            )
    return sets


def read(path: Path) -> list[StoredRating]:
    return [StoredRating(*row[1:]) for row in read_ratings(path)]


def write(rows: Iterable[StoredRating], path: Path, *, dated: bool = True) -> Path:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows((*row[:3], format_timestamp(row.timestamp)) if dated else row[:3] for row in rows)
    return path
