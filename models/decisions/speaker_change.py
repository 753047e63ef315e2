"""Follows the present voice through a stream, and detects when another person takes over.

The voice's speech has two parts. The *settled* part is known to be one person. The *recent* part is
compared with it at each decision point, in a sequential test: it is settled too, or it shows a change of
speaker, or it is left to grow. A *turn* runs from the last pause or change, so a voice may span many turns.

    voice    |-------------------------------------|
             |--------- settled --------|- recent -|
    turn                     |---------------------|
"""

from typing import NamedTuple

from ...dsp.types import FRAMES_PER_SECOND
from ..scoring.queries import Segment
from .outbox import Span

# All were chosen by hand, on calls joined from two dev speakers and on calls of one.
_LEAST_SETTLED_FRAMES = 70  # less is too little to compare anything with
_LEAST_RECENT_FRAMES = FRAMES_PER_SECOND
_MOST_RECENT_FRAMES = 250  # here the test must come to an end
_SAME_LLR, _CHANGED_LLR = 2.5, -3.0  # between the two, more speech is awaited
_CHANGED_AT_LAST_LLR = -0.5


class Finding(NamedTuple):
    """What one decision point showed."""

    is_new_turn: bool = False  # the recent speech was split off, and now begins a turn
    is_new_voice: bool = False  # the present turn is another person's, and all before it was dropped
    is_settled: bool = False  # the turn is known to be one voice up to here
    is_still_speaking: bool = False  # the recent speech shows that the present voice has not gone


class _Mark(NamedTuple):
    frames: int  # of speech before it
    position: int  # in the stream, silences included


class VoiceTracker:
    def __init__(self) -> None:
        self._voice = self._turn = self._recent = self._now = _Mark(0, 0)
        self._checked_end = 0  # the stream position up to which speech has been tested

    @property
    def voice(self) -> Segment:
        return Segment(self._voice.frames, self._now.frames)

    @property
    def turn(self) -> Segment:
        return Segment(self._turn.frames, self._now.frames)

    @property
    def settled(self) -> Segment:
        return Segment(self._voice.frames, self._recent.frames)

    @property
    def recent(self) -> Segment:
        return Segment(self._recent.frames, self._now.frames)

    @property
    def marks(self) -> tuple[int, int, int]:
        """Where the three segments that end now begin. No later segment begins between two of them."""
        return self._voice.frames, self._turn.frames, self._recent.frames

    @property
    def positions(self) -> dict[Segment, range]:
        """Where each of the four segments lies in the stream."""
        ends = [
            (self._voice, self._recent),
            *((mark, self._now) for mark in (self._recent, self._turn, self._voice)),
        ]
        return {
            Segment(start.frames, stop.frames): range(start.position, stop.position) for start, stop in ends
        }

    @property
    def recent_start(self) -> int:
        return self._recent.position

    @property
    def turn_span(self) -> Span:
        return Span(self.turn.frames, self._turn.position, self._now.position)

    @property
    def voice_span(self) -> Span:
        """It ends with the last speech that was long enough to be tested."""
        return Span(self.voice.frames, self._voice.position, self._checked_end)

    @property
    def has_reference(self) -> bool:
        return self.settled.frames >= _LEAST_SETTLED_FRAMES

    @property
    def can_compare(self) -> bool:
        return self.has_reference and self.recent.frames >= _LEAST_RECENT_FRAMES

    @property
    def _is_recent_testable(self) -> bool:
        """Whether the recent speech is long enough to be tested alone, or to weigh in the voice's score."""
        return self.recent.frames >= max(min(_LEAST_RECENT_FRAMES, self.settled.frames), 1)

    def add(self, frames: int, start: int, end: int) -> None:
        """Take so many frames of speech, from between two stream positions."""
        here = _Mark(now := self._now.frames, start)
        if self._turn.frames == now:
            self._turn = here
        if self._recent.frames == now:
            self._recent = here
        if self._voice.frames == now:
            self._voice, self._checked_end = here, start
        self._now = _Mark(now + frames, end)

    def note_tested(self) -> None:
        """The voice has been scored as it stands."""
        if self._is_recent_testable:
            self._checked_end = self._now.position

    def settle(self, *, is_checked: bool) -> None:
        """All the speech so far is taken to be the present voice's."""
        self._recent = self._now
        if is_checked:
            self._checked_end = self._now.position

    def update(
        self,
        same_voice_llr: float | None,
        *,
        is_displaced: bool = False,
        ends_turn: bool = False,
        is_vouched_for: bool = False,
    ) -> Finding:
        """Take a decision point. `same_voice_llr` compares recent with settled speech, if `can_compare`.

        The bank can show a new turn that this comparison missed, and `is_displaced` says so. That splits
        the turn, but keeps the voice. `is_vouched_for` settles the recent speech on a weaker comparison.
        """
        is_last_chance = self.recent.frames >= _MOST_RECENT_FRAMES
        limit = _CHANGED_AT_LAST_LLR if is_last_chance else _CHANGED_LLR
        is_new_voice = same_voice_llr is not None and same_voice_llr < limit
        is_still_speaking = self._is_recent_testable and (is_new_voice or (same_voice_llr or 0) >= 0)
        is_new_turn = (is_new_voice or is_displaced) and self._turn.frames < self._recent.frames
        if is_new_turn:
            self._turn = self._recent
        self.note_tested()
        if is_new_voice:
            self._voice = self._turn
        if same_voice_llr is None:
            # A turn's last word is too short to test, and must not be mixed into the next speaker's first.
            is_clear = not self.has_reference or (ends_turn and self._recent.frames > self._turn.frames)
        else:
            is_clear = is_new_voice or is_last_chance or is_vouched_for or same_voice_llr >= _SAME_LLR
        is_all_recent = same_voice_llr is not None and self._turn.frames >= self._recent.frames
        if is_clear:
            self._recent = self._now
        return Finding(is_new_turn, is_new_voice, is_clear or is_all_recent, is_still_speaking)

    def end_turn(self) -> None:
        self._turn = self._now

    def forget(self) -> None:
        """Drop all the speech so far."""
        frames = self._now.frames
        self._voice = self._turn = self._recent = _Mark(frames, self._voice.position)
