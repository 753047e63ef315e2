"""Enrolment speech as the bank keeps it."""

import hashlib
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import soundfile

from ...config.errors import SpeakerdError
from ...config.records import ClipInfo, EnrolmentState
from ...dsp.audio.files import Recording

LEAST_SPEECH_S = 3.0  # with less, a speaker is still enrolling, and has no voiceprint
MAX_SPEECH_S = 120.0  # of one speaker; beyond it, the oldest clips make way

# Chosen by hand on the dev speakers.
NOISY_DB = 12
CLIPPED_SHARE = 0.005


@dataclass(frozen=True)
class Clip:
    """Two clips are equal if they hold the same audio."""

    flac: bytes
    rate: int
    speech_s: float
    added: str | None = field(default=None, compare=False)  # None until it is stored
    source: str | None = field(default=None, compare=False)
    snr_db: float | None = field(default=None, compare=False)
    clipped: float | None = field(default=None, compare=False)

    @classmethod
    def compress(cls, recording: Recording, speech_s: float) -> Self:
        file = io.BytesIO()
        # At full scale, so that 16 bits cost a quiet recording nothing.
        samples = recording.samples * (0.99 / np.abs(recording.samples).max())
        soundfile.write(file, samples, recording.rate, format="FLAC")
        return cls(file.getvalue(), recording.rate, speech_s)

    def recording(self) -> Recording:
        try:
            return Recording(*soundfile.read(io.BytesIO(self.flac), dtype="float32"))
        except (soundfile.LibsndfileError, ValueError) as error:
            raise SpeakerdError(
                "a stored clip is damaged; delete it, or enrol that speaker again with --replace"
            ) from error

    @property
    def id(self) -> str:
        return hashlib.sha256(self.flac).hexdigest()[:8]

    @property
    def info(self) -> ClipInfo:
        is_noisy, is_clipped = (self.snr_db or 0) < NOISY_DB, (self.clipped or 0) > CLIPPED_SHARE
        return ClipInfo(
            id=self.id,
            added=self.added or "",
            source=self.source,
            speech_s=round(self.speech_s, 2),
            rate=self.rate,
            quality=None
            if self.snr_db is None
            else "noisy"
            if is_noisy
            else "clipped"
            if is_clipped
            else "good",
            snr_db=self.snr_db,
            clipped=self.clipped,
        )


def total_s(clips: Sequence[Clip]) -> float:
    return sum(clip.speech_s for clip in clips)


def standing(speech_s: float) -> tuple[EnrolmentState, float]:
    """The state of a speaker with so much speech, and their progress."""
    if speech_s >= LEAST_SPEECH_S:
        return "enrolled", 1
    return "enrolling", min(round(speech_s / LEAST_SPEECH_S, 2), 0.99)


def merge_clips(earlier: Sequence[Clip], new: Sequence[Clip]) -> list[Clip]:
    """Oldest first, none twice, and no more than the limit needs."""
    kept: list[Clip] = []
    for clip in dict.fromkeys([*earlier, *new][::-1]):
        if total_s(kept) < MAX_SPEECH_S:
            kept.insert(0, clip)
    return kept
