"""Running the installed `tastegraph` command, as a user would."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import httpx

from benchmarks.servers import Server, free_port

COMMAND = str(Path(sys.executable).with_name("tastegraph"))
AWAY = Path(sys.executable).parent
"""A working folder with no `.env` in it."""


def tastegraph(*arguments: object, **settings: object) -> str:
    command = [COMMAND, *map(str, arguments)]
    done = subprocess.run(command, env=environment(**settings), cwd=AWAY, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def environment(**settings: object) -> dict[str, str]:
    """The caller's own database is never used by accident."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("TASTEGRAPH_")}
    return inherited | {f"TASTEGRAPH_{name.upper()}": str(value) for name, value in settings.items() if value}


def evaluate(*options: object) -> tuple[dict[str, Any], float]:
    """Each model's rating errors, and the seconds that the command took."""
    started = time.monotonic()
    report = json.loads(tastegraph("evaluate", "--json", "--list-users", 0, *options))
    return report["models"], time.monotonic() - started


@contextmanager
def serving(*arguments: object, **settings: object) -> Iterator[httpx.Client]:
    port = free_port()
    command = [COMMAND, "serve", "--port", str(port), "--no-trainer", *map(str, arguments)]
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=600) as client:
        options: dict[str, Any] = {"env": environment(**settings), "cwd": AWAY}
        with closing(Server(str(client.base_url), command, lambda: client.get("/readyz").is_success, **options)):
            yield client
