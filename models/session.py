"""One stream from start to end: its audio, its evidence, and the two questions asked of it."""

from collections.abc import Callable

from ..config.settings import Settings
from ..dsp.chunks import Cut
from ..dsp.listener import Listener
from ..dsp.types import FRAMES_PER_SECOND, Floats
from .evidence import Evidence, Rows
from .identifier import Identifier
from .outbox import Address, Outbox, Publish, Span
from .rules import Heard
from .scorer import Scorer
from .verifier import Verifier


class Session:
    def __init__(self, address: Address, scorer: Scorer, settings: Settings, publish: Publish) -> None:
        self.listener = Listener(round(settings.turn_silence_s * FRAMES_PER_SECOND))
        self.evidence = Evidence()
        self.outbox = Outbox(address, scorer.model.id, publish)
        self.identifier = Identifier(self.outbox, scorer.speakers, settings.false_name_rate)
        self.verifier = Verifier(self.outbox, scorer.columns, settings.false_accept_rate)
        self._turn_start = self._voice_start = self._recent_start = self._end = 0

    @property
    def wants_voice(self) -> bool:
        """Whether a look must score all of the present voice, and not only the turn."""
        return self.verifier.claim is not None

    def add(self, chunk: Floats, cut: Cut) -> None:
        if self.evidence.turn is None:
            self._turn_start = cut.start
        if self.evidence.recent is None:
            self._recent_start = cut.start
            if self.evidence.settled is None:
                self._voice_start = cut.start
        self._end = cut.end
        self.evidence.add(chunk)

    def look(
        self, rows: Rows, heard: Callable[[int], Heard], same_voice: float | None, *, ends_turn: bool
    ) -> None:
        """Decide on the rows that the evidence offered, now scored."""
        turn, voice, recent = (
            None if row is None else heard(row) for row in (rows.turn, rows.voice, rows.recent)
        )
        assert turn
        has_changed = same_voice is not None and self.evidence.has_changed(same_voice)
        if recent and has_changed:
            if turn.frames > recent.frames:
                self.identifier.end_at_settled()
                turn, self._turn_start = recent, self._recent_start
            voice, recent, self._voice_start = turn, None, self._turn_start
            self.evidence.start_over()
            self.change_speaker()
        self.identifier.hear(turn, recent, Span(turn.frames, self._turn_start, self._end), final=ends_turn)
        self.verify(voice, recent)
        if has_changed or self.evidence.settle(same_voice, ends_turn=ends_turn):
            self.identifier.settle()
        if ends_turn:
            self.evidence.turn = None

    def change_speaker(self) -> None:
        self.verifier.change_speaker()

    def verify(self, voice: Heard | None, recent: Heard | None) -> None:
        self.verifier.hear(voice, recent, Span(self.evidence.voice_frames, self._voice_start, self._end))

    def finish(self) -> None:
        """Once the last turn has ended."""
        self.identifier.finish()
        self.verifier.finish()
