"""Every message, as server-sent events."""

import asyncio
from dataclasses import dataclass

from aiohttp import web

from ...config.errors import UnavailableError
from ...config.messages import Message, Reply, to_json
from ...config.settings import Settings
from ...models.decisions.outbox import Address
from .operations import Call, NoQuery, Operation

_MOST_READERS = 32
_MOST_WAITING_BYTES = 4 << 20  # for one reader, who is then cut off rather than left with a gap
_HEARTBEAT_S = 15


@dataclass(frozen=True)
class Filter(NoQuery):
    kind: str | None = None
    feed: str | None = None


@dataclass(eq=False)
class _Reader:
    call: Call[Filter]
    waiting: bytearray
    wake: asyncio.Event


class Events:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._readers = settings, list[_Reader]()
        self.operations = [Operation("GET /v1/events", self.events, "text/event-stream", Filter)]

    def on_message(self, message: Message) -> None:
        if self._readers:
            self._send(message.kind, message.feed, message)

    def on_enrolment(self, address: Address, reply: Reply) -> None:
        self._send("reply", address[0], reply, is_for_admins=True)

    def _send(self, kind: str, feed: str, message: object, *, is_for_admins: bool = False) -> None:
        event = b""
        for reader in self._readers:
            call = reader.call
            is_wanted = call.query.kind in (None, kind) and call.query.feed in (None, feed)
            if is_wanted and call.may_see(feed, self._settings) and (call.rights.admin or not is_for_admins):
                event = event or b"event: %s\ndata: %s\n\n" % (kind.encode(), to_json(message))
                if len(reader.waiting) < _MOST_WAITING_BYTES:
                    reader.waiting += event
                    reader.wake.set()
                elif call.request.transport:
                    call.request.transport.abort()

    async def events(self, call: Call[Filter]) -> web.StreamResponse:
        """Each message from now on, under its kind. An admin also gets each `reply` of a live enrolment."""
        if len(self._readers) >= _MOST_READERS:
            raise UnavailableError(f"{_MOST_READERS} readers are connected already", cause="busy")
        self._readers.append(reader := _Reader(call, bytearray(), asyncio.Event()))
        try:
            response = web.StreamResponse(
                headers={"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
            )
            await response.prepare(call.request)
            while True:
                data, reader.waiting = reader.waiting, bytearray()
                reader.wake.clear()
                await response.write(data or b":\n\n")  # a comment keeps proxies from closing a quiet stream
                timer = asyncio.get_running_loop().call_later(_HEARTBEAT_S, reader.wake.set)
                await reader.wake.wait()
                timer.cancel()
        finally:
            self._readers.remove(reader)
