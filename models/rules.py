"""The decision rule: from calibrated scores to a name or an accept, within the users' error rates."""

import math
from dataclasses import dataclass

import numpy as np

from ..config.messages import IdentificationDecision, RunnerUp, VerificationDecision
from ..dsp.types import Floats, Mask
from .calibration import Scores
from .recogniser import FRAMES, SPEECH_SUM

LEAST_FRAMES = 30

# A stream is looked at again and again, so each look gets a share of the rate. Successive scores
# are so alike that these shares hold for calls of any length; docs/accuracy.md has the measurements.
_ACCEPT_SHARE = 0.2
_NAME_SHARE = 0.3
_SLACK_DECADES = 0.7  # a decision, once made, survives this much of a dip
_LEAST_RATIO = 0.5  # however lenient the rate, the evidence must favour the speaker
_LEAST_LEAD = 1.5  # over the runner-up
_REJECT_RATIO = -3.0
_DOUBT_RATIO = -3.0  # of the latest speech alone
_LEAST_SPEECHLIKE = 1.0  # the gate's mean log-odds


def is_speech(frames: float, odds_sum: float) -> bool:
    return bool(odds_sum >= _LEAST_SPEECHLIKE * frames)


@dataclass(frozen=True)
class Heard:
    """Some speech, scored against each speaker."""

    quality: Floats
    scores: Scores

    @property
    def frames(self) -> float:
        return float(self.quality[FRAMES])

    @property
    def is_enough(self) -> bool:
        return self.frames >= LEAST_FRAMES and is_speech(self.frames, self.quality[SPEECH_SUM])


def doubts(recent: Heard) -> Mask:
    """For each speaker, whether the latest speech is clearly not theirs."""
    return recent.scores.ratio < _DOUBT_RATIO


def _threshold(scores: Scores, rate: float, is_held: Mask | bool) -> Floats:
    needed = -math.log10(rate) - np.float32(_SLACK_DECADES) * is_held
    return np.asarray(
        np.maximum(scores.ratio + (needed - scores.rarity) * scores.ratio_per_decade, _LEAST_RATIO)
    )


def accept_thresholds(scores: Scores, rate: float, attempt: int, accepted: Mask | bool) -> Floats:
    """Each new claim or new voice on a stream is one more `attempt`, from 1. Their shares sum to 1."""
    share = 0.8 if attempt == 1 else 0.2 / (attempt * (attempt - 1))
    return _threshold(scores, rate * share * _ACCEPT_SHARE, accepted)


def verdict(ratio: float, threshold: float) -> VerificationDecision:
    return "accept" if ratio >= threshold else "reject" if ratio <= _REJECT_RATIO else "inconclusive"


@dataclass(frozen=True)
class Naming:
    decision: IdentificationDecision
    speaker: str | None = None
    score: float | None = None
    runner_up: RunnerUp | None = None


def name(
    heard: Heard, speakers: list[str], rate: float, held: str | None = None, doubted: Mask | None = None
) -> Naming:
    """The best speaker, if a stranger would match nobody that well. `held` is the name given so far."""
    if not heard.is_enough:
        return Naming("not_enough_speech")
    if not speakers:
        return Naming("unknown")
    ratios = heard.scores.ratio
    best = int(ratios.argmax())
    score, runner_up = float(ratios[best]), None
    if len(speakers) > 1:
        second = int(np.where(np.arange(len(ratios)) == best, -np.inf, ratios).argmax())
        runner_up = RunnerUp(speakers[second], round(float(ratios[second]), 3))
    threshold = _threshold(heard.scores[best], rate * _NAME_SHARE / len(speakers), speakers[best] == held)
    leads = runner_up is None or score - runner_up.score >= _LEAST_LEAD
    if score >= threshold and leads and not (doubted is not None and doubted[best]):
        return Naming("identified", speakers[best], round(score, 3), runner_up)
    return Naming("unknown", None, round(score, 3), runner_up)
