"""The client's connection, and the streams that it sends."""

import asyncio
import contextlib
import socket
import uuid
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import aiomqtt

from ..config.broker import Broker
from ..config.errors import SpeakerdError
from ..config.messages import KINDS, Claim, Message, from_json, speaker_id, to_json
from ..config.topics import MAX_PAYLOAD_BYTES, Topics, check_level
from ..dsp.files import Recording, read_recording
from ..dsp.types import frame_samples


class Client:
    """Use as `async with Client(url) as client`. It does not reconnect: make a new one."""

    def __init__(self, broker: str | Broker = "mqtt://127.0.0.1", prefix: str = "speakerd") -> None:
        self.broker = Broker.from_url(broker) if isinstance(broker, str) else broker
        self.topics = Topics(prefix)
        self._mqtt = aiomqtt.Client(
            self.broker.host,
            self.broker.port,
            username=self.broker.username,
            password=self.broker.password,
            tls_context=self.broker.tls,
            identifier=f"speakerd-{uuid.uuid4().hex[:12]}",
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
        )
        self._mqtt.pending_calls_threshold = 10_000  # each stream has one publication pending

    @contextlib.contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except aiomqtt.MqttError as error:
            advice = "start it or `speakerd run`, or check `broker` and its login"
            raise SpeakerdError(f"no connection to the broker at {self.broker}: {error}; {advice}") from error

    async def __aenter__(self) -> Self:
        with self._plain_errors():
            await self._mqtt.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        with contextlib.suppress(aiomqtt.MqttError):
            await self._mqtt.__aexit__(None, None, None)
            # Only reading to the end collects the error of a lost connection, which asyncio would log.
            async for _unread in self._mqtt.messages:
                pass

    async def subscribe(self, feed: str | None = None, stream: str | None = None) -> None:
        """Have `messages` yield what is published from now on; None means any."""
        levels = [
            "+" if level is None else check_level(level, "a feed or stream id") for level in (feed, stream)
        ]
        with self._plain_errors():
            await self._mqtt.subscribe(self.topics.out(levels[0], levels[1], "+"), qos=1)

    async def messages(self) -> AsyncIterator[Message]:
        """Identification, Verification and State messages, in order. Others are passed over."""
        with self._plain_errors():
            async for received in self._mqtt.messages:
                if kind := KINDS.get(received.topic.value.rpartition("/")[2]):
                    with contextlib.suppress(SpeakerdError):
                        yield from_json(kind, received.payload)

    async def publish(self, topic: str, payload: bytes, qos: int) -> None:
        with self._plain_errors():
            await self._mqtt.publish(topic, payload, qos)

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

    async def _publish(self, leaf: str, payload: bytes = b"", qos: int = 1) -> None:
        await self.client.publish(self.client.topics.into(self.feed, self.name, leaf), payload, qos)

    async def send(self, audio: bytes, audio_format: str = "mulaw-8000") -> None:
        if len(audio) > MAX_PAYLOAD_BYTES:
            raise SpeakerdError(f"{len(audio)} bytes of audio at once; send at most {MAX_PAYLOAD_BYTES}")
        await self._publish(f"audio/{check_level(audio_format, 'a format')}", audio, qos=0)

    async def claim(self, speaker: str, request_id: str | None = None) -> None:
        await self._publish("claim", to_json(Claim(speaker_id(speaker), request_id)))

    async def pause(self) -> None:
        await self._publish("pause")

    async def resume(self) -> None:
        await self._publish("resume")

    async def end(self) -> None:
        await self._publish("end")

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
