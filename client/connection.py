"""The client's connection, and the streams that it sends."""

import asyncio
import contextlib
import socket
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import aiomqtt

from ..config.broker import Broker
from ..config.errors import SpeakerdError
from ..config.messages import KINDS, Announcement, Message, State, checked, checked_claim, from_json, to_json
from ..config.topics import MAX_PAYLOAD_BYTES, Topics, check_level
from ..dsp.audio.files import Recording, read_recording
from ..dsp.types import frame_samples
from .open_streams import OpenStream, OpenStreams

_RECONNECT_S, _RETRY_S = 30, 0.25


class Client:
    """Use as `async with Client(url) as client`.

    After losing the broker it reconnects, for up to 30 s. Then, and when a daemon comes online, it repeats
    each open stream's announcement, claim and pause.
    """

    def __init__(self, broker: str | Broker = "mqtt://127.0.0.1", prefix: str = "speakerd") -> None:
        self.broker = Broker.from_url(broker) if isinstance(broker, str) else broker
        self.topics = Topics(prefix)
        self._identifier = f"speakerd-{uuid.uuid4().hex[:12]}"
        self._filters = {self.topics.status("+")}
        self.open_streams = OpenStreams()
        self._requests: set[asyncio.Timeout] = set()
        self._received: asyncio.Queue[Message] = asyncio.Queue()
        self._mqtt: aiomqtt.Client | None = None
        self._is_settled = asyncio.Event()  # connected, or given up
        self._is_settled.set()
        self._problem: object = "the client is not open"

    def _error(self) -> SpeakerdError:
        advice = "start it or `speakerd run`, or check `broker` and its login"
        return SpeakerdError(f"no connection to the broker at {self.broker}: {self._problem}; {advice}")

    async def __aenter__(self) -> Self:
        self._received = asyncio.Queue()
        self._is_settled.clear()
        self._keeping = asyncio.create_task(self._stay_connected())
        try:
            await self._connection()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        self._keeping.cancel()
        await asyncio.wait([self._keeping])

    async def _stay_connected(self) -> None:
        deadline = 0.0
        try:
            while True:
                try:
                    await self._serve(is_again=bool(deadline))
                except aiomqtt.MqttError as error:
                    self._problem = error
                if self._mqtt:
                    self._mqtt, deadline = None, time.monotonic() + _RECONNECT_S
                if time.monotonic() > deadline:
                    return
                await asyncio.sleep(_RETRY_S)
        finally:
            self._mqtt = None
            self._is_settled.set()
            self._received.shutdown()

    async def _serve(self, *, is_again: bool) -> None:
        """One connection."""
        mqtt = aiomqtt.Client(
            self.broker.host,
            self.broker.port,
            username=self.broker.username,
            password=self.broker.password,
            tls_context=self.broker.tls,
            identifier=self._identifier,
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
        )
        mqtt.pending_calls_threshold = 10_000  # each stream has one publication pending
        async with mqtt:
            for each in list(self._filters):
                await mqtt.subscribe(each, qos=1)
            await self._repeat(mqtt, has_lost_audio=is_again)
            self._mqtt = mqtt
            self._is_settled.set()
            try:
                async for received in mqtt.messages:
                    if not received.topic.matches(self.topics.status("+")):
                        self._receive(received)
                    elif received.payload == b"online" and not received.retain:
                        await self._repeat(mqtt, has_lost_audio=False)
            finally:
                self._is_settled.clear()
                while self._requests:  # aiomqtt would leave them to wait for their time-outs
                    self._requests.pop().reschedule(0)

    def _receive(self, received: aiomqtt.Message) -> None:
        if kind := KINDS.get(received.topic.value.rpartition("/")[2]):
            with contextlib.suppress(SpeakerdError):
                self._received.put_nowait(message := from_json(kind, received.payload))
                if isinstance(message, State) and message.state == "ended" and message.reason != "shutdown":
                    self.open_streams.close(message.feed, message.stream)

    async def _repeat(self, mqtt: aiomqtt.Client, *, has_lost_audio: bool) -> None:
        for address, stream in self.open_streams.items():
            if stream.announcement:
                await mqtt.publish(self.topics.into(*address, "announce"), stream.announcement)
            if has_lost_audio and stream.has_audio:
                await mqtt.publish(self.topics.into(*address, "lost"))
            if stream.is_paused:
                await mqtt.publish(self.topics.into(*address, "pause"))
            if stream.claim:
                await mqtt.publish(self.topics.into(*address, "claim"), stream.claim)

    async def _connection(self) -> aiomqtt.Client:
        await self._is_settled.wait()
        if self._mqtt is None:
            raise self._error()
        return self._mqtt

    async def _request(self, send: Callable[[aiomqtt.Client], Awaitable[object]]) -> None:
        """Waits while the broker is away, and tries again if it is lost meanwhile."""
        while True:
            mqtt = await self._connection()
            try:
                async with asyncio.timeout(None) as request:
                    self._requests.add(request)
                    try:
                        await send(mqtt)
                    finally:
                        self._requests.discard(request)
                return
            except (aiomqtt.MqttError, TimeoutError) as error:
                await asyncio.sleep(_RETRY_S)
                if self._mqtt is mqtt:
                    self._problem = error
                    raise self._error() from error

    async def subscribe(self, feed: str | None = None, stream: str | None = None) -> None:
        """Have `messages` yield what is published from now on; None means any."""
        levels = [
            "+" if level is None else check_level(level, "a feed or stream id") for level in (feed, stream)
        ]
        self._filters.add(wanted := self.topics.out(levels[0], levels[1], "+"))
        await self._request(lambda mqtt: mqtt.subscribe(wanted, qos=1))

    async def messages(self) -> AsyncIterator[Message]:
        """The messages of the subscribed streams, in order."""
        with contextlib.suppress(asyncio.QueueShutDown):
            while True:
                yield await self._received.get()
        raise self._error()

    async def publish(self, topic: str, payload: bytes, qos: int) -> None:
        await self._request(lambda mqtt: mqtt.publish(topic, payload, qos))

    def stream(self, feed: str, name: str | None = None) -> Stream:
        name = uuid.uuid4().hex[:12] if name is None else name
        return Stream(self, check_level(feed, "a feed"), check_level(name, "a stream id"))


