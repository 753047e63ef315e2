"""What a recogniser is. The gate, turns, calibration and decisions around it are shared."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from ..dsp.chunks import Chunks
from ..dsp.files import Recording
from ..dsp.spectrum import SNR
from ..dsp.types import Floats, Ints, Mask

# Evidence and voiceprints start with these sums over their frames, which say how far to trust them.
FRAMES, SNR_SUM, WIDE_FRAMES, SPEECH_SUM = range(4)
QUALITY = 4

Arrays = dict[str, Floats]


def quality(chunks: Chunks) -> Floats:
    """[chunks, QUALITY]."""
    frames = chunks.weights.sum(1)
    snr = np.vecdot(chunks.weights, chunks.centre[..., SNR])
    return np.column_stack([frames, snr, frames * chunks.is_wide, frames * chunks.speech_odds])


def is_wide(rows: Floats) -> Mask:
    """Which rows of evidence, or which voiceprints, hold the band above the telephone's."""
    return np.asarray(rows[..., WIDE_FRAMES] > 0.8 * rows[..., FRAMES])


class Recogniser(Protocol):
    def enrol(self, clips: Sequence[Recording]) -> Floats:
        """A flat voiceprint. The same clips always give the same one."""

    def load(self, voiceprints: Sequence[Floats]) -> None:
        """Set the speakers to score against."""

    def evidence(self, chunks: Chunks) -> Floats:
        """[chunks, width]. The evidence of longer speech is the sum of its chunks' rows."""

    def score(self, evidence: Floats, pairs: Ints) -> tuple[Floats, Floats]:
        """Raw scores [rows, speakers], and how alike the voices are in [pairs, 2] of rows."""
