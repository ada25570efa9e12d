"""`train`."""

import time
from typing import TYPE_CHECKING, Annotated

from typer import Option

from tastegraph.app.commands.options import Budget, ConfigFile, Seed, connect
from tastegraph.app.commands.terminal import progress_bar
from tastegraph.models.config import ModelName

if TYPE_CHECKING:
    from tastegraph.app.settings import Settings
    from tastegraph.app.storage.database import Database
    from tastegraph.app.training.run import Overrides


def train(
    model: Annotated[ModelName, Option(help="gcmc or igmc retrains that one and keeps the rest.")] = "auto",
    budget: Budget = None,
    config: ConfigFile = None,
    seed: Seed = 0,
) -> None:
    """Train on the stored ratings, and activate the result. Under torchrun, the processes share the work."""
    started = time.monotonic()
    from tastegraph.app.training.run import read_overrides

    train_and_activate(*connect(), started, budget, model, read_overrides(config), seed)


def train_and_activate(
    settings: "Settings",
    database: "Database",
    started: float,
    budget: Budget,
    model: ModelName = "auto",
    overrides: "Overrides | None" = None,
    seed: int = 0,
) -> None:
    from tastegraph.app.storage import jobs, versions
    from tastegraph.app.training import checkpoints
    from tastegraph.app.training.run import Plan, device_of, train_stored
    from tastegraph.models.optimisation import distributed

    with distributed.joined(device := device_of(settings, distributed.local_rank())):
        with progress_bar("Training", shown=distributed.leads()) as report:
            plan = Plan(model, device, started, budget, report, overrides or {}, seed)
            checkpoint = train_stored(database, plan)
        if not distributed.leads():
            return
    with database.write() as connection:
        dropped = versions.active_overrides(connection).keys() - checkpoint.metrics["config"].keys()
        version = checkpoints.store_trained(connection, checkpoint, activate=True)
        jobs.note_attempt(connection, checkpoint.metrics["ratings_changed"])
    print(f"Version {version} is active, trained on {checkpoint.metrics['ratings']:,} ratings.")
    if errors := checkpoint.metrics["held_out_rmse"]:
        print("RMSE on held-out ratings:", ", ".join(f"{name} {error:.4f}" for name, error in errors.items()))
    for sentence in checkpoint.metrics["left_out"]:
        print(sentence)
    if dropped:
        print(f"The settings for {', '.join(sorted(dropped))} from an earlier --config are back at their defaults.")
