"""`train`."""

import time
from typing import TYPE_CHECKING, Annotated

from typer import Option

from tastegraph.app.commands.options import Budget, ConfigFile, Seed, connect
from tastegraph.app.terminal import progress_bar
from tastegraph.models.config import ModelName

if TYPE_CHECKING:
    from tastegraph.app.settings import Settings
    from tastegraph.app.storage.database import Database


def train(
    model: Annotated[ModelName, Option(help="gcmc or igmc retrains that one and keeps the rest.")] = "auto",
    budget: Budget = None,
    config: ConfigFile = None,
    seed: Seed = 0,
) -> None:
    """Train on the stored ratings, and activate the result."""
    started = time.monotonic()
    train_and_activate(*connect(), started, budget, model, config, seed)


def train_and_activate(
    settings: "Settings",
    database: "Database",
    started: float,
    budget: Budget,
    model: ModelName = "auto",
    config: ConfigFile = None,
    seed: int = 0,
) -> None:
    from tastegraph.app import checkpoints
    from tastegraph.app.training import Plan, device_of, read_config, train_stored

    with progress_bar("Training") as report:
        plan = Plan(model, device_of(settings), started, budget, report, read_config(config), seed)
        checkpoint = train_stored(database, plan)
        with database.write() as connection:
            version = checkpoints.store(connection, checkpoint, activate=True)
    print(f"Version {version} is active, trained on {checkpoint.metrics['ratings']:,} ratings.")
    if errors := checkpoint.metrics["held_out_rmse"]:
        print("RMSE on held-out ratings:", ", ".join(f"{name} {error:.4f}" for name, error in errors.items()))
