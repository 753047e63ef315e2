"""A Wyoming proxy in front of a speech-to-text service. The bytes pass unchanged in both directions."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from typing import Any, cast

import numpy as np
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.event import Event, async_read_event

from ...config.errors import SpeakerdError, printable
from ...config.settings import WyomingProxy
from ...dsp.audio.pcm import check_rate
from ...models.streaming.inbox import Break
from ..mqtt.connection import Connection
from ..stream import Stream
from ..streams import Streams
from .listening import GREETING_S, tcp_listener

log = logging.getLogger(__name__)

FEED = "wyoming"

_LARGEST_PART = 4 << 20
_MOST_CONNECTIONS = 32
_IDLE_S = 300  # speech to text can be slow
_IDENTITY_PATIENCE_S = 0.5  # the longest that a transcript waits for the identity


class _Capped:
    """Limits what the library will read, and keeps the bytes so that they can be passed on as they came."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader, self.taken = reader, b""

    async def readline(self) -> bytes:
        self.taken = await self._reader.readline()
        return self.taken

    async def readexactly(self, size: int) -> bytes:
        if size > _LARGEST_PART:
            raise SpeakerdError(f"an event is over the limit of {_LARGEST_PART} bytes")
        data = await self._reader.readexactly(size)
        self.taken += data
        return data

    async def event(self) -> Event | None:
        """None at the end. The library gives that for garbage too, so the two are told apart here."""
        self.taken = b""
        try:
            event = await async_read_event(cast(Any, self))
        except KeyError, TypeError, AttributeError, EOFError, RecursionError:
            event = None
        if event is None and (self.taken or not self._reader.at_eof()):
            raise SpeakerdError("it sent something that is not a Wyoming event")
        return event


class _Utterances:
    """One connection's audio, as streams of the room."""

    def __init__(self, room: str, streams: Streams) -> None:
        self._address, self._streams = (FEED, room), streams
        self._stream: Stream | None = None
        self.decided = asyncio.Event()
        self.decided.set()

    def on_event(self, event: Event) -> None:
        try:
            if AudioStart.is_type(event.type):
                self._start()
            elif AudioChunk.is_type(event.type) and self._stream:
                self._write(self._stream, AudioChunk.from_event(event))
            elif AudioStop.is_type(event.type):
                self.end()
        except (SpeakerdError, KeyError, TypeError, ValueError) as error:
            log.warning("%s", printable(f"passing audio of {self._address[1]} on unheard: {error}"))
            self.end("audio_refused")

    def _start(self) -> None:
        self.end()
        self._stream = self._streams.start(self._address, "connection")
        if self._stream:
            self.decided.clear()
            self._stream.on_finished = self.decided.set
            self._stream.put(Break(holds_turn=True))

    @staticmethod
    def _write(stream: Stream, chunk: AudioChunk) -> None:
        check_rate(chunk.rate)
        if chunk.width not in (2, 4) or not 1 <= chunk.channels <= 16:
            raise SpeakerdError(f"{chunk.channels} channels of {chunk.width}-byte samples")
        channels = np.frombuffer(chunk.audio, f"<i{chunk.width}").reshape(-1, chunk.channels).T
        samples = channels.astype(np.float32) / np.float32(256**chunk.width / 2)
        stream.write_channels(samples, int(chunk.rate))

    def end(self, reason: str = "end") -> None:
        if self._stream:
            self._streams.end(self._stream, reason)
        self._stream = None


@contextlib.asynccontextmanager
async def proxy_wyoming(
    room: str, proxy: WyomingProxy, streams: Streams, mqtt: Connection
) -> AsyncIterator[None]:
    async def serve(client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        try:
            service, to_service = await asyncio.wait_for(asyncio.open_connection(*proxy.upstream), GREETING_S)
        except OSError as error:
            raise SpeakerdError(f"no speech-to-text service at {proxy.upstream}: {error}") from None
        utterances = _Utterances(room, streams)

        async def forward() -> None:
            events = _Capped(client)
            while event := await events.event():
                idle.reschedule(asyncio.get_running_loop().time() + _IDLE_S)
                to_service.write(events.taken)
                utterances.on_event(event)
                await to_service.drain()
            utterances.end()
            to_service.write_eof()

        async def back() -> None:
            events = _Capped(service)
            while event := await events.event():
                if event.type == "transcript":
                    utterances.end()  # some services answer before the audio stops
                    with contextlib.suppress(TimeoutError):
                        async with asyncio.timeout(_IDENTITY_PATIENCE_S):
                            await utterances.decided.wait()
                            await mqtt.delivered()
                to_client.write(events.taken)
                await to_client.drain()

        try:
            async with asyncio.timeout(_IDLE_S) as idle, asyncio.TaskGroup() as group:
                forwarding = group.create_task(forward())
                group.create_task(back()).add_done_callback(lambda _: forwarding.cancel())
        except* (SpeakerdError, OSError) as errors:
            raise errors.exceptions[0] from None
        finally:
            utterances.end("connection_lost")
            to_service.close()

    async with tcp_listener("Wyoming", proxy.listen, serve, _MOST_CONNECTIONS):
        yield
