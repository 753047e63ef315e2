"""Who is speaking in each turn of one stream."""

from ..config.messages import Identification
from ..dsp.types import FRAMES_PER_SECOND, Mask
from . import rules
from .outbox import Outbox, Span
from .rules import Heard, Naming

_UNNAMED_HALF_LIFE_FRAMES = 120 * FRAMES_PER_SECOND
_NOTHING = (Naming("not_enough_speech"), Span())


class Identifier:
    def __init__(self, outbox: Outbox, speakers: list[str], false_name_rate: float) -> None:
        self._outbox, self._speakers, self._rate = outbox, speakers, false_name_rate
        self._turn = 1
        self._naming: Naming | None = None
        self._latest = self._settled = _NOTHING
        self._doubted: Mask | None = None
        # A stranger's every turn is another chance of a false name, so a run of them raises the bar.
        self._unnamed_turns = 0.0
        self._last_turn_end = 0

    def hear(self, turn: Heard, recent: Heard | None, span: Span, *, final: bool) -> None:
        if recent and recent.frames < turn.frames:
            self._doubted = rules.doubts(recent)
        held = self._naming.speaker if self._naming else None
        naming = rules.name(turn, self._speakers, self._rate / (1 + self._unnamed_turns), held, self._doubted)
        self._latest = (naming, span)
        self._tell(naming, span, final=final)

    def settle(self) -> None:
        """Note that the turn is one voice up to here."""
        self._settled = self._latest

    def end_at_settled(self) -> None:
        """Close the turn as it stood then, because the speech since is someone else's."""
        self._tell(*self._settled, final=True)

    def finish(self) -> None:
        if self._turn == 1:
            self._tell(*_NOTHING, final=True)

    def _tell(self, naming: Naming, span: Span, *, final: bool) -> None:
        before, self._naming = self._naming, naming
        if final or before is None or (before.decision, before.speaker) != (naming.decision, naming.speaker):
            self._outbox.decide(Identification, span, turn=self._turn, final=final, **vars(naming))
        if final:
            self._unnamed_turns *= 0.5 ** ((span.end - self._last_turn_end) / _UNNAMED_HALF_LIFE_FRAMES)
            self._unnamed_turns += naming.decision == "unknown"
            self._turn, self._naming, self._doubted, self._last_turn_end = (
                self._turn + 1,
                None,
                None,
                span.end,
            )
