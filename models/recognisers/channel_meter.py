"""Hears how much of an enrolment is its channel: a room, a poor microphone, a noise or a codec.

Whoever else speaks through that channel shares this part, and scores higher for it. Taking it out of the
score would take much of the voice too, so it only raises the threshold.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...dsp.chunks import Chunks
from ...dsp.network import Network
from ...dsp.spectrum import BANDS, CONFIDENCE, LEVEL, NARROW, NARROW_BANDS, PITCH, VOICING
from ...dsp.types import Floats
from .interface import Arrays
from .quality import FRAMES, SNR_SUM, SPEECH_SUM, is_wide, quality

_PART_CHUNKS = 18  # the networks learned on clips of up to so many
_LEAST_FRAMES = 25
# From the networks' impostor shift to a reading, chosen by hand. Clean speech shows the first by chance.
# Echoing rooms lie between the second and the third, and the shift does not tell which of them is worse.
_SHIFTS, _READINGS = (0.4, 1.4, 2.2, 4), (0, 1, 1.15, 2.5)


def meter_inputs(chunks: Chunks) -> Floats:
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
class ChannelMeter:
    """Each network gives the impostor shift: how much higher `adapted` scores impostors on that channel."""

    narrow: Network
    wide: Network

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(Network.from_arrays(arrays, "narrow"), Network.from_arrays(arrays, "wide"))

    def to_arrays(self) -> Arrays:
        return self.narrow.to_arrays("narrow") | self.wide.to_arrays("wide")

    def measure(self, clips: Sequence[Chunks]) -> float:
        """0 for clean speech, about 1 for an echoing room, and more for worse. 1 if it cannot tell."""
        shifts, frames = [], []
        for part in (part for clip in clips for part in _parts(clip)):
            sums = quality(part).sum(0)
            shifts.append((self.wide if is_wide(sums) else self.narrow)(meter_inputs(part)[None]).item())
            frames.append(sums[FRAMES])
        return float(np.interp(np.average(shifts, weights=frames), _SHIFTS, _READINGS)) if shifts else 1
