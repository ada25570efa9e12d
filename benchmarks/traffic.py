"""Concurrent shoppers who rate what they are shown, on any replica, and check every answer against a ledger."""

import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import httpx

from benchmarks.servers import wait_for

Ratings = frozenset[tuple[str, float]]
Rows = list[dict[str, Any]]

_BATCH, _MOST_RATINGS = 3, 9
_SECONDS_AHEAD = (None, None, 0, 2, 3600)
"""A write bears no time, the right one, or one from a clock that is ahead."""


class Traffic:
    """The ledger holds every state that each user may be in: an unanswered write has happened whole or not at all."""

    def __init__(self, urls: Sequence[str], shoppers: int = 4, users_each: int = 3, name: str = "shopper") -> None:
        self._urls, self._stopping = urls, threading.Event()
        self._users = [[f"{name}-{shopper}-{n}" for n in range(users_each)] for shopper in range(shoppers)]
        self.ledger: dict[str, set[Ratings]] = {user: {frozenset()} for own in self._users for user in own}
        self.dated: dict[str, list[Rows]] = {user: [] for user in self.ledger}
        """The acknowledged writes that bore a time. Sending one again must change nothing, whatever followed it."""
        self.faults: list[str] = []
        """Whatever must never happen: a stale read, a lost, partial or undone write, a 500."""
        self.statuses = Counter[int]()
        """With 0 for no answer."""
        self.acknowledged = self.deletes = self.retries = self.checked = 0
        self.slowest = 0.0

    def __enter__(self) -> Self:
        self._stopping.clear()
        self._threads = [threading.Thread(target=self._shop, args=[users]) for users in self._users]
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join()

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()

    def goes_on(self, writes: int = 30) -> None:
        """Wait for so many more writes to be acknowledged."""
        wanted = self.acknowledged + writes
        wait_for(lambda: self.acknowledged >= wanted)

    def audit(self) -> None:
        """Check every user on every replica. The traffic must have stopped."""
        with httpx.Client(timeout=60) as client:
            for user in self.ledger:
                for url in self._urls:
                    if not self._check(client, url, user):
                        self.faults.append(f"{url} did not answer for {user}")

    def _shop(self, users: list[str]) -> None:
        rng = random.Random(users[0] + str(self.acknowledged))
        with httpx.Client(timeout=60) as client:
            while not self._stopping.is_set():
                user = rng.choice(users)
                if shown := self._check(client, rng.choice(self._urls), user):
                    self._write(client, rng, user, shown)
                    for url in self._urls:
                        self._check(client, url, user)

    def _write(self, client: httpx.Client, rng: random.Random, user: str, shown: list[str]) -> None:
        url, held = rng.choice(self._urls), max(self.ledger[user], key=len)
        change: Callable[[Ratings], Ratings]
        if self.dated[user] and rng.random() < 0.2:
            self.retries += bool(self._ask(client, "POST", f"{url}/ratings", json=rng.choice(self.dated[user])))
            return
        if rng.random() < 0.02:
            answer, change = self._ask(client, "DELETE", f"{url}/users/{user}"), lambda _: frozenset()
        elif len(held) > _MOST_RATINGS - _BATCH:
            gone = rng.choice(sorted(held))[0]
            answer = self._ask(client, "DELETE", f"{url}/ratings", params={"user": user, "item": gone})
            change = lambda state: frozenset(row for row in state if row[0] != gone)  # noqa: E731
        else:
            batch = {item: float(rng.randint(1, 5)) for item in shown}
            dated = None if (ahead := rng.choice(_SECONDS_AHEAD)) is None else time.time() + ahead
            rows = [{"user": user, "item": item, "rating": batch[item], "timestamp": dated} for item in batch]
            if (answer := self._ask(client, "POST", f"{url}/ratings", json=rows)) and dated:
                self.dated[user].append(rows)
            change = lambda state: frozenset((dict(state) | batch).items())  # noqa: E731
        self.ledger[user] = set(map(change, self.ledger[user])) | (set() if answer else self.ledger[user])
        self.acknowledged += answer is not None
        self.deletes += answer is not None and answer.request.method == "DELETE"

    def _check(self, client: httpx.Client, url: str, user: str) -> list[str] | None:
        """The user's list, if the replica answered."""
        listed = self._ask(client, "GET", f"{url}/recommend/{user}", params={"k": _BATCH})
        predicted = listed and self._ask(client, "GET", f"{url}/predict", params={"user": user, "item": "i1"})
        stored = predicted and self._ask(client, "GET", f"{url}/ratings", params={"user": user})
        if not (listed and predicted and stored):
            return None
        states, shown = self.ledger[user], [entry["item"] for entry in listed.json()["items"]]
        found = frozenset((row["item"], row["rating"]) for row in stored.json()["ratings"])
        if found not in states:
            self.faults.append(f"{user} has {sorted(found)}, and should have one of {list(map(sorted, states))}")
        if not any(
            bool(state) == listed.json()["personalized"] and dict(state).keys().isdisjoint(shown) for state in states
        ):
            self.faults.append(f"{url} gave {user} the stale list {shown}")
        if predicted.json()["user_known"] not in map(bool, states):
            self.faults.append(f"{url} gave {user} a stale prediction")
        self.checked += 1
        return shown

    def _ask(self, client: httpx.Client, method: str, url: str, **options: Any) -> httpx.Response | None:
        started = time.monotonic()
        try:
            response = client.request(method, url, **options)
        except httpx.TransportError:
            response = None
        self.slowest = max(self.slowest, time.monotonic() - started)
        self.statuses[response.status_code if response else 0] += 1
        if response and response.is_success:
            return response
        if response and not (response.status_code == 503 and "retry-after" in response.headers):
            self.faults.append(f"{method} {url} gave {response.status_code}: {response.text}")
        time.sleep(0.05)
        return None
