"""The `tastegraph` command. Each command imports what it needs, so that `--help` is instant."""

import signal
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from tastegraph.app import terminal
from tastegraph.app.errors import InvalidInput
from tastegraph.models.config import MAX_BUDGET, ModelName

if TYPE_CHECKING:
    from tastegraph.app.settings import Settings
    from tastegraph.app.storage.database import Database

_STARTED = time.monotonic()

cli = typer.Typer(
    help="Predicted ratings and top-k lists from GC-MC and IGMC. Settings are TASTEGRAPH_* variables or .env.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def main() -> None:
    terminal.start_logging()
    # As an exception, so that transactions roll back and a running job returns to the queue.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        cli()
    except Exception as error:
        if (message := terminal.explain(error)) is None:
            raise
        sys.exit(f"Error: {message}")


@cli.command()
def serve(
    demo: Annotated[bool, Option("--demo", help="Serve a generated catalogue, apart from your data.")] = False,
    host: Annotated[str, Option(help="Beyond loopback, both keys must be set.")] = "127.0.0.1",
    port: Annotated[int, Option(min=1, max=65535)] = 8000,
    workers: Annotated[int, Option(min=1, help="Server processes.")] = 1,
    no_trainer: Annotated[bool, Option("--no-trainer", help="Leave jobs to `tastegraph trainer`.")] = False,
) -> None:
    """Serve the HTTP API, and run training jobs."""
    from tastegraph.app import demo as demo_data
    from tastegraph.app import server
    from tastegraph.app.settings import Settings
    from tastegraph.app.storage.revisions import read_state
    from tastegraph.app.storage.schema import open_database

    settings = demo_data.demo_settings(Settings.load()) if demo else Settings.load()
    server.check_address(settings, host, port)
    settings.resolve_admin_key()
    _check_device(settings)
    database = open_database(settings, upgrade=True)
    if demo:
        with database.read() as connection:
            untrained = read_state(connection).active_version is None
        if untrained:
            demo_data.fill(database)
            _train(settings, database, "auto", demo_data.TRAINING_SECONDS, seed=0)
        print(
            demo_data.invitation(settings, f"http://{f'[{host}]' if ':' in host else host}:{port}"),
            flush=True,
        )
    server.serve(settings, database, host, port, workers, trainer=not no_trainer)


@cli.command("import")
def import_file(
    path: Annotated[Path, Argument(help="Delimited text, with or without a header; gzipped if it ends in .gz.")],
    columns: Annotated[str | None, Option(help="The columns in order, such as user,item,-,rating.")] = None,
    encoding: Annotated[str | None, Option(help="If the file is not UTF-8.")] = None,
    date_order: Annotated[Literal["dmy", "mdy"] | None, Option(help="For dates like 03/04/2020.")] = None,
) -> None:
    """Import a file of ratings, all or nothing."""
    from tastegraph.app.files.ratings import RatingsFile
    from tastegraph.app.storage.imports import import_ratings

    _, database = _open()
    try:
        file = RatingsFile(path, column_option=columns, encoding=encoding, date_order=date_order)
        with terminal.progress_bar("Importing") as report:
            done = import_ratings(database, file.rows(lambda read: report(read / 2)))
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {str(error).rstrip('.')}. Nothing was stored.") from None
    print(f"Read {done.rows:,} ratings: {done.changed:,} added or updated. The scale is {done.scale}.")
    print(f"Columns: {file.describe_columns()}.")


@cli.command()
def train(
    model: Annotated[ModelName, Option(help="gcmc or igmc retrains that one and keeps the other.")] = "auto",
    budget: Annotated[float | None, Option(help="Seconds for the whole command; grows with the data.")] = None,
    seed: Annotated[int, Option(min=0, max=2**32 - 1)] = 0,
) -> None:
    """Train on the stored ratings, and activate the result."""
    if budget is not None and not 0 < budget <= MAX_BUDGET:
        raise InvalidInput(f"--budget must be above 0 and at most {MAX_BUDGET} seconds.")
    _train(*_open(), model, budget, seed)


@cli.command()
def trainer() -> None:
    """Run queued training jobs until stopped."""
    from tastegraph.app.trainer import Trainer

    settings, database = _open(upgrade=True)
    _check_device(settings)
    print("Waiting for training jobs.", flush=True)
    Trainer(settings, database).run()


@cli.command()
def migrate() -> None:
    """Create the database schema, or upgrade it."""
    _open(upgrade=True)
    print("The schema is up to date.")


def _open(*, upgrade: bool = False) -> tuple["Settings", "Database"]:
    from tastegraph.app.settings import Settings
    from tastegraph.app.storage.schema import open_database

    settings = Settings.load()
    return settings, open_database(settings, upgrade=upgrade)


def _check_device(settings: "Settings") -> None:
    if settings.device.startswith("cuda"):
        from tastegraph.app.training import device_of

        device_of(settings)


def _train(settings: "Settings", database: "Database", model: ModelName, budget: float | None, seed: int) -> None:
    from tastegraph.app.training import device_of, train_candidate

    with terminal.progress_bar("Training") as report:
        candidate = train_candidate(
            database, device_of(settings), model, started=_STARTED, seconds=budget, report=report, seed=seed
        )
        with database.write() as connection:
            version = candidate.publish(connection)
    print(f"Version {version} is active, trained on {candidate.ratings:,} ratings.")
    if errors := candidate.held_out_rmse:
        print("RMSE on held-out ratings:", ", ".join(f"{name} {error:.4f}" for name, error in errors.items()))
