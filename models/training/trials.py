"""Runs the trials that a calibration is fitted on: among strangers' channels, and at sites that share one."""

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ...dsp import degrade
from ...dsp.audio.files import Recording
from ...dsp.clips import speech_blocks, speech_chunks
from ...dsp.degrade import Random
from ...dsp.types import CHUNK_FRAMES, FRAMES_PER_SECOND, NARROW_RATE, WIDE_RATE, Floats, Ints, Mask
from ..bank.clip import LEAST_SPEECH_S
from ..decisions.thresholds import LEAST_FRAMES
from ..recognisers import neural
from ..recognisers.adapted.supervector import unit
from ..recognisers.exposure import trial_cues
from ..recognisers.interface import Voiceprints
from ..recognisers.maker import VoiceprintMaker
from ..recognisers.quality import FRAMES, QUALITY, is_wide
from .augmentation import Augmenter
from .corpus import DevSpeaker

type Map = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]

ENROLMENT_KINDS = 4  # of each dev speaker; the first is clean

_SPLIT_CHUNKS = ((3, 2), (4, 3), (6, 4), (9, 2), (10, 4))  # settled and recent speech
_TEST_CHANNELS = (None, False, True, True)  # as recorded, then whether by phone
_SITE_SPEAKERS, _SITE_TESTS = 12, 3
_REAL_SPEAKERS, _REAL_TEST_S, _REAL_TESTS = 20, 4, 8


@dataclass(frozen=True)
class Trials:
    """Some tests against some voiceprints. Speakers from outside the dev set have negative numbers."""

    raw: Floats  # [tests, voiceprints]
    cosines: Floats  # likewise, from the network; zeros without one
    cues: Floats  # [CUES, tests, voiceprints]
    test_quality: Floats
    test_speakers: Ints
    voiceprint_quality: Floats
    voiceprint_speakers: Ints

    @property
    def is_target(self) -> Mask:
        return np.asarray(self.test_speakers[:, None] == self.voiceprint_speakers)

    def take(self, rows: Mask, columns: Mask) -> Self:
        raw, cosines, cues = (
            each[..., rows, :][..., columns] for each in (self.raw, self.cosines, self.cues)
        )
        tests = (self.test_quality[rows], self.test_speakers[rows])
        return type(self)(
            raw, cosines, cues, *tests, self.voiceprint_quality[columns], self.voiceprint_speakers[columns]
        )

    def among(self, speakers: Ints) -> Self:
        return self.take(
            *((each < 0) | np.isin(each, speakers) for each in (self.test_speakers, self.voiceprint_speakers))
        )


class Pairs(NamedTuple):
    """Two stretches of one call. Only some have a cosine, and the others have NaN."""

    similarity: Floats
    cosines: Floats
    quality: Floats  # [pairs, 2, QUALITY]
    speakers: Ints  # [pairs, 2]


class _Speech(NamedTuple):
    statistics: Floats
    embedding: Floats


class _Heard:
    """A recording's speech, of which any run of chunks can be had."""

    def __init__(self, recording: Recording, maker: VoiceprintMaker) -> None:
        gate, self._rate, self._embedder = maker.recogniser.gate, recording.rate, maker.embedder
        self.chunks = maker.recogniser.statistics(speech_chunks(recording.samples, recording.rate, gate))
        if self._embedder:
            self._blocks, frames = speech_blocks(recording, gate)
            self._block_chunks = (frames.cumsum() - frames) // CHUNK_FRAMES

    def speech(self, start: int, stop: int, *, embeds: bool = True) -> _Speech:
        embedding = np.zeros(1, np.float32)
        if self._embedder and embeds:
            blocks = self._blocks[(start <= self._block_chunks) & (self._block_chunks < stop)]
            embedding = self._embedder.embed([Recording(blocks.ravel(), self._rate)])
        return _Speech(self.chunks[start:stop].sum(0), embedding)

    def decision_points(self, chunks: int) -> list[_Speech]:
        """After 1, 2 and 4 s, and at the end. As in a stream, the network hears later speech in pieces."""
        points = [self.speech(0, min(2, chunks))]
        for start, stop in ((0, 4), (4, 8), (8, chunks)):
            if max(start, 2) < chunks:
                more = self.speech(start, min(stop, chunks))
                points.append(_joined([points[-1], more]) if start else more)
        return points


def _joined(parts: Sequence[_Speech]) -> _Speech:
    return _Speech(*(np.sum(each, 0) for each in zip(*parts, strict=True)))


