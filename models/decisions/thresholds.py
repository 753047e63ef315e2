"""The decision rules: from calibrated scores to a name or an accept, within the users' error rates.

No command fits the constants here. They were chosen by hand on the dev speakers, and
`python -m benchmarks decisions` measures the error rates that they give.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...config.messages import IdentificationDecision, RunnerUp, VerificationDecision
from ...dsp.types import Floats, Mask
from ..recognisers.quality import SPEECH_SUM, is_speech
from ..scoring.calibration import Scores
from ..scoring.queries import ScoredSpeech

LEAST_FRAMES = 30

# A stream has many decision points, so each gets only a share of the error rate. Successive scores are so
# strongly correlated that the same shares held for calls of 1.5 s and of two minutes.
_ACCEPT_SHARE = 0.14
_NAME_SHARE = 0.18
_HYSTERESIS_DECADES = 0.7  # a decision, once made, survives a dip of this much

# All of these are LLRs.
_LEAST_LLR = 0.5  # however lenient the error rate, the speech must favour the speaker
_REJECT_LLR = -3.0
_LEAD_OVER_RUNNER_UP = 1.5
_LEAD_OVER_LAST_NAMED = 6.0  # whoever was named in the last turn is likely to be speaking still
_DOUBT_LLR = 1.0  # recent speech that scores under this puts a decision in doubt
_MOST_CONTINUITY = 2.5  # that limit drops by up to this, when the recent speech matches the voice before it
_CLEARING_LLR = 1.5  # a doubt lasts until recent speech scores over this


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


def _threshold(scores: Scores, rate: Any, is_held: Mask | bool) -> Floats:
    """The LLR at which one decision's false-accept rate is `rate`."""
    needed = -np.log10(rate, dtype=np.float32) - _HYSTERESIS_DECADES * is_held
    threshold: Floats = scores.llr + (needed - scores.far_decades) * scores.llr_per_decade
    return np.maximum(threshold, _LEAST_LLR)


def accept_thresholds(scores: Scores, rate: Any, accepted: Mask | bool) -> Floats:
    return _threshold(scores, rate * _ACCEPT_SHARE, accepted)


def verdict(llr: float, threshold: float) -> VerificationDecision:
    return "accept" if llr >= threshold else "reject" if llr <= _REJECT_LLR else "inconclusive"


@dataclass(frozen=True)
class Naming:
    decision: IdentificationDecision
    speaker: str | None = None
    score: float | None = None
    runner_up: RunnerUp | None = None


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
        return Naming("unknown")
    best, *others = llrs.argsort()[:-3:-1].tolist()
    speaker, score = speakers[best], round(float(llrs[best]), 3)
    runner_up = RunnerUp(speakers[others[0]], round(float(llrs[others[0]]), 3)) if others else None
    is_change = last_named is not None and speaker not in (last_named, held)
    rival = speech.candidates.index.get(str(last_named)) if is_change else None
    if (
        score >= _threshold(speech.scores[best], rate_for(speaker) * _NAME_SHARE, speaker == held)
        and (runner_up is None or score - runner_up.score >= _LEAD_OVER_RUNNER_UP)
        and (rival is None or score - llrs[rival] >= _LEAD_OVER_LAST_NAMED)
        and not (recent and _is_doubted(speaker, recent))
    ):
        return Naming("identified", speaker, score, runner_up)
    return Naming("unknown", None, score, runner_up)
