"""Prometheus metrics."""

import asyncio
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily

from tastegraph.app.runtime.metrics_hub import Hub
from tastegraph.app.storage import jobs
from tastegraph.app.storage.database import Database
from tastegraph.app.storage.revisions import State, read_state

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class Stored(NamedTuple):
    state: State
    jobs: dict[str, int]


class Usage(NamedTuple):
    live_rmse: float | None
    live_ratings: int
    cache_hits: int
    cache_lookups: int


class _Collected(NamedTuple):
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


def read_stored(database: Database) -> Stored:
    with database.read() as connection:
        return Stored(read_state(connection), jobs.count_by_status(connection))


class Metrics:
    """Each worker counts for itself. With a `hub`, what it reports is the sum over all of them."""

    def __init__(self, hub: Hub | None = None) -> None:
        self._registry = registry = CollectorRegistry()

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"tastegraph_{name}", meaning, labels, registry=registry)

        def histogram(name: str, meaning: str, *labels: str) -> Histogram:
            return Histogram(f"tastegraph_{name}", meaning, labels, registry=registry, buckets=_SECONDS)

        requests = histogram("http_request_duration_seconds", "Time to answer.", "method", "route", "status")
        self.requests = lru_cache(None)(requests.labels)
        lookups = counter("cache_lookups", "Questions put to the result cache.", "result")
        self.cache_hits, self.cache_misses = lookups.labels("hit"), lookups.labels("miss")
        predictions = counter("predictions", "Predictions given, by what answered.", "source")
        self.by_model, self.by_fallback = predictions.labels("model"), predictions.labels("fallback")
        self.ratings = counter("ratings_changed", "Ratings added or replaced over HTTP.")
        self.sampled = counter("live_error_ratings", "Arriving ratings compared with their prediction.")
        self.squared_error = counter("live_squared_error", "The sum of their squared errors.")
        self.catch_up = histogram("graph_catch_up_seconds", "Time that reads waited for the graph to catch up.")
        self.graph_lag = Gauge(
            "tastegraph_graph_lag_revisions",
            "How far behind the database the slowest worker found itself at its last look.",
            registry=registry,
        )
        self._hub = hub
        if hub:
            hub.join(lambda: list(registry.collect()))

    async def usage(self) -> Usage:
        samples = (sample for family in await self._families() for sample in family.samples)
        totals = {
            (sample.name.removeprefix("tastegraph_"), *sample.labels.values()): sample.value for sample in samples
        }
        sampled, squares = totals["live_error_ratings_total",], totals["live_squared_error_total",]
        hits, misses = (int(totals["cache_lookups_total", result]) for result in ("hit", "miss"))
        return Usage((squares / sampled) ** 0.5 if sampled else None, int(sampled), hits, hits + misses)

    async def exposition(self, stored: Stored | None) -> bytes:
        return generate_latest(_Collected([*await self._families(), *_stored_families(stored)]))

    async def _families(self) -> list[Metric]:
        return await asyncio.to_thread(self._hub.gather) if self._hub else list(self._registry.collect())


def _stored_families(stored: Stored | None) -> Iterator[Metric]:
    yield GaugeMetricFamily("tastegraph_database_up", "Whether the database answered this scrape.", bool(stored))
    if stored:
        version = stored.state.active_version or 0
        yield GaugeMetricFamily("tastegraph_active_version", "The active model version, or 0.", version)
        by_status = GaugeMetricFamily("tastegraph_jobs", "Training jobs.", labels=["status"])
        for status, count in stored.jobs.items():
            by_status.add_metric([status], count)
        yield by_status
