"""One band's back end for `adapted`: from statistics to a supervector, and how to compare two."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from ....dsp.types import Floats, Ints
from ..interface import subset
from .products import Packed, products

type Precision = Literal["sketch", "signs", "exact"]  # from the cheapest to the dearest

# These three were chosen by hand on the dev speakers.
COVARIANCE_WEIGHT = 0.35  # of the features' covariance, against the adapted means
AMBIENCE = 24  # numbers that tell channels apart better than they do voices
_NEAREST_SPEAKERS = 300  # of the cohort, for AS-norm

_SKETCH = 769  # prime, so that like features of different Gaussians do not fall together
_BLOCK = 100
_MOST_PACKED = 500  # speakers whose vectors are held as floats; a larger bank stays in bytes


def unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.sqrt(np.vecdot(vectors, vectors) + 1e-20)[..., None])


def _sketch(vectors: Floats) -> Floats:
    """Folds [rows, width] to [rows, _SKETCH]. Products stay right on average, as unrelated terms cancel."""
    whole = vectors.shape[1] // _SKETCH * _SKETCH
    folded: Floats = vectors[:, :whole].reshape(len(vectors), -1, _SKETCH).sum(1)
    folded[:, : vectors.shape[1] - whole] += vectors[:, whole:]
    return folded


def _signs(vectors: Floats) -> np.ndarray:
    """[rows, words]: a bit for each number. The share that differ between two vectors tells their angle."""
    bits = np.zeros((len(vectors), -(-vectors.shape[1] // 64) * 64), bool)
    np.greater(vectors, 0, out=bits[:, : vectors.shape[1]])
    return np.packbits(bits, 1).view("<u8")


def store_vector(voiceprint: np.ndarray, vector: Floats) -> None:
    """Into one band's part of a voiceprint, exactly and in the rough forms that a search uses."""
    voiceprint["scale"], voiceprint["length"] = (scale := np.abs(vector).max() / 127), np.linalg.norm(vector)
    voiceprint["sketch"], voiceprint["signs"] = _sketch(vector[None])[0], _signs(vector[None])[0]
    voiceprint["vector"] = np.rint(vector / scale)


def supervectors(sums: Floats, covariance: Floats, whitening: Floats) -> Floats:
    """[rows, Gaussians × dims + covariance]: each Gaussian's mean adapted to the speech, then the covariance.

    `sums` is [rows, Gaussians, 1 + dims]: occupancy, then the sum of features. `whitening` is
    [Gaussians, 1 + dims, dims], and its first row takes off the background model's mean.
    """
    gaussians, _, dims = whitening.shape
    vectors = np.empty((len(sums), gaussians * dims + covariance.shape[1]), np.float32)
    shifts = vectors[:, : gaussians * dims].reshape(len(sums), gaussians, dims)
    np.matmul(sums.swapaxes(0, 1), whitening, out=shifts.swapaxes(0, 1))
    occupancy = sums[..., 0]
    scale = (occupancy + occupancy.mean(1, keepdims=True)) ** -0.5
    # Evening out the Gaussians keeps one odd sound from outvoting the rest.
    lengths = np.sqrt(np.vecdot(shifts, shifts)) * scale
    evening = (lengths + 0.5 * lengths.mean(1, keepdims=True) + 1e-20) ** -0.5
    shifts *= (scale * evening / np.linalg.norm(lengths * evening + 1e-20, axis=1, keepdims=True))[..., None]
    vectors[:, gaussians * dims :] = COVARIANCE_WEIGHT * unit(covariance)
    return vectors


