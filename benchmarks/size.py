"""Growth with the data, and the time of every route, command and format, on generated ratings in Postgres.

python -m benchmarks.size [--sizes 10k 1m 10m wide hubs] [--plot docs/growth.png]
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import psutil

from benchmarks import servers
from benchmarks.command import AWAY, COMMAND, environment, serving
from tastegraph.app.training import checkpoints
from tastegraph.models.data.ratings import Ratings
from tastegraph.models.training.pipeline import default_budget

SIZES = {
    "10k": (200, 100, 10**4),
    "1m": (20_000, 10_000, 10**6),
    "10m": (200_000, 100_000, 10**7),
    "wide": (500_000, 500_000, 10**6),
    "hubs": (10**6, 60_000, 10**6),
}
"""Users, items and ratings. In `hubs`, user 0 has also rated 50,000 items, and everyone has rated item 0."""

Figures = dict[str, float]


def power_law(users: int, items: int, count: int, *, hubs: bool) -> Ratings:
    """Degrees fall with rank to the power 0.6 for users and 0.8 for items. Opinions have biases and four factors."""
    rng = np.random.default_rng(0)
    drawn = [
        (size * rng.random(count * 3 // 2) ** (1 / (1 - power))).astype(int)
        for size, power in ((users, 0.6), (items, 0.8))
    ]
    pairs = drawn[0] * items + drawn[1]
    # Everyone has a rating, so that the sizes are real.
    everyone = np.arange(max(users, items))
    pairs = np.concatenate([everyone % users * items + rng.permutation(everyone) % items, pairs])
    pairs = pairs[np.sort(np.unique(pairs, return_index=True)[1])[:count]]
    if hubs:
        pairs = np.unique(np.concatenate([pairs, np.arange(50_000), np.arange(users) * items]))
    user, item = np.divmod(pairs, items)
    left, right = (rng.normal(0, 0.5, (size, 5)) for size in (users, items))
    opinions = left[user, 0] + right[item, 0] + sum(left[user, k] * right[item, k] for k in range(1, 5))
    return Ratings.of(user, item, (3.5 + opinions + rng.normal(0, 0.6, len(user))).round().clip(1, 5))


def command(*arguments: object, **settings: object) -> tuple[float, float]:
    """Seconds, and the peak memory in GB."""
    started, quiet = time.monotonic(), subprocess.DEVNULL
    # Through a small parent: a child's peak begins at the size of the process that forked it.
    script = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    script += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    words = [sys.executable, "-c", script, COMMAND, *map(str, arguments)]
    peak = subprocess.check_output(words, env=environment(**settings), cwd=AWAY, stderr=quiet)
    return time.monotonic() - started, int(peak) * 1024 / 1e9


def median_ms(ask: Callable[[], httpx.Response], seconds: float = 1.5) -> float:
    times, started = list[float](), time.monotonic()
    while not times or time.monotonic() - started < seconds:
        times.append(ask().raise_for_status().elapsed.total_seconds())
    return float(np.median(times)) * 1000


def time_routes(client: httpx.Client, ratings: Ratings, *, hubs: bool, trained: bool = True) -> Figures:
    rng, users = random.Random(0), int(ratings.users.max())

    def user() -> str:
        return "u0" if hubs else f"u{rng.randrange(users)}"

    def item() -> str:
        return "i0" if hubs else f"i{rng.choice(ratings.items)}"

    def get(path: str, **query: Any) -> httpx.Response:
        return client.get(path, params=query)

    def just_rated() -> dict[str, str]:
        pair = {"user": user(), "item": item()}
        client.post("/ratings", json={**pair, "rating": rng.randint(1, 5)}).raise_for_status()
        return pair

    def switch(version: int) -> httpx.Response:
        client.post(f"/admin/models/{version}/activate").raise_for_status()
        return get("/predict", user=user(), item=item())

    routes: dict[str, Callable[[], httpx.Response]] = {
        "`GET /predict`": lambda: get("/predict", user=user(), item=item()),
        "`GET /predict` just after a rating": lambda: get("/predict", **just_rated()),
        "`POST /predict`, 1,000 pairs": lambda: client.post(
            "/predict", json={"pairs": [{"user": user(), "item": item()} for _ in range(1000)]}
        ),
        "`GET /recommend`": lambda: get(f"/recommend/{user()}"),
        "just after a rating": lambda: get(f"/recommend/{just_rated()['user']}"),
        "with a rare category": lambda: get(f"/recommend/{user()}", category="c99"),
        "with `min_rating=4`": lambda: get(f"/recommend/{user()}", min_rating=4),
        "with `k=1000`": lambda: get(f"/recommend/{user()}", k=1000),
        "with `explain`": lambda: get(f"/recommend/{user()}", explain=True),
        "`POST /recommend`, 20 ratings": lambda: client.post(
            "/recommend", json={"ratings": [{"item": item(), "rating": 4} for _ in range(20)]}
        ),
        "`GET /similar`": lambda: get(f"/similar/{item()}"),
        "`GET /explain`": lambda: get("/explain", user=user(), item=item()),
        "`GET /ratings` of an item": lambda: get("/ratings", item=item()),
        "`POST /ratings`": lambda: client.post(
            "/ratings", json={"user": user(), "item": item(), "rating": rng.randint(1, 5)}
        ),
        "`PATCH /items`": lambda: client.patch(f"/items/{item()}", json={"title": str(rng.random())}),
        "`GET /admin/search`": lambda: get("/admin/search", text="film 12"),
    }
    if not trained:
        return {
            f"{name} before training, ms": median_ms(routes[name]) for name in ("`GET /predict`", "`GET /recommend`")
        }
    figures = {f"{name}, ms": median_ms(ask) for name, ask in routes.items()}
    once: dict[str, Callable[[], httpx.Response]] = {
        "`GET /admin/activity`": lambda: get("/admin/activity"),
        "The first answer after a model swap": lambda: switch(2),
        "`DELETE /users`": lambda: client.delete(f"/users/{user()}"),
        "`DELETE /items`": lambda: client.delete(f"/items/{item()}"),
    }
    return figures | {f"{name}, ms": median_ms(ask, 0) for name, ask in once.items()}


def measure(name: str, folder: Path, share: float, settings: dict[str, Any]) -> Figures:
    users, items, count = SIZES[name]
    ratings, figures = power_law(users, items, count, hubs=name == "hubs"), Figures()
    with (folder / "ratings.csv").open("w") as file:
        rows = zip(ratings.users.tolist(), ratings.items.tolist(), ratings.values.tolist(), strict=True)
        file.writelines(
            f"u{user},i{item},{rating:g},{1_500_000_000 + 7 * n}\n" for n, (user, item, rating) in enumerate(rows)
        )
    (folder / "items.csv").write_text(
        "item,title,categories\n" + "".join(f"i{n},Film {n},c{n % 100}|d{n % 7}\n" for n in range(items))
    )
    figures["Import, s"], figures["Import, GB"] = command("import", folder / "ratings.csv", **settings)
    figures["Import of the items, s"], _ = command("import", folder / "items.csv", "--kind", "items", **settings)
    for format in ("csv", "jsonl", "parquet") if name in ("10k", "1m") else ():
        figures[f"Export to {format}, s"], _ = command("export", folder / f"out.{format}", **settings)
        figures[f"Import of that {format} again, s"], _ = command("import", folder / f"out.{format}", **settings)
    with serving(**settings, cache_ttl="0") as client:
        figures |= time_routes(client, ratings, hubs=name == "hubs", trained=False)
    budget = figures["Budget for training, s"] = max(share * default_budget(len(ratings)), 20)
    figures["Training, s"], figures["Training, GB"] = command("train", "--budget", budget, **settings)
    command("models", "export", 1, folder / "model", **settings)
    command("models", "import", folder / "model", **settings)
    model = checkpoints.read_file(folder / "model", checkpoints.CPU).model
    figures["IGMC is in the blend"] = "igmc" in model.ensemble.blend.coefficients
    figures["Items with list weights, %"] = 100 * float(model.lists.affinity.is_trained(items).mean())
    figures["`--help`, s"], _ = command("--help")
    started = time.monotonic()
    with serving(**settings, cache_ttl="0") as client:
        figures["Start-up, s"] = time.monotonic() - started
        client.headers["Authorization"] = f"Bearer {settings['admin_key']}"
        (server,) = (each for each in psutil.Process().children() if "serve" in each.cmdline())
        figures["Worker once started, GB"] = server.memory_info().rss / 1e9
        figures |= time_routes(client, ratings, hubs=name == "hubs")
        status = dict(line.split(":") for line in Path(f"/proc/{server.pid}/status").read_text().splitlines())
        figures["Worker at its peak, GB"] = int(status["VmHWM"].split()[0]) * 1024 / 1e9
    return figures


def plot(results: dict[str, Figures], path: Path) -> None:
    from matplotlib import pyplot

    names = [name for name in ("10k", "1m", "10m") if name in results]
    panels = {
        "Seconds": ["Import, s", "Start-up, s"],
        "Median milliseconds": ["`GET /predict`, ms", "`GET /recommend`, ms", "`GET /similar`, ms"],
        "Peak GB": ["Training, GB", "Worker at its peak, GB", "Import, GB"],
    }
    figure, row = pyplot.subplots(1, 3, figsize=(10, 3.2), layout="constrained")
    for axes, (title, keys) in zip(row, panels.items(), strict=True):
        for key in keys:
            label = key.rpartition(",")[0].replace("`", "")
            axes.plot([SIZES[name][2] for name in names], [results[name][key] for name in names], "o-", label=label)
        axes.set(title=title, xlabel="Ratings", xscale="log", ylim=(0, None))
        axes.legend(frameon=False)
    figure.savefig(path, dpi=100)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--share", type=float, default=1 / 16, help="Of the default budget, to train each for.")
    parser.add_argument("--plot", type=Path)
    options, results = parser.parse_args(arguments), {}
    # Nothing is raced here, so the product has the threads that it has for users.
    os.environ.pop("OMP_NUM_THREADS", None)
    for name in options.sizes:
        with tempfile.TemporaryDirectory() as folder, servers.postgres_server() as postgres:
            settings = {"home": folder, "database_url": f"{postgres.url}/postgres", "admin_key": "key"}
            results[name] = measure(name, Path(folder), options.share, settings)
            print(name, json.dumps(results[name]), file=sys.stderr, flush=True)
    if {"1m", "10m"} <= results.keys():
        growth = {key: figure / results["1m"][key] for key, figure in results["10m"].items() if results["1m"][key]}
        results["10m / 1m"] = growth
    print("| |", *(f"{name} |" for name in results), f"\n|---|{'---|' * len(results)}")
    for key in max(results.values(), key=len):
        cells = (f"{float(f'{each[key]:.3g}'):,g}" if key in each else "" for each in results.values())
        print(f"| {key} |", *(f"{cell} |" for cell in cells))
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
