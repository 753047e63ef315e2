"""Cuts a stream's speech into turns, and each turn into half-second pieces."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from .types import BLOCK_FRAMES, CHUNK_FRAMES

MARGIN = 5  # frames of speech on either side of a cut, which the enhancer needs as context
CUT_FRAMES = CHUNK_FRAMES + 2 * MARGIN

# Both were chosen by hand on the dev speakers.
_LEAST_FRAMES = 12  # a shorter turn is a cough or a click
_OPENING_CUTS = 6  # after these 3 s, the running mean has formed


@dataclass(slots=True)
class Cut:
    """Up to CHUNK_FRAMES of speech, with the silences taken out.

    `start`, `end` and `made_at` are stream positions: frames since the stream began.
    """

    rows: bytes | bytearray  # [CUT_FRAMES, columns] of float32, with the margins
    frames: int
    start: int
    end: int
    index: int  # among the stream's cuts
    made_at: int  # for a turn's last cut, this is well past `end`
    ends_turn: bool = False
    # A stream's opening is cut twice, because its first cuts came before the running mean had formed.
    discards_earlier: bool = False  # the cuts before this one will come again
    is_repeat: bool = False  # this is one of them
    more_follows: bool = False  # the repeat is not complete yet, so no decision may be made here


class Cutter:
    """Works on bytes, which is cheaper than a numpy call for each stream and block."""

    def __init__(self, turn_gap_frames: float, columns: int) -> None:
        self.turn_gap_frames = turn_gap_frames
        self._row_bytes, self._full_bytes = 4 * columns, 4 * columns * CUT_FRAMES
        self._rows = bytearray()  # the margin before the next cut, then its frames so far
        self._held = 0  # how many of those rows have been counted
        self._turn_frames = self._quiet = self._start = self._end = self._count = self._position = 0
        self._opening: list[Cut] | None = []

    def blocks_before(self, frames: int) -> int:
        """The fewest blocks after which so many more frames may have been cut, or the turn may have ended."""
        to_cut = CUT_FRAMES + (frames - 1) // CHUNK_FRAMES * CHUNK_FRAMES - (self._held or MARGIN)
        return math.ceil(min(to_cut, self.turn_gap_frames - self._quiet) / BLOCK_FRAMES)

    def add(self, speech: bytes | memoryview, counts: Iterable[int], position: int) -> list[Cut]:
        """Take the speech frames of the blocks from `position` on. `counts` has how many each gave."""
        self._rows += speech
        cuts = []
        for frames in counts:
            if frames and not self._held:
                self._rows[:0] = self._rows[: self._row_bytes] * MARGIN
                self._held, self._start = MARGIN, position
            self._position = position = position + BLOCK_FRAMES
            if frames:
                self._held += frames
                self._turn_frames += frames
                self._end = position
            elif not self._held:
                continue
            # Stray frames only slow the count of silence, so that background noise cannot hold a turn open.
            self._quiet = max(0, self._quiet + BLOCK_FRAMES - frames * frames * 2)
            if self._quiet >= self.turn_gap_frames:
                cuts += self.end_turn()
            while self._held >= CUT_FRAMES:
                cuts += self._with_opening([self._cut(CHUNK_FRAMES)], ends_turn=False)
        return cuts

    def _cut(self, frames: int) -> Cut:
        rows = self._rows[: self._full_bytes]
        cut = Cut(rows, frames, self._start, self._end, self._count, self._position)
        del self._rows[: CHUNK_FRAMES * self._row_bytes]
        self._held -= CHUNK_FRAMES
        self._start, self._count = self._end, self._count + 1
        return cut

    def _with_opening(self, cuts: list[Cut], *, ends_turn: bool) -> list[Cut]:
        """If these cuts complete the stream's opening, the earlier ones follow them once more."""
        if self._opening is None:
            return cuts
        if not ends_turn and self._count < _OPENING_CUTS:
            self._opening += cuts
            return cuts
        opening, self._opening = self._opening, None
        start = (opening + cuts)[0].start
        whole = [
            replace(cut, start=start, end=self._end, is_repeat=at >= len(cuts), more_follows=True)
            for at, cut in enumerate(cuts + opening)
        ]
        whole[0].discards_earlier, whole[-1].more_follows = True, False
        return whole

    def end_turn(self) -> list[Cut]:
        cuts, size = [], self._held * self._row_bytes
        self._rows, later = self._rows[:size], self._rows[size:]
        if self._turn_frames >= _LEAST_FRAMES:
            left = self._held - MARGIN
            self._rows += self._rows[-self._row_bytes :] * (CHUNK_FRAMES + MARGIN)
            cuts = [self._cut(min(frames, CHUNK_FRAMES)) for frames in range(left, 0, -CHUNK_FRAMES)]
            cuts = self._with_opening(cuts, ends_turn=True)
            cuts[-1].ends_turn = True
        self._rows, self._held, self._turn_frames, self._quiet = later, 0, 0, 0
        return cuts
