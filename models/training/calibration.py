"""Fits a calibration on trials of speakers whom the recogniser was not trained on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from sklearn.linear_model import LogisticRegression

from ...dsp.types import Floats, Ints
from ..recognisers.exposure import CUES, DISGUISED, REPETITION
from ..recognisers.quality import is_wide
from ..scoring.calibration import (
    ANCHOR_RATES,
    Calibration,
    fused,
    fusion_terms,
    pair_terms,
    speaker_terms,
    stream_terms,
)
from .normalisation import fit_normalisation
from .trials import ENROLMENT_KINDS, Pairs, Trials

type Kind = Literal["gmm", "fused", "neural"]

_IMPOSTOR_SHARE = 0.2  # of the impostor trials, which is plenty for a logistic regression
# The GMM's enhancer was trained on the noises of these trials, so they flatter it. It keeps this share of its
# fitted weight, which was chosen on the dev speakers in other noises.
_GMM_SHARE = 0.4
# The cues come from the GMM, and show less of what misleads the network. So real sites get a margin there.
_REAL_SHARE = 0.7
# A small bank that shares a channel shows little of how the GMM scores a visitor there. Chosen on the dev
# speakers, in banks that mix a room with clean recordings.
_UNPROVEN = 0.9
# Where a cue begins to count, and its unit, in deviations over clean enrolments. Chosen by hand: distinctive
# voices are like themselves too, so only a far greater likeness shows that an enrolment repeats itself.
_CUE_SCALES = {DISGUISED: (1.0, 2.0), REPETITION: (3.2, 0.9)}
# How much each site counts, against 1 for a simulated one: clean enrolments, then the other kinds.
_UNSHARED_WEIGHTS, _REAL_WEIGHT = (12, 3, 3, 2), 2.5


@dataclass(frozen=True)
class AllTrials:
    unshared: Trials
    pairs: Pairs
    sites: Sequence[Trials]


def upper_quantile(terms: Floats, scores: Floats, rate: float) -> np.ndarray:
    """Linear quantile regression by Newton steps on a smoothed loss; a linear program would take hours."""
    design = terms.astype(float)
    ridge = 1e-6 * np.eye(design.shape[1])
    weights = np.linalg.solve(design.T @ design / len(design) + ridge, design.T @ scores / len(design))
    weights[0] += np.quantile(scores - design @ weights, 1 - rate)
    width = 0.06 * scores.std()
    for _ in range(40):
        above = 0.5 + 0.5 * np.tanh((scores - design @ weights) / (2 * width))
        curvature = (design.T * (above * (1 - above) + rate * 0.05)) @ design / (width * len(design))
        weights += 0.6 * np.linalg.solve(curvature + ridge, design.T @ (above - rate) / len(design))
    return weights


def _fit_llr(terms: Floats, scores: Floats, is_same: np.ndarray) -> np.ndarray:
    """[2, terms]: slope and offset. Balancing the classes makes the log-odds a likelihood ratio."""
    regression = LogisticRegression(
        alpha=0.1, class_weight="balanced", fit_intercept=False, solver="newton-cholesky"
    )
    return np.asarray(
        regression.fit(np.hstack([terms * scores[:, None], terms], dtype=float), is_same).coef_.reshape(2, -1)
    )


def _sample(trials: Trials) -> tuple[Ints, Ints]:
    """The rows and columns of all the target trials, and of some of the impostor trials."""
    rows, columns = np.nonzero(
        trials.is_target | (np.random.default_rng(0).random(trials.raw.shape) < _IMPOSTOR_SHARE)
    )
    return rows, columns


def _terms(trials: Trials) -> Floats:
    """[tests, voiceprints, terms]."""
    return stream_terms(trials.test_quality)[:, None] * speaker_terms(trials.voiceprint_quality)


def _fit_fusion(trials: Trials) -> Floats:
    """The GMM's weight against the network's, as a linear function of the speech's quality."""
    rows, columns = _sample(trials)
    terms, none = fusion_terms(trials.test_quality)[rows], np.zeros(4, np.float32)
    network = fused(trials.raw, trials.cosines, trials.test_quality, none)[rows, columns, None]
    inputs = np.hstack(
        [terms * network, terms * trials.raw[rows, columns, None], _terms(trials)[rows, columns]], dtype=float
    )
    regression = LogisticRegression(
        alpha=0.1, class_weight="balanced", fit_intercept=False, solver="newton-cholesky"
    )
    of_network, of_gmm = regression.fit(inputs, trials.is_target[rows, columns]).coef_[0, :8].reshape(2, 4)
    weights = _GMM_SHARE * (terms @ of_gmm / np.maximum(terms @ of_network, 0.05)).clip(0, 1)
    return np.asarray(np.linalg.lstsq(terms, weights)[0], np.float32)


