"""The codecs that RTP may carry. FFmpeg's libraries decode the compressed ones."""

from typing import NamedTuple

lazy import av

from ...config.errors import SpeakerdError
from ...dsp.audio.pcm import AudioFormat, parse_format

# Opus has no fixed number. Browsers use 111, and Asterisk 107.
PAYLOAD_TYPES = {
    0: "pcmu",
    8: "pcma",
    9: "g722",
    10: "s16be-8000",
    11: "s16be-8000",
    107: "opus",
    111: "opus",
    118: "s16be-16000",
}


class Codec(NamedTuple):
    source: AudioFormat  # of the decoded audio
    clock_rate: int  # of the timestamps
    decoder: str | None = None  # FFmpeg's name for it, if the payload is not in that format already


_NAMED = {
    "pcmu": Codec(AudioFormat("mulaw", 8000), 8000),
    "pcma": Codec(AudioFormat("alaw", 8000), 8000),
    "g722": Codec(AudioFormat("s16le", 16000), 8000, "g722"),  # RFC 3551 keeps an early mistake in the clock
    "opus": Codec(AudioFormat("s16le", 48000), 48000, "libopus"),
}


def codec_named(name: str) -> Codec:
    return _NAMED.get(name) or Codec(source := parse_format(name), source.rate)


class Decoder:
    """For one source's packets, in order."""

    def __init__(self, name: str, source: AudioFormat) -> None:
        self._name, self._context = name.removeprefix("lib"), av.CodecContext.create(name, "r")
        assert isinstance(self._context, av.AudioCodecContext)
        self._context.sample_rate, self._context.layout = source.rate, "mono"

    def decode(self, payload: bytes) -> bytes:
        assert isinstance(self._context, av.AudioCodecContext)
        try:
            # FFmpeg would take an empty packet for the end.
            frames = self._context.decode(av.Packet(payload)) if payload else []
        except av.FFmpegError:
            raise SpeakerdError(f"an RTP packet is not valid {self._name}") from None
        return b"".join([bytes(frame.planes[0])[: 2 * frame.samples] for frame in frames])
