"""Our routes beside an empty one and ALS: one worker, ML-1M, Postgres and Redis.

python -m benchmarks.routes DATA [--plot docs/latency.png]
"""

import argparse
import itertools
import json
import random
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx

from benchmarks import servers
from benchmarks.command import COMMAND, environment, serving, tastegraph
from benchmarks.datasets import read, standard
from benchmarks.load import Load, load, print_ratio
from tastegraph.app.storage.ratings import StoredRating

_ROUNDS, _WRITES_A_SECOND, _WRITERS = 5, 200, 8

Loader = Callable[..., Load]


class Requests:
    """Users and items are drawn in proportion to their ratings, as traffic would draw them."""

    def __init__(self, rows: list[StoredRating]) -> None:
        self._rows, self._rng = rows, random.Random(0)

    def pairs(self, count: int) -> Iterator[tuple[str, str]]:
        return ((self._rng.choice(self._rows).user, self._rng.choice(self._rows).item) for _ in range(count))

    def predictions(self, count: int, model: str = "auto") -> list[str]:
        return [f"GET /predict?user={user}&item={item}&model={model}" for user, item in self.pairs(count)]

    def lists(self) -> list[str]:
        users = sorted({row.user for row in self._rows})
        return [f"GET /recommend/{user}?k=10" for user in self._rng.sample(users, len(users))]

    def ratings(self, count: int) -> list[dict[str, object]]:
        return [{"user": user, "item": item, "rating": self._rng.randint(1, 5)} for user, item in self.pairs(count)]


@contextmanager
def baseline(*arguments: object) -> Iterator[str]:
    url = f"http://127.0.0.1:{(port := servers.free_port())}"
    command = [sys.executable, "-m", "benchmarks.baseline_routes", *map(str, (port, *arguments))]
    with closing(servers.Server(url, command, lambda: httpx.get(f"{url}/openapi.json"))):
        yield url


def race(name: str, theirs: Loader, ours: Loader) -> None:
    theirs(), ours(), ours()
    rounds = [(theirs(), ours()) for _ in range(_ROUNDS)]
    if failed := sum(each.failed for pair in rounds for each in pair):
        name += f" ({failed:.0f} failed)"
    print_ratio(name, [pair[0].rate for pair in rounds], [pair[1].rate for pair in rounds], "/s")


@contextmanager
def writing(url: str, ratings: list[dict[str, object]]) -> Iterator[None]:
    """One rating a request, at a steady rate. httpx would take a fifth of a core from the server for this."""
    stopping, started, turns = threading.Event(), time.monotonic(), itertools.count()

    def send() -> int:
        stored = 0
        with closing(HTTPConnection(urlsplit(url).netloc)) as connection:
            while not stopping.wait(started + (turn := next(turns)) / _WRITES_A_SECOND - time.monotonic()):
                body = json.dumps(ratings[turn % len(ratings)]).encode()
                connection.request("POST", "/ratings", body, {"Content-Type": "application/json"})
                stored += b'"accepted":1' in connection.getresponse().read()
        return stored

    with ThreadPoolExecutor(_WRITERS) as pool:
        writers = [pool.submit(send) for _ in range(_WRITERS)]
        try:
            yield
        finally:
            stopping.set()
        rate = sum(writer.result() for writer in writers) / (time.monotonic() - started)
    if rate < 0.98 * _WRITES_A_SECOND:
        raise RuntimeError(f"Only {rate:.0f} ratings a second were stored.")


@contextmanager
def retraining(client: httpx.Client, settings: dict[str, Any]) -> Iterator[None]:
    with closing(servers.Server("", [COMMAND, "trainer"], lambda: True, env=environment(**settings))):
        job = f"/admin/jobs/{client.post('/admin/retrain').json()['id']}"
        servers.wait_for(lambda: client.get(job).json()["progress"] > 0)
        yield
        if client.get(job).json()["status"] != "running":
            raise RuntimeError("The job ended before the measurement did.")
        client.delete(job)


def plot(loaders: dict[str, Loader], path: Path) -> None:
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(figsize=(8, 4.2), layout="constrained")
    for name, loader in loaders.items():
        points = [loader(connections=2**power, seconds=2) for power in (7, *range(8))][1:]
        axes.plot([each.rate for each in points], [each.p99 for each in points], marker="o", label=name)
    axes.set(xlabel="Answers a second, from 1 to 128 connections", ylabel="p99 latency, ms", yscale="log")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(path, dpi=100)


