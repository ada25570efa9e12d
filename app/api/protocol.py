"""uvicorn's HTTP, which by itself waits for a client for ever, and goes on working for one that has left."""

import asyncio
import socket
from contextlib import suppress
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from tastegraph.app.api.problems import problem

MAX_URL = 65_535
"""The most that httptools can parse."""
MAX_HEAD_BYTES = 2**20
STALL_SECONDS = 30
TRICKLE_SECONDS, TRICKLE_BYTES = 60, 64 * 2**10
"""A client that keeps the server waiting must move so many bytes in each such time."""
_CHECK_SECONDS = 1


class Patience:
    """Tells a slow client from one that has stalled, or that only trickles. It counts time spent waiting alone."""

    def __init__(self) -> None:
        self._silent, self._waited, self._moved = 0.0, 0.0, 0

    def runs_out(self, seconds: float, moved: int) -> bool:
        """After so many more seconds of waiting, in which so many bytes went either way."""
        self._silent = 0 if moved else self._silent + seconds
        self._waited, self._moved = self._waited + seconds, self._moved + moved
        if self._moved >= TRICKLE_BYTES:
            self._waited, self._moved = 0, 0
        return self._silent >= STALL_SECONDS or self._waited >= TRICKLE_SECONDS


class Protocol(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._serving = self.cycle
        """Where requests are pipelined, `cycle` is the last of them, and this the one being answered."""
        self._task: asyncio.Task[Any] | None = None
        self._head_bytes = self._moved = self._unsent = 0
        self._patience, self._watched = Patience(), self.cycle
        self._timer = self.loop.call_later(_CHECK_SECONDS, self._check_progress)
        with suppress(AttributeError, OSError):
            # The kernel would take megabytes at once, and a slow reader would seem stalled until they had gone.
            transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, TRICKLE_BYTES)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)
        if self._serving and not self._serving.response_complete:
            self._serving.disconnected = True
            if self._task:
                self._task.cancel()

    def data_received(self, data: bytes) -> None:
        self._moved += len(data)
        super().data_received(data)
        if self.cycle is None or self.cycle.scope is not self.scope:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
                self._refuse(431, f"The headers are over {MAX_HEAD_BYTES >> 20} MiB.")
        else:
            self._head_bytes = 0
            if self.flow.read_paused and not (self.cycle.more_body or self.pipeline):
                # The end of a large body pauses reading, and only reading shows that the client has left.
                self.flow.resume_reading()

    def resume_writing(self) -> None:
        self._moved += TRICKLE_BYTES
        super().resume_writing()

    def on_url(self, url: bytes) -> None:
        super().on_url(url)
        if len(self.url) > MAX_URL:
            raise ValueError("too long")

    def send_400_response(self, msg: str) -> None:
        if len(getattr(self, "url", b"")) > MAX_URL:
            self._refuse(422, f"The address is over {MAX_URL:,} bytes. POST /recommend takes longer filters.")
        else:
            self._refuse(400, "The request is not valid HTTP. Percent-encode any id in its address.")

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._serving = cycle
        super()._start_asgi_task(cycle, self._while_connected)

    async def _while_connected(self, scope: Any, receive: Any, send: Any) -> None:
        self._task = asyncio.current_task(self.loop)
        try:
            if not self._serving.disconnected:
                await self.app(scope, receive, send)
        except asyncio.CancelledError:
            if not self._serving.disconnected:
                raise

    def _check_progress(self) -> None:
        self._timer = self.loop.call_later(_CHECK_SECONDS, self._check_progress)
        cycle, unsent = self.cycle, self.transport.get_write_buffer_size()
        moved, self._moved, self._unsent = self._moved + max(self._unsent - unsent, 0), 0, unsent
        unanswered = cycle is not None and not cycle.response_complete
        our_turn = unanswered and (not cycle.more_body or self.flow.read_paused or cycle.waiting_for_100_continue)
        if cycle is not self._watched:
            self._patience, self._watched = Patience(), cycle
        if (our_turn and not unsent) or not self._patience.runs_out(_CHECK_SECONDS, moved):
            return
        if unanswered and not (unsent or cycle.response_started or self.transport.is_closing()):
            limits = f"{STALL_SECONDS} s, or brought under {TRICKLE_BYTES >> 10} KiB in {TRICKLE_SECONDS} s"
            self._refuse(408, f"body: it stalled for {limits}, so nothing was stored")
        else:
            self.transport.abort()

    def _refuse(self, status: int, detail: str) -> None:
        refusal = problem(status, detail)
        headers = b"".join(b"%s: %s\r\n" % pair for pair in [*refusal.raw_headers, (b"connection", b"close")])
        self.transport.write(b"HTTP/1.1 %d \r\n%s\r\n%s" % (refusal.status_code, headers, refusal.body))
        self.transport.close()
