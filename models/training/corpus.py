"""A corpus on disk.

train/speakers/<speaker>/**, train/noise/** and train/rooms/** train the recognisers.
dev/speakers/<speaker>/enrol* and test*, and dev/strangers/<speaker>/test*, fit the calibration.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import soundfile
import soxr

from ...config.errors import SpeakerdError
from ...dsp.files import find_recordings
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


def _read_all(folder: Path, prefix: str = "") -> list[Floats]:
    paths = [path for path in find_recordings(folder) if path.name.startswith(prefix)]
    if not paths:
        raise SpeakerdError(f"the corpus has no audio at {folder / prefix}*; docs/model.md gives its layout")
    return [_read(path) for path in paths]


def _speaker_folders(folder: Path) -> list[Path]:
    if not (folders := sorted(folder.glob("[!.]*/"))):
        raise SpeakerdError(f"the corpus has no speakers in {folder}; docs/model.md gives its layout")
    return folders


@dataclass(frozen=True)
class Corpus:
    speakers: list[list[Floats]]  # each speaker's sessions
    is_typical: list[bool]  # these weigh more, and make up the cohort
    noises: list[Floats]
    rooms: list[Floats]

    @classmethod
    def read(cls, corpus: Path) -> Self:
        folders = _speaker_folders(corpus / "train/speakers")
        noises, rooms = _read_all(corpus / "train/noise"), _read_all(corpus / "train/rooms")
        typical = [folder.name.startswith(_TYPICAL_PREFIX) for folder in folders]
        with ThreadPoolExecutor() as pool:
            speakers = list(pool.map(_read_all, folders))
        rooms = [room[: WIDE_RATE + np.abs(room).argmax()] for room in rooms]
        return cls(speakers, typical if any(typical) else [True] * len(folders), noises, rooms)


@dataclass(frozen=True)
class DevSpeaker:
    name: str
    enrolment: Floats | None  # None for a stranger
    tests: list[Floats]


def read_dev(corpus: Path) -> list[DevSpeaker]:
    known, strangers = _speaker_folders(corpus / "dev/speakers"), sorted(corpus.glob("dev/strangers/[!.]*/"))
    return [
        DevSpeaker(
            folder.name,
            np.concatenate(_read_all(folder, "enrol")) if folder in known else None,
            _read_all(folder, "test"),
        )
        for folder in known + strangers
    ]
