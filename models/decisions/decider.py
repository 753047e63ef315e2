"""One stream's decisions: when the next is due, what must be scored for it, and what follows from that."""

import math
from collections.abc import Callable, Collection
from typing import NamedTuple

from ...config.settings import Settings
from ...dsp.types import FRAMES_PER_SECOND
from ..scoring.gallery import Candidates
from ..scoring.queries import Answer, Parts, Query, ScoredSpeech, Segment
from .attention import (
    FIRST_NAMELESS_FRAMES,
    LONGEST_DOUBT_FRAMES,
    NAMELESS_FRAMES,
    PERIOD_FRAMES,
    PERIOD_WITH_NETWORK_FRAMES,
    SPOT_FRAMES,
    KnownVoice,
    Outcome,
    as_known,
)
from .identification import Identifier
from .outbox import Outbox, Span
from .presence import Lifetime
from .replay import ReplayGuard
from .speaker_change import VoiceTracker
from .thresholds import accept_rate, name_rate
from .verification import EveryClaim, Verifier
from .watchlist import Watcher

# Both trade speed of answer against cost, and were chosen by hand.
_EARLY_TURN_FRAMES = 150  # up to here a turn has a decision point after each second of speech, then every two
_SEARCH_GROWTH = 1.6  # a large bank is searched again once the turn has grown by this factor


class DecisionPoint(NamedTuple):
    turn: ScoredSpeech
    span: Span
    ends_turn: bool
    # The latest speech that was scored apart from what came before it, with the position of its start.
    stretch: tuple[int, ScoredSpeech] | None


