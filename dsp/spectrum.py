"""What is measured of each 20 ms frame: log mel bands and pitch.

A frame's window spans it and the frame before. FFT bins are then 25 Hz apart at either rate, so
the narrow bands of 16 kHz audio are those of the same audio at 8 kHz.
"""

from functools import cache
from itertools import pairwise

import numpy as np

from .types import WIDE_RATE, Floats, frame_samples
from .windows import overlapping

NARROW_BANDS = 56
BANDS = 72

# The columns of a frame.
NARROW = slice(0, NARROW_BANDS)  # log power up to 3.7 kHz; the other BANDS go on to 7.6 kHz
PITCH = BANDS  # in octaves from 160 Hz
VOICING = BANDS + 1  # how well that pitch explains the spectrum, at most 1
LEVEL = BANDS + 2  # log of the mean power in the narrow bands
SNR = BANDS + 3  # the level above the noise floor, which the gate fills in
CONFIDENCE = BANDS + 4  # the gate's probability that this is speech
GROUPS = 8  # the narrow bands, averaged into a coarse spectrum
FLOOR = slice(BANDS + 5, BANDS + 5 + GROUPS)  # the gate's noise floor in each
COLUMNS = FLOOR.stop

COARSE = np.repeat(np.eye(GROUPS, dtype=np.float32), NARROW_BANDS // GROUPS, 0) * GROUPS / NARROW_BANDS

SILENCE = 1e-20  # keeps the log of digital silence finite
_DYNAMIC_RANGE = 1e-6  # bands are floored relative to their frame, so that level does not matter
_BIN_HZ = 25
_FILTER_PARTS = (0, 32, NARROW_BANDS, BANDS)
_MEAN = np.full(NARROW_BANDS, 1 / NARROW_BANDS, np.float32)
_PITCH_BINS = 80
_PITCHES_HZ = np.geomspace(60, 420, 64)
_OCTAVES = np.log2(_PITCHES_HZ / 160).astype(np.float32)


def _mel_spaced(low_hz: float, high_hz: float, count: int) -> np.ndarray:
    return np.geomspace(low_hz + 700, high_hz + 700, count) - 700


BAND_EDGES_HZ = np.concatenate([_mel_spaced(50, 3700, NARROW_BANDS + 2), _mel_spaced(3700, 7600, 17)[1:]])


@cache
def _window(hop: int) -> Floats:
    """Periodic Hann: a DC offset leaks into no bin past the first, and no band uses that one."""
    return (2 * np.hanning(2 * hop + 1)[:-1]).astype(np.float32)


@cache
def _filter_bank(rate: int) -> list[tuple[slice, slice, Floats]]:
    """A triangle for each band that the rate fills. To skip zeros, each part is bins, bands and weights."""
    hz, parts = np.arange(frame_samples(rate) + 1) * _BIN_HZ, []
    for first, last in pairwise(_FILTER_PARTS if rate == WIDE_RATE else _FILTER_PARTS[:-1]):
        bank = np.array([np.interp(hz, BAND_EDGES_HZ[at : at + 3], [0, 1, 0]) for at in range(first, last)])
        used = np.flatnonzero(bank.any(0))
        bins = slice(used[0], used[-1] + 1)
        parts.append((bins, slice(first, last), np.ascontiguousarray(bank.T[bins], np.float32)))
    return parts


@cache
def _pitch_combs() -> Floats:
    """[bins, pitches]: a peak at each harmonic and a trough between, fading with frequency."""
    hz = np.arange(_PITCH_BINS)[:, None] * _BIN_HZ
    harmonic = hz / _PITCHES_HZ
    # Leaving out composite harmonics stops half the true pitch from fitting as well as it does.
    prime = np.isin(np.rint(harmonic), [1, 2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31])
    combs = np.cos(2 * np.pi * harmonic) * prime * (hz >= 50) / np.sqrt(hz + 100)
    return np.asarray(combs / np.linalg.norm(combs, axis=0), np.float32)


def measure_frames(samples: Floats, rate: int) -> Floats:
    """[streams, (1 + frames) × hop] samples to [streams, frames, COLUMNS]. The first hop is history."""
    hop = frame_samples(rate)
    windows = overlapping(samples, 2 * hop, hop) * _window(hop)
    # With a norm, numpy stays in float32 and takes half the time.
    power = np.abs(np.fft.rfft(windows.reshape(-1, 2 * hop), norm="forward"))
    loudness = np.sqrt(power[:, :_PITCH_BINS])
    loudness[:, :2] = 0
    power *= power

    frames = np.zeros((len(power), COLUMNS), np.float32)
    for bins, bands, weights in _filter_bank(rate):
        np.matmul(power[:, bins], weights, out=frames[:, bands])
    frames[:, LEVEL] = level = frames[:, NARROW] @ _MEAN
    frames += (level * _DYNAMIC_RANGE + SILENCE)[:, None]
    np.log(frames, out=frames)

    fit = loudness @ _pitch_combs()
    best = fit.argmax(1)
    frames[:, PITCH] = _OCTAVES[best]
    frames[:, VOICING] = fit[np.arange(len(fit)), best] / np.sqrt(np.vecdot(loudness, loudness) + SILENCE)
    return frames.reshape(len(samples), -1, COLUMNS)
