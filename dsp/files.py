"""Recordings on disk."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np

from ..config.errors import SpeakerdError
from .degrade import frame_powers
from .pcm import AudioFormat, Encoding
from .types import NARROW_RATE, Floats

MAX_RATE = 192_000
_SUFFIXES = {
    ".wav",
    ".flac",
    ".mp3",
    ".ogg",
    ".oga",
    ".opus",
    ".m4a",
    ".aac",
    ".webm",
    ".sph",
    ".aiff",
    ".au",
}
_G711: dict[str, Encoding] = {"pcm_mulaw": "mulaw", "pcm_alaw": "alaw"}


@dataclass(frozen=True)
class Recording:
    samples: Floats
    rate: int
    encoding: Encoding = "s16le"  # the wire encoding that carries it best

    @property
    def format(self) -> AudioFormat:
        return AudioFormat(self.encoding, self.rate)


def check_rate(rate: int) -> None:
    if not NARROW_RATE <= rate <= MAX_RATE:
        raise SpeakerdError(f"the sample rate is {rate} Hz; it must be from {NARROW_RATE} to {MAX_RATE}")


def one_voice(channels: Floats, rate: int) -> Floats:
    """The loudest of [channels, samples], unless another holds a different sound."""
    if not np.abs(channels).max(initial=0) < 1e10:
        raise SpeakerdError("it holds samples that are not finite or are absurdly large")
    if len(channels) == 1 or channels.shape[1] < rate // 2:
        return np.asarray(channels[channels.var(1).argmax()] if channels.size else channels[0])
    envelopes = np.sqrt([frame_powers(channel, rate) for channel in channels])
    loudest = envelopes.mean(1).argmax()
    for envelope in envelopes:
        audible = envelope.std() > 0.03 * envelopes[loudest].std()
        if audible and np.corrcoef(envelope, envelopes[loudest])[0, 1] < 0.5:
            raise SpeakerdError("its channels hold different sounds; save the one that you mean as mono")
    return np.asarray(channels[loudest])


def read_recording(path: Path) -> Recording:
    try:
        with path.open("rb") as file, av.open(file, "r") as container:
            if not container.streams.audio:
                raise SpeakerdError("it holds no audio")
            stream = container.streams.audio[0]
            rate, codec = stream.rate, stream.codec_context.name
            check_rate(rate)
            to_float = av.AudioResampler("fltp", rate=rate)
            pieces = [
                piece.to_ndarray() for frame in container.decode(stream) for piece in to_float.resample(frame)
            ]
        if not pieces:
            raise SpeakerdError("it holds no audio")
        channels = np.concatenate(pieces, 1, dtype=np.float32)
        return Recording(one_voice(channels, rate), rate, _G711.get(codec, "s16le"))
    except (OSError, av.FFmpegError) as error:
        raise SpeakerdError(f"cannot read {path} as audio: {error.strerror}") from error
    except (SpeakerdError, ValueError) as error:
        raise SpeakerdError(f"cannot use {path}: {error}") from error


def find_recordings(folder: Path) -> list[Path]:
    """The audio files at any depth, without hidden ones."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in _SUFFIXES
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


def expand_folders(paths: Iterable[Path]) -> list[Path]:
    files = []
    for path in paths:
        if not (found := find_recordings(path) if path.is_dir() else [path]):
            raise SpeakerdError(f"{path} holds no audio files")
        files += found
    return files
