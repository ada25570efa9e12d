"""The public data sets, in the folder layout that docs/benchmarks.md describes."""

from dataclasses import dataclass, field
from pathlib import Path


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
