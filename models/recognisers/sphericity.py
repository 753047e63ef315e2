"""Covariance verification: a speaker is one matrix for each band, judged against five like voices."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...config.features import DEFAULT_FEATURES
from ...config.settings import Settings
from ...dsp import degrade
from ...dsp.audio.files import Recording
from ...dsp.chunks import Chunks
from ...dsp.gate import Gate
from ...dsp.types import NARROW_RATE, Floats, Ints
from .covariance import (
    COHORT_SIZE,
    SIDE,
    Parameterisation,
    closest_rival,
    moments,
    nearest,
    sphericity,
    with_inverses,
)
from .interface import Arrays, Probe, Recogniser, Voiceprints, subset, voiceprint_layout
from .quality import QUALITY, is_wide, quality

BANDS = ("narrow", "wide")

# A matrix counts as singular if, whitened by the cohort's mean, its least eigenvalue is under this share
# of its mean one. Chosen by hand.
_LEAST_EIGENVALUE = 0.02


class _Probe(Probe):
    def __init__(self, recogniser: Sphericity, statistics: Floats) -> None:
        self._recogniser, self._wide = recogniser, is_wide(statistics)
        matrices = recogniser.matrices(statistics)
        whitening = recogniser.whitening[self._wide.astype(int)]
        eigenvalues = np.linalg.eigvalsh(whitening @ matrices @ whitening.mT)
        self._is_singular = eigenvalues[:, 0] <= _LEAST_EIGENVALUE * np.abs(eigenvalues).mean(1)
        matrices[self._is_singular] = np.eye(matrices.shape[1])
        self._tests = with_inverses(matrices)

    def scores(self, rows: Ints, columns: Ints) -> Floats:
        """The log of the ratio of likelihoods: their difference would vanish on a poor line."""
        voiceprints = subset(self._recogniser.voiceprints, columns)
        scores = np.full((len(rows), len(columns)), np.nan, np.float32)
        for band, cohort in enumerate(self._recogniser.cohorts):
            if (inside := (self._wide[rows] == band) & ~self._is_singular[rows]).any():
                tests = self._tests[rows[inside]]
                rival = closest_rival(tests, cohort, voiceprints["cohort"][:, band])
                scores[inside] = 2 * (rival - sphericity(tests, voiceprints["matrices"][:, band]))
        return scores

    def similarity(self, pairs: Ints) -> Floats:
        distances = [sphericity(self._tests[[a]], self._tests[[b]])[0, 0] for a, b in pairs]
        return np.where(self._is_singular[pairs].any(1), np.nan, distances).astype(np.float32) * -2


class Sphericity(Recogniser):
    """A row of statistics holds the quality and the moments. `arrays` holds the cohort's moments."""

    def __init__(self, gate: Gate, arrays: Arrays, settings: Settings) -> None:
        self.gate = replace(gate, keeps_lags=True)
        self.variant = "" if settings.features == DEFAULT_FEATURES else settings.features
        self._features = Parameterisation(settings.features)
        self._acw = self._features.has("acw")
        cohorts = self._features.matrices(arrays["acw" if self._acw else "lpcc"])  # [BANDS, speakers, ...]
        self.cohorts = with_inverses(cohorts)
        self.whitening = np.linalg.inv(np.linalg.cholesky(cohorts.mean(1)))
        self.voiceprint = voiceprint_layout(
            ("matrices", "<f8", (len(BANDS), *self.cohorts.shape[2:])),
            ("cohort", "<i8", (len(BANDS), COHORT_SIZE)),
        )
        self.load(np.empty(0, self.voiceprint))

    def matrices(self, statistics: Floats) -> np.ndarray:
        return self._features.matrices(statistics[:, QUALITY:].reshape(-1, SIDE, SIDE))

    def statistics(self, chunks: Chunks) -> Floats:
        return np.hstack([quality(chunks), moments(chunks, acw=self._acw).reshape(-1, SIDE * SIDE)])

    def enrol(self, clips: Sequence[Recording]) -> Voiceprints:
        heard = np.array([self.hear(clip.samples, clip.rate) for clip in clips])
        by_phone = [
            self.hear(degrade.telephone(clip.samples, clip.rate), NARROW_RATE) if is_wide(row) else row
            for clip, row in zip(clips, heard, strict=True)
        ]
        models = with_inverses(self.matrices(np.array([sum(by_phone), heard.sum(0)])))
        chosen = [nearest(model[None], cohort)[0] for model, cohort in zip(models, self.cohorts, strict=True)]
        return np.array((heard.sum(0)[:QUALITY], models, chosen), self.voiceprint)

    def load(self, voiceprints: Voiceprints) -> None:
        self.voiceprints = voiceprints

    def probe(self, statistics: Floats) -> Probe:
        return _Probe(self, statistics)
