"""The four sums that start every row of statistics and every voiceprint, and say how far to trust it."""

import numpy as np

from ...dsp.chunks import Chunks
from ...dsp.spectrum import SNR
from ...dsp.types import Floats, Mask

# The frames of speech, the sum of their SNRs, the frames with the wide band, and the sum of the gate's odds.
FRAMES, SNR_SUM, WIDE_FRAMES, SPEECH_SUM = range(4)
QUALITY = 4

# The least mean log-odds from the gate that counts as speech. Chosen by hand, so that none of the
# corpus's noises is named.
_LEAST_SPEECH_ODDS = 1.0


def quality(chunks: Chunks) -> Floats:
    """[chunks, QUALITY]."""
    frames = chunks.weights.sum(1)
    snr = np.vecdot(chunks.weights, chunks.centre[..., SNR])
    return np.column_stack([frames, snr, frames * chunks.is_wide, frames * chunks.speech_odds])


def is_wide(rows: Floats) -> Mask:
    """Which rows of statistics, or of quality, hold the band above the telephone's."""
    return np.asarray(rows[..., WIDE_FRAMES] > 0.8 * rows[..., FRAMES])


def is_speech(frames: float, odds_sum: float) -> bool:
    return bool(odds_sum >= _LEAST_SPEECH_ODDS * frames)
