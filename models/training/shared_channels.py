"""Calibration trials in which everyone enrols and is tested through one channel."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...dsp.audio.files import Recording
from ...dsp.chunks import Chunks
from ...dsp.clips import speech_chunks
from ...dsp.degrade import Random
from ...dsp.types import FRAMES_PER_SECOND, WIDE_RATE, Floats, Ints
from ..bank.enrolment import LEAST_SPEECH_S
from ..decisions.thresholds import LEAST_FRAMES
from ..recognisers.interface import Recogniser
from ..recognisers.place import PlaceMeter, places_for
from ..recognisers.quality import FRAMES, QUALITY
from .augmentation import Augmenter
from .corpus import DevSpeaker

_SPEAKERS, _TESTS = 16, 3
_DECISION_CHUNKS = (2, 4, 8, 18, 1000)  # of a speaker's tests, joined


@dataclass(frozen=True)
class SharedChannel:
    raw: Floats  # [tests, speakers]
    shared: Floats  # likewise: the place that each pair has in common
    test_quality: Floats
    test_speakers: Ints
    quality: Floats  # of each speaker's enrolment
    speakers: Ints


def hear_shared_channel(
    dev: Sequence[DevSpeaker], augmenter: Augmenter, recogniser: Recogniser, meter: PlaceMeter, random: Random
) -> SharedChannel | None:
    """None if the channel drowns someone's enrolment."""

    def chunks(clip: Recording) -> Chunks:
        return speech_chunks(clip.samples, clip.rate, recogniser.gate)

    known = {index: each.enrolment for index, each in enumerate(dev) if each.enrolment is not None}
    speakers = random.permutation(list(known))[:_SPEAKERS]
    clips = [known[index][: round(random.uniform(8, 40) * WIDE_RATE)] for index in speakers.tolist()]
    clips += [
        np.concatenate([tests[at] for at in random.permutation(len(tests))[:_TESTS]])
        for tests in (dev[index].tests for index in speakers.tolist())
    ]
    heard = augmenter.share(clips, random, by_phone=random.random() < 0.5)
    enrolments, calls = heard[: len(speakers)], heard[len(speakers) :]
    if min(chunks(each).weights.sum() for each in enrolments) < LEAST_SPEECH_S * FRAMES_PER_SECOND:
        return None
    recogniser = copy.copy(recogniser)
    recogniser.load(voiceprints := np.stack([recogniser.enrol([each]) for each in enrolments]))
    statistics = (recogniser.statistics(chunks(each)) for each in calls)
    rows = np.array([each[:count].sum(0) for each in statistics for count in _DECISION_CHUNKS])
    is_enough = rows[:, FRAMES] >= LEAST_FRAMES
    rows, tested = rows[is_enough], speakers.repeat(len(_DECISION_CHUNKS))[is_enough]
    places = np.array([meter.measure([each], recogniser.gate) for each in enrolments], np.float32)
    probe, everything = recogniser.probe(rows), (np.arange(len(rows)), np.arange(len(speakers)))
    raw, shared = probe.scores(*everything), probe.in_common(*everything, places_for(rows, places))
    scored = np.isfinite(raw).all(1)
    return SharedChannel(
        raw[scored], shared[scored], rows[scored, :QUALITY], tested[scored], voiceprints["quality"], speakers
    )
