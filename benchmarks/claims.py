"""The papers' two claims, measured on MovieLens 100K and plotted.

python -m benchmarks.claims DATA
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib import pyplot

from benchmarks.command import evaluate
from benchmarks.datasets import Dataset, standard
from tastegraph.models.arrays import Ints

Curves = dict[str, dict[float, list[float]]]
"""For each line and each x, one error for each seed."""

COLD_USERS = 150
KEPT_RATINGS = (1, 5, 10)
KEPT_SHARES = (0.02, 0.05, 0.1, 0.2, 0.5)


def write(rows: Ints, path: Path) -> Path:
    np.savetxt(path, rows, "%d", "\t")
    return path


def cold_users(data: Dataset, folder: Path, seed: int, curves: Curves) -> None:
    """Cut some users down to a few training ratings, and test on those users alone."""
    rng, train, test = np.random.default_rng(seed), np.loadtxt(data.train, int), np.loadtxt(data.test, int)
    cold, train = rng.choice(np.unique(test[:, 0]), COLD_USERS, replace=False), rng.permutation(train)
    data = replace(data, test=write(test[np.isin(test[:, 0], cold)], folder / "test"))
    for kept in KEPT_RATINGS:
        rows = [train[~np.isin(train[:, 0], cold)], *(train[train[:, 0] == user][:kept] for user in cold)]
        cut = replace(data, train=write(np.vstack(rows), folder / "train"))
        for line, side in (("GC-MC", False), ("GC-MC with features", True)):
            models, _ = evaluate(*cut.options(side=side), "--model", "gcmc", "--seed", seed)
            record(curves, line, kept, models["gcmc"]["rmse"])
        record(curves, "Biases", kept, models["biases"]["rmse"])


def thinning(data: Dataset, folder: Path, seed: int, curves: Curves) -> None:
    train = np.random.default_rng(seed).permutation(np.loadtxt(data.train, int))
    for share in KEPT_SHARES:
        thinned = replace(data, train=write(train[: round(share * len(train))], folder / "train"))
        for line, name in (("GC-MC", "gcmc"), ("IGMC", "igmc")):
            models, _ = evaluate(*thinned.options(), "--model", name, "--seed", seed)
            record(curves, line, 100 * share, models[name]["rmse"])
        record(curves, "Biases", 100 * share, models["biases"]["rmse"])


def record(curves: Curves, line: str, x: float, error: float) -> None:
    curves.setdefault(line, {}).setdefault(x, []).append(error)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--out", type=Path, default=Path("docs/claims.png"))
    options = parser.parse_args()
    figure, panels = pyplot.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
    labels = f"Training ratings of each of {COLD_USERS} tested users", "Percent of training ratings kept"
    for panel, experiment, label in zip(panels, (cold_users, thinning), labels, strict=True):
        curves: Curves = {}
        with tempfile.TemporaryDirectory() as folder:
            for seed in range(options.seeds):
                experiment(standard(options.data)["ml-100k"], Path(folder), seed, curves)
        print(f"\n| {label} | " + " | ".join(f"{x:g}" for x in curves["Biases"]) + " |")
        for line, points in curves.items():
            errors = np.array(list(points.values()))
            print(f"| {line} | " + " | ".join(f"{error:.3f}" for error in errors.mean(1)) + " |", flush=True)
            panel.plot(list(points), errors.mean(1), "o--" if line == "Biases" else "o-", label=line)
            panel.fill_between(list(points), errors.min(1), errors.max(1), alpha=0.12)
        panel.set(xlabel=label, ylabel="Test RMSE", xscale="log")
        panel.set_xticks(list(points), [f"{x:g}" for x in points])
        panel.minorticks_off()
        panel.legend(frameon=False)
    figure.savefig(options.out, dpi=110)


if __name__ == "__main__":
    main()
