"""How the false-accept rate is shared among the names and voices that are tried on one stream."""

import math
from typing import Any

import numpy as np

from ...dsp.types import FRAMES_PER_SECOND, Floats
from ..scoring.queries import ScoredSpeech
from .thresholds import accept_thresholds, doubt_threshold

# Chosen by hand. The first name gets this share and the nth gets (1 - share) / (n (n - 1)),
# so all the shares sum to 1.
_FIRST_NAME_SHARE = 0.8
# A name counts for as long as the voice that it was tried on lasts, and then for a voice's lifetime.
_NAME_MEMORY_FRAMES = 120 * FRAMES_PER_SECOND
# Between 15 and 60 s, the dev speakers were accepted about as often in conversations; the longest is safest.
_VOICE_HALF_LIFE_FRAMES = 60 * FRAMES_PER_SECOND


class Attempts:
    """How one claim stands on a stream, or each speaker's as if it were the only one.

    Every further name and every further voice is another chance of a false accept, and so gets a smaller
    share of the rate. Both fade with time, or a long conversation would lock its owner out.
    """

    def __init__(self, false_accept_rate: float) -> None:
        self.rate = false_accept_rate
        self._names: dict[str | None, float] = {}  # with the frame until which each counts
        self._failed_voices: Any = 0.0  # that were never accepted, each fading since it ended
        self._faded_until = 0
        self._has_failed: Any = False  # the present voice, so far
        self._is_judged = False
        self.start_claim()

    def start_claim(self) -> None:
        self.is_accepted: Any = np.False_
        self._is_doubted: Any = np.False_

    def start_voice(self, now: int) -> None:
        """`now` is the stream's time, in frames."""
        self._fade(now)
        self._failed_voices = self._failed_voices + self._has_failed
        self._has_failed = self._is_judged = False
        self._names = {
            name: min(until, now + _NAME_MEMORY_FRAMES) for name, until in self._names.items() if until > now
        }
        self.start_claim()

    def _fade(self, now: int) -> None:
        self._failed_voices *= 0.5 ** (max(now - self._faded_until, 0) / _VOICE_HALF_LIFE_FRAMES)
        self._faded_until = max(now, self._faded_until)

    def share(self, name: str | None, now: int) -> Any:
        """The share of the rate that `name` gets. From now on it counts as tried."""
        self._fade(now)
        self._names[name] = math.inf
        names = sum(until > now for until in self._names.values())
        share = _FIRST_NAME_SHARE if names == 1 else (1 - _FIRST_NAME_SHARE) / (names * (names - 1))
        return share / (1 + self._failed_voices)

    def judge(self, name: str | None, voice: ScoredSpeech, recent: ScoredSpeech | None, now: int) -> Floats:
        """Gives the threshold for `name`, or with None those of all the speakers."""
        at = slice(None) if name is None else voice.candidates.index[name]
        if recent:
            own = slice(None) if name is None else recent.candidates.index[name]
            self._is_doubted = recent.scores.llr[own] < doubt_threshold(recent, self._is_doubted)
        scores = voice.scores[at]
        thresholds = accept_thresholds(
            scores, voice.frames, self.rate * self.share(name, now), self.is_accepted
        )
        self.is_accepted = (scores.llr >= thresholds) & ~self._is_doubted
        self._has_failed = ~self.is_accepted & (self._has_failed | (not self._is_judged))
        self._is_judged = True
        return thresholds
