"""speakerd's own MQTT feed: turns messages on the `in` topics into stream events."""

import math
import weakref
from functools import partial

from ...config.errors import SpeakerdError
from ...config.messages import Announcement, Claim, from_json
from ...config.topics import MAX_PAYLOAD_BYTES
from ...dsp.audio.pcm import AudioFormat, parse_format
from ...models.decisions.outbox import Address
from ..mqtt.packets import Handler, Route
from ..stream import Stream
from ..streams import Streams
from .rtp import RtpFeed
from .wav import write_wav


def refusing(streams: Streams, address: Address | None, handle: Handler, *, is_audio: bool = True) -> Route:
    """A route whose bad and oversized payloads are reported and dropped."""

    def guarded(payload: bytes) -> None:
        try:
            handle(payload)
        except SpeakerdError as error:
            streams.refuse(address, str(error), audio_bytes=len(payload) * is_audio)

    return Route(guarded, partial(refuse_oversized, streams, address))


def refuse_oversized(streams: Streams, address: Address | None) -> None:
    reason = f"the payload is over the limit of {MAX_PAYLOAD_BYTES} bytes"
    streams.refuse(address, reason, audio_bytes=MAX_PAYLOAD_BYTES)


class NativeFeed:
    def __init__(self, streams: Streams, datagrams: RtpFeed) -> None:
        self._datagrams = datagrams
        self._streams, self._topics, self._rtp = streams, streams.settings.topics, RtpFeed(streams, "broker")

    def route(self, topic: str) -> Route:
        address = None
        try:
            feed, stream, leaf = self._topics.parse_into(topic)
            address = (feed, stream)
            if leaf == "audio/wav":
                return refusing(self._streams, address, partial(write_wav, self._streams, address))
            if leaf == "audio/rtp":
                return refusing(self._streams, address, partial(self._rtp.receive, address))
            if leaf.startswith("audio/"):
                write = self._raw_audio(address, parse_format(leaf.removeprefix("audio/")))
                return Route(write, partial(refuse_oversized, self._streams, address))
            if leaf in ("announce", "claim", "pause", "resume", "lost", "end"):
                return refusing(self._streams, address, partial(self._control, address, leaf), is_audio=False)
            raise SpeakerdError(
                f"unknown topic {leaf[:40]!r}; "
                "use audio/<format>, announce, claim, pause, resume, lost or end"
            )
        except SpeakerdError as error:
            reason = str(error)
        return Route(
            lambda payload: self._streams.refuse(address, reason, audio_bytes=len(payload)),
            partial(refuse_oversized, self._streams, address),
        )

    def _raw_audio(self, address: Address, source: AudioFormat) -> Handler:
        # Weak, since the handler outlives the call.
        known: weakref.ref[Stream] | None = None

        def write(payload: bytes) -> None:
            nonlocal known
            stream = known() if known else None
            if stream is None or stream.is_over:
                if not (stream := self._streams.get(address)):
                    return
                known = weakref.ref(stream)
            stream.write(source, payload)

        return write

    def _control(self, address: Address, leaf: str, payload: bytes) -> None:
        streams = self._streams
        if leaf == "claim":
            streams.claim(address, from_json(Claim, payload), "mqtt")
        elif leaf == "announce":
            self._datagrams.announce(address, from_json(Announcement, payload), "mqtt")
        elif leaf == "lost" and (stream := streams.live.get(address)):
            stream.miss(math.inf, "audio_lost")
        elif leaf == "end":
            streams.hang_up(address)
        elif leaf == "pause" and (stream := streams.get(address)):
            stream.pause()
        elif leaf == "resume" and (stream := streams.live.get(address)):
            stream.resume()
