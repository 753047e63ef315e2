"""How much of an enrolment is its place: a room, a poor microphone, a noise or a codec.

Whoever else speaks there shares that part, and scores higher for it. Taking it out of the score would take
much of the voice too. So it is only estimated, and the calibration asks that much more of a caller who
seems to be there too.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Self

import numpy as np

from ...dsp.audio.files import Recording
from ...dsp.chunks import Chunks
from ...dsp.clips import speech_chunks
from ...dsp.degrade import at_speed, telephone
from ...dsp.gate import Gate
from ...dsp.network import Network
from ...dsp.spectrum import BANDS, CONFIDENCE, LEVEL, NARROW, NARROW_BANDS, PITCH, VOICING
from ...dsp.types import NARROW_RATE, Floats
from .interface import Arrays, Recogniser
from .quality import FRAMES, SNR_SUM, SPEECH_SUM, is_wide, quality

_PART_CHUNKS = 18  # the networks learned on clips of up to so many
_LEAST_FRAMES = 25
# From the networks' lift to a place. Clean speech shows the first by chance. Echoing rooms lie
# between the second and the third, and which of them is the worse cannot be told from that.
_LIFTS, _PLACES = (0.4, 1.4, 2.2, 4), (0, 1, 1.15, 2.5)
_DISGUISES = (0.84, 1.19)  # speeds at which a voice is someone else's
_SIMILARITY_PER_PLACE = 3  # most clean enrolments stay under 0


def place_inputs(chunks: Chunks) -> Floats:
    """Gear shows in the mean spectrum, hum in its ripples and the pitch, and a room in how sounds decay."""
    frames, sums = chunks.centre[chunks.weights > 0], quality(chunks).sum(0)
    bands, pitch = frames[:, : BANDS if is_wide(sums) else NARROW_BANDS], frames[:, PITCH]
    mean, floor = bands.mean(0), np.percentile(bands, 10, axis=0)
    spectra = [mean - mean[NARROW].mean(), floor - mean, bands.std(0), np.abs(np.diff(bands, axis=0)).mean(0)]
    ripples = np.abs(np.diff([mean, floor], 2)).reshape(4, -1).mean(1)
    # Level control and overload squeeze the levels, and change the loud frames otherwise than the soft.
    levels = frames[:, LEVEL] - np.median(frames[:, LEVEL])
    loud, soft = bands[levels >= np.percentile(levels, 75)], bands[levels <= np.percentile(levels, 25)]
    parts = [
        np.reshape([*spectra, loud.mean(0) - mean], (-1, 4)).mean(1),
        np.percentile(levels, [3, 10, 25, 75, 90, 97, 100]),
        *(
            # How deep the harmonics are, in four equal ranges that stop short of the band's edge.
            np.abs(np.diff(each)).mean(0)[: bands.shape[1] - 8].reshape(4, -1).mean(1)
            for each in (loud, soft)
        ),
        np.log(ripples + 1e-3),
        frames[:, [PITCH, VOICING, CONFIDENCE]].mean(0),
        frames[:, [PITCH, VOICING]].std(0),
        [np.mean(np.abs(np.diff(pitch)) > 0.2), np.unique_counts(pitch).counts.max() / len(pitch)],
        np.percentile(np.diff(frames[:, LEVEL]), [5, 50, 95]),
        [np.log(sums[FRAMES]), sums[SNR_SUM] / sums[FRAMES], sums[SPEECH_SUM] / sums[FRAMES]],
    ]
    return np.hstack(parts).astype(np.float32)


def _parts(chunks: Chunks) -> Iterator[Chunks]:
    spoken = np.flatnonzero(chunks.weights.any(1))
    if chunks.weights.sum() >= _LEAST_FRAMES:
        yield from (chunks[rows] for rows in np.array_split(spoken, -(-len(spoken) // _PART_CHUNKS)))


@dataclass(frozen=True)
class PlaceMeter:
    """Each network gives the lift: how much higher `adapted` scores impostors who share that place."""

    narrow: Network
    wide: Network

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(Network.from_arrays(arrays, "narrow"), Network.from_arrays(arrays, "wide"))

    def to_arrays(self) -> Arrays:
        return self.narrow.to_arrays("narrow") | self.wide.to_arrays("wide")

    def measure(self, clips: Sequence[Recording], gate: Gate) -> tuple[float, float]:
        """As it is by telephone, and as recorded."""
        as_recorded = self._place(clips, gate)
        if all(each.rate == NARROW_RATE for each in clips):
            return as_recorded, as_recorded
        by_phone = [
            each if each.rate == NARROW_RATE else Recording(telephone(each.samples, each.rate), NARROW_RATE)
            for each in clips
        ]
        return self._place(by_phone, gate), as_recorded

    def _place(self, clips: Sequence[Recording], gate: Gate) -> float:
        """0 for clean speech, about 1 for an echoing room, and more for worse. 1 if it cannot tell."""
        lifts, frames = [], []
        for clip in clips:
            for part in _parts(speech_chunks(clip.samples, clip.rate, gate)):
                sums = quality(part).sum(0)
                lifts.append((self.wide if is_wide(sums) else self.narrow)(place_inputs(part)[None]).item())
                frames.append(sums[FRAMES])
        return float(np.interp(np.average(lifts, weights=frames), _LIFTS, _PLACES)) if lifts else 1


def places_for(quality: Floats, places: Floats) -> Floats:
    """[rows, speakers] from what the meter measured, [speakers, 2]: each in the band of that row's speech."""
    return np.asarray(places.T[is_wide(quality).astype(np.intp)])


def oddness(adapted: Recogniser, clips: Sequence[Recording]) -> float:
    """The place, by how alike the speech still is to itself in another voice.

    This is rougher than the meter and deaf to rooms, but it hears gear and noises that training lacked.
    """
    voices = [
        np.concatenate(
            [
                adapted.statistics(speech_chunks(at_speed(each.samples, speed), each.rate, adapted.gate))
                for each in clips
            ]
        )
        for speed in (1, *_DISGUISES)
    ]
    parts = max(-(-len(voices[0]) // _PART_CHUNKS), 2)
    rows = np.array([part.sum(0) for each in voices for part in np.array_split(each, parts)])
    # Unlike parts, since the same words are alike in any voice.
    pairs = [
        (a, b + voice * parts) for a, b in permutations(range(parts), 2) for voice in range(1, len(voices))
    ]
    similarity = adapted.probe(rows + 1e-9).similarity(np.array(pairs)).mean()
    return max(float(similarity), 0) / _SIMILARITY_PER_PLACE
