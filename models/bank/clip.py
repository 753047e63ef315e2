"""Enrolment speech as the bank keeps it."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import soundfile

from ...config.errors import SpeakerdError
from ...dsp.audio.files import Recording

MAX_SPEECH_S = 120.0  # of one speaker; beyond it, the oldest clips make way


@dataclass(frozen=True)
class Clip:
    flac: bytes
    rate: int
    speech_s: float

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
                "a stored clip is damaged; enrol that speaker again with --replace"
            ) from error


def merge_clips(earlier: Sequence[Clip], new: Sequence[Clip]) -> list[Clip]:
    """Oldest first, none twice, and no more than the limit needs."""
    kept: list[Clip] = []
    for clip in dict.fromkeys([*earlier, *new][::-1]):
        if sum(each.speech_s for each in kept) < MAX_SPEECH_S:
            kept.insert(0, clip)
    return kept
