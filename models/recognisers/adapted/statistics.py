"""The sufficient statistics of `adapted`: each chunk's features, summed by the Gaussian they belong to."""

import numpy as np

from ....dsp.chunks import Chunks
from ....dsp.network import Network
from ....dsp.types import Floats
from ..interface import Arrays
from ..quality import QUALITY, quality
from . import enhancer
from .supervector import Space, supervectors

_CEPSTRA = 17
_DELTA_DELTAS = 12
_SHARPNESS = 1.3  # the enhancer learned softened posteriors, and this nearly undoes that
_MOST_LOGIT = 30  # keeps overflow and slow denormals out
# A frame's features: a 1 that counts it, those of the telephone band, then those of the band above.
NARROW_DIMS = 2 * _CEPSTRA + _DELTA_DELTAS + 2
WIDE_DIMS = NARROW_DIMS + 2 * enhancer.HIGH_CEPSTRA
DELTA_DIMS = np.r_[_CEPSTRA + 2 : NARROW_DIMS, NARROW_DIMS + enhancer.HIGH_CEPSTRA : WIDE_DIMS]
_UPPER = np.ravel_multi_index(np.triu_indices(NARROW_DIMS, 1), (NARROW_DIMS, NARROW_DIMS))
_SUMS_START = QUALITY + len(_UPPER)


def align(chunks: Chunks, network: Network, prior: Floats) -> tuple[Floats, Floats]:
    """Features [chunks, CHUNK_FRAMES, 1 + WIDE_DIMS], and posteriors [chunks, CHUNK_FRAMES, Gaussians]."""
    clean, logits = enhancer.enhance(chunks, network, prior)
    middle, delta = clean[:, 1:-1], clean[:, 2:] - clean[:, :-2]
    delta_delta = (
        clean[:, 2:, :_DELTA_DELTAS] + clean[:, :-2, :_DELTA_DELTAS] - 2 * middle[..., :_DELTA_DELTAS]
    )
    narrow = [middle[..., :_CEPSTRA], middle[..., enhancer.SOURCE], delta[..., :_CEPSTRA], delta_delta]
    features = np.concatenate(
        [chunks.weights[..., None], *narrow, middle[..., enhancer.HIGH], delta[..., enhancer.HIGH]], 2
    )
    # A softmax. The largest logit is always near zero, so it need not be found and taken off.
    posteriors = logits[:, 1:-1] * np.float32(_SHARPNESS)
    np.exp(posteriors.clip(-_MOST_LOGIT, _MOST_LOGIT, out=posteriors), out=posteriors)
    totals = posteriors.reshape(-1, logits.shape[2]) @ np.ones(logits.shape[2], np.float32)
    posteriors *= (chunks.weights / totals.reshape(chunks.weights.shape))[..., None]
    return features, posteriors


class Extractor:
    """A row holds the quality, the features' covariance about their means, and each Gaussian's sums.

    The sums of the band above the telephone's come last, so that a call need not hold them.
    """

    def __init__(self, arrays: Arrays) -> None:
        self.network, self._prior = Network.from_arrays(arrays, "enhancer"), arrays["prior"]
        self._means, self._whitening = arrays["means"], arrays["whitening"]
        self.narrow_width = _SUMS_START + len(self._means) * (1 + NARROW_DIMS)

    def __call__(self, chunks: Chunks) -> Floats:
        features, posteriors = align(chunks, self.network, self._prior)
        width = _SUMS_START + len(self._means) * (1 + WIDE_DIMS)
        statistics = np.empty((len(features), width), np.float32)
        covariance, narrow, high = self._split(statistics)
        statistics[:, :QUALITY] = quality(chunks)
        np.matmul(posteriors.mT, features[..., : 1 + NARROW_DIMS], out=narrow)
        high[:] = 0
        if chunks.is_wide.any():
            np.matmul(
                posteriors.mT, features[..., 1 + NARROW_DIMS :] * chunks.is_wide[:, None, None], out=high
            )
        residuals = features.reshape(-1, features.shape[2])[:, 1 : 1 + NARROW_DIMS] - (
            posteriors.reshape(-1, len(self._means)) @ self._means
        )
        residuals = (residuals @ self._whitening).reshape(*chunks.weights.shape, NARROW_DIMS)
        weighted = residuals * (chunks.weights / (np.vecdot(residuals, residuals) + 1e-9))[..., None]
        covariance[:] = (weighted.mT @ residuals).reshape(len(features), NARROW_DIMS**2).take(_UPPER, 1)
        return statistics

    def _split(self, statistics: Floats) -> tuple[Floats, Floats, Floats]:
        """Views of the covariance, and of both bands' sums as [rows, Gaussians, features]."""
        narrow, high = (
            part.reshape(len(part), len(self._means), part.shape[1] // len(self._means))
            for part in (statistics[:, _SUMS_START : self.narrow_width], statistics[:, self.narrow_width :])
        )
        return statistics[:, QUALITY:_SUMS_START], narrow, high

    def occupancy(self, statistics: Floats) -> Floats:
        """[rows, Gaussians]: each Gaussian's share of the speech."""
        counts = self._split(statistics)[1][..., 0]
        return np.asarray(counts / (counts.sum(1, keepdims=True) + 1e-9))

    def supervectors(self, statistics: Floats, whitening: Floats) -> Floats:
        """In the band that `whitening` is for."""
        covariance, narrow, high = self._split(statistics)
        is_narrow = whitening.shape[2] == NARROW_DIMS
        return supervectors(narrow if is_narrow else np.concatenate([narrow, high], 2), covariance, whitening)

    def vectors(self, statistics: Floats, space: Space) -> Floats:
        vectors = self.supervectors(statistics, space.whitening)
        vectors -= space.centre
        return vectors
