"""One process of the server: uvicorn, with limits on its connections and two ways to end."""

import asyncio
import os
import resource
import socket
from collections.abc import Callable
from enum import IntEnum
from functools import partial
from time import monotonic
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from mgmi.cli.server.monitoring import Metrics

MAX_CONNECTIONS = 4096
"""For each worker, if it may open so many files."""
SPARE_FILES = 128
MAX_HEAD_BYTES = 2**16
IDLE_SECONDS = 5
"""A connection is closed after so long with no sign of a next request."""
EXCHANGE_SECONDS = 10
"""From its opening or its last answer, a connection has so long to complete the next exchange."""
GRACE_SECONDS = 1
"""At the limit, a connection that has had so long makes way for a new one."""
STOP_SECONDS = 5

TOO_MANY = b'{"detail":"too many connections are open."}'
REFUSAL = (
    b"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\nretry-after: 1\r\n"
    b"content-type: application/json\r\ncontent-length: %d\r\n\r\n%b" % (len(TOO_MANY), TOO_MANY)
)


class Order(IntEnum):
    """What the supervisor wants of a worker."""

    SERVE = 0
    RETIRE = 1
    """Take no new connection, and close each open one with its next answer: none is cut off."""
    STOP = 2


class Worker(uvicorn.Server):
    def __init__(self, app: ASGIApp, metrics: Metrics, order: Callable[[], Order]) -> None:
        config = uvicorn.Config(
            app,
            loop="uvloop",
            http=partial(Connection, self),  # type: ignore[arg-type]
            ws="none",
            lifespan="off",
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=IDLE_SECONDS,
            timeout_graceful_shutdown=STOP_SECONDS,
        )
        super().__init__(config)
        self.metrics, self.order, self.retiring = metrics, order, False
        self.limit = connection_limit()
        self.since: dict[Connection, float] = {}
        """When each connection was opened or last answered, the earliest first."""

    async def on_tick(self, counter: int) -> bool:
        while self.drop_earliest(EXCHANGE_SECONDS):
            pass
        order = self.order()
        if order == Order.RETIRE and not self.retiring:
            self.retiring = True
            for server in self.servers:
                server.close()
            return False  # A connection that was just accepted is counted by the next tick.
        ended = order == Order.STOP or (self.retiring and not self.server_state.connections)
        return await super().on_tick(counter) or ended

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """A request that is still half-sent after the grace will hardly come whole."""
        asyncio.get_running_loop().call_later(GRACE_SECONDS, self.drop_unfinished)
        await super().shutdown(sockets)

    def drop_unfinished(self) -> None:
        for connection in self.since:
            if connection.cycle is not None and connection.cycle.more_body:
                connection.transport.abort()

    def drop_earliest(self, seconds: float) -> bool:
        """Drop the connection that has waited longest, if that is so long. Say whether it was."""
        earliest = next(iter(self.since), None)
        if earliest is None or monotonic() - self.since[earliest] < seconds:
            return False
        del self.since[earliest]
        earliest.transport.abort()
        self.metrics.add("dropped_connections")
        return True


class Connection(HttpToolsProtocol):
    """uvicorn's own waits for ever for a first request, a header or a body, of any size."""

    def __init__(self, worker: Worker, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.worker, self.refused = worker, False
        self.head_bytes: int | None = 0
        """How much has come of a request's head. None once that is whole."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        worker = self.worker
        if len(worker.since) < worker.limit or worker.drop_earliest(GRACE_SECONDS):
            worker.since[self] = monotonic()
            return
        self.refused = True
        worker.metrics.add("refused_connections")
        transport.write(REFUSAL)
        transport.write_eof()
        # Closing with its request unread would reset the connection, and lose the answer.
        has_room = len(self.connections) < worker.limit + SPARE_FILES // 2
        self.loop.call_later(0.2 * has_room, transport.close)

    def data_received(self, data: bytes | memoryview) -> None:
        if self.refused:
            return
        if self.head_bytes is not None:
            self.head_bytes += len(data)
        super().data_received(data)
        if (self.head_bytes or 0) > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers are over the limit of {MAX_HEAD_BYTES:,} bytes.")

    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        self.head_bytes = None
        if self.worker.retiring:
            self.cycle.keep_alive = False

    def on_message_complete(self) -> None:
        super().on_message_complete()
        self.head_bytes = 0

    def on_response_complete(self) -> None:
        if self.worker.since.pop(self, None) is not None:
            self.worker.since[self] = monotonic()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self.worker.since.pop(self, None)
        super().connection_lost(exc)


def connection_limit() -> int:
    """Let this process open enough files, if it may, and return the connections it can hold."""
    spare = SPARE_FILES + len(os.listdir("/dev/fd"))  # noqa: PTH208
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MAX_CONNECTIONS + spare
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, allowed), hard))
    return max(allowed - spare, 1)
