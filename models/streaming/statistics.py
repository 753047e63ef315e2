"""A stream's accumulated evidence, when to look at it, and whether the speaker has changed."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ...dsp.types import FRAMES_PER_SECOND, Floats
from ..recognisers.interface import FRAMES

_EARLY_TURN_FRAMES = 150  # up to here a turn is looked at every second of speech, then every two
_LEAST_SETTLED = 70
_MOST_RECENT = 250
# Log-likelihood ratios for "the same voice". Between the two, more speech is awaited.
_SAME, _CHANGED = 2.5, -3.0
_CHANGED_AT_LAST = -0.5

type Batch = list[list[Floats]]  # rows of evidence, each as the parts that add up to it


def added(total: Floats, more: Floats) -> Floats:
    """In place where it fits. Rows of evidence may leave out the zeros that they end in."""
    return np.add(total, more, out=total) if len(total) == len(more) else stacked([[total, more]])[0]


def stacked(batch: Sequence[Sequence[Floats]]) -> Floats:
    """[rows, width], as wide as the widest part."""
    rows = np.empty((len(batch), max(len(part) for parts in batch for part in parts)), np.float32)
    for row, (first, *others) in zip(rows, batch, strict=True):
        row[: len(first)], row[len(first) :] = first, 0
        for part in others:
            row[: len(part)] += part
    return rows


class Rows(NamedTuple):
    """Where one stream's evidence stands in the batch that is scored. Equal evidence shares a row."""

    turn: int | None
    voice: int | None
    recent: int | None
    settled: int | None

    @property
    def pair(self) -> tuple[int, int] | None:
        return None if self.settled is None or self.recent is None else (self.settled, self.recent)


class Evidence:
    """The present voice is *settled* speech, known to be one person, then *recent*, not yet compared with it.

    The voice, its recent speech and the turn each run from a mark up to now, in frames of speech.
    Only the sums between the marks are kept, so that a chunk is added once and held once.
    """

    def __init__(self) -> None:
        self._voice = self._turn = self._recent = self._seen = self._now = 0
        self._parts: dict[int, Floats] = {}  # by the mark at which each starts

    @property
    def voice_frames(self) -> int:
        return self._now - self._voice

    @property
    def turn_frames(self) -> int:
        return self._now - self._turn

    @property
    def recent_frames(self) -> int:
        return self._now - self._recent

    @property
    def _settled_frames(self) -> int:
        return self._recent - self._voice

    @property
    def can_compare(self) -> bool:
        return self._settled_frames >= _LEAST_SETTLED

    @property
    def is_recent_checkable(self) -> bool:
        """Whether the recent speech is long enough to be tested alone, or to weigh in the voice's score."""
        return self.recent_frames >= max(min(FRAMES_PER_SECOND, self._settled_frames), 1)

    def add(self, chunk: Floats) -> None:
        start = max(self._turn, self._recent)
        self._parts[start] = chunk.copy() if start == self._now else added(self._parts[start], chunk)
        self._now += int(chunk[FRAMES])

    def convert(self, change: Callable[[Floats], Floats]) -> None:
        self._parts = {start: change(part) for start, part in self._parts.items()}

    def take_look(self, *, ends_turn: bool) -> bool:
        """Whether one is due. If so, it counts as taken."""
        is_urgent = self.turn_frames <= _EARLY_TURN_FRAMES or self._recent < self._seen
        is_due = ends_turn or self._now - self._seen >= FRAMES_PER_SECOND * (1 if is_urgent else 2)
        if is_due := is_due and self.turn_frames > 0:
            self._seen = self._now
        return is_due

    def offer(self, batch: Batch, *, with_voice: bool) -> Rows:
        """Append to `batch` what a look needs."""
        rows: dict[tuple[int, int], int] = {}

        def row(start: int, stop: int, is_needed: bool) -> int | None:
            if not is_needed or start == stop:
                return None
            if (start, stop) not in rows:
                rows[start, stop] = len(batch)
                batch.append([part for at, part in self._parts.items() if start <= at < stop])
            return rows[start, stop]

        can_compare = self._settled_frames >= _LEAST_SETTLED and self.recent_frames >= FRAMES_PER_SECOND
        return Rows(
            turn=row(self._turn, self._now, True),
            voice=row(self._voice, self._now, with_voice),
            recent=row(self._recent, self._now, can_compare),
            settled=row(self._voice, self._recent, can_compare),
        )

    def has_changed(self, same_voice: float) -> bool:
        return same_voice < (_CHANGED_AT_LAST if self.recent_frames >= _MOST_RECENT else _CHANGED)

    def settle(self, same_voice: float | None, *, ends_turn: bool) -> bool:
        """Count the recent speech as the settled voice's, unless that is still in doubt."""
        if same_voice is None:
            # A turn's last word is too short to test, and must not be mixed into the next speaker's first.
            is_tail = ends_turn and self._recent > self._turn
            is_clear = is_tail or self._settled_frames < _LEAST_SETTLED
        else:
            is_clear = same_voice >= _SAME or self.recent_frames >= _MOST_RECENT
        if is_clear:
            self._move_marks(self._voice, self._turn, self._now)
        return is_clear

    def end_turn(self) -> None:
        self._move_marks(self._voice, self._now, self._recent)

    def split_turn(self) -> None:
        """Begin a turn with the recent speech."""
        self._move_marks(self._voice, self._recent, self._recent)

    def start_over(self) -> None:
        """Keep only the new voice, which is that of this turn."""
        self._move_marks(self._turn, self._turn, self._now)

    def _move_marks(self, *marks: int) -> None:
        self._voice, self._turn, self._recent = marks
        parts, self._parts, last = self._parts, {}, 0
        for start, part in parts.items():
            if start in marks:
                self._parts[last := start] = part
            elif start > self._voice:
                self._parts[last] = added(self._parts[last], part)
