"""The reduced multiconditional GMM of D'Almeida, Nascimento, Berger and da Silva."""

import zlib
from collections.abc import Sequence
from functools import cache

import numpy as np
import soxr

from ...config.settings import CLEAN_DB, DEFAULT_CONDITIONS_DB, Settings
from ...dsp import degrade
from ...dsp.audio.files import Recording, expand_folders, read_recording
from ...dsp.cepstrum import cepstral_basis
from ...dsp.chunks import Chunks
from ...dsp.clips import speech_chunks
from ...dsp.gate import Gate
from ...dsp.spectrum import NARROW_BANDS
from ...dsp.types import CHUNK_FRAMES, Floats, Ints
from .adapted.supervector import unit
from .gaussians import expand, fit_mixture, softmax
from .interface import Arrays, Probe, Recogniser, Voiceprints, voiceprint_layout
from .quality import FRAMES, QUALITY, quality

# As in the paper.
GAUSSIANS = 16
CEPSTRA = 12

# Only bands that a telephone passes, so that one model serves 8 and 16 kHz alike.
TELEPHONE_BANDS = range(3, NARROW_BANDS - 1)
_PRIOR_FRAMES = 25  # the weight of the trained mean, from which the running mean starts
_SLAB = 1 << 17  # densities computed at once: few enough to stay in the cache
_UNHEARD = -5.0  # the LLR of a frame for someone who was enrolled after it; low enough to abstain


@cache
def _basis(bands: range) -> Floats:
    return cepstral_basis(len(bands), CEPSTRA + 1)[:, 1:] / np.float32(4)


def features(chunks: Chunks, prior: Floats, bands: range = TELEPHONE_BANDS) -> Floats:
    """[chunks × CHUNK_FRAMES, CEPSTRA]: MFCC less the running mean, which starts from `prior`."""
    doubt = _PRIOR_FRAMES / (_PRIOR_FRAMES + chunks.mean_frames[:, None])
    mean, used = chunks.means + (prior - chunks.means) * doubt, slice(bands.start, bands.stop)
    return np.asarray(
        (chunks.centre[..., used] - mean[:, None, used]).reshape(-1, len(bands)) @ _basis(bands)
    )


def speech_features(chunks: Chunks, prior: Floats, bands: range = TELEPHONE_BANDS) -> Floats:
    return features(chunks, prior, bands)[chunks.weights.ravel() > 0]


