"""Turns raw scores into log-likelihood ratios (LLRs), and into the false-accept rate at each.

Each parameter is a linear function of the trial: how much speech there is, how noisy it is, how good
the enrolment was and which bands the two share. `speakerd train` fits them on the dev speakers.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...dsp.types import FRAMES_PER_SECOND, Floats
from ..recognisers.quality import FRAMES, SNR_SUM, is_wide

# The raw scores at these two false-accept rates are fitted, and the tail is a line through them.
ANCHOR_RATES = (1e-2, 1e-3)

# Chosen by hand, on the dev speakers in simulated shared channels.
_MOST_SHIFT_BREVITY = 0.5  # that of 4 s; in less speech a channel shifts impostors less, but is hard to hear
_NARROW_SHIFT = 1.25  # the telephone band leaves less of a voice to outweigh the channel

# Floors, so that no trial outside the fitted range can turn the order of the scores round.
_LEAST_DECADE = 0.02
_LEAST_SLOPE = 0.05


def _traits(quality: Floats) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Brevity, noisiness and wideness. All are bounded, so that no stream is far outside the fit."""
    frames = np.maximum(quality[:, FRAMES], 1)
    brevity = (frames / FRAMES_PER_SECOND).clip(0.5, 100) ** -0.5
    return brevity, np.exp(-np.maximum(quality[:, SNR_SUM] / frames, 1) / 3), is_wide(quality)


def stream_terms(quality: Floats) -> Floats:
    """[rows, terms]. A trial's terms are these times its `speaker_terms`."""
    brevity, noise, wide = _traits(quality)
    one = np.ones_like(brevity)
    return np.array(
        [one, brevity, brevity**2, noise, noise * brevity, wide, wide * brevity, one, brevity, one, one],
        np.float32,
    ).T


def speaker_terms(quality: Floats) -> Floats:
    brevity, noise, wide = _traits(quality)
    one = np.ones_like(brevity)
    return np.array([one, one, one, one, one, wide, wide, brevity, brevity, noise, wide], np.float32).T


def shift_terms(quality: Floats) -> Floats:
    """[rows, 2], for the impostor shift. A shared channel raises scores more as speech goes on."""
    brevity, _, wide = _traits(quality)
    band = np.where(wide, 1, _NARROW_SHIFT)
    return np.array([band, band * np.minimum(brevity, _MOST_SHIFT_BREVITY)], np.float32).T


def pair_terms(first: Floats, second: Floats) -> Floats:
    """[pairs, terms], for comparing two stretches of one stream."""
    (brevity, noise, wide), (other_brevity, other_noise, _) = _traits(first), _traits(second)
    return np.array([np.ones_like(noise), brevity, other_brevity, noise + other_noise, wide], np.float32).T


@dataclass(slots=True)
class Scores:
    """All arrays have one shape: [rows, speakers], or [speakers] for one row."""

    llr: Floats  # in natural logarithms
    far_decades: Floats  # -log10 of the false-accept rate of one decision with this score as its threshold
    llr_per_decade: Floats  # how much higher the LLR must be for a tenth of that rate

    def __getitem__(self, index: Any) -> Scores:
        return Scores(self.llr[index], self.far_decades[index], self.llr_per_decade[index])


@dataclass(frozen=True)
class Calibration:
    trial: Floats  # [4, terms]: the raw scores at the ANCHOR_RATES, then the LLR's slope and offset
    change: Floats  # [2, terms]: the slope and offset of the LLR that two stretches are one voice
    impostor_shift: Floats  # weights of the `shift_terms`, for a fully shared channel
    margin: float = 0  # decades by which every false-accept rate is overstated, for caution

    def scores(self, raw: Floats, quality: Floats, speakers: Floats, shared: Floats) -> Scores:
        """`raw` is [rows, speakers], and so is `shared`: how much channel each pair has in common.

        `speakers` comes from `speaker_terms`.
        """
        common, rare, slope, offset = (stream_terms(quality) * self.trial[:, None]) @ speakers.T
        decade, slope = np.maximum(rare - common, _LEAST_DECADE), np.maximum(slope, _LEAST_SLOPE)
        # The shift moves the threshold and not the LLR, because its errors would disturb the ranking.
        common += np.maximum(np.vecdot(shift_terms(quality), self.impostor_shift), 0)[:, None] * shared
        # An exponential tail, which is more cautious than a Gaussian one outside the anchors.
        far_decades = (raw - common) / decade - (math.log10(ANCHOR_RATES[0]) + self.margin)
        return Scores(slope * raw + offset, far_decades, slope * decade)

    def same_voice(self, similarity: Floats, first: Floats, second: Floats) -> Floats:
        # Not `@`: with five terms, OpenBLAS computes on stale memory too, and numpy then warns of NaN.
        slope, offset = np.vecdot(self.change[:, None], pair_terms(first, second))
        return np.asarray(
            np.where(np.isnan(similarity), 0, np.maximum(slope, _LEAST_SLOPE) * similarity + offset)
        )
