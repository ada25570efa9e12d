"""The result cache: a tier in this process, and one in Redis if there is one.

Nothing is invalidated. An entry carries the revision that it was computed at, and the reader decides whether
that still holds, so Redis is never needed for a right answer.
"""

import hashlib
import logging
import math
import struct
import time
from collections.abc import Callable
from typing import cast

from cachetools import LRUCache
from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from tastegraph.app.live.batching import Batcher
from tastegraph.app.live.view import Stamp

_log = logging.getLogger(__name__)

_LOCAL_BYTES = 64 * 2**20
_LARGEST_BODY = 2**20
_ENTRY_OVERHEAD = 500
_REDIS_TIMEOUT = 0.25
_REDIS_REST = 5.0
_HEADER = struct.Struct("<qqd")


class ResultCache:
    """An entry is one `bytes`: its stamp, its expiry and the body. The garbage collector need not look inside."""

    def __init__(self, ttl: float, redis_url: str | None, namespace: str) -> None:
        self._ttl = ttl
        self._local: LRUCache[str, bytes] = LRUCache(_LOCAL_BYTES, lambda entry: len(entry) + _ENTRY_OVERHEAD)
        self._shared = _RedisTier(redis_url, namespace, ttl) if redis_url and ttl else None

    def get(self, key: str, holds: Callable[[int, int], bool]) -> bytes | None:
        """From this process. `holds` is asked about the entry's revision and token."""
        return self._body(self._local.get(key), holds)

    async def fetch(self, key: str, holds: Callable[[int, int], bool]) -> bytes | None:
        """From Redis."""
        entry = await self._shared.reads.submit(key) if self._shared else None
        if entry and (body := self._body(entry, holds)):
            self._local[key] = entry
            return body
        return None

    def put(self, key: str, stamp: Stamp, body: bytes, *, shared: bool) -> None:
        if self._ttl and len(body) <= _LARGEST_BODY:
            entry = self._local[key] = _HEADER.pack(*stamp, time.time() + self._ttl) + body
            if self._shared and shared:
                self._shared.writes.submit((key, entry))

    async def close(self) -> None:
        if self._shared:
            await self._shared.close()

    def _body(self, entry: bytes | None, holds: Callable[[int, int], bool]) -> bytes | None:
        if entry is None or len(entry) <= _HEADER.size:
            return None
        revision, token, expires = _HEADER.unpack_from(entry)
        return entry[_HEADER.size :] if 0 < expires - time.time() <= self._ttl and holds(revision, token) else None


class _RedisTier:
    """Concurrent reads go as one MGET and writes as one pipeline. After a failure, Redis is left alone a while.

    Any exception is such a failure: redis-py finds some faults in its options only as it uses them.
    """

    def __init__(self, url: str, namespace: str, ttl: float) -> None:
        self._life = math.ceil(ttl * 1000)
        self._redis = Redis.from_url(
            url,
            socket_timeout=_REDIS_TIMEOUT,
            socket_connect_timeout=_REDIS_TIMEOUT,
            retry=Retry(NoBackoff(), 0),
        )
        self._prefix = f"tastegraph:{namespace}:"
        self._resting_until = 0.0
        self.reads: Batcher[str, bytes | None] = Batcher(self._read)
        self.writes: Batcher[tuple[str, bytes], None] = Batcher(self._write)

    async def close(self) -> None:
        await self.writes.drain()
        await self._redis.aclose()

    async def _read(self, keys: list[str]) -> list[bytes | None]:
        if time.monotonic() >= self._resting_until:
            try:
                return cast(list[bytes | None], await self._redis.mget([self._prefix + key for key in keys]))
            except Exception as error:
                self._rest(error)
        return [None] * len(keys)

    async def _write(self, entries: list[tuple[str, bytes]]) -> list[None]:
        if time.monotonic() >= self._resting_until:
            pipeline = self._redis.pipeline(transaction=False)
            for key, entry in entries:
                pipeline.set(self._prefix + key, entry, px=self._life)
            try:
                await pipeline.execute()
            except Exception as error:
                self._rest(error)
        return [None] * len(entries)

    def _rest(self, error: Exception) -> None:
        _log.warning("Redis failed (%s); going without it for %g s.", type(error).__name__, _REDIS_REST)
        self._resting_until = time.monotonic() + _REDIS_REST


def digest(question: str) -> str:
    """The key for a question, which may be as long as a request."""
    return hashlib.blake2b(question.encode(), digest_size=16).hexdigest()