def _score(
    maker: VoiceprintMaker, voiceprints: Voiceprints, owners: Ints, tests: Sequence[tuple[int, _Speech]]
) -> Trials:
    """`maker`'s recogniser has the voiceprints loaded."""
    tests = [(speaker, each) for speaker, each in tests if each.statistics[FRAMES] >= LEAST_FRAMES]
    statistics, embeddings = (np.array([each[at] for _, each in tests]) for at in range(2))
    probe, rows, columns = (
        maker.recogniser.probe(statistics),
        np.arange(len(tests)),
        np.arange(len(voiceprints)),
    )
    raw, quality = probe.scores(rows, columns), statistics[:, :QUALITY].copy()
    cosines = np.zeros_like(raw)
    if maker.embedder:
        cosines = neural.cosines(
            embeddings, is_wide(quality), voiceprints["embeddings"], columns, np.zeros(len(columns), bool)
        )
    cues = trial_cues(probe, rows, columns, quality, voiceprints["exposure"])
    speakers = np.array([speaker for speaker, _ in tests])
    trials = Trials(raw, cosines, cues, quality, speakers, voiceprints["quality"], owners)
    return trials.take(np.asarray(np.isfinite(raw).all(1)), np.ones(len(columns), bool))


def _loaded(maker: VoiceprintMaker, voiceprints: Voiceprints) -> VoiceprintMaker:
    recogniser = copy.copy(maker.recogniser)
    recogniser.load(voiceprints)
    return replace(maker, recogniser=recogniser)


def _enrolments(samples: Floats, augmenter: Augmenter, random: Random) -> list[Recording]:
    """As people enrol: well, briefly, by telephone, and through a poor channel."""
    brief = samples[-round(random.uniform(5, 14) * WIDE_RATE) :]
    by_phone = degrade.telephone(samples[: round(random.uniform(12, 40) * WIDE_RATE)], WIDE_RATE)
    poor = augmenter.hear(samples, random, by_phone=random.random() < 0.5)
    return [
        Recording(samples, WIDE_RATE),
        Recording(brief, WIDE_RATE),
        Recording(by_phone, NARROW_RATE),
        Recording(*poor),
    ]


