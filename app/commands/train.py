"""`train`."""

import time
from typing import TYPE_CHECKING, Annotated, Unpack

from typer import Option

from tastegraph.app.commands.options import Budget, ConfigFile, Seed
from tastegraph.app.commands.terminal import progress_bar
from tastegraph.models.config import ModelName

if TYPE_CHECKING:
    from tastegraph.app.domain.arguments import Training
    from tastegraph.app.settings import Settings


def train(
    model: Annotated[ModelName, Option(help="Any but auto retrains that one and keeps the rest.")] = "auto",
    budget: Budget = None,
    config: ConfigFile = None,
    seed: Seed = 0,
) -> None:
    """Train on the stored ratings, and activate the result. Under torchrun, the processes share the work."""
    started = time.monotonic()
    from tastegraph.app.settings import Settings

    train_and_tell(Settings.load(), started, model=model, budget=budget, config=config, seed=seed)


def train_and_tell(settings: "Settings", started: float, **options: "Unpack[Training]") -> None:
    from tastegraph.app.recommender import Recommender
    from tastegraph.app.training.run import device_of
    from tastegraph.models.optimisation import distributed

    with Recommender(settings) as recommender, distributed.joined(device_of(settings, distributed.local_rank())):
        with progress_bar("Training", shown=distributed.leads()) as report:
            version = recommender.train(progress=report, started=started, **options)
        if not distributed.leads():
            return
    print(f"Version {version.version} is active, trained on {version.metrics['ratings']:,} ratings.")
    if errors := version.metrics["held_out_rmse"]:
        print("RMSE on held-out ratings:", ", ".join(f"{name} {error:.4f}" for name, error in errors.items()))
    for sentence in version.metrics["left_out"]:
        print(sentence)
    if dropped := version.metrics["back_at_defaults"]:
        print(f"The settings for {', '.join(dropped)} from an earlier --config are back at their defaults.")
