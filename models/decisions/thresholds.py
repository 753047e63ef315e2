"""The decision rule: from calibrated scores to a name or an accept, within the users' error rates."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...config.messages import IdentificationDecision, RunnerUp, VerificationDecision
from ...dsp.types import Floats, Ints, Mask
from ..recognisers.interface import FRAMES, SPEECH_SUM
from ..scoring.calibration import Scores

LEAST_FRAMES = 30

# A stream is looked at again and again, so each look gets a share of the rate. Successive scores
# are so alike that these shares hold for calls of any length; docs/accuracy.md has the measurements.
_ACCEPT_SHARE = 0.14
_NAME_SHARE = 0.18
_SLACK_DECADES = 0.7  # a decision, once made, survives this much of a dip
_LEAST_RATIO = 0.5  # however lenient the rate, the evidence must favour the speaker
_LEAST_LEAD = 1.5  # over the runner-up
_LEAD_OVER_LAST_NAMED = 6.0  # who is likely to be speaking still
_REJECT_RATIO = -3.0
_DOUBT_RATIO = 1.0
_MOST_VOUCHING = 2.5  # what sounding like the speech before can make up for
_CLEARING_RATIO = 1.5
_LEAST_SPEECHLIKE = 1.0  # the gate's mean log-odds


def is_speech(frames: float, odds_sum: float) -> bool:
    return bool(odds_sum >= _LEAST_SPEECHLIKE * frames)


@dataclass(frozen=True)
class Panel:
    """Some speakers, with their rising columns in the bank."""

    speakers: list[str]
    columns: Ints

    @cached_property
    def places(self) -> dict[str, int]:
        return {speaker: place for place, speaker in enumerate(self.speakers)}


@dataclass(slots=True)
class Heard:
    """Some speech, scored against each of a panel."""

    quality: list[float]
    panel: Panel
    scores: Scores
    is_scored: bool = True  # if not, the recogniser could make nothing of it
    same_voice: float = 0  # of a stream's latest speech: the ratio for its being the voice before it

    @property
    def frames(self) -> float:
        return self.quality[FRAMES]

    @property
    def is_enough(self) -> bool:
        return (
            self.is_scored
            and self.frames >= LEAST_FRAMES
            and is_speech(self.frames, self.quality[SPEECH_SUM])
        )

    def doubt_line(self, was_doubted: Mask | bool) -> Any:
        """Below this, the latest speech is not a speaker's. A doubt lasts until speech clearly is theirs."""
        line = _DOUBT_RATIO - min(self.same_voice, _MOST_VOUCHING) if self.is_scored else -math.inf
        return np.where(was_doubted, max(line, _CLEARING_RATIO), line)

    def doubts(self, speaker: str) -> bool:
        place = self.panel.places.get(speaker)
        return place is not None and bool(self.scores.ratio[place] < self.doubt_line(was_doubted=False))


def _threshold(scores: Scores, rate: Any, is_held: Mask | bool) -> Floats:
    needed = -np.log10(rate, dtype=np.float32) - _SLACK_DECADES * is_held
    threshold: Floats = scores.ratio + (needed - scores.rarity) * scores.ratio_per_decade
    return np.maximum(threshold, _LEAST_RATIO)


def accept_thresholds(scores: Scores, rate: Any, accepted: Mask | bool) -> Floats:
    return _threshold(scores, rate * _ACCEPT_SHARE, accepted)


def verdict(ratio: float, threshold: float) -> VerificationDecision:
    return "accept" if ratio >= threshold else "reject" if ratio <= _REJECT_RATIO else "inconclusive"


@dataclass(frozen=True)
class Naming:
    decision: IdentificationDecision
    speaker: str | None = None
    score: float | None = None
    runner_up: RunnerUp | None = None


def name(
    heard: Heard,
    rate_for: Callable[[str], float],
    held: str | None = None,
    recent: Heard | None = None,
    last_named: str | None = None,
) -> Naming:
    """The best speaker, if a stranger would match nobody that well.

    `rate_for` gives a speaker's share of the false-name rate, `held` is the name given so far, and
    `last_named` that of an earlier turn.
    """
    speakers, ratios = heard.panel.speakers, heard.scores.ratio
    if not heard.is_enough:
        return Naming("not_enough_speech")
    if not speakers:
        return Naming("unknown")
    best, *others = ratios.argsort()[:-3:-1].tolist()
    speaker, score = speakers[best], round(float(ratios[best]), 3)
    runner_up = RunnerUp(speakers[others[0]], round(float(ratios[others[0]]), 3)) if others else None
    rival = heard.panel.places.get(last_named) if last_named and speaker not in (last_named, held) else None
    if (
        score >= _threshold(heard.scores[best], rate_for(speaker) * _NAME_SHARE, speaker == held)
        and (runner_up is None or score - runner_up.score >= _LEAST_LEAD)
        and (rival is None or score - ratios[rival] >= _LEAD_OVER_LAST_NAMED)
        and not (recent and recent.doubts(speaker))
    ):
        return Naming("identified", speaker, score, runner_up)
    return Naming("unknown", None, score, runner_up)
