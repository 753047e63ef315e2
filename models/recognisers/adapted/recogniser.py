"""The default recogniser: a background GMM's means, adapted to each speaker and to each stream.

A frame only adds to its stream's statistics, so its cost does not grow with the bank.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from ....config.settings import Settings
from ....dsp import degrade
from ....dsp.audio.files import Recording
from ....dsp.chunks import Chunks
from ....dsp.gate import Gate
from ....dsp.network import Network
from ....dsp.types import NARROW_RATE, Floats, Ints, Mask
from ..gaussians import softmax
from ..interface import (
    FRAMES,
    QUALITY,
    Arrays,
    Probe,
    Recogniser,
    Voiceprints,
    highest,
    is_wide,
    quality,
    subset,
    voiceprint_layout,
)
from ..place import oddness
from . import enhancer
from .supervector import Embedded, Gallery, Precision, Space, supervectors

_CEPSTRA = 17
_CURVATURES = 12
_SKETCH_KEEPS = 500  # speakers of a large bank, for a closer look
_SHARPNESS = 1.3  # of the posteriors, which the enhancer learned softened
# A frame's features: a 1 that counts it, those of the telephone band, then those of the band above.
NARROW_DIMS = 2 * _CEPSTRA + _CURVATURES + 2
WIDE_DIMS = NARROW_DIMS + 2 * enhancer.HIGH_CEPSTRA
DIFFERENCES = np.r_[_CEPSTRA + 2 : NARROW_DIMS, NARROW_DIMS + enhancer.HIGH_CEPSTRA : WIDE_DIMS]
_UPPER = np.ravel_multi_index(np.triu_indices(NARROW_DIMS, 1), (NARROW_DIMS, NARROW_DIMS))
_SUMS_START = QUALITY + len(_UPPER)


class _Condition(NamedTuple):
    weight: float
    speed: float = 1  # a voice is a little higher on one day and lower on another
    snr_db: int | None = None


# The reduced conditions in which a speaker is enrolled.
_ON_THE_LINE = (_Condition(1), _Condition(0.4, 1.015, 25), _Condition(0.4, 0.985, 25), _Condition(0.4, 1, 10))
_IN_THE_ROOM = (_Condition(1), _Condition(0.5, 1.015), _Condition(0.5, 0.985))


def within(arrays: Arrays, prefix: str) -> Arrays:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def align(chunks: Chunks, network: Network, prior: Floats) -> tuple[Floats, Floats]:
    """Features [chunks, CHUNK_FRAMES, 1 + WIDE_DIMS], and posteriors [chunks, CHUNK_FRAMES, Gaussians]."""
    clean, logits = enhancer.enhance(chunks, network, prior)
    middle, slope = clean[:, 1:-1], clean[:, 2:] - clean[:, :-2]
    curvature = clean[:, 2:, :_CURVATURES] + clean[:, :-2, :_CURVATURES] - 2 * middle[..., :_CURVATURES]
    narrow = [middle[..., :_CEPSTRA], middle[..., enhancer.SOURCE], slope[..., :_CEPSTRA], curvature]
    features = np.concatenate(
        [chunks.weights[..., None], *narrow, middle[..., enhancer.HIGH], slope[..., enhancer.HIGH]], 2
    )
    return features, softmax(logits[:, 1:-1] * np.float32(_SHARPNESS), chunks.weights)


class Statistics:
    """Evidence is the quality, the features' spread about their Gaussians' means, then each Gaussian's sums.

    The sums of the band above the telephone's come last, so that a call need not hold them.
    """

    def __init__(self, arrays: Arrays) -> None:
        self.network, self._prior = Network.from_arrays(arrays, "enhancer"), arrays["prior"]
        self._means, self._whitening = arrays["means"], arrays["whitening"]
        self.narrow_width = _SUMS_START + len(self._means) * (1 + NARROW_DIMS)

    def __call__(self, chunks: Chunks) -> Floats:
        features, posteriors = align(chunks, self.network, self._prior)
        width = _SUMS_START + len(self._means) * (1 + WIDE_DIMS)
        evidence = np.empty((len(features), width), np.float32)
        spread, narrow, high = self._split(evidence)
        evidence[:, :QUALITY] = quality(chunks)
        np.matmul(posteriors.mT, features[..., : 1 + NARROW_DIMS], out=narrow)
        high[:] = 0
        if chunks.is_wide.any():
            np.matmul(
                posteriors.mT, features[..., 1 + NARROW_DIMS :] * chunks.is_wide[:, None, None], out=high
            )
        residuals = (features[..., 1 : 1 + NARROW_DIMS] - posteriors @ self._means) @ self._whitening
        weighted = residuals * (chunks.weights / (np.vecdot(residuals, residuals) + 1e-9))[..., None]
        spread[:] = (weighted.mT @ residuals).reshape(len(features), NARROW_DIMS**2).take(_UPPER, 1)
        return evidence

    def _split(self, evidence: Floats) -> tuple[Floats, Floats, Floats]:
        """Views of the spread, and of both bands' sums as [rows, Gaussians, features]."""
        narrow, high = (
            part.reshape(len(part), len(self._means), part.shape[1] // len(self._means))
            for part in (evidence[:, _SUMS_START : self.narrow_width], evidence[:, self.narrow_width :])
        )
        return evidence[:, QUALITY:_SUMS_START], narrow, high

    def supervectors(self, evidence: Floats, whitening: Floats) -> Floats:
        """In the band that `whitening` is for."""
        spread, narrow, high = self._split(evidence)
        is_narrow = whitening.shape[2] == NARROW_DIMS
        return supervectors(narrow if is_narrow else np.concatenate([narrow, high], 2), spread, whitening)

    def vectors(self, evidence: Floats, space: Space) -> Floats:
        vectors = self.supervectors(evidence, space.whitening)
        vectors -= space.centre
        return vectors


class _Band:
    """Those rows of a probe that are scored in one band."""

    def __init__(self, space: Space, statistics: Statistics, evidence: Floats, inside: Mask) -> None:
        self.inside, self.places = inside, inside.cumsum() - 1
        if inside.any():
            self.embedded = space.embed(statistics.vectors(subset(evidence, inside.nonzero()[0]), space))


class _Probe(Probe):
    """In the wide band where both sides have it, else in the telephone band."""

    def __init__(self, adapted: Adapted, evidence: Floats) -> None:
        self._adapted, self._evidence, wide = adapted, evidence, is_wide(evidence)
        self._narrow = _Band(adapted.narrow, adapted.statistics, evidence, ~wide | ~adapted.has_wide.all())
        self._wide = _Band(adapted.wide, adapted.statistics, evidence, wide)

    def _in_bands(
        self, compare: Callable[[Embedded, Ints, Gallery, Ints], Floats], rows: Ints, columns: Ints
    ) -> Floats:
        scores = np.empty((len(rows), len(columns)), np.float32)
        usable = (np.ones(1, bool), subset(self._adapted.has_wide, columns))
        for band, gallery, where in zip(
            (self._narrow, self._wide), self._adapted.galleries, usable, strict=True
        ):
            if (inside := band.inside[rows]).any():
                found = compare(band.embedded, band.places[rows[inside]], gallery, columns)
                scores[inside] = found if np.all(where) else np.where(where, found, scores[inside])
        return scores

    def scores(self, rows: Ints, columns: Ints, precision: Precision = "exact") -> Floats:
        return self._in_bands(partial(Embedded.scores, precision=precision), rows, columns)

    def in_common(self, rows: Ints, columns: Ints, places: Floats) -> Floats:
        # No ambience is known for a sound that training lacked, so any caller may share that.
        known = self._in_bands(Embedded.sharing, rows, columns) * places
        return np.asarray(known + subset(self._adapted.oddness, columns))

    def shortlist(self, rows: Ints, columns: Ints, count: int) -> Ints:
        likely = highest(self.scores(rows, columns, "sketch"), columns, _SKETCH_KEEPS)
        return np.concatenate(
            [highest(self.scores(rows[[at]], each, "signs"), each, count) for at, each in enumerate(likely)]
        )

    def likeness(self, pairs: Ints) -> Floats:
        likeness, both_wide = np.empty(len(pairs), np.float32), self._wide.inside[pairs].all(1)
        narrow = self._narrow
        if not narrow.inside[pairs[~both_wide]].all():
            needed = np.isin(np.arange(len(self._evidence)), pairs[~both_wide])
            narrow = _Band(self._adapted.narrow, self._adapted.statistics, self._evidence, needed)
        for band, inside in ((narrow, ~both_wide), (self._wide, both_wide)):
            if inside.any():
                likeness[inside] = band.embedded.likeness(band.places[pairs[inside]])
        return likeness


class Adapted(Recogniser):
    """A voiceprint has a part for the telephone band and a part for the wide band."""

    def __init__(self, gate: Gate, arrays: Arrays, _: Settings) -> None:
        self.gate, self.statistics = gate, Statistics(arrays)
        self.narrow_width = self.statistics.narrow_width
        self.narrow, self.wide = (Space(**within(arrays, f"{band}.")) for band in ("narrow", "wide"))
        self.voiceprint = voiceprint_layout(
            ("oddness", "<f4"),
            ("narrow", self.narrow.voiceprint_layout),
            ("wide", self.wide.voiceprint_layout),
        )
        self.load(np.empty(0, self.voiceprint))

    def evidence(self, chunks: Chunks) -> Floats:
        return self.statistics(chunks)

    def _in_condition(self, clip: Recording, condition: _Condition, *, by_phone: bool) -> Floats:
        samples = degrade.at_speed(clip.samples, condition.speed)
        if condition.snr_db is not None:
            noise = degrade.white_noise(len(samples), np.random.default_rng(condition.snr_db))
            samples = degrade.add_noise(samples, clip.rate, noise, condition.snr_db)
        return (
            self.hear(degrade.telephone(samples, clip.rate), NARROW_RATE)
            if by_phone
            else self.hear(samples, clip.rate)
        )

    def _pooled(
        self, space: Space, conditions: Sequence[_Condition], clips: Sequence[tuple[Recording, bool]]
    ) -> np.ndarray:
        heard = np.array(
            [
                sum(self._in_condition(clip, each, by_phone=by_phone) for clip, by_phone in clips)
                for each in conditions
            ]
        )
        # Noise can drown a poor recording, and such a condition must then count for little.
        weights = np.array([each.weight for each in conditions], np.float32) * (heard[:, FRAMES] + 1e-3)
        return space.voiceprint(weights @ self.statistics.vectors(heard + 1e-9, space))

    def enrol(self, clips: Sequence[Recording]) -> Voiceprints:
        heard = np.array(
            [quality(Chunks.of_clip(each.samples, each.rate, self.gate)).sum(0) for each in clips]
        )
        wide = is_wide(heard)
        voiceprint = np.zeros((), self.voiceprint)
        voiceprint["narrow"] = self._pooled(self.narrow, _ON_THE_LINE, list(zip(clips, wide, strict=True)))
        voiceprint["quality"], voiceprint["wide"]["spread"] = heard.sum(0), 1
        voiceprint["oddness"] = oddness(self, clips)
        # The wide band is used when most of the speech has it, and the quality is then that speech's.
        if heard[wide, FRAMES].sum() >= max(heard[~wide, FRAMES].sum(), 1):
            voiceprint["quality"] = heard[wide].sum(0)
            voiceprint["wide"] = self._pooled(
                self.wide, _IN_THE_ROOM, [(clip, False) for clip in compress(clips, wide)]
            )
        return voiceprint

    def load(self, voiceprints: Voiceprints) -> None:
        self.has_wide, self.oddness = is_wide(voiceprints["quality"]), voiceprints["oddness"].copy()
        self.galleries = Gallery(voiceprints["narrow"]), Gallery(voiceprints["wide"])

    def probe(self, evidence: Floats) -> Probe:
        return _Probe(self, evidence)
