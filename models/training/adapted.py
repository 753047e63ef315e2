"""Trains the back ends of `adapted`: whitening, nuisance directions and the cohort, for each band."""

import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np
from sklearn.utils.extmath import randomized_svd

from ...dsp.chunks import Chunks
from ...dsp.clips import speech_chunks
from ...dsp.degrade import Random, at_speed
from ...dsp.gate import Gate
from ...dsp.network import Network
from ...dsp.types import WIDE_RATE, Floats
from ..recognisers.adapted.statistics import DELTA_DIMS, NARROW_DIMS, WIDE_DIMS, Extractor, align
from ..recognisers.adapted.supervector import AMBIENCE, Space, unit
from ..recognisers.interface import Arrays
from .augmentation import Augmenter

_TAKES = 4
_NUISANCE_DIRECTIONS = 112
_COHORT_AXES = 16
_COHORT_CLIPS = 600


@dataclass(frozen=True)
class Takes:
    """One voice through several random channels, saying different things."""

    narrow: list[Chunks]
    wide: list[Chunks]


def record_takes(
    voice: Floats, speed: float, augmenter: Augmenter, gate: Gate, random: Random
) -> Takes | None:
    samples = at_speed(voice, speed)
    length = min(len(samples) // 2, 10 * WIDE_RATE)

    def take(index: int, *, by_phone: bool) -> Chunks:
        slack = random.integers(len(samples) // 2 - length + 1)
        part = samples[index % 2 * (len(samples) // 2) + slack :][:length]
        heard = (
            (part, WIDE_RATE)
            if index == 0 and not by_phone
            else augmenter.hear(part, random, by_phone=by_phone)
        )
        return speech_chunks(*heard, gate)

    takes = Takes(
        *([take(index, by_phone=by_phone) for index in range(_TAKES)] for by_phone in (True, False))
    )
    return takes if min(each.weights.sum() for each in takes.narrow + takes.wide) >= 100 else None


def _inverse_root(covariance: np.ndarray, ridge: float) -> np.ndarray:
    scale = np.diag(covariance) ** -0.5
    values, vectors = np.linalg.eigh(covariance * scale * scale[:, None])
    return np.asarray(scale[:, None] * (vectors / np.sqrt(values + ridge)) @ vectors.T)


def _gaussians(takes: Sequence[Chunks], arrays: Arrays, dims: int) -> tuple[Floats, Floats, Floats]:
    """Each Gaussian's mean and whitening, and the whitening of what the means leave unexplained."""
    network = Network.from_arrays(arrays, "enhancer")
    sampled = (
        [array[each.weights > 0][::3].copy() for array in align(each, network, arrays["prior"])]
        for each in takes
    )
    features, posteriors = (np.concatenate(parts) for parts in zip(*sampled, strict=True))
    features = features[:, 1 : 1 + dims]
    means = posteriors.T @ features / posteriors.sum(0)[:, None]
    overall = np.cov(features.T)
    whitenings = []
    for mean, shares in zip(means, posteriors.T, strict=True):
        near = shares > 0.01
        offsets = features[near] - mean
        covariance = ((offsets * shares[near, None]).T @ offsets + overall) / (shares[near].sum() + 1)
        root = _inverse_root(covariance, 0.05)
        root[:, DELTA_DIMS[dims > DELTA_DIMS]] *= 1.2  # errors in differences cancel from frame to frame
        whitenings.append(np.vstack([-mean @ root, root]))
    unexplained = _inverse_root(np.cov((features - posteriors @ means).T), 0.05)
    return means, np.array(whitenings, np.float32), unexplained.astype(np.float32)


def _space(
    voices: Sequence[list[Chunks]], in_cohort: np.ndarray, extractor: Extractor, whitening: Floats
) -> Space:
    statistics = (np.array([extractor(each).sum(0) for each in takes]) for takes in voices)
    # [voices, takes, width]
    vectors = np.array([extractor.supervectors(each, whitening) for each in statistics])
    centre = vectors[in_cohort].mean((0, 1))
    vectors -= centre
    speakers = vectors.mean(1)
    differences = (vectors - speakers[:, None]).reshape(-1, len(centre))
    _, sizes, directions = randomized_svd(
        differences, min(_NUISANCE_DIRECTIONS, len(voices)), n_iter=4, random_state=0
    )
    # Each direction is shrunk to a little below the weakest of them, rather than removed.
    nuisance = directions * np.sqrt(1 - (0.8 * sizes[-1] / sizes) ** 2)[:, None]

    def compensated(rows: Floats) -> Floats:
        return np.asarray(rows - rows @ nuisance.T @ nuisance)

    speakers = speakers[in_cohort]
    voiceprints = compensated(speakers) / np.sqrt(np.vecdot(compensated(speakers), speakers))[:, None]
    _, _, axes = randomized_svd(voiceprints, min(_COHORT_AXES, len(speakers) // 2), random_state=0)
    clips = vectors[in_cohort].reshape(-1, len(centre))
    chosen = np.random.default_rng(0).permutation(len(clips))[:_COHORT_CLIPS]
    # Three bits a number lose next to nothing, and keep the model small.
    coarse = np.rint(unit(clips[chosen]) * np.sqrt(len(centre)) * 1.5).clip(-127, 127)
    lengths = np.sqrt(np.vecdot(compensated(coarse), coarse))
    unexplained = coarse / lengths[:, None] @ (voiceprints - voiceprints @ axes.T @ axes).T
    strangers = chosen[:, None] // _TAKES != np.arange(len(speakers))
    variance = (1.48 * np.median(np.abs(unexplained[strangers]))) ** 2  # robust: a speed copy is no stranger
    return Space(
        whitening,
        centre,
        nuisance,
        axes,
        axes @ voiceprints.T,
        np.array([variance], np.float32),
        np.frombuffer(zlib.compress(coarse.astype(np.int8).tobytes()), np.uint8),
        lengths,
        np.zeros((1 + len(nuisance), AMBIENCE), np.float32),  # `fit_ambience` needs the rest first
    )


def fit_back_ends(voices: Sequence[Takes], in_cohort: np.ndarray, arrays: Arrays) -> Arrays:
    """What `Adapted` needs besides the enhancer and the prior, which are in `arrays`."""
    narrow, wide = [each.narrow for each in voices], [each.wide for each in voices]
    means, narrow_whitening, whitening = _gaussians(
        [take for takes in narrow for take in takes[:2]], arrays, NARROW_DIMS
    )
    _, wide_whitening, _ = _gaussians([take for takes in wide for take in takes[:2]], arrays, WIDE_DIMS)
    fitted = {"means": means, "whitening": whitening}
    extractor = Extractor(arrays | fitted)
    for band, takes, band_whitening in (("narrow", narrow, narrow_whitening), ("wide", wide, wide_whitening)):
        space = _space(takes, in_cohort, extractor, band_whitening)
        fitted |= {f"{band}.{name}": array for name, array in asdict(space).items()}
    return fitted
