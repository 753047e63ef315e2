"""Mel cepstra, and the running mean that takes the channel out of them."""

from typing import NamedTuple

import numpy as np

from .spectrum import BANDS
from .types import Floats

# Both were chosen by hand on the dev speakers.
_MEMORY_FRAMES = 500  # the mean forgets with a time constant of 10 s of speech
_CARRIED_FRAMES = 50  # the weight that it keeps into the next turn, which may be another person's


def cepstral_basis(bands: int, coefficients: int) -> Floats:
    """[bands, coefficients]: log bands times this are MFCC, from c0 up."""
    cosines = np.cos(np.pi / bands * (np.arange(bands)[:, None] + 0.5) * np.arange(coefficients))
    return np.asarray(cosines / np.linalg.norm(cosines, axis=0), np.float32)


class RunningMean(NamedTuple):
    """The cepstral mean of one stream's speech. It is kept as log bands, which the DCT maps linearly."""

    bands: Floats = np.zeros(BANDS, np.float32)
    frames: float = 0.0  # how many it rests on

    def including(self, mean: Floats, frames: int) -> RunningMean:
        """After some more frames, whose own mean is `mean`."""
        total = self.frames * (1 - frames / _MEMORY_FRAMES) + frames
        return RunningMean(self.bands + (mean - self.bands) * (frames / total), total)

    def into_next_turn(self) -> RunningMean:
        return RunningMean(self.bands, min(self.frames, _CARRIED_FRAMES))
