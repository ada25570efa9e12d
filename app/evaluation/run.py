"""One evaluation: split the ratings, train on one part, and score the other."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Literal, get_args

from pydantic import Field

from tastegraph.app.domain.kinds import FileKind
from tastegraph.app.errors import InvalidInput
from tastegraph.app.evaluation import splits
from tastegraph.app.evaluation.scores import Answerer, Examiner, Report
from tastegraph.app.settings import Settings
from tastegraph.app.storage.database import Database
from tastegraph.app.training import checkpoints
from tastegraph.app.training.on_request import FittingOptions
from tastegraph.app.training.run import train
from tastegraph.models.config import EvaluatedName, ModelName
from tastegraph.models.model import Model
from tastegraph.models.registry import INDUCTIVE

_KINDS: dict[str, FileKind] = {
    "train": "ratings",
    "users": "users",
    "items": "items",
    "user_links": "user-links",
    "item_links": "item-links",
}
TABLES = {*_KINDS, "test"}
"""The options that name one."""
_TRAINING_SHARE = 0.9


class EvaluationOptions(FittingOptions):
    model: EvaluatedName = "auto"
    train: Path | None = None
    test: Path | None = None
    users: Path | None = None
    items: Path | None = None
    user_links: Path | None = None
    item_links: Path | None = None
    encoding: str | None = None
    split: Literal["random", "time"] = "random"
    test_share: float = Field(0.1, ge=0.001, le=0.9)
    checkpoint: Path | None = None
    list_users: int = Field(1000, ge=0)


def evaluate(
    asked: EvaluationOptions,
    settings: Settings,
    stored: Callable[[], Database],
    answerer: Answerer,
    started: float,
    progress: Callable[[float], None],
) -> Report:
    """`stored` is called only if no files are given."""
    files = {kind: path for name, kind in _KINDS.items() if (path := getattr(asked, name))}
    if (files or asked.test) and not (asked.train and asked.test):
        raise InvalidInput("Give both --train and --test or, to split the stored ratings, no files at all.")
    if asked.checkpoint and asked.model not in ("auto", INDUCTIVE):
        raise InvalidInput(f"--checkpoint scores that file's IGMC, so it cannot go with --model {asked.model}.")
    which = "auto" if asked.model == "starter" else asked.model
    plan = asked.plan_for(which, settings, started, lambda done: progress(_TRAINING_SHARE * done))
    if asked.test:
        data = splits.from_files(settings, files, asked.test, asked.encoding)
    else:
        data = splits.from_stored(stored(), asked.split, asked.test_share, asked.seed)
    examiner = Examiner(data, asked.list_users, answerer)

    rows: dict[str, tuple[Model, ModelName]]
    left_out: list[str] = []
    if path := asked.checkpoint:
        moved = checkpoints.for_other_data(checkpoints.read_file(path, plan.device), path)
        rows = {INDUCTIVE: (moved.model, "auto")}
    elif asked.model == "starter":
        rows = {"starter": (Model(), "auto")}
    else:
        trained, _ = train(data.train, plan, spare_seconds=examiner.seconds)
        # A member's row is its own even if it would not be served.
        served = trained.model.ensemble
        whole = replace(trained.model, ensemble=replace(served, members=served.members | trained.unfit))
        names = get_args(ModelName) if which == "auto" else [which]
        rows = {name: (whole if name in trained.unfit else trained.model, name) for name in names}
        left_out = list(trained.left_out.values())
    report = examiner.report(rows, lambda done: progress(_TRAINING_SHARE + (1 - _TRAINING_SHARE) * done))
    return report | {"left_out": left_out}
