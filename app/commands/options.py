"""What several commands take, and how they begin."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option

from tastegraph.models.optimisation.budget import MAX_BUDGET

if TYPE_CHECKING:
    from tastegraph.app.settings import Settings
    from tastegraph.app.storage.database import Database


def _check_budget(seconds: float | None) -> float | None:
    if seconds is not None and not 0 < seconds <= MAX_BUDGET:
        raise BadParameter(f"give a number of seconds above 0 and at most {MAX_BUDGET}")
    return seconds


Budget = Annotated[
    float | None,
    Option(callback=_check_budget, metavar="SECONDS", help="Wall time for the whole command; it grows with the data."),
]
ConfigFile = Annotated[Path | None, Option("--config", metavar="FILE", help="Model settings, in TOML.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, metavar="N")]
Encoding = Annotated[str | None, Option(help="If the text is not UTF-8.")]


def connect(*, upgrade: bool = False) -> tuple["Settings", "Database"]:
    from tastegraph.app.settings import Settings
    from tastegraph.app.storage.schema import open_database

    settings = Settings.load()
    return settings, open_database(settings, upgrade=upgrade)