def in_condition(
    clip: Recording, snr_db: float, random: degrade.Random, noises: Sequence[Recording] = ()
) -> Floats:
    """With white noise, or with pieces of each of `noises` in turn."""
    if snr_db >= CLEAN_DB:
        return clip.samples
    length = len(clip.samples)
    pieces = [
        degrade.looped(soxr.resample(noise.samples, noise.rate, clip.rate), length // len(noises) + 1, random)
        for noise in noises
    ] or [degrade.white_noise(length, random)]
    noise = np.concatenate([piece / (piece.std() + 1e-10) for piece in pieces])[:length]
    return degrade.add_noise(clip.samples, clip.rate, noise, snr_db)


def fit_speaker(conditions: Sequence[Floats], *, pooled: bool) -> Floats:
    """A `density_matrix` with GAUSSIANS for each condition's features, in either formulation."""
    # Noise can drown a poor recording; the least noisy speech then stands in for that condition.
    heard = [each if len(each) > 4 * GAUSSIANS else max(conditions, key=len) for each in conditions]
    if pooled:
        return fit_mixture(np.concatenate(heard), GAUSSIANS * len(heard), 30, 0.02)
    mixture = np.hstack([fit_mixture(each, GAUSSIANS, 30, 0.02) for each in heard])
    mixture[-1] -= np.log(len(heard))  # equal priors on the conditions, applied once
    return mixture


class Mixtures:
    """Many GMMs of one size, scored as one matrix product."""

    def __init__(self, matrices: Floats) -> None:
        """[mixtures, 2 × CEPSTRA + 1, components]."""
        self.count, inputs, self._components = matrices.shape
        # Mixtures vary fastest, so that the sum over components adds whole rows. The last row
        # subtracts the background's log-likelihood, which keeps `exp` in range without a maximum.
        columns = matrices.transpose(1, 2, 0).reshape(inputs, self._components * self.count)
        self._matrix = np.vstack([columns, -np.ones(columns.shape[1])], dtype=np.float32)

    def likelihoods(self, expanded: Floats, background: Floats) -> Floats:
        """[frames, mixtures]: each frame's likelihood, over exp(`background`) [frames]."""
        inputs = np.column_stack([expanded, background])
        found = np.empty((len(inputs), self.count), np.float32)
        step = max(CHUNK_FRAMES, _SLAB // max(1, self._matrix.shape[1]))
        for start in range(0, len(inputs), step):
            densities = inputs[start : start + step] @ self._matrix
            np.exp(densities.clip(-70, 70, out=densities), out=densities)
            by_mixture = densities.reshape(len(densities), self._components, self.count)
            by_mixture.sum(1, out=found[start : start + step])
        return found


class _Probe(Probe):
    def __init__(self, statistics: Floats, totals_start: int) -> None:
        self._profiles = statistics[:, QUALITY:totals_start]
        self._means = statistics[:, totals_start:] / statistics[:, :1]

    def scores(self, rows: Ints, columns: Ints) -> Floats:
        return self._means[rows[:, None], columns]

    def similarity(self, pairs: Ints) -> Floats:
        return np.asarray(10 * np.vecdot(*unit(self._profiles[pairs.T])))


class Multicondition(Recogniser):
    """A row of statistics holds the quality, a profile of the voice, and each speaker's LLR."""

    def __init__(self, gate: Gate, arrays: Arrays, settings: Settings) -> None:
        self.gate, self.prior, self._background = gate, arrays["prior"], arrays["background"]
        self._conditions_db, self._pooled = settings.conditions_db, settings.conditions_pooled
        noise = settings.conditions_noise
        self._noises = [read_recording(path) for path in expand_folders([noise] if noise else [])]
        if self._noises or self._pooled or self._conditions_db != DEFAULT_CONDITIONS_DB:
            checksums = [zlib.crc32(each.samples.tobytes()) for each in self._noises]
            self.variant = repr((self._conditions_db, self._pooled, checksums))
        self._totals_start = QUALITY + self._background.shape[1] * CEPSTRA
        shape = (len(self._background), GAUSSIANS * len(self._conditions_db))
        self.voiceprint = voiceprint_layout(("mixture", "<f4", shape))
        self.load(np.empty(0, self.voiceprint))

    def enrol(self, clips: Sequence[Recording]) -> Voiceprints:
        random = np.random.default_rng(0)

        def heard(clip: Recording, snr_db: float) -> Floats:
            samples = in_condition(clip, snr_db, random, self._noises)
            return speech_features(speech_chunks(samples, clip.rate, self.gate), self.prior)

        conditions = [
            np.concatenate([heard(clip, snr_db) for clip in clips]) for snr_db in self._conditions_db
        ]
        if max(map(len, conditions)) <= 4 * GAUSSIANS:
            conditions[0] = np.concatenate([heard(clip, CLEAN_DB) for clip in clips])
        sums = sum(quality(speech_chunks(clip.samples, clip.rate, self.gate)).sum(0) for clip in clips)
        return np.array((sums, fit_speaker(conditions, pooled=self._pooled)), self.voiceprint)

    def load(self, voiceprints: Voiceprints) -> None:
        self._bank = Mixtures(voiceprints["mixture"])

    def statistics(self, chunks: Chunks) -> Floats:
        count, cepstra = len(chunks.weights), features(chunks, self.prior)
        expanded = expand(cepstra)
        densities = expanded @ self._background
        posteriors = softmax(densities)
        llrs = np.log(self._bank.likelihoods(expanded, densities.max(1) - np.log(posteriors.max(1))))
        weighted = posteriors.reshape(count, CHUNK_FRAMES, densities.shape[1]).mT * chunks.weights[:, None]
        # The profile is the gradient of the background's log-likelihood in its means.
        pull, precision = self._background[:CEPSTRA].T, -2 * self._background[CEPSTRA:-1].T
        sums = weighted @ cepstra.reshape(count, CHUNK_FRAMES, CEPSTRA)
        profile = (sums * precision - weighted.sum(2, keepdims=True) * pull) / np.sqrt(precision)
        totals = (chunks.weights[:, None] @ llrs.reshape(count, CHUNK_FRAMES, self._bank.count))[:, 0]
        return np.hstack([quality(chunks), profile.reshape(count, pull.size), totals])

    def probe(self, statistics: Floats) -> Probe:
        return _Probe(statistics, self._totals_start)

    def carry_over(self, statistics: Floats, former_columns: Ints) -> Floats:
        totals = np.append(statistics[self._totals_start :], _UNHEARD * statistics[FRAMES])
        return np.concatenate([statistics[: self._totals_start], totals[former_columns]], dtype=np.float32)
