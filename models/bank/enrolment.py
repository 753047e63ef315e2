"""From recordings to a speaker in the bank, with what the person enrolling should know about them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import soxr

from ...config.errors import SpeakerdError
from ...dsp.audio.files import Recording
from ...dsp.clips import gate_clip, speech_chunks
from ...dsp.degrade import frame_powers
from ...dsp.types import BLOCK_FRAMES, FRAMES_PER_SECOND, Floats, frame_samples, native_rate
from ..recognisers.quality import FRAMES, QUALITY, SPEECH_SUM, is_speech
from ..scoring.gallery import Candidates
from ..scoring.model import Model
from ..scoring.queries import whole_query
from ..scoring.scorer import Scorer
from .clip import MAX_SPEECH_S, Clip, merge_clips
from .store import Store
from .voiceprints import voiceprint_of

LEAST_SPEECH_S = 3.0
AMPLE_SPEECH_S = 15.0
LONGEST_RECORDING_S = 900  # what comes later in a file is not read
TWO_PEOPLE = "the recordings seem to hold two people"

_KEPT_SILENCE_FRAMES = 25  # on either side of speech, so that the gate finds its floor again

# The limits of the warnings, chosen by hand on the dev speakers.
_NOISY_DB = 12
_CLIPPED_SHARE = 0.005
_TWO_PEOPLE_LLR = -2.0
_LEAST_PART_CHUNKS = 6
_TWIN_RATE = 0.001  # of enrolments that may get that warning by chance


@dataclass(frozen=True)
class Prepared:
    """A recording's speech, ready for the bank."""

    clip: Clip
    statistics: Floats  # [chunks, width]
    snr_db: float
    clipped: float  # the share of samples at the peak


def _speech_statistics(recording: Recording, model: Model) -> Floats:
    statistics = model.recogniser.statistics(
        speech_chunks(recording.samples, recording.rate, model.recogniser.gate)
    )
    return statistics[statistics[:, FRAMES] > 0]


def prepare(recording: Recording, model: Model) -> Prepared | None:
    """None if there is no speech. Long silences, and speech past the bank's limit, are not kept."""
    rate = native_rate(recording.rate)
    samples = np.asarray(soxr.resample(recording.samples, recording.rate, rate))
    hop = frame_samples(rate)
    found = gate_clip(samples, rate, model.recogniser.gate)[1][BLOCK_FRAMES:][: len(samples) // hop]
    found &= found.cumsum() <= MAX_SPEECH_S * FRAMES_PER_SECOND
    if not found.any():
        return None
    reach = _KEPT_SILENCE_FRAMES
    near = np.convolve(found, np.ones(2 * reach + 1))[reach:-reach] > 0
    kept = Recording(samples[: len(near) * hop][near.repeat(hop)], rate)
    statistics = _speech_statistics(kept, model)
    frames = float(statistics[:, FRAMES].sum())
    if not frames or not is_speech(frames, float(statistics[:, SPEECH_SUM].sum())):
        return None
    powers = frame_powers(samples, rate)
    signal, noise = powers[found].mean(), np.percentile(powers[near], 5)
    loudness = np.abs(recording.samples)
    return Prepared(
        Clip.compress(kept, frames / FRAMES_PER_SECOND),
        statistics,
        float(10 * np.log10(np.clip(signal / (noise + 1e-20) - 1, 0.1, 1e6))),
        float(np.mean(loudness >= 0.999 * loudness.max())),
    )


@dataclass(frozen=True)
class Assessment:
    speech_s: float
    snr_db: float
    clipped: float
    warnings: list[str]


def assess(prepared: Sequence[Prepared], earlier: Sequence[Clip], model: Model) -> Assessment:
    """Of new recordings, for a speaker who keeps `earlier`. Raises if that is too little in all."""
    if not prepared:
        raise SpeakerdError("no speech was found")
    new = [each.clip for each in prepared]
    total_s = sum(clip.speech_s for clip in merge_clips(earlier, new))
    if total_s < LEAST_SPEECH_S:
        raise SpeakerdError(
            f"only {total_s:.1f} s of speech; {LEAST_SPEECH_S:.0f} s is the least, and 20 s is good"
        )
    lengths = [clip.speech_s for clip in new]
    snr_db, clipped = np.average([(each.snr_db, each.clipped) for each in prepared], 0, lengths).tolist()
    heard = [_speech_statistics(clip.recording(), model) for clip in earlier] + [
        each.statistics for each in prepared
    ]
    findings = {
        f"little speech: add more, up to {AMPLE_SPEECH_S:.0f} s at least": total_s < AMPLE_SPEECH_S,
        "noisy: a quieter recording will be recognised better": snr_db < _NOISY_DB,
        "clipped: record at a lower level": clipped > _CLIPPED_SHARE,
        TWO_PEOPLE: _holds_two_people(np.concatenate(heard), model),
    }
    return Assessment(
        sum(lengths), snr_db, clipped, [warning for warning, applies in findings.items() if applies]
    )


def _holds_two_people(chunks: Floats, model: Model) -> bool:
    """Cut the speech into parts, side each with one of the least alike two, and compare the sides."""
    count = min(len(chunks) // _LEAST_PART_CHUNKS, 12)
    if count < 2:
        return False
    parts = np.array([part.sum(0) for part in np.array_split(chunks, count)])
    pairs = np.indices((count, count)).reshape(2, -1).T
    llrs = model.same_voice(model.recogniser.probe(parts), parts[:, :QUALITY], pairs).reshape(count, count)
    first, second = np.unravel_index(llrs.argmin(), llrs.shape)
    side = llrs[first] > llrs[second]
    return bool(side.any() and not side.all() and np.median(llrs[side][:, ~side]) < _TWO_PEOPLE_LLR)


def add_speech(
    speaker: str,
    new: Sequence[Clip],
    model: Model,
    store: Store,
    groups: Collection[str] = (),
    *,
    replace: bool,
) -> None:
    """Speech and voiceprint go in together, so that a running daemon never sees one without the other."""
    while True:
        before = store.clips(speaker)
        clips = merge_clips([] if replace else before, new)
        if store.put(speaker, clips, {model.id: voiceprint_of(clips, model)}, groups, instead_of=before):
            return


def find_twin(speaker: str, clips: Sequence[Clip], scorer: Scorer, among: Candidates) -> str | None:
    """Another speaker whom this one's speech would be taken for."""
    among = among.without(speaker)  # or their own high score would pass for the site's
    if not clips or not among.speakers:
        return None
    rows = [scorer.recogniser.hear(each.samples, each.rate) for each in map(Clip.recording, clips)]
    (speech,) = scorer.score([whole_query(np.sum(rows, 0), among)])
    others = zip(speech.scores.far_decades.tolist(), speech.candidates.speakers, strict=True)
    far_decades, nearest = max(others)
    return nearest if speech.is_scored and 10**-far_decades * len(among.speakers) < _TWIN_RATE else None


def twin_warning(twin: str) -> str:
    return f"this voice seems to be enrolled as {twin} too"
