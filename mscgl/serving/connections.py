"""uvicorn with limits on its connections. By itself it times only the silence after a reply."""

import asyncio
from typing import Any

import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.h11_impl import H11Protocol

from mscgl.serving import limits


def limited_server(app: FastAPI) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        log_level="warning",
        http=_Connection,
        ws="none",
        limit_concurrency=limits.CONNECTIONS,
        timeout_keep_alive=limits.IDLE_SECONDS,
        timeout_graceful_shutdown=limits.STOP_SECONDS,
    )
    return uvicorn.Server(config)


class _Connection(H11Protocol):
    """Ends when its next request is overdue, however it trickles, or when its place is needed."""

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._timer: asyncio.TimerHandle
        self._expect_request(limits.HEADER_SECONDS)
        if len(self.connections) >= limits.CONNECTIONS:
            idle = [one for one in self.connections if isinstance(one, _Connection) and one._is_idle]
            if (oldest := min(idle, key=lambda one: one._since)) is not self:
                oldest._end()

    def on_response_complete(self) -> None:
        self._timer.cancel()
        self._expect_request(limits.IDLE_SECONDS + limits.HEADER_SECONDS)
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    @property
    def _is_idle(self) -> bool:
        return self.cycle is None or self.cycle.response_complete

    def _expect_request(self, seconds: float) -> None:
        self._since, self._timer = self.loop.time(), self.loop.call_later(seconds, self._check)

    def _check(self) -> None:
        if self._is_idle or self.flow.write_paused:  # the second is a client that does not read
            self._end()

    def _end(self) -> None:
        self.connections.discard(self)  # now, as the next connection may come before `connection_lost`
        self.transport.abort()
