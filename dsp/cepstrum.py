"""Mel cepstra, and the running mean that takes the channel out of them."""

import numpy as np

from .spectrum import BANDS
from .types import Floats

_MEMORY_FRAMES = 500  # the mean forgets with a time constant of 10 s of speech


def cepstral_basis(bands: int, coefficients: int) -> Floats:
    """[bands, coefficients]: log bands times this are MFCC, from c0 up."""
    cosines = np.cos(np.pi / bands * (np.arange(bands)[:, None] + 0.5) * np.arange(coefficients))
    return np.asarray(cosines / np.linalg.norm(cosines, axis=0), np.float32)


class RunningMean:
    """Of one stream's speech. Kept as log bands: the DCT is linear, so this is the cepstral mean."""

    def __init__(self) -> None:
        self.frames = 0.0  # how many it rests on
        self.bands = np.zeros(BANDS, np.float32)

    def update(self, mean: Floats, frames: int) -> None:
        """Take in the mean of some more frames."""
        self.frames = self.frames * (1 - frames / _MEMORY_FRAMES) + frames
        self.bands += (mean - self.bands) * (frames / self.frames)