def _test_speaker(
    index: int, dev: Sequence[DevSpeaker], augmenter: Augmenter, maker: VoiceprintMaker
) -> tuple[list[_Speech], Pairs]:
    random = np.random.default_rng([index, 1])
    tests, sides, speakers = list[_Speech](), list[_Speech](), list[tuple[int, int]]()
    for by_phone in _TEST_CHANNELS:
        wholes = []
        for take, samples in enumerate(dev[index].tests):
            # Half of the time, someone else takes over through the same channel.
            other = index if random.random() < 0.5 else int(random.integers(len(dev)))
            newcomer = dev[other].tests[random.integers(len(dev[other].tests))][
                : 5 * WIDE_RATE * (other != index)
            ]
            call = np.concatenate([samples, newcomer * np.float32(samples.std() / dev[other].tests[0].std())])
            audio, rate = (
                (call, WIDE_RATE) if by_phone is None else augmenter.hear(call, random, by_phone=by_phone)
            )
            heard = _Heard(Recording(audio, rate), maker)
            # The chunk in which the voice changes belongs to neither.
            own = len(heard.chunks)
            if other != index:
                own = (
                    len(
                        speech_chunks(
                            audio[: len(samples) * rate // WIDE_RATE], rate, maker.recogniser.gate
                        ).weights
                    )
                    - 1
                )
            tests += heard.decision_points(max(own, 0))
            wholes.append(tests[-1])
            for split, (settled, recent) in enumerate(_SPLIT_CHUNKS):
                stop, start = (settled, settled) if other == index else (max(own, 0), own + 1)
                embeds = split == take % len(_SPLIT_CHUNKS)
                pair = (
                    heard.speech(max(stop - settled, 0), stop, embeds=embeds),
                    heard.speech(start, start + recent, embeds=embeds),
                )
                if pair[0].statistics[FRAMES] >= 50 and pair[1].statistics[FRAMES] >= 40:
                    sides += pair
                    speakers.append((index, other))
        tests += [_joined(wholes[:count]) for count in (3, 6, len(wholes))]  # long calls
    statistics = np.array([each.statistics for each in sides]).reshape(-1, len(tests[0].statistics))
    similarity = maker.recogniser.probe(statistics).similarity(np.arange(len(sides)).reshape(-1, 2))
    vectors = [unit(each.embedding) if each.embedding.any() else each.embedding * np.nan for each in sides]
    cosines = np.array(
        [first @ second for first, second in zip(vectors[::2], vectors[1::2], strict=True)], np.float32
    )
    found: Sequence[np.ndarray] = (
        similarity,
        cosines,
        statistics[:, :QUALITY].reshape(-1, 2, QUALITY),
        np.array(speakers, np.intp).reshape(-1, 2),
    )
    return tests, Pairs(*(each[np.isfinite(similarity)] for each in found))


def unshared_trials(
    dev: Sequence[DevSpeaker], augmenter: Augmenter, maker: VoiceprintMaker, parallel: Map
) -> tuple[Trials, Pairs]:
    """Each enrolment and each test has a channel of its own."""
    known = {index: each.enrolment for index, each in enumerate(dev) if each.enrolment is not None}

    def enrol(index: int) -> list[Voiceprints]:
        return [
            maker.enrol([each]) for each in _enrolments(known[index], augmenter, np.random.default_rng(index))
        ]

    voiceprints = np.stack([voiceprint for each in parallel(enrol, list(known)) for voiceprint in each])
    owners, loaded = np.repeat(list(known), ENROLMENT_KINDS), _loaded(maker, voiceprints)

    def test(index: int) -> tuple[Trials, Pairs]:
        tests, pairs = _test_speaker(index, dev, augmenter, loaded)
        return _score(loaded, voiceprints, owners, [(index, each) for each in tests]), pairs

    parts, pairs = zip(*parallel(test, range(len(dev))), strict=True)
    by_test = {
        name: np.concatenate([getattr(each, name) for each in parts], int(name == "cues"))
        for name in ("raw", "cosines", "cues", "test_quality", "test_speakers")
    }
    return replace(parts[0], **by_test), Pairs(*map(np.concatenate, zip(*pairs, strict=True)))


def _site_trials(
    maker: VoiceprintMaker,
    enrolments: Sequence[tuple[int, Recording]],
    calls: Sequence[tuple[int, Recording]],
) -> Trials | None:
    """None if the channel drowns too many of the enrolments."""
    gate, least = maker.recogniser.gate, LEAST_SPEECH_S * FRAMES_PER_SECOND
    usable = [
        (who, each)
        for who, each in enrolments
        if speech_chunks(each.samples, each.rate, gate).weights.sum() >= least
    ]
    if len(usable) < max(len(enrolments) * 2 // 3, 3):
        return None
    voiceprints = np.stack([maker.enrol([each]) for _, each in usable])
    loaded = _loaded(maker, voiceprints)
    heard = ((who, _Heard(each, loaded)) for who, each in calls)
    tests = [(who, point) for who, each in heard for point in each.decision_points(len(each.chunks))]
    return _score(loaded, voiceprints, np.array([who for who, _ in usable]), tests)


def simulated_site(
    dev: Sequence[DevSpeaker], augmenter: Augmenter, maker: VoiceprintMaker, random: Random
) -> Trials | None:
    """Some dev speakers, who all enrol and call through one random channel."""
    known = {index: each.enrolment for index, each in enumerate(dev) if each.enrolment is not None}
    speakers = random.permutation(list(known))[:_SITE_SPEAKERS].tolist()
    clips = [(who, known[who][: round(random.uniform(8, 30) * WIDE_RATE)]) for who in speakers]
    clips += [
        (who, dev[who].tests[at])
        for who in speakers
        for at in random.permutation(len(dev[who].tests))[:_SITE_TESTS]
    ]
    heard = augmenter.share([each for _, each in clips], random, by_phone=random.random() < 0.5)
    labelled = [(who, each) for (who, _), each in zip(clips, heard, strict=True)]
    return _site_trials(maker, labelled[: len(speakers)], labelled[len(speakers) :])


def real_site(voices: Sequence[Floats], maker: VoiceprintMaker, *, by_phone: bool) -> Trials | None:
    """The speakers of one training set, who share its gear, its language and often its words."""
    enrolments, calls = [], []
    for at, samples in enumerate(sorted(voices, key=len, reverse=True)[:_REAL_SPEAKERS]):
        audio, rate = (
            (degrade.telephone(samples, WIDE_RATE), NARROW_RATE) if by_phone else (samples, WIDE_RATE)
        )
        split, length = min(len(audio) * 6 // 10, 30 * rate), _REAL_TEST_S * rate
        enrolments.append((-1 - at, Recording(audio[:split], rate)))
        starts = range(split, len(audio) - length // 2, length)[:_REAL_TESTS]
        calls += [(-1 - at, Recording(audio[start : start + length], rate)) for start in starts]
    return _site_trials(maker, enrolments, calls) if calls else None
