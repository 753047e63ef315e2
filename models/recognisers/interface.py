"""What a recogniser is. The gate, turns, calibration and decisions around it are shared."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...dsp.audio.files import Recording
from ...dsp.chunks import Chunks
from ...dsp.gate import Gate
from ...dsp.spectrum import SNR
from ...dsp.types import Floats, Ints, Mask

# Evidence and voiceprints start with these sums over their frames, which say how far to trust them.
FRAMES, SNR_SUM, WIDE_FRAMES, SPEECH_SUM = range(4)
QUALITY = 4

type Arrays = dict[str, Floats]
type Voiceprints = np.ndarray  # of records, laid out as the recogniser's `voiceprint`


def quality(chunks: Chunks) -> Floats:
    """[chunks, QUALITY]."""
    frames = chunks.weights.sum(1)
    snr = np.vecdot(chunks.weights, chunks.centre[..., SNR])
    return np.column_stack([frames, snr, frames * chunks.is_wide, frames * chunks.speech_odds])


def is_wide(rows: Floats) -> Mask:
    """Which rows of evidence, or of quality, hold the band above the telephone's."""
    return np.asarray(rows[..., WIDE_FRAMES] > 0.8 * rows[..., FRAMES])


def voiceprint_layout(*fields: Any) -> np.dtype:
    """A recogniser leaves `place` at 0, for Model.enrol to fill in: as narrow calls hear it, then wide."""
    return np.dtype([("quality", "<f4", QUALITY), ("place", "<f4", 2), *fields])


def subset(array: np.ndarray, indices: Ints) -> np.ndarray:
    """Without a copy when the rising `indices` are all of them."""
    return array if len(indices) == len(array) else array[indices]


def highest(scores: Floats, columns: Ints, count: int) -> Ints:
    """For each row of `scores`, the columns of up to `count` highest, rising."""
    count = min(count, len(columns))
    return columns[np.sort(scores.argpartition(-count)[:, -count:])]


class Probe(ABC):
    """Rows of evidence, ready to be compared. `rows` and `columns` always rise."""

    @abstractmethod
    def scores(self, rows: Ints, columns: Ints) -> Floats:
        """Raw scores [rows, columns] of the loaded speakers. A row that cannot be scored is NaN."""

    @abstractmethod
    def likeness(self, pairs: Ints) -> Floats:
        """How alike the voices are in [pairs, 2] of rows."""

    def in_common(self, rows: Ints, columns: Ints, places: Floats) -> Floats:
        """[rows, columns]: how much of those `places` the speech shares. All, unless it can be told."""
        return places

    def shortlist(self, rows: Ints, columns: Ints, count: int) -> Ints:
        """[rows, count]: the columns that are likely to score highest."""
        return highest(self.scores(rows, columns), columns, count)


class Recogniser(ABC):
    gate: Gate
    voiceprint: np.dtype
    variant = ""  # what sets it apart from the recogniser that was calibrated, if anything
    narrow_width: int | None = None  # evidence is zero from here on, unless its speech has the wide band

    @abstractmethod
    def enrol(self, clips: Sequence[Recording]) -> Voiceprints:
        """One record. The same clips always give the same one."""

    @abstractmethod
    def load(self, voiceprints: Voiceprints) -> None:
        """Set the speakers to score against."""

    @abstractmethod
    def evidence(self, chunks: Chunks) -> Floats:
        """[chunks, width]. The evidence of longer speech is the sum of its chunks' rows."""

    @abstractmethod
    def probe(self, evidence: Floats) -> Probe: ...

    def hear(self, samples: Floats, rate: int) -> Floats:
        """The evidence of a whole recording."""
        return np.asarray(self.evidence(Chunks.of_clip(samples, rate, self.gate)).sum(0))

    def carry_over(self, evidence: Floats, former_columns: Ints) -> Floats:
        """Fit a row from before the bank changed. Each speaker's former column is -1 if they are new."""
        return evidence
