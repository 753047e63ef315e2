"""The decision rules: from calibrated scores to a name or an accept, within the users' error rates.

No command fits the constants here. They were chosen by hand on the dev speakers, and
`python -m benchmarks decisions` measures the error rates that they give.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...config.messages import IdentificationDecision, RunnerUp, VerificationDecision
from ...dsp.types import FRAMES_PER_SECOND, Floats, Mask
from ..recognisers.quality import SPEECH_SUM, is_speech
from ..scoring.calibration import Scores
from ..scoring.queries import ScoredSpeech

LEAST_FRAMES = 30

# A stream has many decision points, so each gets only a share of the error rate. The shares can be large,
# because successive scores are strongly correlated. Past the first 10 s of speech they shrink in proportion
# to it, so that a long call has little more chance of an error than a short one.
_ACCEPT_SHARE = 0.42
_FULL_SHARE_FRAMES = 10 * FRAMES_PER_SECOND
# A name's share falls as a power of the bank's size, between two bounds. The larger the bank, the further out
# in the impostors' tail its threshold lies, and the less certain that tail is.
_NAME_SHARE, _NAME_POWER = 0.85, -0.39
_LEAST_NAME_SHARE, _MOST_NAME_SHARE = 0.1, 0.5
# A command has one or two decision points, and a longer turn has many, so its share falls to this.
_COMMAND_FRAMES, _LONG_TURN_SHARE = 2.5 * FRAMES_PER_SECOND, 0.2
# Nobody waits for a watchlist's answer, so its share is saved for later: it grows up to this much speech.
_WATCHLIST_SHARE, WATCHLIST_FRAMES = 0.5, 7 * FRAMES_PER_SECOND
_HYSTERESIS_DECADES = 1.3  # a decision, once made, survives a dip of this much

# All of these are LLRs.
_LEAST_LLR = 0.5  # however lenient the error rate, the speech must favour the speaker
_REJECT_LLR = -3.0
_LEAD_OVER_RUNNER_UP = 1.5
_LEAD_OVER_LAST_NAMED = 6.0  # whoever was named in the last turn is likely to be speaking still
_DOUBT_LLR = 1.0  # recent speech that scores under this puts a decision in doubt
_MOST_CONTINUITY = 2.5  # that limit drops by up to this, when the recent speech matches the voice before it
_CLEARING_LLR = 1.5  # a doubt lasts until recent speech scores over this
_SURE_DECADES, _SURE_LEAD = (
    1.0,
    4.0,
)  # past the threshold and the runner-up by this, more speech changes nothing


def is_enough(speech: ScoredSpeech) -> bool:
    """Whether anything may be decided on it."""
    frames = speech.frames
    return speech.is_scored and frames >= LEAST_FRAMES and is_speech(frames, speech.quality[SPEECH_SUM])


def doubt_threshold(recent: ScoredSpeech, was_doubted: Mask | bool) -> Any:
    """The LLR under which a stream's recent speech does not pass for a speaker's."""
    limit = _DOUBT_LLR - min(recent.same_voice_llr, _MOST_CONTINUITY) if recent.is_scored else -math.inf
    return np.where(was_doubted, max(limit, _CLEARING_LLR), limit)


def _is_doubted(speaker: str, recent: ScoredSpeech) -> bool:
    at = recent.candidates.index.get(speaker)
    return at is not None and bool(recent.scores.llr[at] < doubt_threshold(recent, was_doubted=False))


def _threshold(scores: Scores, frames: float, rate: Any, is_held: Mask | bool) -> Floats:
    """The LLR that a decision on so many frames of speech needs, if an early one may err at `rate`."""
    rate = rate * min(_FULL_SHARE_FRAMES / frames, 1)
    needed = -np.log10(rate, dtype=np.float32) - _HYSTERESIS_DECADES * is_held
    threshold: Floats = scores.llr + (needed - scores.far_decades) * scores.llr_per_decade
    return np.maximum(threshold, _LEAST_LLR)


def accept_thresholds(scores: Scores, frames: float, rate: Any, accepted: Mask | bool) -> Floats:
    return _threshold(scores, frames, accept_rate(rate), accepted)


def watchlist_threshold(scores: Scores, frames: float, false_alarm_rate: float, size: int) -> float:
    """For one of `size` listed speakers, who share the rate equally."""
    share = _WATCHLIST_SHARE * min(frames / WATCHLIST_FRAMES, 1)
    return float(_threshold(scores, frames, false_alarm_rate * share / size, is_held=False))


def is_beyond_doubt(speech: ScoredSpeech, rate: float, decades: float = _SURE_DECADES) -> bool:
    """Whether the best speaker would be named and accepted, at this rate for a decision point, with ease."""
    llrs = speech.scores.llr
    best, *others = llrs.argsort()[:-3:-1].tolist()
    threshold = _threshold(speech.scores[best], speech.frames, rate / 10**decades, is_held=False)
    return bool(llrs[best] >= max(threshold, _SURE_LEAD + max(llrs[others], default=0)))


def is_nobody(speech: ScoredSpeech) -> bool:
    """Whether every claim would be rejected, with room to spare."""
    return bool(speech.scores.llr.max() <= 2 * _REJECT_LLR)


def name_rate(false_name_rate: float, enrolled: int, frames: float) -> float:
    """The false-accept rate that one decision point may spend on naming one speaker."""
    enrolled = max(enrolled, 1)
    share = min(max(_NAME_SHARE * math.pow(enrolled, _NAME_POWER), _LEAST_NAME_SHARE), _MOST_NAME_SHARE)
    long_share = max(share * _COMMAND_FRAMES / max(frames, 1), _LONG_TURN_SHARE)
    return false_name_rate / enrolled * min(share, long_share)


def accept_rate(false_accept_rate: Any) -> Any:
    """The false-accept rate that one decision point may spend on a claim."""
    return false_accept_rate * _ACCEPT_SHARE


def verdict(llr: float, threshold: float) -> VerificationDecision:
    return "accept" if llr >= threshold else "reject" if llr <= _REJECT_LLR else "inconclusive"


@dataclass(frozen=True)
class Naming:
    decision: IdentificationDecision
    speaker: str | None = None
    score: float | None = None
    runner_up: RunnerUp | None = None
    candidate: str | None = None  # the best speaker, named or not
    threshold: float | None = None
    reason: str | None = None  # why they were not named

    def withheld(self, reason: str) -> Naming:
        return replace(self, decision="unknown", speaker=None, reason=reason)


def name_speaker(
    speech: ScoredSpeech,
    rate_for: Callable[[str], float],
    held: str | None = None,
    recent: ScoredSpeech | None = None,
    last_named: str | None = None,
) -> Naming:
    """The best speaker, if a stranger would match nobody that well.

    `rate_for` gives a speaker's share of the false-name rate, `held` is the name given so far, and
    `last_named` that of an earlier turn.
    """
    speakers, llrs = speech.candidates.speakers, speech.scores.llr
    if not is_enough(speech):
        return Naming("not_enough_speech")
    if not speakers:
        return Naming("unknown", reason="nobody_enrolled")
    best, *others = llrs.argsort()[:-3:-1].tolist()
    speaker, score = speakers[best], round(float(llrs[best]), 3)
    runner_up = RunnerUp(speakers[others[0]], round(float(llrs[others[0]]), 3)) if others else None
    is_change = last_named is not None and speaker not in (last_named, held)
    rival = speech.candidates.index.get(str(last_named)) if is_change else None
    threshold = float(_threshold(speech.scores[best], speech.frames, rate_for(speaker), speaker == held))
    naming = Naming("identified", speaker, score, runner_up, speaker, round(threshold, 3))
    if score < threshold:
        return naming.withheld("below_threshold")
    if runner_up and score - runner_up.score < _LEAD_OVER_RUNNER_UP:
        return naming.withheld("close_runner_up")
    if rival is not None and score - llrs[rival] < _LEAD_OVER_LAST_NAMED:
        return naming.withheld("may_be_last_speaker")
    if recent and _is_doubted(speaker, recent):
        return naming.withheld("recent_speech_differs")
    return naming
