"""The WebSocket listener, for Twilio at /twilio and FreeSWITCH at /freeswitch/CALL."""

import asyncio
import contextlib
import ipaddress
from collections.abc import AsyncIterator
from http import HTTPStatus
from urllib.parse import urlsplit

from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosedError
from websockets.http11 import Request, Response

from ...config.errors import SpeakerdError
from ...config.settings import Endpoint
from ..stream import Stream
from ..streams import Streams
from . import freeswitch, twilio
from .listening import GREETING_S, SPARE_CONNECTIONS, binding, log_closed, notice_dead_peer

_LARGEST_MESSAGE = 65536


def _is_twilio(path: str) -> bool:
    return path.rstrip("/") == f"/{twilio.FEED}"


class _Connection(ServerConnection):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        notice_dead_peer(transport)
        super().connection_made(transport)

    def connection_lost(self, exc: Exception | None) -> None:
        if self.request is None:
            log_closed("WebSocket", "it sent no WebSocket request")
        super().connection_lost(exc)


class _Listener:
    def __init__(self, host: str, streams: Streams) -> None:
        self._streams, self._settings, self._token = streams, streams.settings, streams.settings.twilio_secret
        self._hosts = {name.lower() for name in ("localhost", host, *self._settings.websocket_hosts)}
        self._connections = 0

    def _may_be_a_page(self, request: Request) -> bool:
        """Any web page can open a socket to us, but its browser then names the page's site as the Origin.

        FreeSWITCH sends one too, equal to the Host. So does a page that has pointed its own name at our
        address (DNS rebinding), which is why the Host must be an address or a name that we know.
        """
        origins, hosts = request.headers.get_all("Origin"), request.headers.get_all("Host")
        if not origins:
            return False
        try:
            origin = urlsplit(origins[0])
            if [origin.netloc] != hosts:
                return True
            if origin.hostname not in self._hosts:
                ipaddress.ip_address(origin.hostname or "")
        except ValueError:
            return True
        return False

    def _objection(self, request: Request) -> tuple[HTTPStatus, str] | None:
        if self._connections >= self._settings.max_streams + SPARE_CONNECTIONS:
            return HTTPStatus.SERVICE_UNAVAILABLE, "there are too many"
        if self._may_be_a_page(request):
            return HTTPStatus.FORBIDDEN, "it may be a browser's; connect by address, or see websocket_hosts"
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

    async def serve(self, connection: ServerConnection) -> None:
        """A call is never closed for being quiet: neither Twilio nor FreeSWITCH would connect again."""
        assert connection.request
        path, opened, greeting = connection.request.path, list[Stream | None](), asyncio.timeout(None)
        timer = asyncio.get_running_loop().call_later(
            GREETING_S, lambda: None if opened else greeting.reschedule(0)
        )
        reason = "connection_lost"
        self._connections += 1
        try:
            async with greeting:
                if _is_twilio(path):
                    await twilio.serve_twilio(connection, self._streams, opened)
                else:
                    await freeswitch.serve_freeswitch(path, connection, self._streams, opened)
            reason = "end"
        except TimeoutError:
            log_closed("WebSocket", "it named no call")
        except (SpeakerdError, ConnectionClosedError) as error:
            log_closed("WebSocket", error)
        finally:
            timer.cancel()
            self._connections -= 1
            for stream in filter(None, opened):
                self._streams.end(stream, reason)


@contextlib.asynccontextmanager
async def listen_for_websockets(endpoint: Endpoint, streams: Streams) -> AsyncIterator[None]:
    listener = _Listener(endpoint.host, streams)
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
