"""Acoustic fingerprints, which tell a copy of a recording from the same words said again.

As in Haitsma and Kalker's, each frame gives 32 bits: whether each band grew by more than its neighbour did.
No two utterances agree in that for long. A room smears whatever follows an onset, and noise decides small
differences, so a stream's frames also carry a mask of the bits that can be trusted. That leaves out the
background too, since the same music or machine may be heard behind an enrolment and an honest call.
"""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from .audio.files import Recording
from .spectrum import GROUPS, NARROW_BANDS, measure_frames
from .types import FRAMES_PER_SECOND, Floats, Mask, frame_samples

type Bits = NDArray[np.uint32]

LOOK_AHEAD = 2  # frames
BANDS = slice(19, 52)  # from 0.7 to 3.3 kHz: lower ones are much alike whenever a word is repeated
CODE = np.dtype([("bits", "<u4"), ("mask", "<u4")])

# These were chosen on the dev speakers and on people who repeat their words.
_LEAST_CHANGE, _OVER_NOISE, _UNDER_PEAK = 0.2, 2.0, 5.5  # in nepers
_CHANCE_AGREEMENT = 0.15  # is taken off each bit's, so that only a run of real agreement adds up
_SLIP_BITS = 9  # what it costs a run that one frame of the copy is missing, as after a lost packet

_GROUPS = np.arange(BANDS.start + 1, BANDS.stop) * GROUPS // NARROW_BANDS  # of the noise floor, for each bit
_STEP_FRAMES = 5
_LONGEST_PAUSE = FRAMES_PER_SECOND  # a stored clip keeps no more of one


def _change(bands: Floats) -> Floats:
    slopes = bands[..., 1:, 1:] - bands[..., 1:, :-1]
    return np.asarray(slopes[..., 1:, :] - slopes[..., :-1, :])


def _packed(flags: Mask) -> Bits:
    return np.packbits(flags).view("<u4").reshape(flags.shape[:-1])


def encode(bands: Floats, floor: Floats, is_speech: Mask) -> np.ndarray:
    """[..., frames + LOOK_AHEAD, BANDS] of log power to [..., frames] of CODE.

    `floor` is [..., frames, GROUPS], the gate's noise floor.
    """
    change, levels = _change(bands), (bands[..., 1:] + bands[..., :-1]) / 2
    latest = levels[..., 2:, :]
    least = np.maximum(floor.take(_GROUPS, -1) + _OVER_NOISE, latest.max(-1, keepdims=True) - _UNDER_PEAK)
    np.maximum(least, np.maximum(levels[..., 1:-1, :], levels[..., :-2, :]), out=least)
    codes = np.empty(change.shape[:-1], CODE)
    codes["bits"] = _packed(change > 0)
    codes["mask"] = _packed((latest > least) & (np.abs(change) > _LEAST_CHANGE)) * is_speech
    return codes


def fingerprint_of(recordings: Iterable[Recording]) -> bytes:
    """At native rates. Each is taken again half a frame later, since a copy's frames may fall anywhere."""
    parts = []
    for each in recordings:
        hop = frame_samples(each.rate)
        for start in (0, hop // 2):
            samples = np.pad(each.samples[start:], (0, (2 + LOOK_AHEAD) * hop))
            frames = measure_frames(samples[None], each.rate)[0]
            parts.append(_packed(_change(frames[:, BANDS]) > 0).tobytes())
    return b"".join(parts)


def agreement(codes: np.ndarray, positions: np.ndarray, fingerprint: Bits) -> float:
    """In bits: how well the best run of these frames agrees with any part of a fingerprint.

    `positions` has each frame's place in its stream.
    """
    if not (count := len(codes) // _STEP_FRAMES * _STEP_FRAMES) or not len(fingerprint):
        return 0
    codes, positions = codes[-count:], positions[-count:]
    offsets = np.minimum(np.diff(positions, prepend=positions[0]), _LONGEST_PAUSE).cumsum()
    span = int(offsets[-1])
    padding = np.zeros(span, np.uint32)
    # [frames, lags]: the fingerprint's frame that each would be a copy of, at each lag.
    errors = sliding_window_view(np.concatenate([padding, fingerprint, padding]), len(fingerprint) + span)[
        offsets
    ]
    errors ^= codes["bits"][:, None]
    errors &= codes["mask"][:, None]
    wrong = np.bitwise_count(errors).reshape(-1, _STEP_FRAMES, errors.shape[1]).sum(1, np.uint8)
    trusted = np.bitwise_count(codes["mask"]).reshape(-1, _STEP_FRAMES).sum(1, np.float32)
    gains = trusted[:, None] * np.float32(1 - _CHANCE_AGREEMENT) - wrong * np.float32(2)
    for earlier, later in pairwise(gains):  # a cumulative sum that never goes below zero
        carried = np.maximum(earlier, 0)
        np.maximum(carried[1:], earlier[:-1] - _SLIP_BITS, out=carried[1:])
        later += carried
    return float(gains.max())
