"""`evaluate`."""

import json
import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from typer import Option

from tastegraph.app.commands.options import Budget, ConfigFile, Encoding, Seed
from tastegraph.app.commands.terminal import print_table, progress_bar
from tastegraph.app.domain.kinds import FileKind
from tastegraph.app.errors import InvalidInput
from tastegraph.models.config import ModelName

File = Annotated[Path | None, Option(metavar="FILE")]

_MEASURES = {"RMSE": "rmse", "MAE": "mae", "NDCG@10": "ndcg_at_10", "Recall@10": "recall_at_10", "Coverage": "coverage"}


def evaluate(
    train: File = None,
    test: File = None,
    users: File = None,
    items: File = None,
    user_links: File = None,
    item_links: File = None,
    encoding: Encoding = None,
    split: Annotated[Literal["random", "time"], Option(help="How to split the stored ratings.")] = "random",
    test_share: Annotated[float, Option(min=0.001, max=0.9, help="Of the stored ratings.")] = 0.1,
    model: Annotated[Literal["auto", "gcmc", "igmc", "starter"], Option(help="auto reports its members too.")] = "auto",
    checkpoint: Annotated[Path | None, Option(metavar="FILE", help="Score its IGMC instead of training.")] = None,
    budget: Budget = None,
    config: ConfigFile = None,
    seed: Seed = 0,
    list_users: Annotated[int, Option(min=0, help="The most users whose lists are measured.")] = 1000,
    as_json: Annotated[bool, Option("--json")] = False,
) -> None:
    """Measure models beside baselines, on files or on a split of the stored ratings. Stores nothing."""
    started = time.monotonic()
    given: dict[FileKind, Path | None] = {
        "ratings": train,
        "users": users,
        "items": items,
        "user-links": user_links,
        "item-links": item_links,
    }
    files = {kind: path for kind, path in given.items() if path}
    if (files or test) and not (train and test):
        raise InvalidInput("Give both --train and --test or, to split the stored ratings, no files at all.")
    if checkpoint and model in ("gcmc", "starter"):
        raise InvalidInput(f"--checkpoint scores that file's IGMC, so it cannot go with --model {model}.")

    from tastegraph.app.evaluation import splits
    from tastegraph.app.evaluation.scores import Examiner
    from tastegraph.app.settings import Settings
    from tastegraph.app.training import checkpoints
    from tastegraph.app.training import run as training
    from tastegraph.models.model import Model

    settings, overrides = Settings.load(), training.read_overrides(config)
    device = training.device_of(settings)
    data = (
        splits.from_files(settings, files, test, encoding)
        if test
        else splits.from_stored(settings, split, test_share, seed)
    )
    examiner = Examiner(data, list_users)
    asked: dict[str, tuple[Model, ModelName]]
    left_out: list[str] = []
    if checkpoint:
        moved = checkpoints.for_other_data(checkpoints.read_file(checkpoint, device), checkpoint).model
        asked = {"igmc": (moved, "igmc")}
    elif model == "starter":
        asked = {"starter": (Model(), "auto")}
    else:
        with progress_bar("Training") as report:
            plan = training.Plan(model, device, started, budget, report, overrides, seed)
            trained, _ = training.train(data.train, plan, spare_seconds=examiner.seconds)
        # A member's row is its own even if it would not be served.
        whole = replace(
            trained.model, ensemble=replace(served := trained.model.ensemble, members=served.members | trained.unfit)
        )
        names = get_args(ModelName) if model == "auto" else [model]
        asked = {name: (whole if name in trained.unfit else trained.model, name) for name in names}
        left_out = list(trained.left_out.values())
    with progress_bar("Scoring") as report:
        results = examiner.report(asked, report) | {"left_out": left_out}
    if as_json:
        print(json.dumps(results, indent=2))
    else:
        _print(results)


def _print(results: dict[str, Any]) -> None:
    models = results["models"]
    print(
        f"Trained on {results['train_ratings']:,} ratings, and tested on {results['test_ratings']:,} "
        f"and on the lists of {results['list_users']:,} users.\n"
    )
    print_table(
        ["Model", *_MEASURES], [[name, *(row[key] for key in _MEASURES.values())] for name, row in models.items()]
    )
    for sentence in results["left_out"]:
        print(sentence)
    bands = next(iter(models.values()))["by_user_ratings"]
    for title in ("RMSE", "NDCG@10"):
        print(f"\n{title} by the user's number of training ratings:")
        rows = [
            [name, *(band[_MEASURES[title]] for band in row["by_user_ratings"].values())]
            for name, row in models.items()
        ]
        print_table(["Model", *bands], [*rows, ["(test ratings)", *(band["ratings"] for band in bands.values())]])
