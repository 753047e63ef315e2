"""Cuts a stream's speech into turns and half-second chunks, each with the running mean."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .cepstrum import RunningMean
from .frames import gate_clip
from .gate import Gate, observe_chunks
from .spectrum import BANDS, LEVEL, NARROW_BANDS
from .types import BLOCK_FRAMES, CHUNK_FRAMES, Floats, Ints, Mask

MARGIN = 5  # frames of speech on either side of a chunk, as context

_FULL_FRAMES = CHUNK_FRAMES + 2 * MARGIN
_LEAST_FRAMES = 12  # a shorter turn is a cough or a click
_LEAST_ODDS = -3.5  # below this a chunk is dropped; a doubtful one is kept, and weighed when deciding
_MOST_ODDS = 4.0  # so that one clear chunk cannot vouch for much noise
_OPENING_CHUNKS = 6
_CARRIED_FRAMES = 50  # the weight that the mean keeps into the next turn, which may be another person's
_WIDE_BANDS = slice(NARROW_BANDS + 4, BANDS)  # from 4.5 kHz
_WIDE_LEVEL = -12.0  # below this, 16 kHz audio came from a telephone: there is nothing in those bands


@dataclass(slots=True)
class Cut:
    """A chunk's frames, with their margins."""

    mean: RunningMean
    rows: bytes | bytearray
    frames: int
    start: int  # in frames since the stream began
    end: int
    index: int  # among the stream's chunks
    made_at: int  # the stream's position when it was cut, which for a turn's last is well past `end`
    ends_turn: bool = False
    # A stream's opening is cut twice, since its first chunks came before the running mean had formed.
    discards_earlier: bool = False  # the chunks before this one will come again
    is_repeat: bool = False
    more_follows: bool = False  # of those, so this is no time to decide


class Cutter:
    """Works on bytes, which is cheaper than a numpy call for each stream and block."""

    def __init__(self, turn_gap_frames: float, columns: int) -> None:
        self.turn_gap_frames = turn_gap_frames
        self._row_bytes, self._full_bytes = 4 * columns, 4 * columns * _FULL_FRAMES
        self._mean = RunningMean()
        self._rows = bytearray()  # the margin before the next chunk, then its frames so far
        self._held = 0  # how many of those rows have been counted
        self._turn_frames = self._quiet = self._start = self._end = self._chunks = self._position = 0
        self._opening: list[Cut] | None = []

    def may_cut_within(self, blocks: int) -> bool:
        frames = blocks * BLOCK_FRAMES
        return self._held + frames >= _FULL_FRAMES or self._quiet + frames >= self.turn_gap_frames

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
            while self._held >= _FULL_FRAMES:
                cuts += self._with_opening([self._cut(CHUNK_FRAMES)], ends_turn=False)
        return cuts

    def _cut(self, frames: int) -> Cut:
        rows = self._rows[: self._full_bytes]
        cut = Cut(self._mean, rows, frames, self._start, self._end, self._chunks, self._position)
        del self._rows[: CHUNK_FRAMES * self._row_bytes]
        self._held -= CHUNK_FRAMES
        self._start, self._chunks = self._end, self._chunks + 1
        return cut

    def _with_opening(self, cuts: list[Cut], *, ends_turn: bool) -> list[Cut]:
        """If these cuts complete the stream's opening, the earlier ones follow them once more."""
        if self._opening is None:
            return cuts
        if not ends_turn and self._chunks < _OPENING_CHUNKS:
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


def gate_inputs(frames: Floats, counts: Floats) -> Floats:
    """The margin before counts too, so that even a turn's last frame is judged among others."""
    shares = (np.arange(MARGIN + CHUNK_FRAMES) < MARGIN + counts) / (MARGIN + counts)
    return observe_chunks(frames[:, :-MARGIN], shares[:, None].astype(np.float32))


@dataclass(frozen=True)
class Chunks:
    """A batch of cuts, as recognisers take it."""

    frames: Floats  # [chunks, MARGIN + CHUNK_FRAMES + MARGIN, COLUMNS]
    weights: Floats  # [chunks, CHUNK_FRAMES]: 1 for speech, 0 for padding or what is not speech after all
    means: Floats  # [chunks, BANDS]: the running mean, up to and with this chunk
    mean_frames: Floats  # [chunks]: how many frames that rests on
    speech_odds: Floats  # [chunks]: the gate's log-odds
    is_wide: Mask  # [chunks]: whether there is sound above the telephone band

    @property
    def centre(self) -> Floats:
        return self.frames[:, MARGIN:-MARGIN]

    def __getitem__(self, rows: Sequence[int] | Ints) -> Self:
        return type(self)(*(array[rows] for array in vars(self).values()))

    @classmethod
    def gather(cls, cuts: Sequence[Cut], gate: Gate) -> Self:
        """Updates the running means, so pass each cut once and in its stream's order."""
        rows = b"".join([cut.rows for cut in cuts])
        frames = np.frombuffer(rows, np.float32).reshape(len(cuts), _FULL_FRAMES, gate.columns)
        counts = np.array([cut.frames for cut in cuts], np.float32)[:, None]
        weights = (np.arange(CHUNK_FRAMES) < counts).astype(np.float32)
        averages = (weights[:, None] @ frames[:, MARGIN:-MARGIN])[:, 0] / counts
        odds = np.minimum(gate.chunks(gate_inputs(frames, counts))[:, 0], _MOST_ODDS)
        is_speech = odds >= _LEAST_ODDS
        means, mean_frames = averages[:, :BANDS].copy(), counts[:, 0].copy()
        for at, (cut, kept) in enumerate(zip(cuts, is_speech.tolist(), strict=True)):
            if kept:
                if not cut.is_repeat:
                    cut.mean.update(means[at], cut.frames)
                means[at], mean_frames[at] = cut.mean.bands, cut.mean.frames
            if cut.ends_turn:
                cut.mean.frames = min(cut.mean.frames, _CARRIED_FRAMES)
        is_wide = averages[:, _WIDE_BANDS].mean(1) - averages[:, LEVEL] > _WIDE_LEVEL
        return cls(frames, weights * is_speech[:, None], means, mean_frames, odds, is_wide)

    @classmethod
    def of_speech(cls, frames: Floats, gate: Gate) -> Self:
        """[frames, COLUMNS] of speech, cut as one turn."""
        cutter = Cutter(BLOCK_FRAMES, gate.columns)
        cuts = cutter.add(frames.tobytes(), [len(frames)], 0) + cutter.end_turn()
        latest = {cut.index: at for at, cut in enumerate(cuts)}
        return cls.gather(cuts, gate)[[latest[index] for index in sorted(latest)]]

    @classmethod
    def of_clip(cls, samples: Floats, rate: int, gate: Gate) -> Self:
        frames, is_speech = gate_clip(samples, rate, gate)
        return cls.of_speech(frames[is_speech], gate)
