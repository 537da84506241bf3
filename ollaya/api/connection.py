"""uvicorn's HTTP connection, with what ASGI cannot do cheaply: notice a caller that stalls or leaves."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

STALL_SECONDS = 30.0
MAX_HEAD_BYTES = 64 * 1024


class CallerLeft(Exception):
    """Nobody is there to read the response."""


class Connection(HttpToolsProtocol):
    """Handlers find it in their scope, as `state["connection"]`."""

    _lost = False
    _expecting = True  # a request is not all here yet
    _head_bytes: int | None = 0  # None once the request's headers are complete
    _handler: asyncio.Task[object] | None = None

    @contextmanager
    def while_connected(self) -> Iterator[None]:
        """Cancel the enclosed work, and raise `CallerLeft`, as soon as the caller goes."""
        if self._lost:
            raise CallerLeft
        self._handler = asyncio.current_task()
        try:
            yield
        except asyncio.CancelledError:
            if self._lost and self._handler and not self._handler.uncancel():
                raise CallerLeft from None
            raise
        finally:
            self._handler = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # PERF: one timer per connection and a time stamp per read, in place of a time-out around every request.
        self._heard = self.loop.time()
        self._watchdog = self.loop.call_later(STALL_SECONDS, self._check_stall)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._lost = True
        self._watchdog.cancel()
        if self._handler:
            self._handler.cancel()

    def data_received(self, data: bytes) -> None:
        self._heard = self.loop.time()
        super().data_received(data)
        if self._head_bytes is not None and not self.transport.is_closing():
            if self._head_bytes > MAX_HEAD_BYTES:  # counted before this read, which may be mostly an earlier body
                self.send_400_response("Request headers are too large.")
            self._head_bytes += min(len(data), MAX_HEAD_BYTES)

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self.scope["state"]["connection"] = self
        self._expecting, self._head_bytes = True, 0

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        # After an answer that came before the end of its request, uvicorn's own idle timer is not running.
        self._expecting = self.cycle.response_complete
        super().on_message_complete()

    def _check_stall(self) -> None:
        waiting = self._expecting and not self.flow.read_paused
        left = STALL_SECONDS - (self.loop.time() - self._heard if waiting else 0)
        if left > 0:
            self._watchdog = self.loop.call_later(max(left, 0.01), self._check_stall)
        else:
            self.transport.close()
