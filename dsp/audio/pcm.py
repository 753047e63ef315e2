"""A stream's waiting audio: bytes in any format go in, whole blocks at a native rate come out."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple, cast

import numpy as np
import soxr

from ...config.errors import SpeakerdError
from ..types import BLOCK_FRAMES, NARROW_RATE, Floats, frame_samples, native_rate
from . import g711

MAX_RATE = 192_000

type Encoding = Literal["mulaw", "alaw", "s16le", "s16be", "f32le"]
_SILENT_SAMPLE = {"mulaw": b"\xff", "alaw": b"\xd5", "s16le": bytes(2), "s16be": bytes(2), "f32le": bytes(4)}
_INTEGERS = {"s16le": "<i2", "s16be": ">i2"}


class AudioFormat(NamedTuple):
    encoding: Encoding
    rate: int

    def __str__(self) -> str:
        return f"{self.encoding}-{self.rate}"

    @property
    def sample_bytes(self) -> int:
        return len(_SILENT_SAMPLE[self.encoding])

    @property
    def bytes_per_second(self) -> int:
        return len(_SILENT_SAMPLE[self.encoding]) * self.rate

    def decode(self, data: bytes | bytearray) -> Floats:
        if self.encoding == "f32le":
            return np.frombuffer(data, "<f4")
        if self.encoding == "mulaw" or self.encoding == "alaw":
            return g711.decode(data, self.encoding)
        return np.asarray(np.frombuffer(data, _INTEGERS[self.encoding]) * np.float32(1 / 32768))

    def encode(self, samples: Floats) -> bytes:
        if self.encoding == "f32le":
            return samples.astype("<f4", copy=False).tobytes()
        if self.encoding == "mulaw" or self.encoding == "alaw":
            return g711.encode(samples, self.encoding)
        return np.clip(np.rint(samples * 32768), -32768, 32767).astype(_INTEGERS[self.encoding]).tobytes()


def check_rate(rate: float) -> int:
    if not NARROW_RATE <= rate <= MAX_RATE:
        raise SpeakerdError(f"the sample rate is {rate} Hz; it must be from {NARROW_RATE} to {MAX_RATE}")
    return round(rate)


@lru_cache
def parse_format(name: str) -> AudioFormat:
    if not (match := re.fullmatch(r"(mulaw|alaw|s16le|s16be)-([0-9]{1,9})", name)):
        raise SpeakerdError(
            f"unknown format {name[:40]!r}; use mulaw-8000, alaw-8000, s16le-RATE, wav or rtp"
        )
    check_rate(int(match[2]))
    return AudioFormat(cast(Encoding, match[1]), int(match[2]))


class AudioBuffer:
    """Audio in the `source` format is appended to `incoming`, and taken in the native `format`."""

    def __init__(self, source: AudioFormat) -> None:
        self.source = source
        rate = native_rate(source.rate)
        self.format = source if rate == source.rate else AudioFormat("f32le", rate)
        self._hop_bytes = frame_samples(rate) * self.format.sample_bytes
        self._block_bytes = BLOCK_FRAMES * self._hop_bytes
        # Always starts with the hop before the next block, which that block's first window needs.
        self._native = bytearray(_SILENT_SAMPLE[self.format.encoding] * frame_samples(rate))
        self._resampler = None if rate == source.rate else soxr.ResampleStream(source.rate, rate, 1)
        self.incoming = bytearray() if self._resampler else self._native

    def ready_blocks(self, most: int) -> int:
        while self._resampler and len(self._native) < self._hop_bytes + most * self._block_bytes:
            if not self._resample(self._resampler, self.source.rate, last=False):
                break
        return min((len(self._native) - self._hop_bytes) // self._block_bytes, most)

    def bytes_short_of(self, blocks: int) -> int:
        """The incoming bytes that so many blocks still need; through a resampler, only whether any."""
        if self._resampler:
            return int(self.ready_blocks(blocks) < blocks)
        return self._hop_bytes + blocks * self._block_bytes - len(self._native)

    def flush(self) -> None:
        """Pad with silence to a whole block, and one more so that the gate can look ahead."""
        if self._resampler:
            self._resample(self._resampler, len(self.incoming), last=True)
            self._resampler.clear()
        del self.incoming[len(self.incoming) - len(self.incoming) % self.source.sample_bytes :]
        missing = -(len(self._native) - self._hop_bytes) % self._block_bytes + self._block_bytes
        self._native += _SILENT_SAMPLE[self.format.encoding] * (missing // self.format.sample_bytes)

    def _resample(self, resampler: soxr.ResampleStream, samples: int, *, last: bool) -> bool:
        """Up to so many samples. Tells whether there were any."""
        whole = min(samples, len(self.incoming) // self.source.sample_bytes) * self.source.sample_bytes
        if whole or last:
            decoded = self.source.decode(self.incoming[:whole])
            self._native += resampler.resample_chunk(decoded, last).tobytes()
            del self.incoming[:whole]
        return whole > 0

    def take(self, blocks: int) -> bytearray:
        size = blocks * self._block_bytes
        taken = self._native[: self._hop_bytes + size]
        del self._native[:size]
        return taken
