"""How closely a stream must be listened to.

Most of a call comes after its decision, when only a change of speaker is still of interest. So once a voice
is *known*, its scores are kept, and most of its speech is passed over while *spot checks* find the same
voice. A kept result can only confirm a decision: anything else is heard and scored in full.
"""

import math
from dataclasses import dataclass
from typing import Literal

from ...dsp.types import FRAMES_PER_SECOND
from ..scoring.queries import Reference, ScoredSpeech
from .thresholds import accept_rate, is_beyond_doubt, is_enough, is_nobody

# These trade cost against the time that a takeover goes unnoticed, and were chosen on the dev speakers.
SPOT_FRAMES = FRAMES_PER_SECOND  # are heard, at the end of each period
PERIOD_FRAMES, PERIOD_WITH_NETWORK_FRAMES = 200, 175  # the network takes longer to give up a voice
_USUAL_LLR, _MOST_DOUBT = {False: 2.5, True: 4.0}, 2.5  # of a spot check, by whether the voice has a leader
_FAILING_DOUBT = 5.0  # with less, the next second is checked too before everything is heard
_SETTLING_LLR = 2.5  # that recent speech needs, for a voice to become known
_LEADER_LLR, _LEADER_SHARE = 4.0, 0.8  # a speaker who scores so high has this much say in that
_SURE_DECADES = 0.7  # past the threshold for an accept
LONGEST_DOUBT_FRAMES = 12 * FRAMES_PER_SECOND  # after which more speech seldom changes a decision
_MOST_GROWTH = 2  # even so, such a voice is scored again when it has grown by this factor
# A known voice's turn is heard until it has a name, or this far. Its first turn is given longer.
NAMELESS_FRAMES, FIRST_NAMELESS_FRAMES = 3 * FRAMES_PER_SECOND, 7 * FRAMES_PER_SECOND

type Outcome = Literal["passed", "unclear", "failed"]


@dataclass(slots=True)
class KnownVoice:
    reference: Reference
    speech: ScoredSpeech | None  # None if the bank has changed since it was scored
    leader: str | None  # whose voice it clearly is
    lasts_until: float  # the voice's length, in frames, at which it is to be scored again
    doubt: float = 0  # by how much the latest spot checks together have fallen short of the usual

    def llr(self, recent: ScoredSpeech) -> float:
        """That the recent speech is this voice. The leader's enrolment is longer than the reference."""
        at = recent.candidates.index.get(self.leader or "")
        return recent.same_voice_llr + (0 if at is None else _LEADER_SHARE * float(recent.scores.llr[at]))

    def passes(self, recent: ScoredSpeech) -> bool:
        return self._doubt_after(recent) < _MOST_DOUBT

    def _doubt_after(self, recent: ScoredSpeech) -> float:
        shortfall = _USUAL_LLR[self.leader is not None] - self.llr(recent)
        return max(self.doubt + shortfall, 0) if is_enough(recent) else math.inf

    def check(self, spot: ScoredSpeech) -> Outcome:
        """A run of weak spot checks fails as one bad one does, which catches a newcomer who sounds alike."""
        doubt, was_unclear = self._doubt_after(spot), self.doubt >= _MOST_DOUBT
        self.doubt = min(doubt, _MOST_DOUBT)
        return (
            "passed"
            if doubt < _MOST_DOUBT
            else "failed"
            if was_unclear or doubt > _FAILING_DOUBT
            else "unclear"
        )

    def is_borne_out(self, recent: ScoredSpeech) -> bool:
        """For speech that is part of the reference itself, and so must be beyond question."""
        return recent.same_voice_llr > 0 and self.llr(recent) > _SETTLING_LLR


def as_known(voice: ScoredSpeech, frames: int, false_accept_rate: float) -> KnownVoice | None:
    """`frames` is the voice's length, with what was passed over. No claim has any part in this."""
    if not (voice.reference and is_enough(voice)):
        return None
    speakers, llrs = voice.candidates.speakers, voice.scores.llr
    leader = speakers[int(llrs.argmax())] if llrs.max(initial=0) > _LEADER_LLR else None
    if (
        not speakers
        or is_nobody(voice)
        or is_beyond_doubt(voice, accept_rate(false_accept_rate), _SURE_DECADES)
    ):
        return KnownVoice(voice.reference, voice, leader, math.inf)
    if frames >= LONGEST_DOUBT_FRAMES:
        return KnownVoice(voice.reference, voice, leader, _MOST_GROWTH * frames)
    return None
