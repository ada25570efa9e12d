"""The `tastegraph` command."""

import io
import os
import signal
import sys

from typer import Typer

from tastegraph.app.commands import data, evaluate, serve, terminal, train, versions
from tastegraph.app.runtime import logs

cli = Typer(
    help="Predicted ratings and top-k lists from GC-MC and IGMC. Settings are TASTEGRAPH_* variables or .env.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (serve.serve, data.import_, data.export, train.train, evaluate.evaluate, serve.trainer, data.migrate):
    cli.command(command.__name__.rstrip("_"))(command)
cli.add_typer(versions.group, name="models")


def main() -> None:
    logs.start()
    # numpy multiplies only small matrices here, for which more threads would only spin. torch has its own.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # As an exception, so that transactions roll back and a running job returns to the queue.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        cli()
    except Exception as error:
        if (message := terminal.explain(error)) is None:
            raise
        sys.exit(f"Error: {message}")
