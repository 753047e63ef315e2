"""Second-moment matrices of LPC cepstra, and the arithmetic-harmonic sphericity between them."""

from dataclasses import dataclass

import numpy as np

from ...config.features import canonical_features
from ...dsp import lpc
from ...dsp.chunks import Chunks
from ...dsp.spectrum import COLUMNS
from ...dsp.types import CHUNK_FRAMES, Floats

SIDE = 1 + lpc.ORDER
COHORT_SIZE = 5

_NUMBERS = np.arange(1, lpc.ORDER + 1)
_WEIGHTINGS = {
    "lw": _NUMBERS,
    "bpl": 1 + lpc.ORDER / 2 * np.sin(np.pi * _NUMBERS / lpc.ORDER),
    "pf": 1 - 0.9**_NUMBERS,
}


def moments(chunks: Chunks, *, acw: bool) -> Floats:
    """[chunks, SIDE, SIDE]: the sums of [1, c] [1, c]ᵀ, which add up as a stream goes on."""
    rows = np.ones((len(chunks.weights), CHUNK_FRAMES, lpc.WINDOWS, SIDE), np.float32)
    rows[..., 1:] = lpc.cepstra(chunks.centre[..., COLUMNS:], acw=acw)
    rows *= chunks.weights[..., None, None]
    windows = rows.reshape(len(rows), CHUNK_FRAMES * lpc.WINDOWS, SIDE)
    return windows.mT @ windows


@dataclass(frozen=True)
class Parameterisation:
    """All steps but ACW act on the accumulated moments, so a stream's mean and variance are exact."""

    name: str

    def has(self, step: str) -> bool:
        return step in canonical_features(self.name).split("+")

    def matrices(self, sums: Floats) -> np.ndarray:
        """[..., SIDE, SIDE] to [..., dims, dims]. Without CMS they are uncentred."""
        mean = sums.astype(float) / np.maximum(sums[..., :1, :1], 1)
        matrices = mean[..., 1:, 1:] + 1e-9 * np.eye(lpc.ORDER)
        if self.has("cms"):
            matrices -= mean[..., 1:, :1] * mean[..., :1, 1:]
        scale = np.prod([np.ones(lpc.ORDER), *(w for step, w in _WEIGHTINGS.items() if self.has(step))], 0)
        if self.has("sigma"):
            variance = mean.diagonal(0, -2, -1)[..., 1:] - mean[..., 0, 1:] ** 2
            scale = np.maximum(variance, 1e-9) ** -0.5
        first = 2 if self.has("lpcc3") else 0
        return np.asarray(matrices * scale[..., None] * scale[..., None, :])[..., first:, first:]


def with_inverses(matrices: np.ndarray) -> np.ndarray:
    """[..., dims, dims] to [..., 2, dims²], as `sphericity` takes them."""
    both = np.stack([matrices, np.linalg.inv(matrices)], -3)
    return both.reshape(*both.shape[:-2], matrices.shape[-1] ** 2)


def sphericity(tests: np.ndarray, models: np.ndarray) -> np.ndarray:
    """[tests, models]: log(tr(Ct Cj⁻¹) tr(Cj Ct⁻¹)) - 2 log P, which is 0 for proportional matrices."""
    traces = (tests[:, 0] @ models[:, 1].T) * (tests[:, 1] @ models[:, 0].T)
    return np.asarray(np.log(np.maximum(traces / tests.shape[2], 1)))


def likelihood(distances: np.ndarray) -> np.ndarray:
    return np.asarray(np.exp(-2 * distances))


def nearest(tests: np.ndarray, cohort: np.ndarray, count: int = COHORT_SIZE) -> np.ndarray:
    """[tests, count] indices into the cohort."""
    return sphericity(tests, cohort).argsort(1)[:, :count]


def closest_rival(tests: np.ndarray, cohort: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """[tests, speakers]: the least distance to each speaker's `chosen` [speakers, count] of the cohort."""
    return np.asarray(sphericity(tests, cohort)[:, chosen].min(2))