@dataclass(frozen=True)
class Space:
    """The trained back end of one band. The field names are those in the model's file.

    Vectors are compared by a·b - (a·N)(b·N), which is nuisance attribute projection (NAP) with the
    directions N. The cosine is then normalised against a cohort from both sides (AS-norm).
    """

    whitening: Floats
    centre: Floats  # [width]
    nuisance: Floats  # [directions, width]: how one speaker's vectors differ between channels
    cohort_axes: Floats  # [axes, width]: the main ways in which the cohort's speakers differ
    cohort_speakers: Floats  # [axes, speakers]: their voiceprints on those axes
    cohort_variance: Floats  # the variance of scores that the axes leave out
    cohort_clips: np.ndarray  # [clips, width] small integers, left deflated until someone is enrolled
    cohort_lengths: Floats  # [clips]
    ambience_axes: Floats  # [1 + directions, AMBIENCE]: an offset, then weights on the nuisance directions

    @cached_property
    def _projection(self) -> Packed:
        return Packed(self.nuisance, self.cohort_axes)

    @cached_property
    def _clips(self) -> np.ndarray:
        return np.frombuffer(zlib.decompress(self.cohort_clips.data), np.int8).reshape(-1, len(self.centre))

    @cached_property
    def voiceprint_layout(self) -> np.dtype:
        """`vector` × `scale` is the supervector after NAP. `sketch` and `signs` are rough copies of it."""
        numbers = [(name, "<f4") for name in ("cohort_mean", "cohort_std", "scale", "length")]
        words, width = len(_signs(self.centre[None])[0]), len(self.centre)
        forms = [("sketch", "<f4", _SKETCH), ("signs", "<u8", words), ("vector", "i1", width)]
        return np.dtype([*numbers, ("ambience", "<f4", AMBIENCE), *forms])

    def _ambience(self, nuisance: Floats) -> Floats:
        return np.asarray(self.ambience_axes[0] + nuisance @ self.ambience_axes[1:])

    def voiceprint(self, vector: Floats) -> np.ndarray:
        nuisance = self.nuisance @ vector
        compensated = vector - nuisance @ self.nuisance
        length = np.sqrt(compensated @ vector)
        compensated /= length
        cosines = np.sort(self._clips @ compensated / self.cohort_lengths)
        impostors, voiceprint = cosines[len(cosines) // 2 :], np.zeros((), self.voiceprint_layout)
        voiceprint["cohort_mean"], voiceprint["cohort_std"] = impostors.mean(), impostors.std()
        voiceprint["ambience"] = self._ambience(nuisance / length)
        store_vector(voiceprint, compensated)
        return voiceprint

    def embed(self, vectors: Floats) -> Embedded:
        projected = self._projection.products(vectors)
        nuisance, axes = projected[:, : len(self.nuisance)], projected[:, len(self.nuisance) :]
        lengths = np.sqrt(np.vecdot(vectors, vectors) - np.vecdot(nuisance, nuisance))[:, None]
        cohort = np.sort(axes / lengths @ self.cohort_speakers)[:, -_NEAREST_SPEAKERS:]
        cohort_mean = cohort.sum(1, keepdims=True) / cohort.shape[1]
        cohort -= cohort_mean
        cohort_std = np.sqrt(np.vecdot(cohort, cohort)[:, None] / cohort.shape[1] + self.cohort_variance)
        return Embedded(
            vectors, nuisance, self._ambience(nuisance / lengths), lengths, cohort_mean, cohort_std
        )


class EnrolledVectors:
    """The enrolled speakers in one band."""

    def __init__(self, voiceprints: np.ndarray) -> None:
        self.cohort_mean, self.cohort_std, self.scale, self.length, self.signs, self.ambience = (
            np.ascontiguousarray(voiceprints[name])
            for name in ("cohort_mean", "cohort_std", "scale", "length", "signs", "ambience")
        )
        # In blocks that stay in the cache while they are multiplied, which halves the time.
        self.sketches = np.zeros((-(-len(voiceprints) // _BLOCK), _BLOCK, _SKETCH), np.float32)
        self.sketches.reshape(-1, _SKETCH)[: len(voiceprints)] = voiceprints["sketch"]
        self._vectors = voiceprints["vector"]
        self._packed = Packed(self._vectors) if len(voiceprints) <= _MOST_PACKED else None

    def products(self, vectors: Floats, columns: Ints) -> Floats:
        if self._packed and len(columns) > len(self._vectors) / 4:
            return self._packed.products(vectors)[:, columns]
        return products(vectors, subset(self._vectors, columns).astype(np.float32))


def _normalised(products: Floats, first: Floats, second: Floats) -> Floats:
    """From products after NAP to AS-normalised cosines. A side is its length, cohort mean and deviation."""
    return np.asarray((2 * products / (first[0] * second[0]) - first[1] - second[1]) / (first[2] + second[2]))


class Reference(NamedTuple):
    """One embedded row, by itself."""

    vector: Floats
    nuisance: Floats
    traits: Floats


@dataclass(frozen=True)
class Embedded:
    """Some rows of statistics in one band. All but the first three are [rows, 1]."""

    vectors: Floats
    nuisance: Floats
    ambience: Floats
    lengths: Floats
    cohort_mean: Floats  # of the cosines with the nearest speakers of the cohort
    cohort_std: Floats

    def scores(self, rows: Ints, enrolled: EnrolledVectors, columns: Ints, precision: Precision) -> Floats:
        """AS-normalised cosines [rows, columns]."""
        vectors = subset(self.vectors, rows)
        if precision == "sketch":
            cosines = (
                (enrolled.sketches @ _sketch(vectors).T.copy()).reshape(-1, len(rows)).T.take(columns, 1)
            )
        elif precision == "signs":
            differing = np.bitwise_count(_signs(vectors)[:, None] ^ enrolled.signs[columns]).sum(2, np.uint16)
            cosines = np.cos(differing * np.float32(np.pi / vectors.shape[1])) * enrolled.length[columns]
            cosines *= np.sqrt(np.vecdot(vectors, vectors))[:, None]
        else:
            cosines = enrolled.products(vectors, columns) * subset(enrolled.scale, columns)
        cosines /= self.lengths[rows]
        from_speaker = (cosines - subset(enrolled.cohort_mean, columns)) / subset(
            enrolled.cohort_std, columns
        )
        return np.asarray(((cosines - self.cohort_mean[rows]) / self.cohort_std[rows] + from_speaker) / 2)

    def sharing(self, rows: Ints, enrolled: EnrolledVectors, columns: Ints) -> Floats:
        return np.asarray((subset(self.ambience, rows) @ subset(enrolled.ambience, columns).T).clip(0, 1))

    def _traits(self, rows: Ints) -> Floats:
        """[3, rows]: what `_normalised` needs of one side."""
        return np.stack([self.lengths[rows, 0], self.cohort_mean[rows, 0], self.cohort_std[rows, 0]])

    def similarity(self, pairs: Ints) -> Floats:
        plain = np.array([self.vectors[a] @ self.vectors[b] for a, b in pairs.tolist()], np.float32)
        return _normalised(plain - np.vecdot(*self.nuisance[pairs.T]), *map(self._traits, pairs.T))

    def similarity_matrix(self) -> Floats:
        traits = self._traits(np.arange(len(self.vectors)))
        products = self.vectors @ self.vectors.T - self.nuisance @ self.nuisance.T
        return _normalised(products, traits[:, None], traits[..., None])

    def reference(self, row: int) -> Reference:
        return Reference(
            self.vectors[row].copy(), self.nuisance[row].copy(), self._traits(np.array([row]))[:, 0]
        )

    def similarity_to(self, rows: Ints, references: Sequence[Reference]) -> Floats:
        products = [
            self.vectors[row] @ each.vector - self.nuisance[row] @ each.nuisance
            for row, each in zip(rows.tolist(), references, strict=True)
        ]
        return _normalised(
            np.array(products), self._traits(rows), np.array([each.traits for each in references]).T
        )
