"""Whether one stream's voice is that of the claimed speaker."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from ..config.messages import Claim, Verification, VerificationDecision
from . import rules
from .outbox import Outbox, Span
from .rules import Heard


@dataclass(frozen=True)
class _Answer:
    decision: VerificationDecision
    score: float | None = None
    threshold: float | None = None
    reason: str | None = None


class Verifier:
    def __init__(self, outbox: Outbox, columns: Mapping[str, int], false_accept_rate: float) -> None:
        self._outbox, self._columns, self._rate = outbox, columns, false_accept_rate
        self.claim: Claim | None = None
        self._column: int | None = None
        self._attempt = 0
        self._is_doubted = self._is_answered = False
        self._answer: _Answer | None = None
        self._span = Span()

    @property
    def _is_accepted(self) -> bool:
        return self._answer is not None and self._answer.decision == "accept"

    def set_claim(self, claim: Claim) -> None:
        """The next `hear` answers it, even if the claim is a repeat."""
        if self.claim is None or self.claim.speaker != claim.speaker:
            self._column, self._answer = self._columns.get(claim.speaker), None
            self._start_attempt()
        self.claim, self._is_answered = claim, False

    def _start_attempt(self) -> None:
        self._attempt += self._column is not None
        self._is_doubted = False

    def change_speaker(self) -> None:
        self._start_attempt()
        if self._is_accepted:
            self._tell(_Answer("inconclusive", reason="speaker_changed"))

    def hear(self, voice: Heard | None, recent: Heard | None, span: Span) -> None:
        if self.claim is None:
            return
        self._span = span
        if self._column is None:
            self._tell(_Answer("not_enrolled"))
        elif voice is None or not voice.is_enough:
            self._tell(
                _Answer("inconclusive", reason="not_speech")
                if self._is_accepted
                else _Answer("not_enough_speech")
            )
        else:
            if recent:
                self._is_doubted = bool(rules.doubts(recent)[self._column])
            scores = voice.scores[self._column]
            ratio = float(scores.ratio)
            threshold = float(rules.accept_thresholds(scores, self._rate, self._attempt, self._is_accepted))
            answer = _Answer(rules.verdict(ratio, threshold), round(ratio, 3), round(threshold, 3))
            if answer.decision == "accept" and self._is_doubted:
                answer = replace(answer, decision="inconclusive", reason="recent_speech_differs")
            elif answer.decision != "accept" and self._is_accepted:
                answer = replace(answer, reason="score_fell")
            self._tell(answer)

    def _tell(self, answer: _Answer) -> None:
        before, self._answer = self._answer, answer
        if before and before.decision == answer.decision:
            self._answer = replace(answer, reason=answer.reason or before.reason)
            if self._is_answered:
                return
        self._is_answered = True
        self._send(final=False)

    def finish(self) -> None:
        self._send(final=True)

    def _send(self, *, final: bool) -> None:
        if self.claim and self._answer:
            claim = {"claim": self.claim.speaker, "request_id": self.claim.request_id}
            self._outbox.decide(Verification, self._span, final=final, **claim, **vars(self._answer))
