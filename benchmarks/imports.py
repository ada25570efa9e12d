"""An import of ML-1M into Postgres beside bare COPY.

python -m benchmarks.imports DATA
"""

import argparse
import random
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import psycopg

from benchmarks import servers
from benchmarks.command import tastegraph
from benchmarks.datasets import read, standard, write
from benchmarks.load import print_ratio

_ROUNDS = 3


def race_import(path: Path, folder: Path, postgres: str) -> None:
    """The same rows in the same order, into the same table with its indexes."""
    rows, rng = read(path), random.Random(0)
    rows = [row._replace(timestamp=rng.randrange(10**9, 16 * 10**8) * 10**6) for row in rows]
    ours, bare = write(rows, folder / "dated.csv"), folder / "bare.tsv"
    bare.write_text("".join(f"{row.user}\t{row.item}\t{row.rating}\t{row.timestamp}\tf\t\\N\n" for row in rows))
    url, copy = f"{postgres}/imports", f"\\copy tastegraph_ratings FROM '{bare}'"

    def seconds(work: Callable[[], object]) -> float:
        with psycopg.connect(f"{postgres}/postgres", autocommit=True) as admin:
            for statement in ("DROP DATABASE IF EXISTS imports", "CREATE DATABASE imports", "CHECKPOINT"):
                admin.execute(statement)
        tastegraph("migrate", home=folder, database_url=url)
        started = time.monotonic()
        work()
        return time.monotonic() - started

    rounds = [
        (
            seconds(lambda: subprocess.run([servers.find("psql"), "--quiet", url, "--command", copy], check=True)),
            seconds(lambda: tastegraph("import", ours, home=folder, database_url=url)),
        )
        for _ in range(_ROUNDS)
    ]
    print_ratio(
        f"Import of {len(rows):,} ratings, to bare COPY",
        [each[0] for each in rounds],
        [each[1] for each in rounds],
        "s",
        lower=True,
    )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    train = standard(parser.parse_args(arguments).data)["ml-1m"].train
    with tempfile.TemporaryDirectory() as folder, servers.postgres_server() as postgres:
        race_import(train, Path(folder), postgres.url)


if __name__ == "__main__":
    main()
