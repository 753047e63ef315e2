"""Recordings on disk."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain, filterfalse, groupby
from pathlib import Path

import numpy as np
lazy import av

from ...config.errors import SpeakerdError
from ..types import FRAMES_PER_SECOND, Floats
from .channels import ChannelChooser
from .pcm import AudioFormat, Encoding, check_rate

STANDARD_INPUT = Path("-")
PIECE_S = 20

_MAX_PIPED_BYTES = 1 << 30
# More damage than this, less a share of the sound audio since, could hide another speaker.
_MOMENT_S, _TOLERATED_DAMAGE = 0.5, 0.25
_ID3_HEADER = re.compile(rb"ID3[\x02-\x04]\x00.([\x00-\x7f]{4})", re.DOTALL)
_OPTIONS = {
    "protocol_whitelist": "fd",  # a playlist in disguise must not open other files or the network
    "max_size": "32768",  # a WAV's usual tiny packets cost more than recognising them
    "max_probe_packets": "1",  # and so does searching its 16-bit samples for other codecs
}
_HEADERLESS = {  # as Asterisk names them
    **dict.fromkeys((".ulaw", ".ulw", ".ul", ".mu"), ("mulaw", 8000)),
    **dict.fromkeys((".alaw", ".alw", ".al"), ("alaw", 8000)),
    **{f".sln{khz}": ("s16le", khz * 1000) for khz in (12, 16, 24, 32, 48, 96, 192)},
    ".sln44": ("s16le", 44100),
    **dict.fromkeys((".sln", ".slin"), ("s16le", 8000)),
    ".gsm": ("gsm", 8000),
    ".g722": ("g722", 16000),
}
_CONTAINERS = (
    "wav wav16 wav49 wave w64 flac mp2 mp3 ogg oga opus spx m4a m4b mp4 mov aac amr awb 3gp 3gpp 3ga caf "
    "webm weba mka mkv wma wv sph aif aiff aifc au"
)
_HIDDEN = ("__MACOSX", "@eaDir", "#recycle", "$RECYCLE.BIN", "System Volume Information", "lost+found")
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

    def pieces(self) -> Iterator[Recording]:
        for start in range(0, len(self.samples), PIECE_S * self.rate):
            yield replace(self, samples=self.samples[start : start + PIECE_S * self.rate])


@contextmanager
def _descriptor(path: Path) -> Iterator[int]:
    """Of a file that can seek, as an M4A needs: a pipe is copied to one that has no name."""
    is_standard = path == STANDARD_INPUT
    with open(0 if is_standard else path, "rb", closefd=not is_standard) as file:
        if file.seekable():
            yield file.fileno()
            return
        with tempfile.TemporaryFile() as copy:
            while data := file.read(1 << 20):
                copy.write(data)
                if copy.tell() > _MAX_PIPED_BYTES:
                    raise SpeakerdError("a pipe is limited to 1 GB; name a file instead")
            copy.seek(0)
            yield copy.fileno()


def _frames(container: av.container.InputContainer) -> Iterator[av.AudioFrame]:
    """Passes over a little damage, and over the tags between joined MP3s, which may hold a picture."""
    damaged_s, tag_bytes = 0.0, 0
    for packet in container.demux(container.streams.audio[0]):
        if tag_bytes >= packet.size > 0:
            tag_bytes -= packet.size
            continue
        seconds, tag_bytes = float((packet.duration or 0) * (packet.time_base or 0)), 0
        try:
            yield from packet.decode()
            damaged_s = max(damaged_s - seconds * _TOLERATED_DAMAGE, 0)
        except av.FFmpegError:
            if tag := _ID3_HEADER.search(bytes(packet)):
                tag_bytes = tag.end() + reduce(lambda size, byte: size << 7 | byte, tag[1]) - packet.size
            if (damaged_s := damaged_s + (seconds or 1 / FRAMES_PER_SECOND)) > _MOMENT_S:
                raise


def _samples(frames: Iterable[av.AudioFrame], rate: int) -> Iterator[Floats]:
    """[channels, samples] at `rate`, PIECE_S at a time. A file's format may change part-way."""
    for _, alike in groupby(frames, lambda frame: (frame.sample_rate, frame.layout.name, frame.format.name)):
        # Not the resampler's own frame size: its buffers outlive it, until the garbage is next collected.
        to_floats, waiting = av.AudioResampler("fltp", rate=rate), av.AudioFifo()
        for frame in chain(alike, [None]):
            for converted in to_floats.resample(frame):
                converted.pts = None  # the queue would take a gap in the timestamps for a fault
                waiting.write(converted)
            while piece := waiting.read(PIECE_S * rate, partial=frame is None):
                yield piece.to_ndarray().astype(np.float32, copy=False)


