"""Two replicas and a trainer on Postgres and Redis of their own, and every fault that they must live through."""

import json
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import httpx
import psutil
import redis

from benchmarks import servers
from benchmarks.command import COMMAND, environment, tastegraph
from benchmarks.servers import Server, wait_for
from benchmarks.traffic import Traffic
from tastegraph.models.data.ratings import Ratings

ADMIN = {"Authorization": "Bearer admin-secret"}


class Cluster:
    def __init__(self, stack: ExitStack, folder: Path, ratings: Ratings, budget: float, config: str = "") -> None:
        self.folder, self._budget = folder, budget
        self.postgres = stack.enter_context(servers.postgres_server())
        self.redis = stack.enter_context(servers.redis_server())
        self.database_url = f"{self.postgres.url}/postgres"
        settings = {"home": folder, "database_url": self.database_url, "redis_url": self.redis.url}
        rows = zip(ratings.users.tolist(), ratings.items.tolist(), ratings.values.tolist(), strict=True)
        (folder / "ratings.csv").write_text("".join(f"u{user},i{item},{rating}\n" for user, item, rating in rows))
        tastegraph("import", folder / "ratings.csv", **settings)
        (folder / "config.toml").write_text(config)
        tastegraph("train", "--budget", budget, "--config", folder / "config.toml", **settings)
        log = stack.enter_context((folder / "log").open("a"))
        variables = environment(**settings, admin_key="admin-secret", auto_retrain="false")

        def start(url: str, *arguments: str) -> Server:
            def answers() -> bool:
                return not url or httpx.get(f"{url}/readyz").is_success

            server = Server(url, [COMMAND, *arguments], answers, env=variables, cwd=folder, stdout=log, stderr=log)
            return stack.enter_context(closing(server))

        ports = [str(servers.free_port()) for _ in range(2)]
        self.replicas = [start(f"http://127.0.0.1:{port}", "serve", "--no-trainer", "--port", port) for port in ports]
        self.trainer = start("", "trainer")
        self.urls = [replica.url for replica in self.replicas]
        self.admin = stack.enter_context(httpx.Client(base_url=self.urls[0], headers=ADMIN, timeout=60))

    def wait_until_ready(self) -> None:
        for url in self.urls:
            wait_for(lambda url=url: httpx.get(f"{url}/readyz", timeout=60).is_success)  # type: ignore[misc]

    @contextmanager
    def redis_flushed(self) -> Iterator[None]:
        with redis.Redis.from_url(self.redis.url) as client:
            client.flushall()
        yield

    @contextmanager
    def training_killed(self) -> Iterator[None]:
        """Kill a job's process once. Afterwards, wait for the job to be taken up again and succeed."""
        id = self.admin.post("/admin/retrain", json={"budget_seconds": self._budget}).json()["id"]
        # As soon as it exists: a short job can end before its first progress is seen.
        training_process(self.trainer.process).kill()
        yield
        wait_for(lambda: self.admin.get(f"/admin/jobs/{id}").json()["status"] == "succeeded", seconds=180)

    @contextmanager
    def restored(self, traffic: Traffic, *options: str) -> Iterator[None]:
        """Back up, let the traffic write on, and then restore beneath other traffic. The ledger goes back too."""
        with traffic.paused():
            servers.dump(self.database_url, self.folder / "backup")
            known = deepcopy((traffic.ledger, traffic.dated))
        yield
        with traffic.paused():
            with Traffic(self.urls, 2, name=f"bystander-{time.monotonic()}") as bystanders:
                servers.restore(self.database_url, self.folder / "backup", *options)
            # Their writes are lost to the restore, as they should be, so only their errors count.
            traffic.faults += [fault for fault in bystanders.faults if " gave 500" in fault]
            traffic.ledger, traffic.dated = known
            self.wait_until_ready()
            traffic.audit()

    @contextmanager
    def imported_again(self, traffic: Traffic) -> Iterator[None]:
        """Beneath the traffic, import every dated rating that it has ever sent, as a nightly job would."""
        rows = [row for sent in traffic.dated.values() for batch in list(sent) for row in batch]
        (path := self.folder / "nightly.jsonl").write_text("\n".join(map(json.dumps, rows)))
        tastegraph("import", path, home=self.folder, database_url=self.database_url)
        traffic.retries += 1
        yield

    def faults(self, traffic: Traffic) -> dict[str, Callable[[], AbstractContextManager[None]]]:
        """Each lasts for as long as its block. The first replica lives through all, so that a leak would show."""
        return {
            "a replica killed": lambda: self.replicas[1].stopped(signal.SIGKILL),
            "a replica terminated": lambda: self.replicas[1].stopped(signal.SIGTERM),
            "Redis stopped": self.redis.stopped,
            "Redis hung": self.redis.hung,
            "Redis flushed": self.redis_flushed,
            "Redis full": lambda: servers.redis_full(self.redis.url),
            "Postgres restarted": self.postgres.stopped,
            "Postgres crashed": lambda: self.postgres.stopped(signal.SIGQUIT),
            "Postgres hung": self.postgres.hung,
            "training killed": self.training_killed,
            "old ratings imported": lambda: self.imported_again(traffic),
            "backup restored": lambda: self.restored(traffic, "--single-transaction"),
        }


def training_process(trainer: subprocess.Popen[Any]) -> psutil.Process:
    children = psutil.Process(trainer.pid).children
    return wait_for(lambda: [child for child in children() if "spawn_main" in str(child.cmdline())], psutil.Error)[0]
