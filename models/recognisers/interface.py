"""What a recogniser is. The gate, turns, calibration and decisions around it are shared."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...dsp.audio.files import Recording
from ...dsp.chunks import Chunks
from ...dsp.clips import speech_chunks
from ...dsp.gate import Gate
from ...dsp.types import Floats, Ints
from .quality import QUALITY

type Arrays = dict[str, Floats]
type Voiceprints = np.ndarray  # of records, laid out as the recogniser's `voiceprint`


def voiceprint_layout(*fields: Any) -> np.dtype:
    return np.dtype([("quality", "<f4", QUALITY), *fields])


def subset(array: np.ndarray, indices: Ints) -> np.ndarray:
    """Without a copy when the rising `indices` are all of them."""
    return array if len(indices) == len(array) else array[indices]


def highest(scores: Floats, columns: Ints, count: int) -> Ints:
    """For each row of `scores`, the columns of up to `count` highest, rising."""
    count = min(count, len(columns))
    return columns[np.sort(scores.argpartition(-count)[:, -count:])]


class Probe(ABC):
    """Rows of statistics, ready to be compared with the loaded speakers, who are the columns.

    Arrays of `rows` and `columns` are always in rising order.
    """

    @abstractmethod
    def scores(self, rows: Ints, columns: Ints) -> Floats:
        """Raw scores [rows, columns] of the loaded speakers. A row that cannot be scored is NaN."""

    @abstractmethod
    def similarity(self, pairs: Ints) -> Floats:
        """How alike the voices are in [pairs, 2] of rows."""

    def similarity_matrix(self) -> Floats:
        """[rows, rows]: `similarity` for every pair."""
        raise NotImplementedError

    def reference(self, row: int) -> Any:
        """What `similarity_to` needs of a row, to be kept. None if the recogniser has no such short cut."""
        return None

    def similarity_to(self, rows: Ints, references: Sequence[Any]) -> Floats:
        """Of each row to its own reference, from an earlier probe. NaN if they cannot be compared."""
        raise NotImplementedError

    def shared_channel(self, rows: Ints, columns: Ints) -> Floats | float:
        """From 0 to 1: how much of each enrolment's channel the speech shares. All, unless it can be told."""
        return 1

    def shared_sounds(self, rows: Ints, columns: Ints) -> Floats | float:
        """How far the speech shares each enrolment's unusual mix of sounds, as the same words do."""
        return 0

    def shortlist(self, rows: Ints, columns: Ints, count: int) -> Ints:
        """[rows, count]: the columns that are likely to score highest."""
        return highest(self.scores(rows, columns), columns, count)


class Recogniser(ABC):
    gate: Gate
    voiceprint: np.dtype
    variant = ""  # what sets it apart from the recogniser that was calibrated, if anything
    narrow_width: int | None = None  # statistics are zero from here on, unless the speech is wideband

    @abstractmethod
    def enrol(self, clips: Sequence[Recording]) -> Voiceprints:
        """One record. The same clips always give the same one."""

    @abstractmethod
    def load(self, voiceprints: Voiceprints) -> None:
        """Set the speakers to score against."""

    @abstractmethod
    def statistics(self, chunks: Chunks) -> Floats:
        """Sufficient statistics [chunks, width]: those of longer speech are the sum of its chunks' rows."""

    @abstractmethod
    def probe(self, statistics: Floats) -> Probe: ...

    def hear(self, samples: Floats, rate: int) -> Floats:
        """The statistics of a whole recording."""
        return np.asarray(self.statistics(speech_chunks(samples, rate, self.gate)).sum(0))

    def carry_over(self, statistics: Floats, former_columns: Ints) -> Floats:
        """Convert a row that was made before the bank changed, if it has a number for each speaker.

        `former_columns` says where each speaker stood before, or is -1 for one who is new.
        """
        return statistics
