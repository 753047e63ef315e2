"""A stream's accumulated evidence, when to look at it, and whether the speaker has changed."""

from collections.abc import Callable
from dataclasses import dataclass

from ..dsp.types import Floats
from .recogniser import FRAMES

_EARLY_TURN_FRAMES = 150  # up to here a turn is looked at every second of speech, then every two
_SECOND = 50
_LEAST_SETTLED = 70
_MOST_RECENT = 250
# Log-likelihood ratios for "the same voice". Between the two, more speech is awaited.
_SAME, _CHANGED = 2.5, -3.0
_CHANGED_AT_LAST = -0.5


def frames_in(evidence: Floats | None) -> float:
    return 0 if evidence is None else float(evidence[FRAMES])


def _add(total: Floats | None, more: Floats) -> Floats:
    if total is None:
        return more.copy()
    total += more
    return total


@dataclass(frozen=True)
class Rows:
    """Where one stream's evidence stands in the batch that is scored. Equal evidence shares a row."""

    turn: int | None
    voice: int | None
    recent: int | None
    settled: int | None

    @property
    def pair(self) -> tuple[int, int] | None:
        return None if self.settled is None or self.recent is None else (self.settled, self.recent)


class Evidence:
    """The present voice is `settled`, known to be one person, and `recent`, not yet compared with it."""

    def __init__(self) -> None:
        self.turn: Floats | None = None
        self.settled: Floats | None = None
        self.recent: Floats | None = None
        self.unseen = 0.0  # frames since the last look

    def add(self, chunk: Floats) -> None:
        self.turn, self.recent = _add(self.turn, chunk), _add(self.recent, chunk)
        self.unseen += frames_in(chunk)

    def convert(self, change: Callable[[Floats], Floats]) -> None:
        self.turn, self.settled, self.recent = (
            None if part is None else change(part) for part in (self.turn, self.settled, self.recent)
        )

    @property
    def is_due(self) -> bool:
        is_urgent = frames_in(self.turn) <= _EARLY_TURN_FRAMES or frames_in(self.recent) > self.unseen
        return self.unseen >= (_SECOND if is_urgent else 2 * _SECOND)

    @property
    def voice_frames(self) -> float:
        return frames_in(self.settled) + frames_in(self.recent)

    def offer(self, batch: list[Floats], *, with_voice: bool) -> Rows:
        """Append to `batch` what a look needs."""
        # Each is an unbroken run up to now, so its length identifies it.
        rows: dict[float, int] = {}

        def row(evidence: Floats, key: float) -> int:
            if key not in rows:
                rows[key] = len(batch)
                batch.append(evidence)
            return rows[key]

        turn = None if self.turn is None else row(self.turn, frames_in(self.turn))
        voice = recent = settled = None
        if with_voice and self.voice_frames:
            parts = [part for part in (self.settled, self.recent) if part is not None]
            voice = (
                rows[self.voice_frames]
                if self.voice_frames in rows
                else row(sum(parts[1:], parts[0]), self.voice_frames)
            )
        if self.recent is not None and self.settled is not None and self._can_compare:
            recent, settled = row(self.recent, frames_in(self.recent)), row(self.settled, -1)
        return Rows(turn, voice, recent, settled)

    @property
    def _can_compare(self) -> bool:
        return frames_in(self.settled) >= _LEAST_SETTLED and frames_in(self.recent) >= _SECOND

    def has_changed(self, same_voice: float) -> bool:
        return same_voice < (_CHANGED_AT_LAST if frames_in(self.recent) >= _MOST_RECENT else _CHANGED)

    def settle(self, same_voice: float | None, *, ends_turn: bool) -> bool:
        """Count the recent speech as the settled voice's, unless that is still in doubt."""
        if same_voice is None:
            # A turn's last word is too short to test, and must not be mixed into the next speaker's first.
            is_tail = ends_turn and frames_in(self.recent) < frames_in(self.turn)
            is_clear = is_tail or frames_in(self.settled) < _LEAST_SETTLED
        else:
            is_clear = same_voice >= _SAME or frames_in(self.recent) >= _MOST_RECENT
        if is_clear and self.recent is not None:
            self.settled, self.recent = _add(self.settled, self.recent), None
        return is_clear

    def split_turn(self) -> None:
        """Begin a turn with the recent speech."""
        assert self.recent is not None
        self.turn = self.recent.copy()

    def start_over(self) -> None:
        """Keep only the new voice, which is that of this turn."""
        assert self.turn is not None
        self.settled, self.recent = self.turn.copy(), None
