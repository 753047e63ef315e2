"""Linear prediction and its cepstra, for covariance verification.

Each 20 ms frame gives two 30 ms Hamming windows, 10 ms apart, of the audio as at 8 kHz.
"""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .types import NARROW_RATE, Floats, frame_samples

ORDER = 20
WINDOWS = 2
LAG_COLUMNS = WINDOWS * (ORDER + 1)

_PRE_EMPHASIS = 0.95
_WHITE_FLOOR = 1e-5  # keeps the recursion stable on a pure tone or an empty band


@cache
def _lag_basis() -> np.ndarray:
    """[bins to 4 kHz, lags]: pre-emphasis, then the inverse transform of a power spectrum."""
    angles = np.linspace(0, np.pi, frame_samples(NARROW_RATE) + 1)
    gain = np.abs(1 - _PRE_EMPHASIS * np.exp(-1j * angles)) ** 2
    gain[[0, -1]] /= 2
    return np.asarray(gain[:, None] * np.cos(angles[:, None] * np.arange(ORDER + 1)))


def measure_lags(samples: Floats, rate: int) -> Floats:
    """[streams, (1 + frames) × hop] samples to autocorrelations [streams, frames, LAG_COLUMNS].

    Going through the spectrum lets 16 kHz audio give the lags of 8 kHz without being resampled.
    In double precision: prediction magnifies the rounding, which would vary with the batch.
    """
    hop = frame_samples(rate)
    length = 3 * hop // 2
    windows = sliding_window_view(samples, length, axis=1)[:, :: hop // 2]
    windows = (windows - windows.mean(2, float, keepdims=True)) * np.hamming(length)
    power = np.abs(np.fft.rfft(windows.reshape(-1, length), 2 * hop)[:, : len(_lag_basis())]) ** 2
    return np.asarray(power @ _lag_basis(), np.float32).reshape(len(samples), -1, LAG_COLUMNS)


def levinson_durbin(lags: np.ndarray) -> np.ndarray:
    """[ORDER + 1, windows] to the predictor [ORDER, windows]: x(n) is about Σ a(i) x(n - i)."""
    lags = np.ascontiguousarray(lags, float)
    predictor, error = np.zeros_like(lags[1:]), lags[0] * (1 + _WHITE_FLOOR) + 1e-30
    for order in range(len(predictor)):
        known = predictor[:order]
        reflection = (lags[order + 1] - np.einsum("iw,iw->w", known, lags[order:0:-1])) / error
        known -= reflection * known[::-1]
        predictor[order] = reflection
        error *= 1 - reflection * reflection
    return predictor


def lpc_cepstrum(predictor: np.ndarray) -> np.ndarray:
    """c(1) to c(ORDER) of the all-pole filter, in the predictor's shape."""
    numbers = np.arange(1, len(predictor) + 1)[:, None]
    weighted = predictor * numbers  # becomes n × c(n)
    for at in range(1, len(predictor)):
        weighted[at] += np.einsum("iw,iw->w", weighted[:at], predictor[at - 1 :: -1])
    return np.asarray(weighted / numbers)


def cepstra(lags: Floats, *, acw: bool) -> Floats:
    """[..., LAG_COLUMNS] to [..., WINDOWS, ORDER]. Adaptive component weighting evens out the poles."""
    predictor = levinson_durbin(lags.reshape(-1, ORDER + 1).T)
    found = lpc_cepstrum(predictor)
    if acw:
        found -= lpc_cepstrum(predictor * (1 - np.arange(1, ORDER + 1) / ORDER)[:, None])
    return found.T.astype(np.float32).reshape(*lags.shape[:-1], WINDOWS, ORDER)
