"""Finds the speech in a recording that is offered for enrolment."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import soxr

from ....dsp.audio.files import Recording
from ....dsp.clips import cut_speech, gate_clip
from ....dsp.degrade import frame_powers
from ....dsp.types import (
    BLOCK_FRAMES,
    CHUNK_FRAMES,
    FRAMES_PER_SECOND,
    Floats,
    Mask,
    frame_samples,
    native_rate,
)
from ...recognisers.quality import FRAMES, SPEECH_SUM, is_speech
from ...scoring.model import Model
from ..clip import MAX_SPEECH_S, Clip

LONGEST_RECORDING_S = 900  # what comes later in a file is not read
_KEPT_SILENCE_FRAMES = 25  # on either side of speech, so that the gate finds its floor again


@dataclass(frozen=True, eq=False)
class Prepared:
    """A recording at a native rate, without its long silences."""

    recording: Recording
    frames: Floats  # [frames, columns], in step with the samples
    is_speech: Mask  # [frames]
    statistics: Floats  # [chunks, width]; each chunk holds the next CHUNK_FRAMES of speech
    source: str | None = None
    snr_db: float | None = None
    clipped: float | None = None  # the share of samples at the peak

    @property
    def speech_s(self) -> float:
        return float(self.statistics[:, FRAMES].sum()) / FRAMES_PER_SECOND

    @cached_property
    def clip(self) -> Clip:
        clip = Clip.compress(self.recording, self.speech_s)
        return replace(clip, source=self.source, snr_db=self.snr_db, clipped=self.clipped)

    @cached_property
    def chunk_of_frame(self) -> np.ndarray:
        """[frames]. Silence goes with the speech before it."""
        return ((self.is_speech.cumsum() - 1) // CHUNK_FRAMES).clip(0, len(self.statistics) - 1)

    def audio(self, is_kept: Mask) -> Recording:
        """Of some of the frames, joined."""
        rate = self.recording.rate
        hops = self.recording.samples[: len(is_kept) * frame_samples(rate)].reshape(len(is_kept), -1)
        return Recording(hops[is_kept].ravel(), rate)

    def part(self, is_kept: Mask, model: Model) -> Prepared | None:
        """Some of the frames, as a recording of their own. None if that leaves no speech."""
        if is_kept.all():
            return self
        part = prepare(self.audio(is_kept), model) if (is_kept & self.is_speech).any() else None
        return part and replace(part, source=self.source, snr_db=self.snr_db, clipped=self.clipped)


def gated(recording: Recording, model: Model) -> tuple[Floats, Mask]:
    """The frames in step with the samples, and which are speech."""
    frames, is_spoken = gate_clip(recording.samples, recording.rate, model.recogniser.gate)
    own = slice(BLOCK_FRAMES, BLOCK_FRAMES + len(recording.samples) // frame_samples(recording.rate))
    return frames[own], is_spoken[own]


def analysed(recording: Recording, model: Model) -> Prepared:
    """For a recording that has been prepared before, such as a stored clip's."""
    frames, is_spoken = gated(recording, model)
    statistics = model.recogniser.statistics(cut_speech(frames[is_spoken], model.recogniser.gate))
    return Prepared(recording, frames, is_spoken, statistics)


def prepare(recording: Recording, model: Model, source: str | None = None) -> Prepared | None:
    """None if there is no speech. Speech past the bank's limit is not kept."""
    rate = native_rate(recording.rate)
    samples, hop = np.asarray(soxr.resample(recording.samples, recording.rate, rate)), frame_samples(rate)
    found = gated(Recording(samples, rate), model)[1]
    found &= found.cumsum() <= MAX_SPEECH_S * FRAMES_PER_SECOND
    if not found.any():
        return None
    reach = _KEPT_SILENCE_FRAMES
    near = np.convolve(found, np.ones(2 * reach + 1))[reach:-reach] > 0
    kept = analysed(Recording(samples[: len(near) * hop][near.repeat(hop)], rate), model)
    frames = float(kept.statistics[:, FRAMES].sum())
    if not frames or not is_speech(frames, float(kept.statistics[:, SPEECH_SUM].sum())):
        return None
    powers, loudness = frame_powers(samples, rate), np.abs(recording.samples)
    signal, noise = powers[found].mean(), np.percentile(powers[near], 5)
    return replace(
        kept,
        source=source,
        snr_db=round(float(10 * np.log10(np.clip(signal / (noise + 1e-20) - 1, 0.1, 1e6))), 1),
        clipped=round(float(np.mean(loudness >= 0.999 * loudness.max())), 5),
    )