def _cue_limits(clean: Trials) -> Floats:
    """Two of the cues are scores, whose scale is each recogniser's own."""
    limits = np.stack([np.zeros((CUES, 2), np.float32), np.ones((CUES, 2), np.float32)])
    for cue, (origin, unit) in _CUE_SCALES.items():
        for band in (0, 1):
            values = clean.cues[cue, is_wide(clean.test_quality) == band]
            if (values := values[np.isfinite(values)]).size:
                limits[:, cue, band] = (
                    values.mean() + origin * values.std(),
                    unit * values.std() + 1e-3,
                )
    return limits


def fit_calibration(all_trials: AllTrials, speakers: Ints, kind: Kind = "gmm") -> Calibration:
    """From the trials among these dev speakers, and those of speakers from outside the dev set."""
    unshared, sites = all_trials.unshared.among(speakers), [each.among(speakers) for each in all_trials.sites]
    pairs: Sequence[np.ndarray] = all_trials.pairs
    is_usable = np.isin(all_trials.pairs.speakers, speakers).all(1) & (
        (kind == "gmm") | np.isfinite(all_trials.pairs.cosines)
    )
    similarity, cosines, quality, pair_speakers = (each[is_usable] for each in pairs)
    fusion = _fit_fusion(unshared) if kind == "fused" else np.zeros(4, np.float32)
    if kind != "gmm":
        unshared, *sites = (
            replace(each, raw=fused(each.raw, each.cosines, each.test_quality, fusion))
            for each in (unshared, *sites)
        )
        similarity = fused(similarity, cosines, quality[:, 1], fusion)

    terms, is_impostor, (rows, columns) = _terms(unshared), ~unshared.is_target, _sample(unshared)
    anchors = np.array(
        [upper_quantile(terms[is_impostor], unshared.raw[is_impostor], rate) for rate in ANCHOR_RATES],
        np.float32,
    )
    llr = _fit_llr(terms[rows, columns], unshared.raw[rows, columns], ~is_impostor[rows, columns])
    change = _fit_llr(
        pair_terms(quality[:, 0], quality[:, 1]), similarity, pair_speakers[:, 0] == pair_speakers[:, 1]
    )

    every_test, kinds = np.ones(len(unshared.raw), bool), np.arange(unshared.raw.shape[1]) % ENROLMENT_KINDS
    weighted = [
        (unshared.take(every_test, kinds == at), float(weight)) for at, weight in enumerate(_UNSHARED_WEIGHTS)
    ]
    weighted += [(each, _REAL_WEIGHT if (each.test_speakers < 0).any() else 1) for each in sites]
    limits = _cue_limits(weighted[0][0])
    cue_weights, normalisation = fit_normalisation(
        weighted, anchors, limits, 1 if kind == "gmm" else _REAL_SHARE
    )
    if kind == "gmm":
        normalisation = normalisation._replace(unproven=_UNPROVEN)
    trial = np.vstack([anchors, llr], dtype=np.float32)
    return Calibration(trial, change.astype(np.float32), limits, cue_weights, normalisation, fusion)