def race_tails(client: httpx.Client, asked: Requests, settings: dict[str, Any]) -> None:
    """The p99 of uncached predictions, alone and beside other work."""
    url = str(client.base_url)

    def p99(beside: AbstractContextManager[None] | None = None) -> float:
        # Drawn first: drawing holds up the writers, who would then make up for it in a burst.
        requests = asked.predictions(80_000)
        with beside or nullcontext():
            seen = load(url, requests, '"model":"auto"')
        if seen.failed:
            raise RuntimeError(f"{seen.failed:.0f} reads failed, which makes their p99 meaningless.")
        return seen.p99

    idle = [p99() for _ in range(_ROUNDS)]
    with retraining(client, settings):
        print_ratio("Read p99 during a retrain, to idle", idle, [p99() for _ in range(_ROUNDS)], "ms")
    rounds = [(p99(), p99(writing(url, asked.ratings(2000)))) for _ in range(_ROUNDS)]
    alone, beside = zip(*rounds, strict=True)
    print_ratio("Read p99 beside 200 writes a second, to idle", alone, beside, "ms")


def race_routes(train: Path, settings: dict[str, Any], picture: Path | None) -> None:
    asked = Requests(read(train))
    few, lists = asked.predictions(5000), asked.lists()
    with ExitStack() as stack:
        empty_url, als_url = stack.enter_context(baseline()), stack.enter_context(baseline(train))
        client = stack.enter_context(serving(**settings, cache_ttl="60"))
        # It is stopped before any write, which it would replay on the same cores.
        cache_off = stack.enter_context(ExitStack())
        bare = cache_off.enter_context(serving(**settings, cache_ttl="0"))
        client.headers["Authorization"], url = f"Bearer {settings['admin_key']}", str(client.base_url)

        def loader(url: str, requests: Callable[[], list[str]], expected: str) -> Loader:
            return lambda **options: load(url, requests(), expected, **options)

        empty, als = loader(empty_url, lambda: few, '"rating"'), loader(als_url, lambda: lists, '"score"')
        # Fresh pairs for each round, so that with the cache on they miss it.
        reads = {
            "`GET /predict`, cached": loader(url, lambda: few, '"model":"auto"'),
            "`GET /predict`, uncached `gcmc`": loader(url, lambda: asked.predictions(80_000, "gcmc"), '"model":"gcmc"'),
            "`GET /predict`, uncached `auto`": loader(url, lambda: asked.predictions(80_000), '"model":"auto"'),
            "`GET /predict`, uncached `igmc`": loader(url, lambda: asked.predictions(20_000, "igmc"), '"model":"igmc"'),
            "`GET /recommend`, cached": loader(url, lambda: lists, '"personalized":true'),
            "`GET /recommend`, cache off": loader(str(bare.base_url), lambda: lists, '"personalized":true'),
        }
        for name, ours in reads.items():
            race(f"{name}, to {'ALS' if 'recommend' in name else 'empty'}", als if "recommend" in name else empty, ours)
        if picture:
            plot(
                {"Empty route": empty, "ALS": als} | {name.replace("`", ""): each for name, each in reads.items()},
                picture,
            )

        cache_off.close()
        race_tails(client, asked, settings)
        writes = loader(
            url, lambda: [f"POST /ratings {json.dumps(row)}" for row in asked.ratings(50_000)], '"accepted":1'
        )
        race("`POST /ratings`, to empty", empty, writes)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--plot", type=Path, help="Draw latency against load here.")
    parser.add_argument(
        "--trained", help="The URL of a Postgres database that already holds ML-1M and a model. It is written to."
    )
    options = parser.parse_args(arguments)
    train = standard(options.data)["ml-1m"].train
    with (
        tempfile.TemporaryDirectory() as folder,
        servers.postgres_server() as postgres,
        servers.redis_server() as redis,
    ):
        url = options.trained or f"{postgres.url}/postgres"
        settings = {
            "home": folder,
            "database_url": url,
            "redis_url": redis.url,
            "admin_key": "key",
            "auto_retrain": "false",
        }
        if not options.trained:
            tastegraph("import", train, **settings)
            tastegraph("train", **settings)
        race_routes(train, settings, options.plot)


if __name__ == "__main__":
    main()
