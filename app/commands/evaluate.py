"""`evaluate`."""

import json
import time
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from tastegraph.app.commands.options import Budget, ConfigFile, Encoding, Seed
from tastegraph.app.commands.terminal import print_table, progress_bar
from tastegraph.models.config import EvaluatedName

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
    model: Annotated[EvaluatedName, Option(help="auto reports its members too.")] = "auto",
    checkpoint: Annotated[Path | None, Option(metavar="FILE", help="Score its IGMC instead of training.")] = None,
    budget: Budget = None,
    config: ConfigFile = None,
    seed: Seed = 0,
    list_users: Annotated[int, Option(min=0, help="The most users whose lists are measured.")] = 1000,
    as_json: Annotated[bool, Option("--json")] = False,
) -> None:
    """Measure models beside baselines, on files or on a split of the stored ratings. Stores nothing."""
    started = time.monotonic()
    from tastegraph.app.recommender import Recommender

    with Recommender() as recommender, progress_bar("Evaluating") as report:
        results = recommender.evaluate(
            progress=report,
            started=started,
            train=train,
            test=test,
            users=users,
            items=items,
            user_links=user_links,
            item_links=item_links,
            encoding=encoding,
            split=split,
            test_share=test_share,
            model=model,
            checkpoint=checkpoint,
            budget=budget,
            config=config,
            seed=seed,
            list_users=list_users,
        )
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
