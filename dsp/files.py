"""Recordings on disk."""

import io
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ..config.errors import SpeakerdError
from .channels import ChannelChooser
from .pcm import AudioFormat, Encoding, check_rate
from .types import Floats

STANDARD_INPUT = Path("-")
PIECE_S = 20

_MAX_PIPED_BYTES = 1 << 30
_WAV_PACKET_BYTES = "32768"  # the usual tiny packets cost more than recognising them
_HEADERLESS = {  # as Asterisk names them
    ".ulaw": ("mulaw", 8000),
    ".alaw": ("alaw", 8000),
    ".sln": ("s16le", 8000),
    ".sln16": ("s16le", 16000),
    ".gsm": ("gsm", 8000),
}
_CONTAINERS = "wav flac mp3 ogg oga opus m4a mp4 aac amr 3gp caf webm mka wma sph aif aiff au"
_SUFFIXES = {*_HEADERLESS, *(f".{suffix}" for suffix in _CONTAINERS.split())}
_G711: dict[str, Encoding] = {"pcm_mulaw": "mulaw", "pcm_alaw": "alaw"}


@dataclass(frozen=True)
class Recording:
    samples: Floats
    rate: int
    encoding: Encoding = "s16le"  # the wire encoding that carries it best

    @property
    def format(self) -> AudioFormat:
        return AudioFormat(self.encoding, self.rate)

    def pieces(self) -> Iterator["Recording"]:
        for start in range(0, len(self.samples), PIECE_S * self.rate):
            yield replace(self, samples=self.samples[start : start + PIECE_S * self.rate])


def _open(path: Path) -> BinaryIO:
    if path != STANDARD_INPUT:
        return path.open("rb")
    # In memory, since an M4A cannot be read without seeking.
    if len(data := sys.stdin.buffer.read(_MAX_PIPED_BYTES + 1)) > _MAX_PIPED_BYTES:
        raise SpeakerdError("standard input is limited to 1 GB; name a file instead")
    return io.BytesIO(data)


def _decode(path: Path, chooser: ChannelChooser) -> Iterator[Recording]:
    import av

    name, rate = _HEADERLESS.get(path.suffix.lower(), (None, 0))
    # A playlist in disguise must not open other files or the network.
    options = {"protocol_whitelist": "none", "max_size": _WAV_PACKET_BYTES} | (
        {"sample_rate": str(rate)} if name else {}
    )
    with _open(path) as file, av.open(file, "r", name, options, metadata_errors="ignore") as container:
        if not container.streams.audio:
            raise SpeakerdError("it holds no audio")
        stream = container.streams.audio[0]
        check_rate(rate := stream.codec_context.sample_rate if stream.codec_context else 0)
        encoding = _G711.get(stream.codec_context.name, "s16le")
        # Not the resampler's own frame size: its buffers outlive it, until the garbage is next collected.
        to_floats, waiting, size = av.AudioResampler("fltp", rate=rate), av.AudioFifo(), PIECE_S * rate
        for frame in chain(container.decode(stream), [None]):
            for converted in to_floats.resample(frame):
                converted.pts = None  # the queue would take a gap in the timestamps for a fault
                waiting.write(converted)
            while piece := waiting.read(size, partial=frame is None):
                samples = chooser.choose(piece.to_ndarray().astype(np.float32, copy=False), rate)
                yield Recording(samples, rate, encoding)
        if not waiting.samples_written:
            raise SpeakerdError("it holds no audio")


def read_pieces(path: Path, channel: int | None = None) -> Iterator[Recording]:
    """PIECE_S at a time, so that a file of any length fits in memory."""
    import av  # a daemon reads no files, and is spared its memory

    try:
        yield from _decode(path, ChannelChooser(channel))
    except (OSError, av.FFmpegError) as error:
        raise SpeakerdError(f"cannot read {path} as audio: {error.strerror}") from error
    except (SpeakerdError, ValueError) as error:
        raise SpeakerdError(f"cannot use {path}: {error}") from error


def read_recording(path: Path, channel: int | None = None, most_s: int | None = None) -> Recording:
    pieces = list(islice(read_pieces(path, channel), most_s and most_s // PIECE_S))
    return replace(pieces[0], samples=np.concatenate([piece.samples for piece in pieces]))


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


def subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*/") if not _is_hidden(path.name))


def find_recordings(folder: Path) -> list[Path]:
    """The audio files at any depth, without hidden ones."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in _SUFFIXES
        and not path.is_dir()
        and not any(map(_is_hidden, path.relative_to(folder).parts))
    )


def expand_folders(paths: Iterable[Path]) -> list[Path]:
    files = []
    for path in paths:
        if not (found := find_recordings(path) if path.is_dir() else [path]):
            raise SpeakerdError(f"{path} holds no audio files")
        files += found
    return files