def _decode(descriptor: int, suffix: str, chooser: ChannelChooser) -> Iterator[Recording]:
    name, rate = _HEADERLESS.get(suffix, (None, 0))
    # FFmpeg reads the descriptor itself: through a Python file, a failed seek prints a traceback.
    options = _OPTIONS | {"fd": str(descriptor), "sample_rate": str(rate)}
    with av.open("fd:", "r", name, options) as container:
        if not container.streams.audio:
            raise SpeakerdError("it holds no audio")
        codec = container.streams.audio[0].codec_context
        check_rate(rate := codec.sample_rate if codec else 0)
        encoding, is_empty = _G711.get(codec.name, "s16le"), True
        for channels in _samples(_frames(container), rate):
            is_empty = False
            yield Recording(chooser.choose(channels, rate), rate, encoding)
        if is_empty:
            raise SpeakerdError("it holds no audio")


def read_pieces(path: Path, channel: int | None = None) -> Iterator[Recording]:
    """PIECE_S at a time, so that a file of any length fits in memory."""
    try:
        with _descriptor(path) as descriptor:
            yield from _decode(descriptor, path.suffix.lower(), ChannelChooser(channel))
    except IsADirectoryError:
        raise SpeakerdError(f"{path} holds no audio files") from None
    except av.FFmpegError as error:
        raise SpeakerdError(
            f"cannot read {path} as audio: it is empty, damaged or of an unknown kind ({error.strerror}); "
            "try converting it with ffmpeg, or name raw samples .ulaw, .alaw, .sln or .sln16"
        ) from error
    except OSError as error:
        raise SpeakerdError(f"cannot read {path} as audio: {error.strerror}") from error
    except ValueError as error:
        raise SpeakerdError(f"cannot use {path}: {error}; convert it with ffmpeg") from error
    except SpeakerdError as error:
        raise SpeakerdError(f"cannot use {path}: {error}") from error


def read_recording(path: Path, channel: int | None = None, most_s: int | None = None) -> Recording:
    pieces, seconds = [], 0.0
    for piece in read_pieces(path, channel):
        pieces.append(piece)
        if most_s and (seconds := seconds + len(piece.samples) / piece.rate) >= most_s:
            break
    return replace(pieces[0], samples=np.concatenate([piece.samples for piece in pieces]))


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in _HIDDEN


def names_audio(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*/") if not _is_hidden(path.name))


def find_recordings(folder: Path) -> list[Path]:
    """The audio files at any depth, without hidden ones, and the folders that cannot be listed."""
    if not folder.is_dir():
        return []
    found, visited = list[Path](), set[Path]()
    walk = os.walk(folder, onerror=lambda error: found.append(Path(error.filename)), followlinks=True)
    for place, folders, files in walk:
        if (real := Path(place).resolve()) in visited:  # through a link
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(filterfalse(_is_hidden, folders))
        found += filter(names_audio, (Path(place, name) for name in filterfalse(_is_hidden, files)))
    return sorted(found)


def expand_folders(paths: Iterable[Path]) -> list[Path]:
    """A folder without recordings stays, so that reading it fails as a broken file does, and no sooner."""
    return [file for path in paths for file in find_recordings(path) or [path]]
