"""Load from wrk, and how a ratio is reported."""

import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, SupportsFloat

import numpy as np

from benchmarks.servers import find


class Load(NamedTuple):
    rate: float
    """Right answers a second."""
    p50: float
    p99: float
    """In milliseconds."""
    failed: float


def load(url: str, requests: Iterable[str], expected: str, *, seconds: int = 3, connections: int = 32) -> Load:
    """Each request is `METHOD path body`. An answer is right if its status is 200 and it holds `expected`."""
    with tempfile.NamedTemporaryFile("w") as file:
        print(*requests, sep="\n", file=file, flush=True)
        script = str(Path(__file__).with_name("load.lua"))
        options = ["--threads", "1", "--connections", str(connections), "--duration", str(seconds), "--timeout", "10"]
        command = [find("wrk"), *options, "--script", script, url, "--", file.name, expected]
        printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return Load(*map(float, printed.splitlines()[-1].split()))


def print_ratio(name: str, theirs: Sequence[float], ours: Sequence[float], unit: str, *, lower: bool = False) -> None:
    """A table row from alternating rounds. With `lower`, a smaller figure is the better one."""
    ratios = np.divide(theirs, ours) if lower else np.divide(ours, theirs)
    medians = (f"{_figure(np.median(each))} {unit} |" for each in (theirs, ours))
    spread = f"{_figure(np.median(ratios))}x ({_figure(ratios.min())}-{_figure(ratios.max())})"
    print(f"| {name} |", *medians, f"{spread} |", flush=True)


def _figure(value: SupportsFloat) -> str:
    return f"{value:,.0f}" if float(value) >= 100 else f"{value:.3g}"
