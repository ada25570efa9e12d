"""Import, train and serve each data set as a user would, and measure the answers over HTTP.

python -m benchmarks.accuracy DATA [--sets ml-100k] [--budget 1200]
"""

import argparse
import json
import random
import tempfile
import time
import zlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx
import numpy as np

from benchmarks.ablation import ablate
from benchmarks.command import serving, tastegraph
from benchmarks.datasets import Dataset, with_own_splits, write
from benchmarks.exam import Exam
from tastegraph.app.storage.ratings import StoredRating
from tastegraph.models.arrays import Floats
from tastegraph.models.evaluation.metrics import calibration_error, rmse

BATCH = 10_000


def predict(client: httpx.Client, rows: Sequence[StoredRating], model: str = "auto") -> dict[str, Floats]:
    answers = []
    for start in range(0, len(rows), BATCH):
        pairs = [{"user": row.user, "item": row.item} for row in rows[start : start + BATCH]]
        answers += client.post("/predict", json={"pairs": pairs, "model": model}).json()["predictions"]
    return {key: np.array([each[key] for each in answers]) for key in ("rating", "interval", "like_probability")}


def send(client: httpx.Client, rows: Sequence[StoredRating]) -> None:
    for start in range(0, len(rows), BATCH):
        batch = [{"user": row.user, "item": row.item, "rating": row.rating} for row in rows[start : start + BATCH]]
        client.post("/ratings", json=batch).raise_for_status()


def uncertainty(exam: Exam, answers: dict[str, Floats]) -> dict[str, float | None]:
    covered = (answers["interval"][:, 0] <= exam.ratings) & (exam.ratings <= answers["interval"][:, 1])
    thin, chances = np.array([exam.history[row.user] < 10 for row in exam.test]), answers["like_probability"]
    draws = np.random.default_rng(0).random((50, len(chances)))
    return {
        "coverage": covered.mean(),
        "thin_coverage": covered[thin].mean() if thin.any() else None,
        "thin_ratings": int(thin.sum()),
        "calibration_error": calibration_error(chances, exam.ratings >= exam.scale.liked),
        # What perfectly calibrated chances would score on a test of this size.
        "calibration_floor": float(np.mean([calibration_error(chances, draw < chances) for draw in draws])),
    }


def train(rows: Sequence[StoredRating], data: Dataset, options: argparse.Namespace, **settings: Any) -> float:
    path = write(rows, settings["home"].with_suffix(".csv"), dated=options.side)
    tastegraph("import", path, **settings)
    for kind, file in data.side.items() if options.side else ():
        tastegraph("import", file, "--kind", kind, **settings)
    started = time.monotonic()
    tastegraph("train", *(["--budget", options.budget] if options.budget else []), **settings)
    return time.monotonic() - started


def late_users(
    exam: Exam, data: Dataset, options: argparse.Namespace, home: Path, retrained: Floats
) -> dict[str, float]:
    """A tenth of the users rate only after training: first 1 to 9 items each, and then the rest.

    The first step measures intervals for thin users on many ratings, which few test files have. The second gives
    their error over their error in a retrain.
    """

    def is_late(row: StoredRating) -> bool:
        return zlib.crc32(row.user.encode()) % 10 == 0

    train([row for row in exam.train if not is_late(row)], data, options, home=home, scale=exam.scale)
    arriving, tested = list(filter(is_late, exam.train)), list(filter(is_late, exam.test))
    random.Random(0).shuffle(arriving)
    first, sent = [], Counter[str]()
    for row in arriving:
        sent[row.user] += 1
        if sent[row.user] <= 1 + zlib.crc32(row.user.encode()) // 10 % 9:
            first.append(row)
    with serving(home=home) as client:
        send(client, first)
        low, high = predict(client, tested)["interval"].T
        send(client, arriving)
        guesses = predict(client, tested)["rating"]
    late = np.array(list(map(is_late, exam.test)))
    ratings = exam.ratings[late]
    return {
        "late_users": rmse(guesses, ratings) / rmse(retrained[late], ratings),
        "newcomer_coverage": ((low <= ratings) & (ratings <= high)).mean(),
        "newcomer_ratings": len(ratings),
    }


def measure(data: Dataset, options: argparse.Namespace, folder: Path) -> dict[str, Any]:
    exam = Exam(data)
    settings = {"home": folder / "all", "database_url": options.database_url, "redis_url": options.redis_url}
    figures: dict[str, Any] = {"seconds": train(exam.train, data, options, **settings)}
    with serving(**settings) as client:
        answers = predict(client, exam.test)
        figures["auto"] = rmse(answers["rating"], exam.ratings)
        for model in options.members:
            figures[model] = rmse(predict(client, exam.test, model)["rating"], exam.ratings)
        lists = {user: client.get(f"/recommend/{quote(user, safe='')}").json()["items"] for user in exam.liked}
    figures |= exam.list_quality({user: [entry["item"] for entry in entries] for user, entries in lists.items()})
    figures |= uncertainty(exam, answers)
    if options.ablate:
        figures |= ablate(exam, **settings)
    if options.late_users:
        figures |= late_users(exam, data, options, folder / "early", answers["rating"])
    return {key: round(value, 4) if isinstance(value, float) else value for key, value in figures.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--budget", type=float, help="Otherwise the default.")
    parser.add_argument("--members", nargs="*", default=["gcmc", "igmc"], help="Models to report beside auto.")
    parser.add_argument("--side", action="store_true", help="Keep dates, features and links.")
    parser.add_argument("--ablate", action="store_true", help="Also measure with each piece taken out.")
    parser.add_argument("--late-users", action="store_true", help="Also train without a tenth of the users.")
    parser.add_argument("--database-url", help="An empty database, for a single set.")
    parser.add_argument("--redis-url")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as splits:
        sets = with_own_splits(options.data, Path(splits))
        for name in options.sets or sets:
            with tempfile.TemporaryDirectory() as folder:
                print(name, json.dumps(measure(sets[name], options, Path(folder))), flush=True)


if __name__ == "__main__":
    main()
