"""Trains the channel meter and the ambience axes, on small groups of speakers who share a channel."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor

from ...dsp import degrade
from ...dsp.audio.files import Recording
from ...dsp.clips import speech_chunks
from ...dsp.degrade import Random
from ...dsp.gate import Gate
from ...dsp.network import Network
from ...dsp.types import NARROW_RATE, WIDE_RATE, Floats
from ..recognisers.adapted.statistics import Extractor
from ..recognisers.adapted.supervector import AMBIENCE, EnrolledVectors, Space
from ..recognisers.channel_meter import meter_inputs
from ..recognisers.quality import FRAMES, is_wide
from .augmentation import SPEEDS, Augmenter
from .corpus import Corpus
from .descent import for_raw_inputs

_GROUP = 4
_CLIP_S = (4, 10)
_TYPICAL_SHARE = 0.8
_NEIGHBOURS = 8  # speakers are in the order of their folders, so that neighbours come from one set
_LEAST_FRAMES = 75
_MOST_SHIFT = 4.0  # a few ruinous channels would otherwise outweigh all the ordinary ones
_MEMBERS = 6
_SURELY_SHARED = 8  # a product of ambiences that most pairs in one echoing room exceed


@dataclass(frozen=True)
class Hearing:
    inputs: Floats  # [_GROUP, inputs]
    nuisance: Floats  # [_GROUP, directions]
    impostors: float  # their mean raw score against each other


@dataclass(frozen=True)
class Group:
    is_typical: bool
    as_recorded: Hearing
    in_channel: Hearing


@dataclass(frozen=True)
class Band:
    gate: Gate
    extractor: Extractor
    space: Space
    by_phone: bool

    def _hear(self, clips: Sequence[Recording]) -> Hearing | None:
        heard = [speech_chunks(each.samples, each.rate, self.gate) for each in clips]
        statistics = np.array([self.extractor(each).sum(0) for each in heard])
        if statistics[:, FRAMES].min() < _LEAST_FRAMES or (is_wide(statistics) == self.by_phone).any():
            return None
        vectors, rows = self.extractor.vectors(statistics, self.space), np.arange(len(clips))
        enrolled = EnrolledVectors(np.stack([self.space.voiceprint(vector) for vector in vectors]))
        embedded = self.space.embed(vectors)
        impostors = embedded.scores(rows, enrolled, rows, "exact")[rows[:, None] != rows].mean()
        return Hearing(
            np.array(list(map(meter_inputs, heard))), embedded.nuisance / embedded.lengths, float(impostors)
        )

    def hear_group(self, corpus: Corpus, augmenter: Augmenter, random: Random) -> Group | None:
        is_typical = all(corpus.is_typical) or random.random() < _TYPICAL_SHARE
        people = np.flatnonzero(np.array(corpus.is_typical) == is_typical)
        if not is_typical:
            people = people[random.integers(len(people)) :][:_NEIGHBOURS]
        if len(people) < _GROUP:
            return None
        length, clips = round(random.uniform(*_CLIP_S) * WIDE_RATE), []
        for person in random.choice(people, _GROUP, replace=False):
            voice = np.concatenate(corpus.speakers[person])
            voice = degrade.at_speed(voice, random.choice(SPEEDS) if is_typical else 1)
            clips.append(voice[random.integers(max(len(voice) - length, 1)) :][:length])
        recorded = self._hear(
            [
                Recording(degrade.telephone(clip, WIDE_RATE), NARROW_RATE)
                if self.by_phone
                else Recording(clip, WIDE_RATE)
                for clip in clips
            ]
        )
        degraded = self._hear(augmenter.share(clips, random, by_phone=self.by_phone))
        return Group(is_typical, recorded, degraded) if recorded and degraded else None


def _ensemble(inputs: Floats, targets: Floats) -> Network:
    """The mean of several small networks, as one. Any one of them wavers too much between speakers."""
    members = [
        MLPRegressor(
            hidden_layer_sizes=[48], alpha=2, max_iter=30, learning_rate_init=3e-3, random_state=seed
        )
        for seed in range(_MEMBERS)
    ]
    with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
        fitted = [[*member.fit(inputs, targets).coefs_, *member.intercepts_] for member in members]
    first, second, first_bias, second_bias = zip(*fitted, strict=True)
    return Network(
        [(np.hstack(first), np.hstack(first_bias)), (np.vstack(second) / _MEMBERS, np.mean(second_bias, 0))]
    )


def fit_meter(groups: Sequence[Group]) -> Network:
    """Typical speakers as recorded share nothing. Those of another set share its language and its gear."""
    usual = np.mean([each.as_recorded.impostors for each in groups if each.is_typical])
    inputs, targets = [], []
    for each in groups:
        unshared = each.as_recorded.impostors if each.is_typical else usual
        for hearing in (each.as_recorded, each.in_channel):
            inputs.append(hearing.inputs)
            targets.append(np.full(_GROUP, hearing.impostors - unshared))
    observed = np.concatenate(inputs)
    mean, spread = observed.mean(0), observed.std(0) + 1e-3
    shifts = np.concatenate(targets, dtype=np.float32).clip(max=_MOST_SHIFT)
    return for_raw_inputs(_ensemble((observed - mean) / spread, shifts), mean, spread)


def fit_ambience(groups: Sequence[Group]) -> Floats:
    """The directions in which channels differ most, against how much the people in one channel do."""
    clean = np.mean([each.as_recorded.nuisance for each in groups if each.is_typical], (0, 1))
    channels = [each.in_channel for each in groups] + [
        each.as_recorded for each in groups if not each.is_typical
    ]
    offsets = np.array([each.nuisance for each in channels], float) - clean  # [channels, _GROUP, directions]
    sums, clips = offsets.sum(1), offsets.reshape(-1, len(clean))
    total = clips.T @ clips / len(clips)
    between = (sums.T @ sums / len(clips) - total) / (_GROUP - 1)
    # The ridge is for a corpus with fewer clips than directions.
    shares, axes = eigh(between, total + 1e-6 * np.trace(total) * np.eye(len(total)))
    axes = (axes * np.sqrt(shares.clip(0) / _SURELY_SHARED))[:, : -AMBIENCE - 1 : -1]
    return np.pad(np.vstack([-clean @ axes, axes]), ((0, 0), (0, AMBIENCE - axes.shape[1]))).astype(
        np.float32
    )
