"""A Wyoming proxy in front of a speech-to-text service. By default it changes only the name."""

import asyncio
import contextlib
import logging
from collections.abc import Container
from typing import Any, cast

import numpy as np
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.event import Event, async_read_event, async_write_event

from ...config.errors import SpeakerdError, printable
from ...config.messages import Identification, Message, State
from ...config.settings import WyomingProxy
from ...dsp.audio.pcm import check_rate
from ...models.decisions.outbox import Address
from ...models.streaming.inbox import Break
from ..home.requests import is_strangers, tagged
from ..mqtt.connection import Connection
from ..stream import Stream
from ..streams import Streams
from .listening import GREETING_S, tcp_listener

log = logging.getLogger(__name__)

FEED = "wyoming"

_LARGEST_PART = 4 << 20
_MOST_CONNECTIONS = 32
_IDLE_S = 300  # speech to text can be slow
_IDENTITY_PATIENCE_S = 1.5  # the longest that a transcript waits for the identity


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

    def __init__(self, room: str, streams: Streams, enrolling: Container[Address]) -> None:
        self._address, self._streams, self._enrolling = (FEED, room), streams, enrolling
        self.was_enrolling = False  # when the latest utterance began
        self._stream: Stream | None = None
        self.session, self.turns = "", list[Identification]()  # of the latest utterance
        self.is_whole = False  # whether all of it was heard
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
        self.session, self.turns, self.is_whole = "", [], False
        self.was_enrolling = self._address in self._enrolling
        if self._stream:
            self.session = self._stream.session.outbox.session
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


class Proxy:
    """One room's. `enrolling` holds the rooms in which someone is being enrolled."""

    def __init__(
        self,
        room: str,
        settings: WyomingProxy,
        streams: Streams,
        mqtt: Connection,
        enrolling: Container[Address],
    ) -> None:
        self._room, self._settings, self._streams, self._mqtt = room, settings, streams, mqtt
        self._enrolling, self._connections = enrolling, list[_Utterances]()

    def listening(self) -> contextlib.AbstractAsyncContextManager[None]:
        return tcp_listener("Wyoming", self._settings.listen, self._serve, _MOST_CONNECTIONS)

    def on_message(self, message: Message) -> None:
        for each in self._connections:
            if message.session == each.session and isinstance(message, State):
                each.is_whole = (message.state, message.reason) == ("ended", "end")
            elif message.session == each.session and isinstance(message, Identification) and message.final:
                each.turns.append(message)

    def _renamed(self, info: Event) -> Event:
        """Home Assistant names the integration after the first program."""
        programs = info.data.get("asr")
        if isinstance(programs, list) and programs and isinstance(programs[0], dict):
            programs[0]["name"] = f"speakerd {self._room}"
        return info

    async def _judged(self, transcript: Event, utterances: _Utterances) -> Event | None:
        """Once the identity has been published. None if the transcript is to pass unchanged."""
        utterances.end()  # some services answer before the audio stops
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_IDENTITY_PATIENCE_S):
                await utterances.decided.wait()
                await self._mqtt.delivered()
        turns, text = utterances.turns if utterances.is_whole else [], str(transcript.data.get("text", ""))
        if self._settings.only_enrolled and is_strangers(turns) and not utterances.was_enrolling:
            return Event(transcript.type, transcript.data | {"text": ""})
        return (
            Event(transcript.type, transcript.data | {"text": tagged(text, turns)})
            if self._settings.tag_speaker
            else None
        )

    async def _serve(self, client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        upstream = self._settings.upstream
        try:
            service, to_service = await asyncio.wait_for(asyncio.open_connection(*upstream), GREETING_S)
        except OSError as error:
            raise SpeakerdError(f"no speech-to-text service at {upstream}: {error}") from None
        self._connections.append(utterances := _Utterances(self._room, self._streams, self._enrolling))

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
                if self._settings.only_enrolled and event.type.startswith("transcript-"):
                    continue  # its pieces come before the voice is judged
                changed = self._renamed(event) if event.type == "info" else None
                if event.type == "transcript":
                    changed = await self._judged(event, utterances)
                if changed:
                    await async_write_event(changed, to_client)
                else:
                    to_client.write(events.taken)
                    await to_client.drain()

        try:
            async with asyncio.timeout(_IDLE_S) as idle, asyncio.TaskGroup() as group:
                forwarding = group.create_task(forward())
                group.create_task(back()).add_done_callback(lambda _: forwarding.cancel())
        except* (SpeakerdError, OSError) as errors:
            raise errors.exceptions[0] from None
        finally:
            self._connections.remove(utterances)
            utterances.end("connection_lost")
            to_service.close()
