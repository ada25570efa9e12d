"""A mixed load on two replicas while faults are injected. It fails on a lost or undone write, a stale read or a leak.

python -m benchmarks.soak [--minutes 10]
"""

import argparse
import itertools
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import psutil
import redis

from benchmarks.cluster import Cluster
from benchmarks.traffic import Traffic
from tastegraph.models.data.synthetic import generate

_FAULT_SECONDS, _CALM_SECONDS = 6, 6
_MOST_GROWTH = 1.1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    minutes = parser.parse_args().minutes
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cluster = Cluster(stack, folder, generate(2000, 1000, 100_000).ratings, budget=15)
        traffic, injected, memory = Traffic(cluster.urls, shoppers=8, users_each=25), Counter[str](), []
        faults = cluster.faults(traffic)
        started = time.monotonic()
        with traffic:
            for name in itertools.cycle(faults):
                if time.monotonic() - started > 60 * minutes:
                    break
                with faults[name]():
                    time.sleep(_FAULT_SECONDS)
                cluster.wait_until_ready()
                time.sleep(_CALM_SECONDS)
                injected[name] += 1
                memory.append(psutil.Process(cluster.replicas[0].process.pid).memory_info().rss / 2**20)
                cached = redis.Redis.from_url(cluster.redis.url).info("memory")["used_memory"] / 2**20
                print(
                    f"{time.monotonic() - started:4.0f} s  {name:22} {traffic.acknowledged:7,} writes  "
                    f"replica {memory[-1]:4.0f} MiB  Redis {cached:4.1f} MiB",
                    flush=True,
                )
        traffic.audit()
    # The first round fills the caches and loads a second model, so growth is measured from its peak.
    first, last = max(memory[: len(faults)]), max(memory[-len(faults) :])
    print(
        f"{injected.total()} faults, {traffic.statuses.total():,} requests {dict(traffic.statuses)}, "
        f"{traffic.acknowledged:,} writes acknowledged, {traffic.deletes:,} of them deletes, "
        f"{traffic.retries:,} retries, {traffic.checked:,} checks, {len(traffic.faults)} failed. "
        f"Slowest answer {traffic.slowest:.1f} s. "
        f"Peak memory {first:.0f} MiB in the first round, {last:.0f} in the last.",
        *traffic.faults[:20],
        sep="\n",
    )
    sys.exit(bool(traffic.faults) or last > _MOST_GROWTH * first)


if __name__ == "__main__":
    main()
