"""Asterisk's AudioSocket: a call on each TCP connection, named by its UUID."""

import asyncio
import contextlib
import time
import uuid
from collections.abc import AsyncIterator
from typing import cast

from ...config.errors import SpeakerdError
from ...config.settings import Endpoint
from ...dsp.audio.pcm import AudioFormat
from ..stream import Stream
from ..streams import Streams
from .listening import GREETING_S, SPARE_CONNECTIONS, binding, log_closed, notice_dead_peer

FEED = "audiosocket"

_HANG_UP, _UUID, _DTMF, _ERROR = 0x00, 0x01, 0x03, 0xFF
_RATES = (8000, 12000, 16000, 24000, 32000, 44100, 48000, 96000, 192000)
_FORMATS = {0x10 + index: AudioFormat("s16le", rate) for index, rate in enumerate(_RATES)}
_SILENCE = b"\x10\x01\x40" + bytes(320)
_KEEP_ALIVE_S = 1  # Asterisk drops a call after 2 s without traffic, and accepts nothing but audio


class Call(asyncio.Protocol):
    """A protocol rather than a task, since a task switch for each frame would cost more than the frame."""

    def __init__(self, streams: Streams, calls: set[Call]) -> None:
        self._streams, self._calls = streams, calls
        self._stream: Stream | None = None  # also None for a refused call, which must not be hung up on
        self._is_named, self._rest, self._opened_at = False, b"", time.monotonic()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        notice_dead_peer(transport)
        if len(self._calls) >= self._streams.settings.max_streams + SPARE_CONNECTIONS:
            self._close("there are too many")
        else:
            self._calls.add(self)

    def connection_lost(self, error: Exception | None) -> None:
        self._calls.discard(self)
        if self._stream:
            # Asterisk hangs up by closing, which is a reset if it has not read all of our silence.
            is_hang_up = error is None or isinstance(error, ConnectionError)
            self._streams.end(self._stream, "end" if is_hang_up else "connection_lost")

    def _close(self, reason: object) -> None:
        log_closed("AudioSocket", reason)
        if self._stream:
            self._streams.end(self._stream, "connection_lost")
        self.transport.abort()

    def data_received(self, data: bytes) -> None:
        data, at = self._rest + data, 0
        try:
            while at + 3 <= len(data) and not self.transport.is_closing():
                kind, stop = data[at], at + 3 + (data[at + 1] << 8 | data[at + 2])
                if not self._is_named and (kind, stop - at) != (_UUID, 19):
                    raise SpeakerdError("it did not begin with a UUID")
                if stop > len(data):
                    break
                self._on_frame(kind, data[at + 3 : stop])
                at = stop
        except SpeakerdError as error:
            self._close(error)
        self._rest = data[at:]

    def _on_frame(self, kind: int, payload: bytes) -> None:
        if source := _FORMATS.get(kind):
            if self._stream:
                self._stream.write(source, payload)
        elif not self._is_named:
            self._is_named = True
            self._stream = self._streams.start((FEED, str(uuid.UUID(bytes=payload))), "connection")
        elif kind == _HANG_UP:
            self.transport.close()
        elif kind != _DTMF:
            raise SpeakerdError(
                "Asterisk reported an error" if kind == _ERROR else f"a frame of type {kind:#04x}"
            )

    def keep_alive(self) -> None:
        """A call is never closed for being quiet, since Asterisk would hang it up."""
        if not self._is_named:
            if time.monotonic() - self._opened_at > GREETING_S:
                self._close("it named no call")
        elif not self.transport.is_closing() and not self.transport.get_write_buffer_size():
            self.transport.write(_SILENCE)


@contextlib.asynccontextmanager
async def listen_for_audiosocket(endpoint: Endpoint, streams: Streams) -> AsyncIterator[None]:
    calls: set[Call] = set()

    async def keep_alive() -> None:
        while True:
            await asyncio.sleep(_KEEP_ALIVE_S)
            for call in list(calls):
                call.keep_alive()

    with binding("AudioSocket", endpoint):
        loop = asyncio.get_running_loop()
        server = await loop.create_server(lambda: Call(streams, calls), *endpoint, backlog=1024)
    keeping = asyncio.create_task(keep_alive())
    try:
        yield
    finally:
        server.close()
        keeping.cancel()
        for call in list(calls):
            call.transport.abort()
