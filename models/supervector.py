"""One band's back end for `adapted`: from statistics to a supervector, and how to compare two."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..dsp.types import Floats

SPREAD_WEIGHT = 0.35  # of the features' covariance, against the adapted means
_NEAREST_SPEAKERS = 100


def unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.sqrt(np.vecdot(vectors, vectors) + 1e-20)[..., None])


def supervectors(sums: Floats, spread: Floats, whitening: Floats) -> Floats:
    """[rows, Gaussians × dims + spread]: each Gaussian's mean adapted to the speech, then the spread.

    `sums` is [rows, Gaussians, 1 + dims or more]: occupancy, then the sum of features. `whitening` is
    [Gaussians, 1 + dims, dims], and its first row takes off the background model's mean.
    """
    gaussians, inputs, dims = whitening.shape
    vectors = np.empty((len(sums), gaussians * dims + spread.shape[1]), np.float32)
    shifts = vectors[:, : gaussians * dims].reshape(len(sums), gaussians, dims)
    np.matmul(sums[..., :inputs].swapaxes(0, 1), whitening, out=shifts.swapaxes(0, 1))
    occupancy = sums[..., 0]
    scale = (occupancy + occupancy.mean(1, keepdims=True)) ** -0.5
    # Evening out the Gaussians keeps one odd sound from outvoting the rest.
    lengths = np.sqrt(np.vecdot(shifts, shifts)) * scale
    evening = (lengths + 0.5 * lengths.mean(1, keepdims=True) + 1e-20) ** -0.5
    shifts *= (scale * evening / np.linalg.norm(lengths * evening + 1e-20, axis=1, keepdims=True))[..., None]
    vectors[:, gaussians * dims :] = SPREAD_WEIGHT * unit(spread)
    return vectors


@dataclass(frozen=True)
class Space:
    """Vectors are compared by a·b - (a·N)(b·N), which discounts the nuisance directions N."""

    whitening: Floats
    centre: Floats  # [width]
    nuisance: Floats  # [directions, width]: how one speaker's vectors differ between scenes
    cohort_axes: Floats  # [axes, width]: the main ways in which the cohort's speakers differ
    cohort_speakers: Floats  # [axes, speakers]: their voiceprints on those axes
    cohort_variance: Floats  # the variance of scores that the axes leave out
    cohort_clips: np.ndarray  # [clips, width], as small integers
    cohort_lengths: Floats  # [clips]

    @cached_property
    def _projection(self) -> Floats:
        return np.vstack([self.nuisance, self.cohort_axes])

    def vectors(self, sums: Floats, spread: Floats) -> Floats:
        vectors = supervectors(sums, spread, self.whitening)
        vectors -= self.centre
        return vectors

    def voiceprint(self, vector: Floats) -> Floats:
        """The row and the offset that turn a unit vector into the speaker's half of its score."""
        discounted = vector - self.nuisance @ vector @ self.nuisance
        discounted /= np.sqrt(discounted @ vector)
        impostors = np.sort(self.cohort_clips @ discounted / self.cohort_lengths)[
            len(self.cohort_lengths) // 2 :
        ]
        return np.concatenate([[impostors.mean(), impostors.std()], discounted], dtype=np.float32)

    def score(self, vectors: Floats, voiceprints: Floats, pairs: np.ndarray) -> tuple[Floats, Floats]:
        """Cosines, standardised against the cohort from both sides; and the likeness of pairs of rows."""
        projected = vectors @ self._projection.T
        nuisance, axes = np.split(projected, [len(self.nuisance)], 1)
        lengths = np.sqrt(np.vecdot(vectors, vectors) - np.vecdot(nuisance, nuisance))[:, None]
        cohort = np.sort(axes / lengths @ self.cohort_speakers)[:, -_NEAREST_SPEAKERS:]
        mean, spread = (
            cohort.mean(1, keepdims=True),
            np.sqrt(cohort.var(1, keepdims=True) + self.cohort_variance),
        )
        cosines = vectors @ voiceprints[:, 2:].T / lengths
        scores = ((cosines - mean) / spread + (cosines - voiceprints[:, 0]) / voiceprints[:, 1]) / 2
        products = np.array(
            [vectors[a] @ vectors[b] - nuisance[a] @ nuisance[b] for a, b in pairs], np.float32
        )
        likeness = (products / lengths[pairs, 0].prod(1) - mean[pairs, 0].mean(1)) / spread[pairs, 0].mean(1)
        return scores, likeness
