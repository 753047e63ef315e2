"""The WebSocket listener, for Twilio at /twilio and FreeSWITCH at /freeswitch/CALL."""

import asyncio
import contextlib
import ipaddress
from collections.abc import AsyncIterator
from http import HTTPStatus
from urllib.parse import urlsplit

from aiohttp import WSCloseCode, WSMsgType, web

from ...config.errors import SpeakerdError
from ...config.settings import Endpoint
from ..http.server import http_listener
from ..stream import Stream
from ..streams import Streams
from . import freeswitch, twilio
from .listening import GREETING_S, SPARE_CONNECTIONS, log_closed

_LARGEST_MESSAGE = 65536


def _is_twilio(path: str) -> bool:
    return path.rstrip("/") == f"/{twilio.FEED}"


async def _messages(socket: web.WebSocketResponse) -> AsyncIterator[str | bytes]:
    """Until the peer closes in good order."""
    while (message := await socket.receive()).type in (WSMsgType.BINARY, WSMsgType.TEXT):
        yield message.data
    if message.type is WSMsgType.ERROR:
        raise SpeakerdError(f"it broke the protocol, or a limit: {message.data}")
    if message.type is not WSMsgType.CLOSE or message.data not in (0, WSCloseCode.OK, WSCloseCode.GOING_AWAY):
        raise SpeakerdError("it was lost without a normal close")


class _Listener:
    def __init__(self, host: str, streams: Streams) -> None:
        self._streams, self._settings, self._token = streams, streams.settings, streams.settings.twilio_secret
        self._hosts = {name.lower() for name in ("localhost", host, *self._settings.websocket_hosts)}

    def _may_be_a_page(self, request: web.Request) -> bool:
        """Any web page can open a socket to us, but its browser then names the page's site as the Origin.

        FreeSWITCH sends one too, equal to the Host. So does a page that has pointed its own name at our
        address (DNS rebinding), which is why the Host must be an address or a name that we know.
        """
        origins, hosts = request.headers.getall("Origin", []), request.headers.getall("Host", [])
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

    def _objection(self, request: web.Request) -> tuple[HTTPStatus, str] | None:
        if self._may_be_a_page(request):
            return HTTPStatus.FORBIDDEN, "it may be a browser's; connect by address, or see websocket_hosts"
        if _is_twilio(request.raw_path):
            signature = "".join(request.headers.getall("X-Twilio-Signature", []))
            if self._token and not twilio.is_signed(signature, str(self._settings.twilio_url), self._token):
                return HTTPStatus.FORBIDDEN, "Twilio's signature does not match twilio_url and the token"
        elif self._token:  # a listener that Twilio can reach is open to anyone
            return HTTPStatus.FORBIDDEN, "with a Twilio token set, only /twilio is served"
        elif not request.raw_path.startswith(f"/{freeswitch.FEED}/"):
            return HTTPStatus.NOT_FOUND, "the path is neither /twilio nor /freeswitch/CALL"
        return None

    async def serve(self, request: web.Request) -> web.StreamResponse:
        socket = web.WebSocketResponse(timeout=0.2, compress=False, max_msg_size=_LARGEST_MESSAGE)
        objection = self._objection(request)
        if not (objection or socket.can_prepare(request)):
            objection = HTTPStatus.UPGRADE_REQUIRED, "it sent no WebSocket request"
        if objection:
            log_closed("WebSocket", objection[1])
            return web.Response(status=objection[0], text=f"{objection[1]}\n")
        await socket.prepare(request)
        await self._carry_call(request.raw_path, _messages(socket))
        await socket.close()
        return socket

    async def _carry_call(self, path: str, messages: AsyncIterator[str | bytes]) -> None:
        """A call is never closed for being quiet: neither Twilio nor FreeSWITCH would connect again."""
        opened, greeting, reason = list[Stream | None](), asyncio.timeout(None), "connection_lost"
        timer = asyncio.get_running_loop().call_later(
            GREETING_S, lambda: None if opened else greeting.reschedule(0)
        )
        try:
            async with greeting:
                if _is_twilio(path):
                    await twilio.serve_twilio(messages, self._streams, opened)
                else:
                    await freeswitch.serve_freeswitch(path, messages, self._streams, opened)
            reason = "end"
        except TimeoutError:
            log_closed("WebSocket", "it named no call")
        except SpeakerdError as error:
            log_closed("WebSocket", error)
        finally:
            timer.cancel()
            for stream in filter(None, opened):
                self._streams.end(stream, reason)


def listen_for_websockets(
    endpoint: Endpoint, streams: Streams
) -> contextlib.AbstractAsyncContextManager[None]:
    most = streams.settings.max_streams + SPARE_CONNECTIONS
    application = web.Application()
    application.router.add_route("*", "/{path:.*}", _Listener(endpoint.host, streams).serve)
    return http_listener("WebSocket", endpoint, application, most, drains=True)
