"""The reduced multiconditional GMM of D'Almeida, Nascimento, Berger and da Silva."""

from collections.abc import Sequence

import numpy as np

from ..dsp import degrade
from ..dsp.cepstrum import cepstral_basis
from ..dsp.chunks import Chunks
from ..dsp.files import Recording
from ..dsp.gate import Gate
from ..dsp.spectrum import NARROW_BANDS
from ..dsp.types import CHUNK_FRAMES, Floats, Ints
from .gaussians import expand, fit_mixture, softmax
from .recogniser import QUALITY, Arrays, quality

CONDITIONS_DB = (None, 30, 20, 10)  # the paper's "60 dB" is the speech with no noise added
GAUSSIANS = 16
COMPONENTS = len(CONDITIONS_DB) * GAUSSIANS
CEPSTRA = 12

# Only bands that a telephone passes, so that one model serves 8 and 16 kHz alike.
_BANDS = slice(3, NARROW_BANDS - 1)
_BASIS = cepstral_basis(_BANDS.stop - _BANDS.start, CEPSTRA + 1)[:, 1:] / 4
_PRIOR_FRAMES = 25
_SLAB = 1 << 17  # densities computed at once: few enough to stay in the cache
_PROFILE = COMPONENTS * CEPSTRA


def features(chunks: Chunks, prior: Floats) -> Floats:
    """[chunks × CHUNK_FRAMES, CEPSTRA]: MFCC less the running mean, which starts from `prior`."""
    doubt = _PRIOR_FRAMES / (_PRIOR_FRAMES + chunks.mean_frames[:, None])
    mean = chunks.means + (prior - chunks.means) * doubt
    return np.asarray((chunks.centre[..., _BANDS] - mean[:, None, _BANDS]).reshape(-1, len(_BASIS)) @ _BASIS)


def in_condition(clip: Recording, snr_db: float | None, gate: Gate, random: degrade.Random) -> Chunks:
    noise = degrade.white_noise(len(clip.samples), random)
    samples = clip.samples if snr_db is None else degrade.add_noise(clip.samples, clip.rate, noise, snr_db)
    return Chunks.of_clip(samples, clip.rate, gate)


class Multicondition:
    """Evidence is the quality, a profile of the voice, then each speaker's log-likelihood ratio."""

    def __init__(self, gate: Gate, arrays: Arrays) -> None:
        self._gate, self._prior, self._background = gate, arrays["prior"], arrays["background"]
        self.load([])

    def enrol(self, clips: Sequence[Recording]) -> Floats:
        random = np.random.default_rng(0)
        conditions = [
            [in_condition(clip, snr_db, self._gate, random) for clip in clips] for snr_db in CONDITIONS_DB
        ]
        heard = [
            np.concatenate([features(each, self._prior)[each.weights.ravel() > 0] for each in chunks])
            for chunks in conditions
        ]
        # Noise can drown a poor recording; the speech as it came then stands in for that condition.
        mixture = np.hstack(
            [fit_mixture(x if len(x) > 4 * GAUSSIANS else heard[0], GAUSSIANS, 30, 0.02) for x in heard]
        )
        mixture[-1] -= np.log(len(CONDITIONS_DB))  # equal priors on the conditions, applied once
        return np.concatenate([sum(quality(each).sum(0) for each in conditions[0]), mixture.ravel()])

    def load(self, voiceprints: Sequence[Floats]) -> None:
        self._speakers = len(voiceprints)
        mixtures = np.reshape(
            [each[QUALITY:] for each in voiceprints], (self._speakers, *self._background.shape)
        )
        # Speakers vary fastest, so that the sum over components adds whole rows. The last row
        # subtracts the background's log-likelihood, which keeps `exp` in range without a maximum.
        columns = mixtures.transpose(1, 2, 0).reshape(len(self._background), COMPONENTS * self._speakers)
        self._bank = np.vstack([columns, -np.ones(columns.shape[1])], dtype=np.float32)

    def frame_ratios(self, expanded: Floats, background: Floats) -> Floats:
        """[frames, speakers]: each frame's log-likelihood, less `background` [frames]."""
        inputs = np.column_stack([expanded, background])
        ratios = np.empty((len(inputs), self._speakers), np.float32)
        step = max(CHUNK_FRAMES, _SLAB // max(1, self._bank.shape[1]))
        for start in range(0, len(inputs), step):
            densities = inputs[start : start + step] @ self._bank
            np.exp(densities.clip(-70, 70, out=densities), out=densities)
            densities.reshape(len(densities), COMPONENTS, self._speakers).sum(
                1, out=ratios[start : start + step]
            )
        return np.log(ratios, out=ratios)

    def evidence(self, chunks: Chunks) -> Floats:
        count, cepstra = len(chunks.weights), features(chunks, self._prior)
        expanded = expand(cepstra)
        densities = expanded @ self._background
        posteriors = softmax(densities)
        ratios = self.frame_ratios(expanded, densities.max(1) - np.log(posteriors.max(1)))
        weighted = posteriors.reshape(count, CHUNK_FRAMES, -1).mT * chunks.weights[:, None]
        # The profile is the gradient of the background's log-likelihood in its means.
        pull, precision = self._background[:CEPSTRA].T, -2 * self._background[CEPSTRA:-1].T
        sums = weighted @ cepstra.reshape(count, CHUNK_FRAMES, -1)
        profile = (sums * precision - weighted.sum(2, keepdims=True) * pull) / np.sqrt(precision)
        totals = (chunks.weights[:, None] @ ratios.reshape(count, CHUNK_FRAMES, self._speakers))[:, 0]
        return np.hstack([quality(chunks), profile.reshape(count, -1), totals])

    def score(self, evidence: Floats, pairs: Ints) -> tuple[Floats, Floats]:
        profiles = evidence[:, QUALITY : QUALITY + _PROFILE][pairs]
        profiles /= np.linalg.norm(profiles, axis=2, keepdims=True) + 1e-9
        return evidence[:, QUALITY + _PROFILE :] / evidence[:, :1], 10 * np.vecdot(
            profiles[:, 0], profiles[:, 1]
        )
