"""One connection to the broker, from login until it is lost."""

import asyncio
import time
from collections.abc import Callable
from typing import cast

from . import packets
from .packets import Route

_READ_PAUSE_S = 0.004  # reading less often makes each read worth its cost
_LARGE_READ = 32768  # more is waiting


class Link(asyncio.Protocol):
    def __init__(
        self,
        route: Callable[[str], Route],
        on_receipt: Callable[[int], None],
    ) -> None:
        self._reader, self._on_receipt = packets.Reader(route, self._on_control), on_receipt
        self._loop = asyncio.get_running_loop()
        self._answers: asyncio.Queue[tuple[int, bytes]] = asyncio.Queue(4)
        self._unsent: list[bytes] = []
        self.heard_at, self.received_bytes = time.monotonic(), 0
        self.lost: asyncio.Future[Exception | None] = self._loop.create_future()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def connection_lost(self, error: Exception | None) -> None:
        if not self.lost.done():
            self.lost.set_result(error)
        self._on_control(0, b"")

    def data_received(self, data: bytes) -> None:
        self.heard_at = time.monotonic()
        self.received_bytes += len(data)
        try:
            self._reader.feed(data)
        except ValueError as error:
            self.connection_lost(ConnectionError(f"it does not speak MQTT: {error}"))
            self.transport.abort()
        if len(data) < _LARGE_READ and self.transport.is_reading():
            self.transport.pause_reading()
            self._loop.call_later(_READ_PAUSE_S, self._resume)

    def _resume(self) -> None:
        if not self.transport.is_closing():
            self.transport.resume_reading()

    def _on_control(self, kind: int, body: bytes) -> None:
        if kind == packets.PUBACK:
            self._on_receipt(int.from_bytes(body))
        elif kind in (0, packets.CONNACK, packets.SUBACK) and not self._answers.full():
            self._answers.put_nowait((kind, body))

    def send(self, packet: bytes) -> None:
        """All that one turn of the loop sends goes in one write."""
        if not self._unsent:
            self._loop.call_soon(self.flush)
        self._unsent.append(packet)

    def flush(self) -> None:
        if self._unsent and not self.transport.is_closing():
            self.transport.write(b"".join(self._unsent))
        self._unsent.clear()

    async def request(self, packet: bytes, answer: int) -> bytes:
        self.send(packet)
        kind, body = await self._answers.get()
        if kind != answer or len(body) < 2:
            cause = self.lost.result() if self.lost.done() else None
            raise cause or ConnectionResetError(
                "it hung up; check for TLS (mqtts://) and a client certificate"
            )
        return body
