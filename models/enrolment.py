"""From recordings to a speaker in the bank, with what the person enrolling should know about them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import soxr

from ..config.errors import SpeakerdError
from ..dsp.chunks import Chunks
from ..dsp.degrade import frame_powers
from ..dsp.files import Recording
from ..dsp.frontend import gated_frames, whole_clip
from ..dsp.types import BLOCK_FRAMES, FRAMES_PER_SECOND, Floats, frame_samples, native_rate
from .bank import MAX_SPEECH_S, Clip
from .recogniser import FRAMES, SPEECH_SUM
from .rules import is_speech
from .scorer import Scorer
from .store import Model

LEAST_SPEECH_S = 3.0
AMPLE_SPEECH_S = 15.0

_KEPT_SILENCE_FRAMES = 25  # on either side of speech, so that the gate finds its floor again
_NOISY_DB = 12
_CLIPPED_SHARE = 0.005
_TWO_PEOPLE_RATIO = -5.0
_LEAST_PART_CHUNKS = 6
_TWIN_RATE = 0.005  # of enrolments that may get that warning by chance


@dataclass(frozen=True)
class Prepared:
    """A recording's speech, ready for the bank."""

    clip: Clip
    evidence: Floats  # [chunks, width]
    snr_db: float
    clipped: float  # the share of samples at the peak


def prepare(recording: Recording, model: Model) -> Prepared | None:
    """None if there is no speech. Long silences, and speech past the bank's limit, are not kept."""
    rate = native_rate(recording.rate)
    samples = np.asarray(soxr.resample(recording.samples, recording.rate, rate))
    hop = frame_samples(rate)
    found = gated_frames(*whole_clip(samples, rate), model.gate)[1][0, BLOCK_FRAMES:][: len(samples) // hop]
    found &= found.cumsum() <= MAX_SPEECH_S * FRAMES_PER_SECOND
    if not found.any():
        return None
    near = (
        np.convolve(found, np.ones(2 * _KEPT_SILENCE_FRAMES + 1))[_KEPT_SILENCE_FRAMES:-_KEPT_SILENCE_FRAMES]
        > 0
    )
    kept = samples[: len(near) * hop][near.repeat(hop)]
    evidence = model.recogniser.evidence(Chunks.of_clip(kept, rate, model.gate))
    evidence = evidence[evidence[:, FRAMES] > 0]
    if not len(evidence) or not is_speech(evidence[:, FRAMES].sum(), evidence[:, SPEECH_SUM].sum()):
        return None
    powers = frame_powers(samples, rate)
    signal, noise = powers[found].mean(), np.percentile(powers[near], 5)
    loudness = np.abs(recording.samples)
    return Prepared(
        Clip.compress(Recording(kept, rate), float(evidence[:, FRAMES].sum()) / FRAMES_PER_SECOND),
        evidence,
        float(10 * np.log10(np.clip(signal / (noise + 1e-20) - 1, 0.1, 1e6))),
        float(np.mean(loudness >= 0.999 * loudness.max())),
    )


@dataclass(frozen=True)
class Assessment:
    speech_s: float
    snr_db: float
    clipped: float
    warnings: list[str]


def assess(prepared: Sequence[Prepared], earlier_s: float, model: Model) -> Assessment:
    """Of new recordings, for a speaker who has `earlier_s` of speech. Raises if that is too little in all."""
    if not prepared:
        raise SpeakerdError("no speech was found")
    lengths = [each.clip.speech_s for each in prepared]
    speech_s = sum(lengths)
    if speech_s + earlier_s < LEAST_SPEECH_S:
        raise SpeakerdError(
            f"only {speech_s:.1f} s of speech; {LEAST_SPEECH_S:.0f} s is the least, and 20 s is good"
        )
    snr_db, clipped = np.average([(each.snr_db, each.clipped) for each in prepared], 0, lengths).tolist()
    findings = {
        f"little speech: add more, up to {AMPLE_SPEECH_S:.0f} s at least": speech_s + earlier_s
        < AMPLE_SPEECH_S,
        "noisy: a quieter recording will be recognised better": snr_db < _NOISY_DB,
        "clipped: record at a lower level": clipped > _CLIPPED_SHARE,
        "the recordings seem to hold two people": _holds_two_people(
            np.concatenate([each.evidence for each in prepared]), model
        ),
    }
    return Assessment(
        speech_s, snr_db, clipped, [warning for warning, applies in findings.items() if applies]
    )


def _holds_two_people(chunks: Floats, model: Model) -> bool:
    """Cut the speech into parts, and see whether those unlike the oddest one make a different voice."""
    count = min(len(chunks) // _LEAST_PART_CHUNKS, 12)
    if count < 2:
        return False
    parts = np.array([part.sum(0) for part in np.array_split(chunks, count)])
    pairs = np.indices((count, count)).reshape(2, -1).T
    ratios = model.compare(parts, pairs)[1].reshape(count, count)
    first, second = np.unravel_index(ratios.argmin(), ratios.shape)
    side = ratios[first] > ratios[second]
    return bool(side.any() and not side.all() and np.median(ratios[side][:, ~side]) < _TWO_PEOPLE_RATIO)


def find_twin(speaker: str, clips: Sequence[Clip], scorer: Scorer) -> str | None:
    """Another speaker whom this one's speech would be taken for."""
    if len(scorer.speakers) < 2 or speaker not in scorer.columns:
        return None
    model, recordings = scorer.model, (clip.recording() for clip in clips)
    evidence = sum(
        model.recogniser.evidence(Chunks.of_clip(each.samples, each.rate, model.gate)).sum(0)
        for each in recordings
    )
    scores, _ = scorer.score(np.array([evidence]), np.empty((0, 2), np.intp))
    scores.rarity[0, scorer.columns[speaker]] = -np.inf
    nearest = scores.rarity[0].argmax()
    return (
        scorer.speakers[nearest]
        if 10 ** -scores.rarity[0, nearest] * len(scorer.speakers) < _TWIN_RATE
        else None
    )
