"""The WebSocket listener, for Twilio at /twilio and FreeSWITCH at /freeswitch/CALL."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from http import HTTPStatus

from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosedError
from websockets.http11 import Request, Response

from ...config.errors import SpeakerdError
from ...config.settings import Endpoint
from ..stream import Stream
from ..streams import Streams
from . import freeswitch, twilio
from .listening import GREETING_S, SPARE_CONNECTIONS, binding, log_closed

_LARGEST_MESSAGE = 65536


def _is_twilio(path: str) -> bool:
    return path.rstrip("/") == f"/{twilio.FEED}"


class _Connection(ServerConnection):
    heard_at = 0.0

    def data_received(self, data: bytes) -> None:
        self.heard_at = time.monotonic()
        super().data_received(data)

    def connection_lost(self, exc: Exception | None) -> None:
        if self.request is None:
            log_closed("WebSocket", "it sent no WebSocket request")
        super().connection_lost(exc)


class _Listener:
    def __init__(self, streams: Streams) -> None:
        self._streams, self._settings, self._token = streams, streams.settings, streams.settings.twilio_secret
        self._connections = 0

    def _objection(self, request: Request) -> tuple[HTTPStatus, str] | None:
        if self._connections >= self._settings.max_streams + SPARE_CONNECTIONS:
            return HTTPStatus.SERVICE_UNAVAILABLE, "there are too many"
        # A web page may open a socket to loopback, and only browsers send this header.
        if "Origin" in request.headers:
            return HTTPStatus.FORBIDDEN, "it came from a browser"
        if _is_twilio(request.path):
            signature = "".join(request.headers.get_all("X-Twilio-Signature"))
            if self._token and not twilio.is_signed(signature, str(self._settings.twilio_url), self._token):
                return HTTPStatus.FORBIDDEN, "Twilio's signature does not match twilio_url and the token"
        elif self._token:  # a listener that Twilio can reach is open to anyone
            return HTTPStatus.FORBIDDEN, "with a Twilio token set, only /twilio is served"
        elif not request.path.startswith(f"/{freeswitch.FEED}/"):
            return HTTPStatus.NOT_FOUND, "the path is neither /twilio nor /freeswitch/CALL"
        return None

    def screen(self, connection: ServerConnection, request: Request) -> Response | None:
        if objection := self._objection(request):
            log_closed("WebSocket", objection[1])
            return connection.respond(objection[0], f"{objection[1]}\n")
        return None

    async def _watch(self, connection: _Connection, opened: list[Stream], idle: asyncio.Timeout) -> None:
        """One timer for the connection, since one for each message costs as much as recognising it."""
        while True:
            await asyncio.sleep(min(self._settings.stream_idle_s / 2, 1))
            is_on_hold = any(stream.is_paused and not stream.is_over for stream in opened)
            if is_on_hold:
                connection.heard_at = time.monotonic()
            elif time.monotonic() - connection.heard_at > self._settings.stream_idle_s:
                return idle.reschedule(0)

    async def serve(self, connection: ServerConnection) -> None:
        assert isinstance(connection, _Connection)
        assert connection.request
        path, opened, idle = connection.request.path, list[Stream](), asyncio.timeout(None)
        watching = asyncio.create_task(self._watch(connection, opened, idle))
        self._connections += 1
        try:
            async with idle:
                if _is_twilio(path):
                    await twilio.serve_twilio(connection, self._streams, opened)
                else:
                    await freeswitch.serve_freeswitch(path, connection, self._streams, opened)
        except TimeoutError:
            log_closed("WebSocket", "it was idle")
        except (SpeakerdError, ConnectionClosedError) as error:
            log_closed("WebSocket", error)
        finally:
            watching.cancel()
            self._connections -= 1
            for stream in opened:
                self._streams.end(stream, "end")


@contextlib.asynccontextmanager
async def listen_for_websockets(endpoint: Endpoint, streams: Streams) -> AsyncIterator[None]:
    listener = _Listener(streams)
    with binding("WebSockets", endpoint):
        server = await serve(
            listener.serve,
            *endpoint,
            process_request=listener.screen,
            compression=None,
            max_size=_LARGEST_MESSAGE,
            open_timeout=GREETING_S,
            close_timeout=0.2,
            ping_interval=None,
            create_connection=_Connection,
            backlog=1024,
        )
    try:
        yield
    finally:
        server.close()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(server.wait_closed(), 0.3)
