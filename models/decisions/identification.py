"""Who is speaking in each turn of one stream."""

from ...config.messages import Identification
from ...dsp.types import FRAMES_PER_SECOND
from ..scoring.gallery import Candidates
from ..scoring.queries import ScoredSpeech
from .outbox import Outbox, Span
from .thresholds import Naming, name_rate, name_speaker

# These three were chosen by hand, on conversations joined from the dev speakers' recordings.
_HALF_LIFE_FRAMES = 120 * FRAMES_PER_SECOND  # with which earlier turns stop raising the threshold
_DISPLACING_LEAD = 3.0  # the LLR by which another speaker must lead, for recent speech to start a new turn
_CONVERSATION_GAP_FRAMES = 10 * FRAMES_PER_SECOND  # after such a silence, anyone may be speaking
_NOTHING = (Naming("not_enough_speech"), Span())


class Identifier:
    def __init__(self, outbox: Outbox, false_name_rate: float) -> None:
        self._outbox, self._rate = outbox, false_name_rate
        self._turn = 1
        self._naming: Naming | None = None
        self._latest = self._settled = _NOTHING
        self.leaders: list[str] = []  # the best speakers of this turn so far
        self.last_named: str | None = None  # in an earlier turn of this conversation
        self._recent: ScoredSpeech | None = None
        # Every turn is another chance of a false name, so a run of turns raises the threshold. For someone
        # who has been named on this stream, only the turns that got no name count.
        self._turns = self._unnamed_turns = 0.0
        self._familiar: set[str | None] = set()
        self._last_turn_end = 0

    def _name(
        self, speech: ScoredSpeech, enrolled: int, held: str | None, recent: ScoredSpeech | None
    ) -> Naming:
        def rate_for(speaker: str) -> float:
            chances = 1 + (self._unnamed_turns if speaker in self._familiar else self._turns)
            return name_rate(self._rate, enrolled, speech.frames) / chances

        return name_speaker(speech, rate_for, held, recent, self.last_named)

    def is_displaced(self, recent: ScoredSpeech, enrolled: int) -> bool:
        """Whether the recent speech alone would clearly get another name than the turn has."""
        former = self._settled[0].speaker
        if former is None or (at := recent.candidates.index.get(former)) is None or not self._naming:
            return False
        llrs = recent.scores.llr
        return bool(
            llrs.max() - llrs[at] > _DISPLACING_LEAD and self._name(recent, enrolled, None, None).speaker
        )

    def hear(
        self, turn: ScoredSpeech, recent: ScoredSpeech | None, span: Span, enrolled: int, *, final: bool
    ) -> None:
        if recent and recent.frames < turn.frames:
            self._recent = recent
        if span.start - self._last_turn_end > _CONVERSATION_GAP_FRAMES:
            self.last_named = None
        held = self._naming.speaker if self._naming else None
        self.leaders = [turn.candidates.speakers[at] for at in turn.scores.llr.argsort()[-3:]]
        self._latest = (self._name(turn, enrolled, held, self._recent), span)
        self._tell(*self._latest, final=final)

    @property
    def latest(self) -> Naming:
        """As of the last decision point, which may not have been worth a message."""
        return self._latest[0]

    @property
    def has_name(self) -> bool:
        """For the present turn."""
        return self._naming is not None and self._naming.speaker is not None

    def settle(self, span: Span) -> None:
        """Note that the turn is known to be one voice up to here."""
        self._settled = self._latest = (self._latest[0], span)

    def end_at_settled(self) -> None:
        """End the turn where it was last settled. Any speech since then is someone else's."""
        self._tell(*self._settled, final=True)

    def restrict_to(self, known: Candidates) -> None:
        """The bank has changed, and nobody who has left it may be named again."""

        def restricted(naming: Naming, span: Span) -> tuple[Naming, Span]:
            mentioned = {naming.candidate, naming.runner_up and naming.runner_up.speaker}
            has_left = any(speaker and speaker not in known.index for speaker in mentioned)
            return (Naming("unknown", reason="forgotten") if has_left else naming), span

        self._settled, self._latest = restricted(*self._settled), restricted(*self._latest)

    def abandon(self) -> None:
        if self._naming:
            self._tell(*self._settled, final=True)

    def finish(self) -> None:
        """A stream that had no turn still gets a final answer."""
        if self._turn == 1:
            self._tell(*_NOTHING, final=True)

    def _tell(self, naming: Naming, span: Span, *, final: bool) -> None:
        before, self._naming = self._naming, naming
        if final or before is None or (before.decision, before.speaker) != (naming.decision, naming.speaker):
            self._outbox.decide(Identification, span, turn=self._turn, final=final, **vars(naming))
        if final:
            self._last_turn_end, elapsed = max(span.end, self._last_turn_end), span.end - self._last_turn_end
            kept = 0.5 ** (max(elapsed, 0) / _HALF_LIFE_FRAMES)
            self._turns = self._turns * kept + (naming.decision != "not_enough_speech")
            self._unnamed_turns = self._unnamed_turns * kept + (naming.decision == "unknown")
            self._familiar.add(naming.speaker)
            self.last_named = naming.speaker or self.last_named
            self._turn += 1
            self._naming = self._recent = None
            self.leaders, self._settled = [], _NOTHING
