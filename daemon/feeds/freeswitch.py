"""FreeSWITCH's mod_audio_stream. Its frames do not say their format, so the URL does."""

import time
from collections.abc import AsyncIterable
from dataclasses import dataclass
from typing import Self
from urllib.parse import parse_qsl, unquote, urlsplit

import numpy as np

from ...config.errors import SpeakerdError
from ...config.messages import Claim, speaker_id
from ...config.topics import check_level
from ...dsp.audio.pcm import AudioFormat, parse_format
from ..stream import Stream
from ..streams import Streams

FEED = "freeswitch"
_USAGE = "use /freeswitch/CALL?rate=8000, perhaps with &claim=SPEAKER, &channel=1 or 2 for stereo, and &ms=20"
_PACE_CHECK_S = 2.0
_SHORTEST_FRAME_S, _MOST_PACE = 0.018, 1.7


@dataclass(frozen=True)
class Call:
    name: str
    source: AudioFormat
    claim: Claim | None
    channel: int | None  # of a stereo stream, from 1
    frame_ms: int | None

    @classmethod
    def from_path(cls, path: str) -> Self:
        parts = urlsplit(path)
        query = dict(parse_qsl(parts.query.replace("+", "%2B")))  # a + in a claim is a telephone number's
        channel, frame_ms = query.get("channel"), query.get("ms", "0")
        is_known = query.keys() <= {"rate", "claim", "channel", "ms"} and channel in (None, "1", "2")
        if "rate" not in query or not is_known or not (frame_ms.isdecimal() and len(frame_ms) < 5):
            raise SpeakerdError(_USAGE)
        return cls(
            check_level(unquote(parts.path.removeprefix(f"/{FEED}/")), "the call's id"),
            parse_format(f"s16le-{query['rate']}"),
            Claim(speaker_id(query["claim"])) if "claim" in query else None,
            int(channel) if channel else None,
            int(frame_ms) or None,
        )

    def mono(self, frame: bytes) -> bytes:
        channels = 2 if self.channel else 1
        if len(frame) % (2 * channels):
            raise SpeakerdError("a frame ends inside a sample")
        if self.frame_ms and len(frame) == 2 * (2 * channels * self.source.rate * self.frame_ms // 1000):
            raise SpeakerdError(
                f"frames are twice the expected size, so the rate or the mix is wrong; {_USAGE}"
            )
        return np.frombuffer(frame, "<i2")[self.channel - 1 :: 2].tobytes() if self.channel else frame


class _Pace:
    """A live call's frames come 20 ms or more apart. If they hold far more than that, the URL is wrong."""

    def __init__(self) -> None:
        self._began, self._frames, self._audio_s = time.monotonic(), 0, 0.0
        self.is_checked = False

    def check(self, frame_s: float) -> None:
        self._frames, self._audio_s = self._frames + 1, self._audio_s + frame_s
        elapsed_s = time.monotonic() - self._began
        self.is_checked = elapsed_s >= _PACE_CHECK_S
        if self.is_checked and self._frames * _SHORTEST_FRAME_S < elapsed_s < self._audio_s / _MOST_PACE:
            raise SpeakerdError(
                f"frames hold too much for their pace, so the rate or the mix is wrong; {_USAGE}"
            )


async def serve_freeswitch(
    path: str, messages: AsyncIterable[str | bytes], streams: Streams, opened: list[Stream | None]
) -> None:
    """`opened` gets the call's stream, or None if it is refused."""
    call, pace = Call.from_path(path), _Pace()
    opened.append(stream := streams.start((FEED, call.name), "connection"))
    if stream and call.claim:
        stream.claim(call.claim, FEED)
    async for message in messages:
        if stream and isinstance(message, bytes):  # text is the dialplan's metadata
            audio = call.mono(message)
            if not (pace.is_checked or call.frame_ms):
                pace.check(len(audio) / 2 / call.source.rate)
            stream.write(call.source, audio)