@dataclass(frozen=True)
class Stream:
    """One call or microphone. As an `async with` block, it is ended on leaving."""

    client: Client
    feed: str
    name: str

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.end()

    @property
    def _remembered(self) -> OpenStream:
        return self.client.open_streams.use(self.feed, self.name)

    async def _publish(self, leaf: str, payload: bytes = b"", qos: int = 1) -> None:
        await self.client.publish(self.client.topics.into(self.feed, self.name, leaf), payload, qos)

    async def send(self, audio: bytes, audio_format: str = "mulaw-8000") -> None:
        if len(audio) > MAX_PAYLOAD_BYTES:
            raise SpeakerdError(f"{len(audio)} bytes of audio at once; send at most {MAX_PAYLOAD_BYTES}")
        self._remembered.has_audio = True
        await self._publish(f"audio/{check_level(audio_format, 'a format')}", audio, qos=0)

    async def announce(self, source: str, codec: str | None = None, payload_type: int | None = None) -> None:
        """The audio is the RTP that `source`, as ADDRESS:PORT, sends to the daemon."""
        fields = {"source": source, "codec": codec, "payload_type": payload_type}
        self._remembered.announcement = announcement = to_json(checked(Announcement, fields))
        await self._publish("announce", announcement)

    async def claim(
        self, speaker: str, request_id: str | None = None, *, false_accept_rate: float | None = None
    ) -> None:
        self._remembered.claim = claim = to_json(checked_claim(speaker, request_id, false_accept_rate))
        await self._publish("claim", claim)

    async def pause(self) -> None:
        self._remembered.is_paused = True
        await self._publish("pause")

    async def resume(self) -> None:
        self._remembered.is_paused = False
        await self._publish("resume")

    async def lost(self) -> None:
        """Say that some audio was never sent, which withdraws an accept."""
        await self._publish("lost")

    async def end(self) -> None:
        try:
            await self._publish("end")
        finally:
            self.client.open_streams.close(self.feed, self.name)

    async def play(self, recording: Recording | Path | str, speed: float = 1) -> None:
        """Send a recording at `speed` times real time: 20 ms a message, or more when accelerated."""
        if not speed > 0:
            raise SpeakerdError(f"the speed must be above 0, not {speed}")
        if not isinstance(recording, Recording):
            recording = await asyncio.to_thread(read_recording, Path(recording))
        # At most 50 messages a second where possible, since a broker drops what a subscriber is slow to take.
        piece = frame_samples(recording.rate) * int(min(max(speed, 1), 100))
        loop, wire = asyncio.get_running_loop(), recording.format
        began = loop.time()
        for start in range(0, len(recording.samples), piece):
            await asyncio.sleep(began + start / recording.rate / speed - loop.time())
            await self.send(wire.encode(recording.samples[start : start + piece]), str(wire))
