"""Turns raw scores into log-likelihood ratios, and says how rare each would be for an impostor.

Each parameter is a linear function of the trial: how much speech there is, how noisy it is, how good
the enrolment was and which bands the two share.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...dsp.types import FRAMES_PER_SECOND, Floats
from ..recognisers.interface import FRAMES, SNR_SUM, is_wide

ANCHOR_RATES = (1e-2, 1e-3)  # the shares of impostors above the two fitted scores; one decade apart
_MOST_LIFT_BREVITY = 0.5  # as of 4 s; in less speech a place lifts less, but is also harder to hear
_NARROW_LIFT = 1.25  # on the telephone, less of a voice is left to outweigh it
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


def lift_terms(quality: Floats) -> Floats:
    """[rows, 2]. A shared place shows more as speech goes on."""
    brevity, _, wide = _traits(quality)
    band = np.where(wide, 1, _NARROW_LIFT)
    return np.array([band, band * np.minimum(brevity, _MOST_LIFT_BREVITY)], np.float32).T


def pair_terms(first: Floats, second: Floats) -> Floats:
    """[pairs, terms], for comparing two stretches of one stream."""
    (brevity, noise, wide), (other_brevity, other_noise, _) = _traits(first), _traits(second)
    return np.array([np.ones_like(noise), brevity, other_brevity, noise + other_noise, wide], np.float32).T


@dataclass(slots=True)
class Scores:
    """All arrays have one shape: [rows, speakers], or [speakers] for one row."""

    ratio: Floats  # the natural-log likelihood ratio
    rarity: Floats  # -log10 of the share of impostors who would score as high, at one look
    ratio_per_decade: Floats

    def __getitem__(self, index: Any) -> Scores:
        return Scores(self.ratio[index], self.rarity[index], self.ratio_per_decade[index])


@dataclass(frozen=True)
class Calibration:
    trial: Floats  # [4, terms]: the raw scores at the ANCHOR_RATES, then the ratio's slope and offset
    change: Floats  # [2, terms]: the slope and offset of the ratio for "the same voice"
    lift: Floats  # of the `lift_terms`: how much higher impostors score who share a `place` of 1
    margin: float = 0  # decades taken off each rarity

    def scores(self, raw: Floats, quality: Floats, speakers: Floats, shared: Floats) -> Scores:
        """`raw` and the `shared` place are [rows, speakers]. `speakers` is from `speaker_terms`."""
        common, rare, slope, offset = (stream_terms(quality) * self.trial[:, None]) @ speakers.T
        decade, slope = np.maximum(rare - common, _LEAST_DECADE), np.maximum(slope, _LEAST_SLOPE)
        # A place raises the threshold and leaves the ratio, since estimates of it would blur the ranking.
        common += np.maximum(np.vecdot(lift_terms(quality), self.lift), 0)[:, None] * shared
        # An exponential tail, which is more cautious than a Gaussian one outside the anchors.
        rarity = (raw - common) / decade - (math.log10(ANCHOR_RATES[0]) + self.margin)
        return Scores(slope * raw + offset, rarity, slope * decade)

    def same_voice(self, likeness: Floats, first: Floats, second: Floats) -> Floats:
        # Not `@`: with five terms, OpenBLAS computes on stale memory too, and numpy then warns of NaN.
        slope, offset = np.vecdot(self.change[:, None], pair_terms(first, second))
        return np.asarray(
            np.where(np.isnan(likeness), 0, np.maximum(slope, _LEAST_SLOPE) * likeness + offset)
        )


def cohort_level(cohort: Scores) -> Floats:
    """[rows]. The median, as the caller may be one of the cohort."""
    return np.asarray(np.median(cohort.rarity, 1))


@dataclass(frozen=True)
class Site:
    """A correction for one site's lines, rooms and people, from `speakerd calibrate`.

    Speech that scores high against the site's whole cohort shares their channel, not a voice.
    """

    cohort_weight: float = 0
    usual_level: float = 0
    rarity_shift: float = 0
    slope: float = 1
    offset: float = 0

    def adjust(self, scores: Scores, speakers: int) -> Scores:
        """The columns past `speakers` are the cohort's, and are dropped."""
        cohort, own = scores[:, speakers:], scores[:, :speakers]
        level = cohort_level(cohort)[:, None] if cohort.rarity.size else self.usual_level
        excess: Any = self.cohort_weight * (level - self.usual_level)
        return Scores(
            self.slope * (own.ratio - excess * own.ratio_per_decade) + self.offset,
            own.rarity - excess + self.rarity_shift,
            self.slope * own.ratio_per_decade,
        )
