"""Gathering the metrics of a server's workers, by way of the process that started them.

prometheus-client would share them in mapped files, and writing to one of those on a full disk kills the process.
"""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection

from prometheus_client import Metric

_JOIN, _ASK = b"j", b"a"
_ANSWER_SECONDS = 1


class Hub:
    """A worker's handle on the hub. It can be handed to a process as that starts."""

    def __init__(self, door: socket.socket) -> None:
        self._door = door

    def join(self, collect: Callable[[], list[Metric]]) -> None:
        """From now on, tell the hub this worker's metrics whenever it asks."""

        def answer(line: Connection) -> None:
            with line, suppress(EOFError, OSError):
                while True:
                    line.send((line.recv(), collect()))

        threading.Thread(target=answer, args=[self._call(_JOIN)], name="metrics", daemon=True).start()

    def gather(self) -> list[Metric]:
        """Every worker's metrics, added up. It blocks."""
        with self._call(_ASK) as line:
            families: list[Metric] = line.recv()
            return families

    def _call(self, purpose: bytes) -> Connection:
        """All workers share the door, so each call passes a line of its own through it."""
        ours, theirs = Pipe()
        with theirs:
            socket.send_fds(self._door, [purpose], [theirs.fileno()])
        return ours


def start_hub() -> Hub:
    inside, outside = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
    threading.Thread(target=_serve, args=[inside], name="metrics", daemon=True).start()
    return Hub(outside)


def _serve(door: socket.socket) -> None:
    """A worker that is stuck or has ended counts with what it last told, so no counter ever falls."""
    told: dict[Connection, list[Metric]] = {}
    ended: list[Metric] = []
    while True:
        purpose, descriptors, *_ = socket.recv_fds(door, 1, 1)
        for descriptor in descriptors:
            caller: Connection = Connection(descriptor)
            if purpose == _JOIN:
                told[caller] = []
                continue
            for worker in list(told):
                try:
                    told[worker] = _ask(worker) or told[worker]
                except (EOFError, OSError):
                    worker.close()
                    ended = _added([ended, [family for family in told.pop(worker) if family.type != "gauge"]])
            with caller, suppress(OSError):
                caller.send(_added([ended, *told.values()]))


def _ask(worker: Connection) -> list[Metric]:
    """Nothing, if it does not answer in time. The question is its own time, which tells a late answer from this one."""
    asked = time.monotonic()
    worker.send(asked)
    while worker.poll(asked + _ANSWER_SECONDS - time.monotonic()):
        question, families = worker.recv()
        if question == asked:
            return list(families)
    return []


def _added(workers: list[list[Metric]]) -> list[Metric]:
    """Counts are summed. Of a gauge, the highest is taken."""
    families: dict[str, Metric] = {}
    totals: dict[tuple[str, str, tuple[tuple[str, str], ...]], float] = {}
    for family in (family for worker in workers for family in worker):
        families[family.name] = Metric(family.name, family.documentation, family.type)
        for sample in family.samples:
            if not sample.name.endswith("_created"):
                key = family.name, sample.name, tuple(sample.labels.items())
                so_far = totals.get(key, 0.0)
                totals[key] = max(so_far, sample.value) if family.type == "gauge" else so_far + sample.value
    for (family_name, name, labels), value in totals.items():
        families[family_name].add_sample(name, dict(labels), value)
    return list(families.values())
