"""Array types, and the units in which time is counted."""

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float32]
type Ints = NDArray[np.intp]
type Mask = NDArray[np.bool_]

NARROW_RATE = 8000
WIDE_RATE = 16000

FRAMES_PER_SECOND = 50
BLOCK_FRAMES = 5  # audio is analysed in blocks of 100 ms, counted from a stream's first sample
CHUNK_FRAMES = 25  # speech is recognised in chunks of 0.5 s, with the silences taken out


def frame_samples(rate: int) -> int:
    return rate // FRAMES_PER_SECOND


def native_rate(rate: int) -> int:
    """The rate at which audio is analysed: the highest whose band it fills."""
    return WIDE_RATE if rate >= WIDE_RATE else NARROW_RATE
