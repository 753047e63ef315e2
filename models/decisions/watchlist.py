"""Whether a stream's voice is on its feed's watchlist."""

from typing import NamedTuple

from ...config.messages import WatchlistMatch
from ..scoring.gallery import Candidates
from ..scoring.queries import ScoredSpeech
from .outbox import Outbox, Span
from .thresholds import WATCHLIST_FRAMES, is_enough, watchlist_threshold

# In LLR under the threshold. Chosen by hand on the dev speakers.
_OPEN_MARGIN = 7.0  # within this, the voice is listened to closely, since more speech may bring a match
_SUSPECT_MARGIN = 4.0  # within this, an accept waits for the voice's first seconds to be over


class Closest(NamedTuple):
    speaker: str
    score: float
    least_threshold: float
    # Most false alarms are customers who sound like someone listed, and still more like themselves.
    customer_lead: float

    @property
    def threshold(self) -> float:
        return self.least_threshold + self.customer_lead

    @property
    def shortfall(self) -> float:
        return self.threshold - self.score


def closest_listed(
    watched: ScoredSpeech | None, size: int, false_alarm_rate: float, customer_llr: float = 0
) -> Closest | None:
    """`watched` is some speech as scored against a list of `size`, or the likeliest part of it."""
    if not (watched and watched.candidates.speakers and is_enough(watched)):
        return None
    best = int(watched.scores.llr.argmax())
    score = float(watched.scores.llr[best])
    threshold = watchlist_threshold(watched.scores[best], watched.frames, false_alarm_rate, size)
    return Closest(watched.candidates.speakers[best], score, threshold, max(customer_llr - max(score, 0), 0))


class Watcher:
    def __init__(self, outbox: Outbox, name: str, listed: Candidates, false_alarm_rate: float) -> None:
        self._outbox, self._name, self.listed, self._rate = outbox, name, listed, false_alarm_rate
        self._matched: set[str] = set()
        self._is_suspect = False

    def start_over(self) -> None:
        self._matched.clear()

    def _closest(self, voice: ScoredSpeech | None) -> Closest | None:
        if not (voice and voice.watched):
            return None
        customer_llr = float(voice.scores.llr.max(initial=0))
        return closest_listed(voice.watched, len(self.listed.speakers), self._rate, customer_llr)

    def is_open(self, voice: ScoredSpeech | None) -> bool:
        """Whether more of this voice could bring a match."""
        if not (voice and (closest := self._closest(voice))) or closest.speaker in self._matched:
            return False
        return voice.is_provisional or 0 < closest.shortfall < _OPEN_MARGIN

    def hear(self, voice: ScoredSpeech | None, span: Span) -> None:
        if not (voice and (closest := self._closest(voice))):
            return
        # A listed person may be enrolled as the claimed customer, so that score must not excuse them here.
        is_near = voice.is_provisional or closest.least_threshold - closest.score < _SUSPECT_MARGIN
        self._is_suspect = span.speech < WATCHLIST_FRAMES and is_near
        # Where there is a neural model, the GMM's false alarms would use up much of the allowance.
        if closest.shortfall <= 0 and not voice.is_provisional and closest.speaker not in self._matched:
            self._matched.add(closest.speaker)
            scores = {"score": round(closest.score, 3), "threshold": round(closest.threshold, 3)}
            self._outbox.decide(
                WatchlistMatch, span, final=True, watchlist=self._name, speaker=closest.speaker, **scores
            )

    @property
    def objection(self) -> str | None:
        """Why no claim may be accepted now."""
        return "watchlist" if self._matched else "may_be_listed" if self._is_suspect else None
