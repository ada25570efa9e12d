"""Both papers' published errors beside ours, and the starter model beside biases. Fails if a row is missed.

python -m benchmarks.papers DATA
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.command import evaluate, tastegraph
from benchmarks.datasets import Dataset, standard

PUBLISHED = {
    "gcmc": {"ml-100k": 0.910, "ml-1m": 0.832},
    "gcmc+side": {"ml-100k": 0.905, "douban": 0.734, "flixster": 0.917, "yahoo_music": 20.5},
    "igmc": {"ml-100k": 0.905, "douban": 0.721, "flixster": 0.872, "yahoo_music": 19.1, "ml-1m": 0.857},
    "transfer": {"douban": 0.759, "flixster": 0.906, "yahoo_music": 20.1},
}
ROWS = (*PUBLISHED, "starter")


def measure(row: str, sets: dict[str, Dataset], names: list[str], common: list[object]) -> Iterator[bool]:
    with tempfile.TemporaryDirectory() as home:
        model = "igmc" if row == "transfer" else row.removesuffix("+side")
        options: list[object] = ["--model", model, *common]
        if row == "transfer":
            tastegraph("import", sets["ml-100k"].train, home=home)
            tastegraph("train", *options, home=home)
            tastegraph("models", "export", 1, Path(home, "igmc"), home=home)
            options = ["--checkpoint", Path(home, "igmc")]
        for name in (name for name in PUBLISHED.get(row, sets) if name in names):
            models, seconds = evaluate(*sets[name].options(side=row.endswith("+side")), *options)
            error, biases = models[model]["rmse"], models["biases"]["rmse"]
            if row == "starter":
                published, limit = "", biases * (0.98 if name.startswith("ml-") else 1.005)
            else:
                published = f"{PUBLISHED[row][name]:g}"
                limit = PUBLISHED[row][name] * (1.01 if row == "transfer" or name == "ml-1m" else 1.005)
            figures = f"{published} | {limit:.4f} | {error:.4f}{' MISSED' * (error > limit)} | {biases:.4f}"
            print(f"| {row} | {name} | {figures} | {seconds:.0f} |", flush=True)
            yield error <= limit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--sets", nargs="+", choices=list(standard(Path())))
    parser.add_argument("--config", type=Path, help="Such as one of configs/; otherwise the defaults.")
    parser.add_argument("--budget", type=float, default=420, help="Seconds for each figure.")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    sets = standard(options.data)
    common = ["--seed", options.seed, "--budget", options.budget]
    common += ["--config", options.config.resolve()] if options.config else []
    print("| Model | Data | Published | Limit | Measured | Biases | Seconds |\n|---|---|---|---|---|---|---|")
    met = [each for row in options.rows for each in measure(row, sets, options.sets or list(sets), common)]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
