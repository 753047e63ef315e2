"""Fits the impostor shift, so that the most true callers are accepted while each site keeps its limit.

A quantile over all the trials would hold the limit only on average, and let the worst sites break it. So
this draws banks of several sizes at each site, and penalises every site whose own rate is too high.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from ...dsp.degrade import Random
from ...dsp.types import FRAMES_PER_SECOND, Floats, Ints
from ..recognisers.exposure import CHANNEL, CUES, REPETITION
from ..recognisers.quality import FRAMES
from ..scoring.calibration import (
    ANCHOR_RATES,
    CUE_TERMS,
    cue_strengths,
    cue_terms,
    prior_shift,
    speaker_terms,
    stream_terms,
)
from ..scoring.normalisation import Normalisation
from .trials import Trials

# All were chosen by hand.
_BANK_SIZES = (1, 2, 4, 8, 24)
_IMPOSTOR_TRIALS, _TARGET_TRIALS = 1200, 150  # drawn for each site and size
_RATE = 0.004  # near the rate that one decision point gets by default
_SOFTNESS = 0.35  # in decades, of the step that counts an accept, so that the loss has a gradient
_PENALTY = 0.02  # for a site over the rate, in true accepts for each squared excess
_SHORT_FRAMES = 2.5 * FRAMES_PER_SECOND  # short and long speech must each keep the limit
_PARAMETERS = {  # where each starts, and its bounds
    "alone": (0.5, (0.35, 6)),
    "half_trusted": (3.5, (1.5, 20)),
    "gain": (1.1, (0.5, 1.5)),
    "offset": (3.1, (0, 12)),
    "softness": (1.6, (0.8, 4)),
    "floor": (0.0, (-0.2, 2)),
}
_MOST_WEIGHT, _MOST_REPETITION_WEIGHT = 12, 8.3  # in decades; more would shut out very steady voices
_KEPT, _HALFWAY = 0.2, 4.5  # added after the fit, which would otherwise spend them
_STEPS = 30


class _Banks(NamedTuple):
    """Each row is one test against one bank. A target is in column 0; otherwise the caller is a stranger."""

    excess: Floats
    decade: Floats
    strengths: Floats  # [CUES, rows, columns]
    terms: Floats
    groups: Ints  # the site, and whether the speech is short


def _draw(
    site: Trials, number: int, size: int, anchors: Floats, limits: Floats, random: Random, *, targets: bool
) -> _Banks:
    is_target = site.is_target
    able = np.flatnonzero(is_target.any(1)) if targets else np.arange(len(is_target))
    rows = np.resize(
        random.permutation(able), _TARGET_TRIALS if targets else _IMPOSTOR_TRIALS // min(size, 8)
    )
    order = random.random((len(rows), is_target.shape[1])) + is_target[rows] * (-2 if targets else 2)
    cells, quality = (rows[:, None], order.argsort(1)[:, :size]), site.test_quality[rows]
    terms = stream_terms(quality)[:, None] * speaker_terms(site.voiceprint_quality)[cells[1]]
    common = terms @ anchors[0]
    decade = np.maximum(terms @ anchors[1] - common, 0.02)
    strengths = cue_strengths(site.cues[:, *cells], quality, limits)
    groups = 2 * number + (quality[:, FRAMES] < _SHORT_FRAMES)
    return _Banks((site.raw[cells] - common) / decade, decade, strengths, cue_terms(quality), groups)


def _pooled(banks: Sequence[_Banks]) -> _Banks:
    fields = zip(_Banks._fields, zip(*banks, strict=True), strict=True)
    return _Banks(*(np.concatenate(parts, int(name == "strengths")) for name, parts in fields))


def fit_normalisation(
    sites: Sequence[tuple[Trials, float]], anchors: Floats, limits: Floats, real_share: float
) -> tuple[Floats, Normalisation]:
    """Gives the cues' weights too. Each site comes with its weight.

    Sites of speakers from outside the dev set are held to `real_share` of the rate.
    """
    random, weights = np.random.default_rng(0), np.repeat([float(weight) for _, weight in sites], 2)
    drawn = []
    for size in _BANK_SIZES:
        able = [
            (at, site)
            for at, (site, _) in enumerate(sites)
            if site.raw.shape[1] > size and site.is_target.any()
        ]
        if able:
            drawn.append(
                [
                    _pooled(
                        [_draw(site, at, size, anchors, limits, random, targets=targets) for at, site in able]
                    )
                    for targets in (False, True)
                ]
            )
    unit = float(np.median(drawn[0][0].decade))
    is_real = np.repeat([(site.test_speakers < 0).any() for site, _ in sites], 2)
    rates = np.where(is_real, _RATE * real_share, _RATE)
    threshold = np.log10(ANCHOR_RATES[0] / _RATE)

    def unpack(parameters: np.ndarray) -> tuple[Floats, Normalisation]:
        cue_weights = (unit * parameters[len(_PARAMETERS) :]).reshape(CUES, CUE_TERMS).astype(np.float32)
        return cue_weights, Normalisation(*parameters[: len(_PARAMETERS)].tolist())

    def accepted(banks: _Banks, parameters: np.ndarray, columns: slice) -> tuple[np.ndarray, np.ndarray]:
        """Each group's share of accepts, and its weight if it has trials."""
        cue_weights, normalisation = unpack(parameters)
        prior = prior_shift(banks.strengths, banks.terms, cue_weights, banks.decade)
        margins = banks.excess - normalisation.shift(
            banks.excess, prior, banks.strengths[CHANNEL], np.ones(prior.shape[1], bool)
        )
        shares = (0.5 + 0.5 * np.tanh((margins[:, columns] - threshold) / _SOFTNESS)).mean(1, float)
        counts = np.bincount(banks.groups, minlength=len(weights))
        return np.bincount(banks.groups, shares, len(weights)) / np.maximum(counts, 1), weights * (counts > 0)

    def loss(parameters: np.ndarray) -> float:
        total = 0.0
        for impostors, targets in drawn:
            (false, weight), (true, true_weight) = (
                accepted(impostors, parameters, slice(None)),
                accepted(targets, parameters, slice(1)),
            )
            total += (
                _PENALTY * weight @ np.logaddexp(0, 3 * np.log(false / rates + 1e-3)) ** 2
                - true_weight @ true
            )
        return float(total / weights.sum())

    starts, bounds = map(list, zip(*_PARAMETERS.values(), strict=True))
    for cue, term in np.ndindex(CUES, CUE_TERMS):
        # The same words raise a score at once, in any length of speech and either band.
        most = _MOST_WEIGHT if cue != REPETITION else _MOST_REPETITION_WEIGHT * (term == 0)
        starts.append(min((2.5, 2.5, 0.3)[term], most))
        bounds.append((0, most))
    fitted = minimize(
        loss, starts, method="L-BFGS-B", bounds=bounds, options={"maxiter": _STEPS, "eps": 3e-3}
    )
    cue_weights, normalisation = unpack(fitted.x)
    return cue_weights, normalisation._replace(kept=_KEPT, halfway=_HALFWAY)
