"""A stream's waiting audio: bytes in any format go in, whole blocks at a native rate come out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import soxr

from . import g711
from .types import BLOCK_FRAMES, Floats, frame_samples, native_rate

Encoding = Literal["mulaw", "alaw", "s16le", "f32le"]
_SILENT_SAMPLE = {"mulaw": b"\xff", "alaw": b"\xd5", "s16le": bytes(2), "f32le": bytes(4)}


@dataclass(frozen=True)
class AudioFormat:
    encoding: Encoding
    rate: int

    def __str__(self) -> str:
        return f"{self.encoding}-{self.rate}"

    @property
    def sample_bytes(self) -> int:
        return len(_SILENT_SAMPLE[self.encoding])

    def decode(self, data: bytes | bytearray) -> Floats:
        if self.encoding == "f32le":
            return np.frombuffer(data, "<f4")
        if self.encoding == "s16le":
            return np.asarray(np.frombuffer(data, "<i2") * np.float32(1 / 32768))
        return g711.decode(data, self.encoding)

    def encode(self, samples: Floats) -> bytes:
        if self.encoding == "f32le":
            return samples.astype("<f4").tobytes()
        if self.encoding == "s16le":
            return np.clip(np.rint(samples * 32768), -32768, 32767).astype("<i2").tobytes()
        return g711.encode(samples, self.encoding)


class AudioBuffer:
    """Feeds append to `incoming`, and do nothing else."""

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

    def ready_blocks(self) -> int:
        if self._resampler and self.incoming:
            self._resample(self._resampler, last=False)
        return (len(self._native) - self._hop_bytes) // self._block_bytes

    def flush(self) -> None:
        """Pad with silence to a whole block, and one more so that the gate can look ahead."""
        if self._resampler:
            self._resample(self._resampler, last=True)
            self._resampler.clear()
        del self.incoming[len(self.incoming) - len(self.incoming) % self.source.sample_bytes :]
        missing = -(len(self._native) - self._hop_bytes) % self._block_bytes + self._block_bytes
        self._native += _SILENT_SAMPLE[self.format.encoding] * (missing // self.format.sample_bytes)

    def _resample(self, resampler: soxr.ResampleStream, *, last: bool) -> None:
        whole = len(self.incoming) - len(self.incoming) % self.source.sample_bytes
        self._native += resampler.resample_chunk(self.source.decode(self.incoming[:whole]), last).tobytes()
        del self.incoming[:whole]

    def take(self, blocks: int) -> bytearray:
        size = blocks * self._block_bytes
        taken = self._native[: self._hop_bytes + size]
        del self._native[:size]
        return taken


def take_samples(buffers: Sequence[AudioBuffer], blocks: int) -> Floats:
    """[streams, one hop of history + blocks], from buffers of one format."""
    data = b"".join([buffer.take(blocks) for buffer in buffers])
    return buffers[0].format.decode(data).reshape(len(buffers), -1)
