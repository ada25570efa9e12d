"""`serve` and `trainer`."""

import logging
import sys
import time
from typing import TYPE_CHECKING, Annotated

from typer import Option

from tastegraph.app.commands.options import connect
from tastegraph.app.commands.train import train_and_tell

if TYPE_CHECKING:
    from tastegraph.app.settings import Settings


def serve(
    demo: Annotated[bool, Option("--demo", help="Serve a generated catalogue, apart from your data.")] = False,
    host: Annotated[str, Option(help="Beyond loopback, both keys must be set.")] = "127.0.0.1",
    port: Annotated[int, Option(min=1, max=65535)] = 8000,
    workers: Annotated[int, Option(min=1, help="Server processes.")] = 1,
    no_trainer: Annotated[bool, Option("--no-trainer", help="Leave jobs to `tastegraph trainer`.")] = False,
) -> None:
    """Serve the HTTP API, and run training jobs."""
    started = time.monotonic()
    from tastegraph.app.api import server, sign_in
    from tastegraph.app.commands import demo as demo_data
    from tastegraph.app.settings import Settings
    from tastegraph.app.storage.revisions import read_state
    from tastegraph.app.storage.schema import open_database

    settings = demo_data.demo_settings(Settings.load()) if demo else Settings.load()
    server.check_address(settings, host, port)
    admin_key, url = settings.resolve_admin_key(), f"http://{f'[{host}]' if ':' in host else host}:{port}"
    _check_device(settings)
    database = open_database(settings, upgrade=True)
    if demo:
        with database.read() as connection:
            untrained = read_state(connection).active_version is None
        if untrained:
            demo_data.fill(database)
            train_and_tell(settings, started, budget=demo_data.TRAINING_SECONDS, config=demo_data.OVERRIDES)
        print(demo_data.invitation(settings, url))
    # A link that signs in is for a person to see, and not for a log to keep.
    if demo or sys.stdout.isatty():
        print(f"The dashboard, signed in for 12 hours: {sign_in.link(url, admin_key)}\n", flush=True)
    else:
        logging.getLogger(__name__).info("The dashboard is at %s/. Sign in with the admin key.", url)
    if not settings.admin_key:
        logging.getLogger(__name__).info("The admin key is in %s.", settings.admin_key_file)
    server.serve(settings, database, host, port, workers, trainer=not no_trainer)


def trainer() -> None:
    """Run queued training jobs until stopped."""
    from tastegraph.app.training.worker import Trainer

    settings, database = connect(upgrade=True)
    _check_device(settings)
    print("Waiting for training jobs.", flush=True)
    Trainer(settings, database).run()


def _check_device(settings: "Settings") -> None:
    """Only CUDA can be missing, so otherwise this process is spared importing torch."""
    if settings.device.startswith("cuda"):
        from tastegraph.app.training.run import device_of

        device_of(settings)
