"""Whether one stream's voice is that of the claimed speaker."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ...config.messages import Claim, Verification, VerificationDecision
from ...dsp.types import Mask
from ..scoring.gallery import Candidates
from ..scoring.queries import ScoredSpeech
from .attempts import Attempts
from .outbox import Outbox, Span
from .thresholds import is_enough, verdict

_PROMISING_LLR = 4.0
_CARRIED_STRICTNESS = 10

type Objection = Callable[[str], str | None]  # why a speaker whose score passes may not be accepted


@dataclass(frozen=True)
class CarriedClaim(Claim):
    """Made on audio that may have been another call's. It is stricter, and silent until an accept."""


@dataclass(frozen=True)
class _Answer:
    decision: VerificationDecision
    score: float | None = None
    threshold: float | None = None
    reason: str | None = None
    candidate: str | None = None


class Verifier:
    def __init__(
        self, outbox: Outbox, false_accept_rate: float, objection: Objection, *, gives_names: bool
    ) -> None:
        self._objection = objection
        self.is_replay = False  # whether the stream has played back a recording, so that no claim can pass
        self.last_accepted: str | None = None
        self._is_silent = False
        self._most_rate, self._gives_names = false_accept_rate, gives_names
        self._outbox, self.attempts = outbox, Attempts(false_accept_rate)
        self.claim: Claim | None = None
        self._is_answered = False
        self._answer: _Answer | None = None
        self._span = Span()

    @property
    def _is_accepted(self) -> bool:
        return self._answer is not None and self._answer.decision == "accept"

    @property
    def latest(self) -> tuple[float | None, float | None]:
        """The score and the threshold at the last decision point, which may not have been worth a message."""
        return (self._answer.score, self._answer.threshold) if self._answer else (None, None)

    @property
    def is_open(self) -> bool:
        """Whether the claimed speaker's score is high, and has not brought an accept."""
        answer = self._answer
        return (
            answer is not None and answer.decision == "inconclusive" and (answer.score or 0) > _PROMISING_LLR
        )

    def set_claim(self, claim: Claim) -> None:
        """The next `hear` answers it, even if the claim is a repeat."""
        if self._is_silent and not self._answer:  # a claim that nobody was told of costs the next one nothing
            self.attempts = Attempts(self._most_rate)
        if self.claim is None or self.claim.speaker != claim.speaker:
            if self._is_accepted:
                self._answer = _Answer("inconclusive", reason="claim_replaced")
                self._send(final=True)
            self._answer = None
            self.attempts.start_claim()
        rate = min(claim.false_accept_rate or self._most_rate, self._most_rate)
        self._is_silent = isinstance(claim, CarriedClaim)
        rate /= _CARRIED_STRICTNESS if self._is_silent else 1
        if rate < self.attempts.rate:
            self.attempts.is_accepted = False  # an accept at the former rate must not ease the stricter one
        self.claim, self._is_answered, self.attempts.rate = claim, False, rate

    def restrict_to(self, known: Candidates) -> None:
        """The bank has changed, and nobody who has left it may be named again."""
        if self._answer and self._answer.candidate not in known.index:
            self._answer = replace(self._answer, candidate=None)

    def extend(self, span: Span) -> None:
        """More speech has passed for the same voice."""
        self._span = span

    def change_speaker(self, span: Span) -> None:
        self._span = span
        if self._is_accepted:
            self.withdraw("speaker_changed")

    def withdraw(self, reason: str) -> None:
        """Take back an accept, or tell a claim that awaits more speech why it must start over."""
        before = self._answer
        if before and before.decision not in ("reject", "not_enrolled") and before.reason != reason:
            self._is_answered = False
            self._tell(_Answer("inconclusive" if self._is_accepted else before.decision, reason=reason))

    def hear(
        self, voice: ScoredSpeech | None, recent: ScoredSpeech | None, span: Span, known: Candidates, now: int
    ) -> None:
        if self.claim is None:
            return
        self._span = span
        if self.claim.speaker not in known.index:
            reason = known.why_absent(self.claim.speaker) or ("forgotten" if self._is_accepted else None)
            if (
                self._answer
                and self._answer.decision == "not_enrolled"
                and self._answer.reason != "forgotten"
            ):
                self._is_answered &= reason == self._answer.reason
                self._answer = replace(self._answer, reason=reason)
            self._tell(_Answer("not_enrolled", reason=reason))
        elif self.is_replay:
            self._tell(
                self._answer
                if self._answer and self._answer.reason == "replay"
                else _Answer("reject", reason="replay")
            )
        elif voice and is_enough(voice):
            self._tell(self._judge(self.claim.speaker, voice, recent, now))
        elif self._is_accepted:
            self._tell(_Answer("inconclusive", reason="not_speech"))
        else:
            self._tell(_Answer("not_enough_speech"))

    def _judge(self, speaker: str, voice: ScoredSpeech, recent: ScoredSpeech | None, now: int) -> _Answer:
        llr = float(voice.scores.llr[voice.candidates.index[speaker]])
        threshold = float(self.attempts.judge(speaker, voice, recent, now))
        decision, reason = verdict(llr, threshold), None
        if decision == "accept" and not self.attempts.is_accepted:
            decision, reason = "inconclusive", "recent_speech_differs"
        elif decision == "accept" and (reason := self._objection(speaker)):
            self.is_replay = reason == "replay"
            decision = "reject" if self.is_replay else "inconclusive"
            self._is_answered &= bool(self._answer and self._answer.reason == reason)
        elif decision != "accept" and self._is_accepted:
            reason = "score_fell"
        is_explained = decision == "inconclusive" and self._gives_names
        candidate = voice.candidates.speakers[int(voice.scores.llr.argmax())] if is_explained else None
        return _Answer(decision, round(llr, 3), round(threshold, 3), reason, candidate)

    def _tell(self, answer: _Answer) -> None:
        if answer.decision == "accept" and self.claim:
            self.last_accepted, self._is_silent = self.claim.speaker, False
        elif self._is_silent:
            self.attempts.is_accepted = False
            return
        before, self._answer = self._answer, answer
        self.attempts.is_accepted = self._is_accepted
        if before and before.decision == answer.decision:
            if before.reason and not answer.reason:
                self._answer = replace(answer, reason=before.reason)
            if self._is_answered:
                return
        self._is_answered = True
        self._send(final=False)

    def finish(self) -> None:
        self._send(final=True)

    def _send(self, *, final: bool) -> None:
        if self.claim and self._answer:
            claim = {"claim": self.claim.speaker, "request_id": self.claim.request_id}
            answer = self._answer
            if answer.decision == "inconclusive" and not answer.reason:
                answer = replace(answer, reason="below_threshold")
            self._outbox.decide(Verification, self._span, final=final, **claim, **vars(answer))


class EveryClaim:
    """How each speaker's claim would fare, had it been the stream's only one. Nothing is published."""

    def __init__(self, false_accept_rate: float, speakers: int, objection: Objection) -> None:
        self._objection = objection
        self.attempts = Attempts(false_accept_rate)
        self.accepted_after = np.full(speakers, np.inf)  # the frames of speech that each first accept took

    def hear(
        self, voice: ScoredSpeech | None, recent: ScoredSpeech | None, now: int, speech_frames: int
    ) -> None:
        """`speech_frames` counts all the stream's voices."""
        if voice and is_enough(voice):
            self.attempts.judge(None, voice, recent, now)
            for at in np.flatnonzero(self.attempts.is_accepted):
                self.attempts.is_accepted[at] = not self._objection(voice.candidates.speakers[at])
            self.accepted_after[self.attempts.is_accepted & ~self.accepted] = speech_frames
        else:
            self.attempts.is_accepted = False

    @property
    def accepted(self) -> Mask:
        """At any point."""
        return np.asarray(np.isfinite(self.accepted_after))

    @property
    def verified(self) -> Mask:
        """Whose claims stand accepted now."""
        return np.asarray(self.accepted & self.attempts.is_accepted)
