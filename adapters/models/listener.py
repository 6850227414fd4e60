"""An HTTP server for untrusted callers, which is cheap to start and stops at once."""

import asyncio
import logging
import socket
from collections.abc import Awaitable, Callable

from aiohttp import web

MAX_CONNECTIONS = 256
"""For one job, so that it cannot use up the driver's file descriptors."""

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]

# aiohttp logs each malformed request with a traceback, which would let a job flood the run's log.
_SILENT = logging.Logger("germline.gateway.http", logging.CRITICAL)


class Listener(web.Server):
    """A handler is cancelled when its caller hangs up."""

    def __init__(self, handler: Handler) -> None:
        super().__init__(
            handler,
            handler_cancellation=True,
            auto_decompress=False,
            access_log=None,
            logger=_SILENT,
        )
        self.closed = False
        self._servers: list[asyncio.Server] = []
        self._transports: dict[web.RequestHandler, asyncio.Transport] = {}

    async def serve(self, listening: socket.socket) -> None:
        if self.closed:
            listening.close()
            return
        loop = asyncio.get_running_loop()
        # Listed before it starts, so that `close` finds it even if this call is cancelled.
        server = await loop.create_server(
            self, sock=listening, backlog=MAX_CONNECTIONS, start_serving=False
        )
        self._servers.append(server)
        await server.start_serving()

    def close(self) -> None:
        self.closed = True
        for server in self._servers:
            server.close()
        for transport in self._transports.values():
            transport.abort()

    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        if self.closed or len(self._transports) >= MAX_CONNECTIONS:
            transport.abort()
        else:
            self._transports[handler] = transport

    def connection_lost(
        self, handler: web.RequestHandler, exc: BaseException | None = None
    ) -> None:
        super().connection_lost(handler, exc)
        self._transports.pop(handler, None)