class Decider:
    def __init__(
        self,
        outbox: Outbox,
        candidates: Candidates,
        settings: Settings,
        *,
        gives_names: bool,
        watcher: Watcher | None = None,
        is_room: bool = False,
    ) -> None:
        self.watcher, self._is_room = watcher, is_room
        self.replays = ReplayGuard(settings)
        self.candidates, self._gives_names = candidates, gives_names
        self.tracker, self.lifetime = VoiceTracker(), Lifetime()
        self.identifier = Identifier(outbox, settings.false_name_rate)
        self.verifier = Verifier(outbox, settings.false_accept_rate, self.objection, gives_names=gives_names)
        self.every_claim: EveryClaim | None = None
        self._false_name_rate, self._false_accept_rate = settings.false_name_rate, settings.false_accept_rate
        self._may_sample = settings.spot_checks
        self._known: KnownVoice | None = None
        self._period_frames = PERIOD_WITH_NETWORK_FRAMES if settings.neural_file else PERIOD_FRAMES
        self._is_unclear = False  # whether the last spot check was, so that the period is longer by one more
        self._scored_turn: ScoredSpeech | None = None
        self._now = 0  # the stream's position
        self._discarded = 0  # frames of speech that were counted twice
        self._decided_at = 0  # in frames of speech
        self._searched_frames = 0.0  # the turn's length when the bank was last searched

    def pass_time(self, position: int) -> bool:
        """Tells whether the voice expired."""
        self._now = max(position, self._now)
        if has_expired := self._now > self.lifetime.expires_at:
            self.forget_voice("voice_expired")
        return has_expired

    def add_speech(self, frames: int, start: int, end: int) -> None:
        if not self.tracker.voice.frames:
            self.lifetime.renew(start)
        self.tracker.add(frames, start, end)
        self.replays.voice_end = end

    def discard_opening(self) -> None:
        """It is about to be added again."""
        self._discarded = self.tracker.voice.stop
        self.discard_speech()

    def discard_speech(self) -> None:
        self.tracker.forget()
        self._decided_at = self.tracker.voice.stop

    @property
    def is_sampling(self) -> bool:
        """Whether the next speech needs only a spot check."""
        tracker = self.tracker
        if not self.known or tracker.recent.frames or not tracker.turn.frames:
            return False
        enough = FIRST_NAMELESS_FRAMES if tracker.turn == tracker.voice else NAMELESS_FRAMES
        return not self._gives_names or self.identifier.has_name or tracker.turn.frames >= enough

    @property
    def known(self) -> KnownVoice | None:
        return self._known if self._known and self.tracker.voice.frames < self._known.lasts_until else None

    @property
    def _frames_to_decision(self) -> int:
        turn = self.tracker.turn
        is_urgent = turn.frames <= _EARLY_TURN_FRAMES or self.tracker.recent.start < self._decided_at
        return FRAMES_PER_SECOND * (1 if is_urgent else 2) - (turn.stop - self._decided_at)

    @property
    def frames_wanted(self) -> int:
        """Nothing is decided or checked before this much more speech, unless the turn ends."""
        return (
            self._period_frames + SPOT_FRAMES * self._is_unclear
            if self.is_sampling
            else self._frames_to_decision
        )

    def is_due(self, *, is_forced: bool) -> bool:
        """Whether the speech so far ends at a decision point. A turn's end forces one."""
        return self.tracker.turn.frames > 0 and (is_forced or self._frames_to_decision <= 0)

    def listen_closely(self) -> None:
        """Until the voice is known again."""
        self._known, self._is_unclear = None, False

    def spot_query(self, statistics: Parts, frames: int) -> Query:
        assert self._known
        spot = Segment(self.tracker.voice.stop, self.tracker.voice.stop + frames)
        known = self._known
        return Query(
            self.candidates,
            {spot: statistics},
            [spot],
            (known.reference, spot),
            wanted=[known.leader],
            searches=False,
        )

    def check(self, spot: ScoredSpeech) -> Outcome:
        """After a failure, no voice is known."""
        outcome = self._known.check(spot) if self._known else "failed"
        self._is_unclear = outcome == "unclear"
        if outcome == "failed":
            self.listen_closely()
        return outcome

    def pass_over(self, frames: int, start: int, end: int, *, was_checked: bool) -> None:
        """Count speech as the known voice's. Only a turn's last words go unchecked."""
        tracker = self.tracker
        tracker.add(frames, start, end)
        tracker.settle(is_checked=was_checked)
        self.replays.voice_end = end
        self._decided_at = tracker.turn.stop
        self.identifier.settle(tracker.turn_span)
        if was_checked:
            self.lifetime.renew(end)

    @property
    def judged_segments(self) -> list[Segment]:
        """Those on which a name or a verdict rests."""
        return [self.tracker.turn, self.tracker.voice] if self._gives_names else [self.tracker.voice]

    @property
    def strictest_rate(self) -> float:
        """The lowest false-accept rate that a decision point may spend on one speaker."""
        for_name = (
            name_rate(self._false_name_rate, len(self.candidates.speakers), self.tracker.turn.frames)
            if self._gives_names
            else 1
        )
        return float(min(for_name, accept_rate(self.verifier.attempts.rate)))

    @property
    def _must_search(self) -> bool:
        frames = self.tracker.turn.frames
        is_same_turn = bool(self.identifier.leaders) and self._searched_frames < frames
        return not is_same_turn or frames >= _SEARCH_GROWTH * self._searched_frames

    def query(self, parts_of: Callable[[Segment], Parts], *, for_claim: bool = False) -> Query:
        """What `decide` needs scored, or with `for_claim` what `answer_claim` does."""
        tracker, claim = self.tracker, self.verifier.claim
        known = None if for_claim else self.known
        scored = [] if for_claim else [tracker.turn]
        if tracker.voice.frames and not (known and known.speech) and (claim or not for_claim):
            scored.append(tracker.voice)
        compared, unscored = None, []
        if tracker.can_compare:
            scored.append(tracker.recent)
            compared = (known.reference if known else tracker.settled, tracker.recent)
            unscored = [] if known else [tracker.settled]
        return Query(
            self.candidates,
            {segment: parts_of(segment) for segment in {*scored, *unscored}},
            scored,
            compared,
            referenced=tracker.voice if self._may_sample and not (known or for_claim) else None,
            wanted=(
                claim.speaker if claim else None,
                self.identifier.last_named,
                *self.identifier.leaders,
                known.leader if known else None,
            ),
            searches=self._gives_names and not (for_claim or (known and known.leader)) and self._must_search,
            wants_everyone=self.every_claim is not None,
            watched=self.watcher.listed if self.watcher else None,
        )

    def _voice_and_recent(self, answer: Answer) -> tuple[ScoredSpeech | None, ScoredSpeech | None]:
        tracker = self.tracker
        return answer.get(tracker.voice), answer[tracker.recent] if tracker.can_compare else None

    def doubts(self, answer: Answer) -> bool:
        """Whether an answer that leans on the known voice must be asked for again, in full."""
        known, tracker = self.known, self.tracker
        if is_doubted := bool(known and tracker.can_compare and not known.passes(answer[tracker.recent])):
            self.listen_closely()
        return is_doubted

    def decide(self, answer: Answer, *, ends_turn: bool, may_relax: bool = True) -> DecisionPoint:
        """Unless `may_relax`, the voice does not become known here."""
        tracker, enrolled = self.tracker, len(self.candidates.speakers)
        turn, (voice, recent) = answer[tracker.turn], self._voice_and_recent(answer)
        if known := self.known:
            known.speech = voice = voice or known.speech
        elif may_relax and voice:
            known = as_known(voice, tracker.voice.frames, self._false_accept_rate)
            known = known if known and (not recent or known.is_borne_out(recent)) else None
        stretch = self._stretch(answer)
        self._decided_at = tracker.turn.stop
        if self._must_search:
            self._searched_frames = turn.frames

        finding = tracker.update(
            recent.same_voice_llr if recent else None,
            is_displaced=bool(
                recent and turn.frames > recent.frames and self.identifier.is_displaced(recent, enrolled)
            ),
            ends_turn=ends_turn,
            is_vouched_for=known is not None,
        )
        span = tracker.turn_span
        if finding.is_still_speaking:
            self.lifetime.renew(span.end)
        if finding.is_new_turn and recent:
            turn, self._searched_frames = recent, 0
            if self._gives_names:
                self.identifier.end_at_settled()
        if finding.is_new_voice:
            voice, recent = turn, None
            self._start_voice()
            self.verifier.change_speaker(tracker.voice_span)

        if self._gives_names:
            self.identifier.hear(turn, recent, span, enrolled, final=ends_turn)
        self._verify(voice, recent)
        if ends_turn:
            tracker.end_turn()
        elif finding.is_settled:
            self.identifier.settle(span)
        # A claim that is stricter than usual, or in doubt, gets all the speech that there is.
        is_open = tracker.voice.frames < LONGEST_DOUBT_FRAMES and (
            self.verifier.is_open or self.may_be_listed(voice)
        )
        self._known = None if finding.is_new_turn or finding.is_new_voice or is_open else known
        self._scored_turn = turn
        return DecisionPoint(turn, span, ends_turn, stretch)

    def end_turn_as_it_stands(self) -> DecisionPoint | None:
        """After speech that was passed over. None if the turn has no name, and so is to be scored again."""
        known, turn, span = self.known, self._scored_turn, self.tracker.turn_span
        if not (known and known.speech and turn) or (self._gives_names and not self.identifier.has_name):
            return None
        if self._gives_names:
            self.identifier.end_at_settled()
        self.verifier.extend(self.tracker.voice_span)
        self.tracker.end_turn()
        return DecisionPoint(turn, span, True, None)

    def _stretch(self, answer: Answer) -> tuple[int, ScoredSpeech] | None:
        tracker = self.tracker
        if tracker.can_compare:
            return tracker.recent_start, answer[tracker.recent]
        return None if tracker.has_reference else (tracker.turn_span.start, answer[tracker.turn])

    def answer_claim(self, answer: Answer) -> None:
        """From the speech so far, between decision points."""
        self.tracker.note_tested()
        self._verify(*self._voice_and_recent(answer))

    def may_be_listed(self, voice: ScoredSpeech | None) -> bool:
        return self.watcher is not None and self.watcher.is_open(voice)

    def objection(self, speaker: str) -> str | None:
        """Why a speaker whose score passes may not be accepted."""
        replay = self.replays.check(speaker, self.tracker.voice_span, self.candidates.fingerprint)
        return replay or (self.watcher.objection if self.watcher else None)

    def _verify(self, voice: ScoredSpeech | None, recent: ScoredSpeech | None) -> None:
        if self.watcher:
            self.watcher.hear(voice, self.tracker.voice_span)
        self.verifier.hear(voice, recent, self.tracker.voice_span, self.candidates, self._now)
        if self.every_claim:
            self.every_claim.hear(voice, recent, self._now, self.tracker.voice.stop - self._discarded)

    def _start_voice(self) -> None:
        self.listen_closely()
        self.replays.start_voice()
        self.verifier.attempts.start_voice(self._now)
        if self.every_claim:
            self.every_claim.attempts.start_voice(self._now)

    def change_watchlist(self, listed: Candidates, changed: Collection[str]) -> None:
        assert self.watcher
        former, self.watcher.listed = self.watcher.listed, listed
        if former.speakers != listed.speakers or any(speaker in listed.index for speaker in changed):
            self.listen_closely()

    def change_candidates(self, candidates: Candidates, changed: Collection[str]) -> bool:
        """Tells whether the claimed speaker came, went or changed, so that the claim needs a new answer."""
        former, self.candidates = self.candidates, candidates
        if self._known:
            self._known.speech = None
        self.identifier.restrict_to(candidates)
        self.verifier.restrict_to(candidates)
        if not (claim := self.verifier.claim):
            return False
        was_known, is_known = claim.speaker in former.index, claim.speaker in candidates.index
        if is_affected := was_known != is_known or (is_known and claim.speaker in changed):
            self._start_voice()
        return is_affected or former.why_absent(claim.speaker) != candidates.why_absent(claim.speaker)

    def forget_voice(self, reason: str) -> None:
        """The speech so far no longer vouches for whoever is there now."""
        self.identifier.abandon()
        self.discard_speech()
        self.lifetime.expires_at = math.inf
        self._start_voice()
        self.verifier.withdraw(reason)
        if self._is_room and reason == "voice_expired":  # a room's stream never ends, so its past must
            self.verifier.is_replay = False
            self.replays.replayed.clear()
            if self.watcher:
                self.watcher.start_over()

    def finish(self) -> None:
        """Make the decisions final, once the last turn has ended."""
        if self._gives_names:
            self.identifier.finish()
        self.verifier.finish()

    def abandon(self, reason: str) -> None:
        """Make the decisions final without having heard the rest."""
        self.forget_voice(reason)
        self.verifier.finish()
