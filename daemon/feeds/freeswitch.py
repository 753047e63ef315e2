"""FreeSWITCH's mod_audio_stream. Its frames do not say their format, so the URL does."""

from collections.abc import AsyncIterable
from dataclasses import dataclass
from typing import Self
from urllib.parse import parse_qsl, unquote, urlsplit

import numpy as np

from ...config.errors import SpeakerdError
from ...config.messages import Claim, speaker_id
from ...config.topics import check_level
from ...dsp.pcm import AudioFormat, parse_format
from ..stream import Stream
from ..streams import Streams

FEED = "freeswitch"
_USAGE = "use /freeswitch/CALL?rate=8000, perhaps with &claim=SPEAKER, &channel=1 or 2 for stereo, and &ms=20"


@dataclass(frozen=True)
class Call:
    name: str
    source: AudioFormat
    claim: Claim | None
    channel: int | None  # of a stereo stream, from 1
    frame_ms: int

    @classmethod
    def from_path(cls, path: str) -> Self:
        parts = urlsplit(path)
        query = dict(parse_qsl(parts.query.replace("+", "%2B")))  # a + in a claim is a telephone number's
        channel, frame_ms = query.get("channel"), query.get("ms", "20")
        is_known = query.keys() <= {"rate", "claim", "channel", "ms"} and channel in (None, "1", "2")
        if "rate" not in query or not is_known or not (frame_ms.isdecimal() and len(frame_ms) < 5):
            raise SpeakerdError(_USAGE)
        return cls(
            check_level(unquote(parts.path.removeprefix(f"/{FEED}/")), "the call's id"),
            parse_format(f"s16le-{query['rate']}"),
            Claim(speaker_id(query["claim"])) if "claim" in query else None,
            int(channel) if channel else None,
            int(frame_ms),
        )

    def mono(self, frame: bytes) -> bytes:
        channels = 2 if self.channel else 1
        if len(frame) % (2 * channels):
            raise SpeakerdError("a frame ends inside a sample")
        if len(frame) == 2 * (2 * channels * self.source.rate * self.frame_ms // 1000):
            raise SpeakerdError(
                f"frames are twice the expected size, so the rate or the mix is wrong; {_USAGE}"
            )
        return np.frombuffer(frame, "<i2")[self.channel - 1 :: 2].tobytes() if self.channel else frame


async def serve_freeswitch(
    path: str, messages: AsyncIterable[str | bytes], streams: Streams, opened: list[Stream]
) -> None:
    call = Call.from_path(path)
    if stream := streams.start((FEED, call.name)):
        opened.append(stream)
        if call.claim:
            stream.claim(call.claim)
    async for message in messages:
        if stream and isinstance(message, bytes):  # text is the dialplan's metadata
            stream.write(call.source, call.mono(message))
