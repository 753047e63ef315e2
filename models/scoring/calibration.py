"""Turns raw scores into log-likelihood ratios (LLRs), and into the false-accept rate at each.

Each parameter is a linear function of the trial: how much speech there is, how noisy it is, how good
the enrolment was and which bands the two share. The bank then corrects them for the site.
`speakerd train` fits them on the dev speakers.
"""

import json
import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ...dsp.types import FRAMES_PER_SECOND, Floats, Mask
from ..recognisers.exposure import CHANNEL, REPETITION
from ..recognisers.quality import FRAMES, SNR_SUM, is_wide
from .normalisation import Normalisation, ramp

# The raw scores at these two false-accept rates are fitted, and the tail is a line through them.
ANCHOR_RATES = (1e-2, 1e-3)

# The LLR gives up this share of a site's impostor shift, beyond what any bank shows by chance. The rest of
# the shift is caution, which belongs in the threshold alone. Chosen by hand.
_LLR_SHARE, _CHANCE_SHIFT = 0.7, 1.5
# At one spot of an echoing room, impostors' scores also spread wider than the fit shows, once speech is
# longer than a command. This margin, in decades, comes in over these ranges. Chosen on the dev speakers.
_ECHO_MARGIN, _ECHO_FRAMES, _ECHO_CUES = 0.6, (120, 160), (0.6, 1.0)
_FULL_REPETITION = 1.1  # saying the same words yet more often shares no more of them
COSINE_SCALE = 25  # brings cosines to about the spread of `adapted`'s scores

CUE_TERMS = 3
_STORED = ("trial", "change", "cue_limits", "cue_weights", "normalisation", "fusion")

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
        [
            one,
            brevity,
            brevity**2,
            noise,
            noise * brevity,
            wide,
            wide * brevity,
            one,
            brevity,
            one,
            one,
            wide,
        ],
        np.float32,
    ).T


def speaker_terms(quality: Floats) -> Floats:
    brevity, noise, wide = _traits(quality)
    one = np.ones_like(brevity)
    return np.array([one, one, one, one, one, wide, wide, brevity, brevity, noise, wide, one], np.float32).T


def cue_terms(quality: Floats) -> Floats:
    """[rows, CUE_TERMS]. What impostors share with an enrolment raises their scores more as speech goes on,
    and more in the telephone band, which leaves less of a voice to outweigh it."""
    brevity, _, wide = _traits(quality)
    return np.array([np.ones_like(brevity), np.maximum(0.7 - brevity, 0), ~wide], np.float32).T


def fusion_terms(quality: Floats) -> Floats:
    brevity, noise, wide = _traits(quality)
    return np.array([np.ones_like(brevity), brevity, noise, wide], np.float32).T


def fused(raw: Floats, cosines: Floats, quality: Floats, fusion: Floats) -> Floats:
    """One raw score from the GMM's and the network's, [rows, ...]. `fusion` gives the GMM's weight."""
    weight = np.maximum(np.vecdot(fusion_terms(quality), fusion), 0)
    return np.asarray(COSINE_SCALE * cosines + (raw.T * weight).T)


def cue_strengths(cues: Floats, quality: Floats, limits: Floats) -> Floats:
    """How far `cues` [CUES, rows, columns] are over those of clean enrolments. An unknown one counts as 0.

    `limits` is [2, CUES, 2]: where each cue begins to count and its unit, in the narrow and the wide band.
    """
    origin, unit = limits[:, :, is_wide(quality).astype(np.intp), None]
    strengths: Floats = np.fmax((cues - origin) / unit, 0)
    strengths[REPETITION] = np.minimum(strengths[REPETITION], _FULL_REPETITION)
    return strengths


def prior_shift(strengths: Floats, terms: Floats, weights: Floats, decade: Floats) -> Floats:
    """In decades, each of which is `decade` in raw score. The cues overlap, so they add as squares."""
    shifts = strengths * (weights @ terms.T)[..., None]
    return np.asarray(np.sqrt(np.einsum("crs,crs->rs", shifts, shifts)) / decade)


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
    cue_limits: Floats  # for `cue_strengths`
    cue_weights: Floats  # [CUES, CUE_TERMS]
    normalisation: Normalisation
    fusion: Floats  # [fusion terms], if the raw scores are fused with a network's
    margin: float = 0  # decades by which every false-accept rate is overstated, for caution

    def scores(
        self, raw: Floats, quality: Floats, speakers: Floats, cues: Floats, is_reference: Mask
    ) -> Scores:
        """`raw` is [rows, speakers], and `speakers` comes from `speaker_terms`.

        `is_reference` marks the speakers whose scores show the site.
        """
        common, rare, slope, offset = (stream_terms(quality) * self.trial[:, None]) @ speakers.T
        decade, slope = np.maximum(rare - common, _LEAST_DECADE), np.maximum(slope, _LEAST_SLOPE)
        # An exponential tail, which is more cautious than a Gaussian one outside the anchors.
        excess = (raw - common) / decade
        strengths = cue_strengths(cues, quality, self.cue_limits)
        prior = prior_shift(strengths, cue_terms(quality), self.cue_weights, decade)
        echo = ramp(quality[:, FRAMES, None], *_ECHO_FRAMES) * ramp(strengths[CHANNEL], *_ECHO_CUES)
        shift = self.normalisation.shift(excess, prior, strengths[CHANNEL], is_reference, echo)
        # The LLRs of a row all move alike, because the shift's errors would disturb their ranking.
        site = np.maximum((shift - _CHANCE_SHIFT) * slope * decade, 0)
        site = site.min(1, keepdims=True, initial=np.inf, where=is_reference | ~is_reference.any())
        shift += _ECHO_MARGIN * echo
        far_decades = excess - shift - (math.log10(ANCHOR_RATES[0]) + self.margin)
        return Scores(slope * raw + offset - _LLR_SHARE * site, far_decades, slope * decade)

    def to_json(self) -> str:
        stored = {key: np.array(getattr(self, key), float).round(5).tolist() for key in _STORED}
        return json.dumps(stored) + "\n"

    @classmethod
    def from_json(cls, text: str) -> Self:
        stored = json.loads(text)
        arrays = {key: np.array(stored[key], np.float32) for key in _STORED if key != "normalisation"}
        return cls(**arrays, normalisation=Normalisation(*stored["normalisation"]))  # type: ignore[arg-type]

    def same_voice(self, similarity: Floats, first: Floats, second: Floats) -> Floats:
        # Not `@`: with five terms, OpenBLAS computes on stale memory too, and numpy then warns of NaN.
        slope, offset = np.vecdot(self.change[:, None], pair_terms(first, second))
        return np.asarray(
            np.where(np.isnan(similarity), 0, np.maximum(slope, _LEAST_SLOPE) * similarity + offset)
        )
