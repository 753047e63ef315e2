"""An HTTP listener that is safe from connections that say nothing, and from too many."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from functools import partial

from aiohttp import web
from aiohttp.typedefs import Handler

from ...config.settings import Endpoint
from ..feeds.listening import GREETING_S, binding, log_closed, notice_dead_peer

_IDLE_S = 75  # between two requests on one connection
_PARTING_S = 0.3

# Its own lines about malformed requests quote them, and a request may hold a token.
_SILENT = logging.Logger("aiohttp.silent", logging.CRITICAL + 1)


class _Connection(web.RequestHandler):
    def __init__(self, server: web.Server, name: str, most: int) -> None:
        loop = asyncio.get_running_loop()
        super().__init__(
            server, loop=loop, access_log=_SILENT, logger=_SILENT, keepalive_timeout=_IDLE_S, lingering_time=1
        )
        self._name, self._is_surplus = name, len(server.connections) >= most
        self.greeting: asyncio.TimerHandle | None = loop.call_later(GREETING_S, self.force_close)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        notice_dead_peer(transport)
        super().connection_made(transport)
        if self._is_surplus:
            self.force_close()

    def connection_lost(self, exc: BaseException | None) -> None:
        if self.greeting:
            self.greeting.cancel()
            log_closed(
                self._name, "there are too many" if self._is_surplus else f"it sent no {self._name} request"
            )
        super().connection_lost(exc)


@web.middleware
async def _note_greeting(request: web.Request, handler: Handler) -> web.StreamResponse:
    if isinstance(connection := request.protocol, _Connection) and connection.greeting:
        connection.greeting.cancel()
        connection.greeting = None
    return await handler(request)


@contextlib.asynccontextmanager
async def http_listener(
    name: str, endpoint: Endpoint, application: web.Application, most: int, *, drains: bool = False
) -> AsyncIterator[None]:
    """A handler is cancelled when its client goes away, unless it `drains` what came before that."""
    application.middlewares.insert(0, _note_greeting)
    runner = web.AppRunner(application, handler_cancellation=not drains, shutdown_timeout=_PARTING_S)
    await runner.setup()
    assert runner.server
    try:
        with binding(name, endpoint):
            connect = partial(_Connection, runner.server, name, most)
            listener = await asyncio.get_running_loop().create_server(connect, *endpoint, backlog=1024)
        with contextlib.closing(listener):
            yield
    finally:
        await runner.cleanup()
