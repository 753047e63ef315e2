"""One stream from start to end: its audio, its evidence, and the two questions asked of it."""

import math
from collections.abc import Mapping

from ...config.settings import Settings
from ...dsp.chunks import Cut
from ...dsp.front_end import Listener
from ...dsp.types import FRAMES_PER_SECOND, Floats
from ..decisions.identification import Identifier
from ..decisions.outbox import Address, Outbox, Publish, Span
from ..decisions.thresholds import Heard
from ..decisions.verification import Verifier
from ..scoring.scorer import Question, Scorer
from .statistics import Batch, Evidence, Rows

VOICE_LIFETIME_FRAMES = 120 * FRAMES_PER_SECOND  # without their speech, after which a voice is forgotten

_MOMENT_S = 0.5  # of unheard audio; too short to say anything in
_TOLERATED_LOSS = 0.25  # seconds that may go unheard for each one that is heard


class Session:
    wants_everyone = False  # whether even a large bank must be scored in full

    def __init__(self, address: Address, scorer: Scorer, settings: Settings, publish: Publish) -> None:
        self.address, self.roster = address, scorer.roster(address[0])
        self.listener = Listener(round(settings.turn_silence_s * FRAMES_PER_SECOND), scorer.recogniser.gate)
        self.evidence = Evidence()
        self.outbox = Outbox(address, scorer.model.id, publish)
        self.identifier = Identifier(self.outbox, settings.false_name_rate)
        self.verifier = Verifier(self.outbox, settings.false_accept_rate)
        self._turn_start = self._voice_start = self._recent_start = self._end = 0
        self._searched_frames = 0.0
        self._checked_end = self.now = 0
        self.expires_at = math.inf  # the position at which the voice is forgotten
        self._waited_frames = self._unheard_s = self._unheard_at_s = 0.0

    def discard_evidence(self) -> None:
        self.evidence = Evidence()

    def pass_time(self, now: int) -> None:
        self.now = now
        if now > self.expires_at:
            self.forget_voice("voice_expired")

    def wait(self, seconds: float) -> bool:
        """Count time in which the sender sent nothing. Tells whether the voice is due to be forgotten."""
        self._waited_frames += seconds * FRAMES_PER_SECOND
        self.expires_at -= seconds * FRAMES_PER_SECOND
        return self.listener.position > self.expires_at

    def bridge(self, seconds: float) -> None:
        """Count a gap that the sender's timestamps show, which `wait` may have counted already."""
        counted = min(self._waited_frames, seconds * FRAMES_PER_SECOND)
        self._waited_frames -= counted
        self.expires_at += counted
        self.listener.bridge(seconds)

    def miss(self, seconds: float) -> bool:
        """Count audio that could not be heard. Tells whether that is lately more than a moment."""
        heard_s, self._unheard_at_s = self.listener.heard_s - self._unheard_at_s, self.listener.heard_s
        self._unheard_s = max(self._unheard_s - _TOLERATED_LOSS * heard_s, 0) + seconds
        if is_too_much := self._unheard_s > _MOMENT_S:
            self._unheard_s = 0
        return is_too_much

    def forget_voice(self, reason: str) -> None:
        """The speech so far no longer vouches for whoever is there now."""
        self.identifier.abandon()
        self.evidence, self.expires_at = Evidence(), math.inf
        self.start_voice()
        self.verifier.withdraw(reason)

    def add(self, chunk: Floats, cut: Cut) -> None:
        if not self.evidence.turn_frames:
            self._turn_start = cut.start
        if not self.evidence.recent_frames:
            self._recent_start = cut.start
            if not self.evidence.voice_frames:
                self._voice_start = self._checked_end = cut.start
                self._renew_voice(cut.start)
        self._end = cut.end
        self.evidence.add(chunk)

    def _renew_voice(self, spoke_at: int) -> None:
        self.expires_at, self._waited_frames = spoke_at + VOICE_LIFETIME_FRAMES, 0

    @property
    def _must_search(self) -> bool:
        """A little more speech seldom brings a new candidate, so a large bank is searched ever less often."""
        is_same_turn = bool(self.identifier.leaders) and self._searched_frames < self.evidence.turn_frames
        return not is_same_turn or self.evidence.turn_frames >= 1.6 * self._searched_frames

    def ask(self, batch: Batch) -> tuple[Rows, Question]:
        """Append to `batch` the evidence that a look needs."""
        claim = self.verifier.claim
        rows = self.evidence.offer(batch, with_voice=bool(claim) or self.wants_everyone)
        scored = [row for row in (rows.turn, rows.voice, rows.recent) if row is not None]
        wanted = (claim.speaker if claim else None, self.identifier.last_named, *self.identifier.leaders)
        return rows, Question(self.roster, scored, wanted, self.wants_everyone, self._must_search)

    def look(self, rows: Rows, heard: Mapping[int, Heard], *, ends_turn: bool) -> None:
        """Decide on the rows that were asked about, now scored."""
        turn, voice, recent = (
            None if row is None else heard[row] for row in (rows.turn, rows.voice, rows.recent)
        )
        assert turn
        if self._must_search:
            self._searched_frames = turn.frames
        same_voice = recent.same_voice if recent else None
        has_changed = same_voice is not None and self.evidence.has_changed(same_voice)
        is_split = False
        if recent and turn.frames > recent.frames:
            # The bank can show a new turn that the comparison of voices missed. The voice stays as it is.
            is_split = has_changed or self.identifier.is_displaced(recent, len(self.roster.panel.speakers))
            if is_split:
                if self.roster.gives_names:
                    self.identifier.end_at_settled()
                turn, self._turn_start, self._searched_frames = recent, self._recent_start, 0
                self.evidence.split_turn()
        if self.evidence.is_recent_checkable and (has_changed or same_voice is None or same_voice >= 0):
            self._renew_voice(self._end)
        if has_changed:
            voice, recent, self._voice_start, self._checked_end = turn, None, self._turn_start, self._end
            self.evidence.start_over()
            self.change_speaker()
        if self.roster.gives_names:
            self.identify(turn, recent, Span(turn.frames, self._turn_start, self._end), final=ends_turn)
        self.verify(voice, recent)
        is_settled = has_changed or self.evidence.settle(same_voice, ends_turn=ends_turn)
        if not ends_turn and (is_settled or is_split or (recent and turn.frames <= recent.frames)):
            self.identifier.settle()
        if ends_turn:
            self.evidence.end_turn()

    def start_voice(self) -> None:
        self.verifier.attempts.start_voice(self.now)

    def change_speaker(self) -> None:
        self.start_voice()
        self.verifier.change_speaker(self._voice_span)

    @property
    def _voice_span(self) -> Span:
        return Span(self.evidence.voice_frames, self._voice_start, self._checked_end)

    def identify(self, turn: Heard, recent: Heard | None, span: Span, *, final: bool) -> None:
        self.identifier.hear(turn, recent, span, len(self.roster.panel.speakers), final=final)

    def verify(self, voice: Heard | None, recent: Heard | None) -> None:
        if self.evidence.is_recent_checkable:
            self._checked_end = self._end
        self.verifier.hear(voice, recent, self._voice_span, self.roster.panel, self.now)

    def abandon(self, reason: str) -> None:
        """Make the decisions final without having heard the rest."""
        self.forget_voice(reason)
        self.verifier.finish()

    def finish(self) -> None:
        """Once the last turn has ended."""
        if self.roster.gives_names:
            self.identifier.finish()
        self.verifier.finish()
