"""A corpus on disk. docs/model.md gives its layout."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import soundfile
import soxr

from ...config.errors import SpeakerdError
from ...dsp.audio.files import find_recordings, subfolders
from ...dsp.types import WIDE_RATE, Floats

# Adults reading whole sentences are the nearest to users. The other sets are children, or single words.
_TYPICAL_PREFIX = "librispeech"


def _read(path: Path) -> Floats:
    """The first channel: a room response's two ears are not two voices."""
    try:
        channels, rate = soundfile.read(path, dtype="float32", always_2d=True)
    except soundfile.LibsndfileError as error:
        raise SpeakerdError(f"cannot read {path} as audio: {error.error_string}") from error
    return np.asarray(soxr.resample(channels[:, 0], rate, WIDE_RATE))


def read_audio(place: Path, prefix: str = "", *, is_optional: bool = False) -> list[Floats]:
    """A file, or those in a folder whose names have the prefix, at 16 kHz."""
    paths = (
        [place]
        if place.is_file()
        else [each for each in find_recordings(place) if each.name.startswith(prefix)]
    )
    if not paths and not is_optional:
        raise SpeakerdError(f"the corpus has no audio at {place / prefix}*; docs/model.md gives its layout")
    return [_read(path) for path in paths]


def _speaker_folders(folder: Path) -> list[Path]:
    if not (folders := subfolders(folder)):
        raise SpeakerdError(f"the corpus has no speakers in {folder}; docs/model.md gives its layout")
    return folders


def _training_folders(corpus: Path) -> dict[Path, bool]:
    """With whether each is typical."""
    folders = {
        each: each.name.startswith(_TYPICAL_PREFIX) for each in _speaker_folders(corpus / "train/speakers")
    }
    return folders if any(folders.values()) else dict.fromkeys(folders, True)


def read_typical(corpus: Path) -> list[Floats]:
    return [
        np.concatenate(read_audio(each))
        for each, is_typical in _training_folders(corpus).items()
        if is_typical
    ]


@dataclass(frozen=True)
class Corpus:
    speakers: list[list[Floats]]  # each speaker's sessions
    is_typical: list[bool]  # these weigh more, and make up the cohort
    sets: list[str]  # the collection that each came from
    noises: list[Floats]
    rooms: list[Floats]

    @classmethod
    def read(cls, corpus: Path) -> Self:
        folders = _training_folders(corpus)
        noises, rooms = read_audio(corpus / "train/noise"), read_audio(corpus / "train/rooms")
        with ThreadPoolExecutor() as pool:
            speakers = list(pool.map(read_audio, folders))
        rooms = [room[: WIDE_RATE + np.abs(room).argmax()] for room in rooms]
        return cls(
            speakers, list(folders.values()), [each.name.split("-")[0] for each in folders], noises, rooms
        )


@dataclass(frozen=True)
class DevSpeaker:
    name: str
    enrolment: Floats | None  # None for a stranger
    tests: list[Floats]
    same_session: list[Floats]  # more of the enrolment's own recording, for the studies alone


def read_dev(corpus: Path) -> list[DevSpeaker]:
    known = _speaker_folders(corpus / "dev/speakers")
    return [
        DevSpeaker(
            folder.name,
            np.concatenate(read_audio(folder, "enrol")) if folder in known else None,
            read_audio(folder, "test"),
            read_audio(folder, "same", is_optional=True),
        )
        for folder in known + subfolders(corpus / "dev/strangers")
    ]
