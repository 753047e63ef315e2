"""Finds a second voice inside one recording, even when two people take short turns.

The speech is cut into windows of a second, and every two are compared. One voice gives a matrix of
similarities with no structure. Two give two blocks, which its leading eigenvector finds.
"""

import math
from typing import NamedTuple

import numpy as np

from ....dsp.types import Floats, Mask
from ...recognisers.adapted.supervector import unit
from ...recognisers.quality import FRAMES
from ...scoring.calibration import COSINE_SCALE
from ...scoring.model import Model
from .preparation import Prepared

_LEAST_CHUNKS = 12
_LEAST_WINDOW_FRAMES = 20
_NEIGHBOUR = 0.35  # how much a window leans towards the side of those next to it
_TYPICAL_S = 25  # less speech shows more contrast by chance

# The log-odds of two voices, as weights on a split's log contrast, its similarity across the sides, its
# persistence and 1. Rounded from a logistic regression on the dev speakers, alone and in turns of 1.5 to 5 s.
_GMM_ODDS, _NETWORK_ODDS = (5.5, -3.6, 1.8, 0.8), (7, 0, 2.5, 2.2)
# The same words, said twice, also form blocks. The GMM allows for that, so this share of its odds against
# tempers the network's.
_GMM_SHARE = 0.4


class _Split(NamedTuple):
    lesser: Mask  # the side with fewer windows
    odds: float


def _best_split(similarity: Floats, per_second: int, weights: tuple[float, ...]) -> _Split:
    """`per_second` windows begin in each second."""
    count = len(similarity)
    apart = np.abs(np.arange(count)[:, None] - np.arange(count))
    is_separate = apart >= per_second
    means = similarity.mean(1, where=is_separate)
    # Neighbours are alike for sharing a word, and are not compared.
    centred = (similarity - means[:, None] - means + means.mean()) * (apart > per_second)
    smoothing = (apart == 0) + _NEIGHBOUR * (apart == 1)
    leaning = smoothing @ np.linalg.eigh(smoothing @ centred @ smoothing)[1][:, -1]
    sizes = np.arange(2 * per_second, count - 2 * per_second + 1)
    sides = leaning.argsort().argsort() < sizes[:, None]  # [splits, windows]
    signs = sides - sides.mean(1, keepdims=True)
    contrasts = np.vecdot(signs @ centred, signs) / np.vecdot(signs, signs) / count
    side, sign = sides[best := contrasts.argmax()], signs[best]
    terms = (
        np.log(max(contrasts[best], 0.05) * np.sqrt(min(count / per_second / _TYPICAL_S, 1))),
        similarity.mean(where=(side[:, None] != side) & is_separate),
        sign[per_second:] @ sign[:-per_second] / (sign @ sign),
        1,
    )
    return _Split(side if side.mean() < 0.5 else ~side, math.sumprod(weights, map(float, terms)))


class Windows:
    """One recording's windows, and how alike each two are.

    Window n holds chunks n and n + 1. The network, which costs more, hears only every other one.
    """

    def __init__(self, speech: Prepared, model: Model) -> None:
        self._chunk_of_frame, statistics = (
            speech.chunk_of_frame,
            speech.statistics[1:] + speech.statistics[:-1],
        )
        self.usable = np.flatnonzero(statistics[:, FRAMES] >= _LEAST_WINDOW_FRAMES)
        self._by_network: Floats | None = None
        if len(self.usable) < _LEAST_CHUNKS:
            return
        self._by_gmm = model.recogniser.probe(statistics[self.usable]).similarity_matrix()
        if opinion := model.second_opinion:
            chunk = self._chunk_of_frame
            audio = (
                speech.audio(speech.is_speech & (at <= chunk) & (chunk <= at + 1)) for at in self.usable[::2]
            )
            vectors = unit(np.array([opinion.network.embedder.embed([each]) for each in audio]))
            self._by_network = COSINE_SCALE * opinion.network.scale * vectors @ vectors.T

    def lesser_voice(self, among: Mask) -> Mask | None:
        """Of the `usable` windows in `among`, those of the voice that says less, if there are two."""
        if among.sum() < _LEAST_CHUNKS:
            return None
        split, lesser = _best_split(self._by_gmm[among][:, among], 2, _GMM_ODDS), np.zeros_like(among)
        lesser[among], odds = split
        if self._by_network is not None and (heard := among[::2]).sum() >= _LEAST_CHUNKS // 2:
            split, its_own = (
                _best_split(self._by_network[heard][:, heard], 1, _NETWORK_ODDS),
                np.zeros_like(heard),
            )
            its_own[heard] = split.lesser
            lesser = (among & its_own.repeat(2)[: len(among)]) | (lesser & (odds > 0))
            odds = split.odds + odds * (1 if odds > 0 else _GMM_SHARE)
        return lesser if odds > 0 else None

    def frames_without(self, windows: Mask) -> Mask:
        return ~np.isin(self._chunk_of_frame, [self.usable[windows], self.usable[windows] + 1])
