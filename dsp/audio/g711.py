"""G.711 companding. Samples are floats, with full scale at 1."""

from typing import Literal

import numpy as np

from ..types import Floats

type Law = Literal["mulaw", "alaw"]


def _expand(law: Law) -> Floats:
    """The level of each of the 256 codes: a sign, 3 bits of segment and 4 bits of step."""
    bits = np.arange(256) ^ (0xFF if law == "mulaw" else 0x55)
    segment, step = bits >> 4 & 7, bits & 15
    if law == "mulaw":
        magnitude, negative = ((8 * step + 132) << segment) - 132, bits >= 128
    else:
        magnitude, negative = np.where(segment, (8 * step + 132) << segment, 16 * step + 8), bits < 128
    return np.asarray(np.where(negative, -magnitude, magnitude) / 32768, np.float32)


def _nearest_codes(levels: Floats) -> np.ndarray:
    """The nearest code for each 16-bit sample, from the lowest to the highest."""
    order = np.argsort(levels).astype(np.uint8)
    boundaries = (levels[order][1:] + levels[order][:-1]) / 2
    return order[np.searchsorted(boundaries, np.arange(-32768, 32768) / 32768)]


_LEVELS = {"mulaw": _expand("mulaw"), "alaw": _expand("alaw")}
_CODES = {law: _nearest_codes(levels) for law, levels in _LEVELS.items()}


def decode(codes: bytes | bytearray, law: Law) -> Floats:
    return _LEVELS[law].take(np.frombuffer(codes, np.uint8), mode="wrap")


def encode(samples: Floats, law: Law) -> bytes:
    return bytes(_CODES[law].take((samples * 32768 + 32768.5).astype(np.int32), mode="clip"))
