"""Signs in one enrolment that impostors at its site will score high. They matter most in a small bank."""

import copy
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from ...dsp.audio.files import Recording
from ...dsp.clips import speech_chunks
from ...dsp.degrade import at_speed, telephone
from ...dsp.types import NARROW_RATE, Floats, Ints
from .channel_meter import ChannelMeter
from .interface import Probe, Recogniser, Voiceprints, subset
from .quality import FRAMES, is_wide

# The channel meter's reading; the score of the same speech in another voice, which shares the channel and
# the words; and how alike the enrolment's own parts are, which is high if it repeats itself.
CHANNEL, DISGUISED, REPETITION = range(3)
SIGNS = 3
CUES = SIGNS + 1  # a trial has one more: how far the speech shares an unusual mix of sounds

# Chosen by hand.
_DISGUISES = (0.84, 1.19)  # speeds at which a voice is someone else's
_PART_CHUNKS, _MOST_PARTS = 8, 8
_MOST_S = 40  # of audio, which is enough to tell


def _latest(clips: Sequence[Recording]) -> list[Recording]:
    kept, left_s = [], float(_MOST_S)
    for clip in reversed(clips):
        if left_s >= 1:
            kept.append(Recording(clip.samples[: round(left_s * clip.rate)], clip.rate))
            left_s -= len(clip.samples) / clip.rate
    return kept


def _signs(clips: Sequence[Recording], loaded: Recogniser, meter: ChannelMeter) -> tuple[float, float, float]:
    """One that cannot be measured is NaN."""
    heard = [speech_chunks(each.samples, each.rate, loaded.gate) for each in clips]
    disguised = np.array(
        [sum(loaded.hear(at_speed(each.samples, speed), each.rate) for each in clips) for speed in _DISGUISES]
    )
    score: Any = np.nan
    repetition: Any = np.nan
    if disguised[:, FRAMES].min() > 0:
        score = loaded.probe(disguised).scores(np.arange(len(disguised)), np.arange(1)).mean()
    chunks = np.concatenate([loaded.statistics(each) for each in heard])
    chunks = chunks[chunks[:, FRAMES] > 0]
    if size := min(_PART_CHUNKS, len(chunks) // 2):
        starts = np.linspace(0, len(chunks) - size, min(len(chunks) // size, _MOST_PARTS)).astype(int)
        parts = np.array([chunks[start : start + size].sum(0) for start in starts])
        repetition = loaded.probe(parts).similarity(np.array(list(combinations(range(len(parts)), 2)))).mean()
    return meter.measure(heard), float(score), float(repetition)


def measure_exposure(
    clips: Sequence[Recording], voiceprint: Voiceprints, recogniser: Recogniser, meter: ChannelMeter
) -> Floats:
    """[2, SIGNS]: for speech by telephone, and for wideband speech."""
    clips, loaded = _latest(clips), copy.copy(recogniser)
    loaded.load(voiceprint[None])
    as_recorded = _signs(clips, loaded, meter)
    if all(each.rate == NARROW_RATE for each in clips):
        return np.array([as_recorded, as_recorded], np.float32)
    by_phone = [
        each if each.rate == NARROW_RATE else Recording(telephone(each.samples, each.rate), NARROW_RATE)
        for each in clips
    ]
    return np.array([_signs(by_phone, loaded, meter), as_recorded], np.float32)


def trial_cues(probe: Probe, rows: Ints, columns: Ints, quality: Floats, exposure: Floats) -> Floats:
    """[CUES, rows, columns]. `quality` is that of the rows, and `exposure` is [speakers, 2, SIGNS]."""
    cues = np.empty((CUES, len(rows), len(columns)), np.float32)
    cues[:SIGNS] = subset(exposure, columns).T[:, is_wide(quality).astype(np.intp)]
    cues[CHANNEL] *= probe.shared_channel(rows, columns)
    cues[SIGNS] = probe.shared_sounds(rows, columns)
    return cues
