"""The default recogniser: a background GMM's means, adapted to each speaker and to each stream.

A frame only adds to its stream's statistics, so its cost does not grow with the bank.
"""

from collections.abc import Sequence

import numpy as np

from ..dsp import degrade
from ..dsp.chunks import Chunks
from ..dsp.files import Recording
from ..dsp.gate import Gate
from ..dsp.network import Network
from ..dsp.types import CHUNK_FRAMES, NARROW_RATE, Floats, Ints
from . import enhancer
from .gaussians import softmax
from .recogniser import FRAMES, QUALITY, Arrays, is_wide, quality
from .supervector import Space

_CEPSTRA = 17
_CURVATURES = 12
# A frame's features: a 1 that counts it, those of the telephone band, then those of the band above.
NARROW_DIMS = 2 * _CEPSTRA + _CURVATURES + 2
WIDE_DIMS = NARROW_DIMS + 2 * enhancer.HIGH_CEPSTRA
DIFFERENCES = np.r_[_CEPSTRA + 2 : NARROW_DIMS, NARROW_DIMS + enhancer.HIGH_CEPSTRA : WIDE_DIMS]
_UPPER = np.ravel_multi_index(np.triu_indices(NARROW_DIMS, 1), (NARROW_DIMS, NARROW_DIMS))

# The reduced conditions in which a speaker is enrolled for the telephone: added SNR in dB, and weight.
_LINE_CONDITIONS = ((None, 1.0), (20, 0.2), (10, 0.2))


def within(arrays: Arrays, prefix: str) -> Arrays:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def align(chunks: Chunks, network: Network, prior: Floats) -> tuple[Floats, Floats]:
    """Features [chunks, CHUNK_FRAMES, 1 + WIDE_DIMS], and posteriors [chunks, CHUNK_FRAMES, Gaussians]."""
    inputs = enhancer.network_inputs(*enhancer.observe(chunks, prior))
    outputs = network(inputs)
    shape = (len(chunks.weights), CHUNK_FRAMES + 2)
    clean = (outputs[:, : enhancer.DESCRIPTION] + inputs[:, enhancer.MIDDLE]).reshape(
        *shape, enhancer.DESCRIPTION
    )
    middle, slope = clean[:, 1:-1], clean[:, 2:] - clean[:, :-2]
    curvature = clean[:, 2:, :_CURVATURES] + clean[:, :-2, :_CURVATURES] - 2 * middle[..., :_CURVATURES]
    narrow = [middle[..., :_CEPSTRA], middle[..., enhancer.SOURCE], slope[..., :_CEPSTRA], curvature]
    features = np.concatenate(
        [chunks.weights[..., None], *narrow, middle[..., enhancer.HIGH], slope[..., enhancer.HIGH]], 2
    )
    posteriors = softmax(outputs.reshape(*shape, outputs.shape[1])[:, 1:-1, enhancer.DESCRIPTION :])
    posteriors *= chunks.weights[..., None]
    return features, posteriors


class Statistics:
    """Evidence is the quality, each Gaussian's sum of features, then their spread about its mean."""

    def __init__(self, arrays: Arrays) -> None:
        self._network, self._prior = Network.from_arrays(arrays, "enhancer"), arrays["prior"]
        self._means, self._whitening = arrays["means"], arrays["whitening"]

    def __call__(self, chunks: Chunks) -> Floats:
        features, posteriors = align(chunks, self._network, self._prior)
        evidence = np.empty(
            (len(features), QUALITY + len(self._means) * (1 + WIDE_DIMS) + len(_UPPER)), np.float32
        )
        sums, spread = self.split(evidence)
        evidence[:, :QUALITY] = quality(chunks)
        np.matmul(posteriors.mT, features, out=sums)
        expected = posteriors.reshape(-1, len(self._means)) @ self._means
        residuals = (features.reshape(-1, 1 + WIDE_DIMS)[:, 1 : 1 + NARROW_DIMS] - expected) @ self._whitening
        residuals = residuals.reshape(len(features), CHUNK_FRAMES, NARROW_DIMS)
        weighted = residuals * (chunks.weights / (np.vecdot(residuals, residuals) + 1e-9))[..., None]
        spread[:] = (weighted.mT @ residuals).reshape(len(features), NARROW_DIMS**2).take(_UPPER, 1)
        return evidence

    def split(self, evidence: Floats) -> tuple[Floats, Floats]:
        """Views of the sums [rows, Gaussians, 1 + WIDE_DIMS], and of the spread."""
        sums = evidence[:, QUALITY : -len(_UPPER)].reshape(len(evidence), len(self._means), 1 + WIDE_DIMS)
        return sums, evidence[:, -len(_UPPER) :]


class Adapted:
    """A voiceprint is the quality, then a part for the telephone band and a part for the wide band."""

    def __init__(self, gate: Gate, arrays: Arrays) -> None:
        self._gate, self._statistics = gate, Statistics(arrays)
        self._narrow, self._wide = (Space(**within(arrays, f"{band}.")) for band in ("narrow", "wide"))
        self.load([])

    def evidence(self, chunks: Chunks) -> Floats:
        return self._statistics(chunks)

    def _hear(self, samples: Floats, rate: int) -> Floats:
        return np.asarray(self.evidence(Chunks.of_clip(samples, rate, self._gate)).sum(0))

    def _by_phone(self, clip: Recording, snr_db: int | None, *, wide: bool) -> Floats:
        samples = clip.samples
        if snr_db is not None:
            noise = degrade.white_noise(len(samples), np.random.default_rng(snr_db))
            samples = degrade.add_noise(samples, clip.rate, noise, snr_db)
        return (
            self._hear(degrade.telephone(samples, clip.rate), NARROW_RATE)
            if wide
            else self._hear(samples, clip.rate)
        )

    def enrol(self, clips: Sequence[Recording]) -> Floats:
        heard = np.array([self._hear(clip.samples, clip.rate) for clip in clips])
        wide = is_wide(heard)
        lines = np.array(
            [
                sum(self._by_phone(clip, snr_db, wide=each) for clip, each in zip(clips, wide, strict=True))
                for snr_db, _ in _LINE_CONDITIONS
            ]
        )
        # Noise can drown a poor recording, and such a condition must then count for little.
        weights = np.array([weight for _, weight in _LINE_CONDITIONS], np.float32) * (lines[:, FRAMES] + 1e-3)
        narrow = weights @ self._narrow.vectors(*self._statistics.split(lines + 1e-9))
        # The quality is that of the wide clips alone when they are the most, so `is_wide` then holds.
        basis = heard[wide] if heard[wide, FRAMES].sum() >= heard[~wide, FRAMES].sum() else heard
        whole = basis.sum(0, keepdims=True)
        broad = self._wide.vectors(*self._statistics.split(whole))[0]
        return np.concatenate(
            [whole[0, :QUALITY], self._narrow.voiceprint(narrow), self._wide.voiceprint(broad)]
        )

    def load(self, voiceprints: Sequence[Floats]) -> None:
        split, widths = (
            QUALITY + 2 + len(self._narrow.centre),
            [2 + len(s.centre) for s in (self._narrow, self._wide)],
        )
        self._has_wide = np.array([is_wide(each) for each in voiceprints], bool)
        self._narrow_bank = np.array([each[QUALITY:split] for each in voiceprints], np.float32).reshape(
            -1, widths[0]
        )
        self._wide_bank = np.array([each[split:] for each in voiceprints], np.float32).reshape(-1, widths[1])

    def score(self, evidence: Floats, pairs: Ints) -> tuple[Floats, Floats]:
        """In the wide band where both stream and speaker have it, else in the telephone band."""
        scores = np.empty((len(evidence), len(self._has_wide)), np.float32)
        likeness = np.empty(len(pairs), np.float32)
        wide = is_wide(evidence)
        narrow = ~wide | ~self._has_wide.all()
        narrow[pairs[~wide[pairs].all(1)]] = True
        for space, bank, rows, columns in (
            (self._narrow, self._narrow_bank, narrow, np.ones_like(self._has_wide)),
            (self._wide, self._wide_bank, wide, self._has_wide),
        ):
            if rows.any():
                inside = rows[pairs].all(1)
                vectors = space.vectors(*self._statistics.split(evidence if rows.all() else evidence[rows]))
                found, likeness[inside] = space.score(vectors, bank, (rows.cumsum() - 1)[pairs[inside]])
                scores[rows] = np.where(columns, found, scores[rows])
        return scores, likeness
