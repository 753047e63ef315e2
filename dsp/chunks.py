"""Cuts a stream's speech into turns and half-second chunks, each with the running mean."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from .cepstrum import RunningMean
from .frontend import speech_frames
from .gate import Gate, observe_chunks
from .spectrum import BANDS, COLUMNS, LEVEL, NARROW_BANDS
from .types import BLOCK_FRAMES, CHUNK_FRAMES, Floats, Mask

MARGIN = 5  # frames of speech on either side of a chunk, as context
ROW_BYTES = COLUMNS * 4

_FULL_BYTES = (CHUNK_FRAMES + 2 * MARGIN) * ROW_BYTES
_LEAST_FRAMES = 12  # a shorter turn is a cough or a click
_LEAST_ODDS = -3.5  # below this a chunk is dropped; a doubtful one is kept, and weighed when deciding
_MOST_ODDS = 4.0  # so that one clear chunk cannot vouch for much noise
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
    ends_turn: bool = False


class Cutter:
    """Works on bytes, which is cheaper than a numpy call for each stream and block."""

    def __init__(self, turn_gap_frames: int) -> None:
        self._turn_gap = turn_gap_frames
        self._mean = RunningMean()
        self._rows = bytearray()  # the margin before the next chunk, then its frames so far
        self._turn_frames = self._quiet = self._start = self._end = 0

    def add(self, speech: bytes | memoryview, position: int) -> list[Cut]:
        """Take the speech frames of the block that starts at `position`."""
        frames = len(speech) // ROW_BYTES
        if frames:
            if not self._rows:
                self._rows += bytes(speech[:ROW_BYTES]) * MARGIN
                self._start = position
            self._rows += speech
            self._turn_frames += frames
            self._end = position + BLOCK_FRAMES
        elif not self._rows:
            return []
        # Stray frames only slow the count of silence, so that background noise cannot hold a turn open.
        self._quiet = max(0, self._quiet + BLOCK_FRAMES - frames * frames * 2)
        if self._quiet >= self._turn_gap:
            return self.end_turn()
        return [
            self._cut(CHUNK_FRAMES)
            for _ in range((len(self._rows) // ROW_BYTES - 2 * MARGIN) // CHUNK_FRAMES)
        ]

    def _cut(self, frames: int) -> Cut:
        cut = Cut(self._mean, self._rows[:_FULL_BYTES], frames, self._start, self._end)
        del self._rows[: CHUNK_FRAMES * ROW_BYTES]
        self._start = self._end
        return cut

    def end_turn(self) -> list[Cut]:
        cuts = []
        if self._turn_frames >= _LEAST_FRAMES:
            left = len(self._rows) // ROW_BYTES - MARGIN
            self._rows += self._rows[-ROW_BYTES:] * (CHUNK_FRAMES + MARGIN)
            cuts = [self._cut(min(frames, CHUNK_FRAMES)) for frames in range(left, 0, -CHUNK_FRAMES)]
            cuts[-1].ends_turn = True
        self._rows.clear()
        self._turn_frames = self._quiet = 0
        return cuts


def gate_inputs(frames: Floats, counts: Floats) -> Floats:
    """The margin before counts too, so that even a turn's last frame is judged among others."""
    shares = (np.arange(MARGIN + CHUNK_FRAMES) < MARGIN + counts) / (MARGIN + counts)
    return observe_chunks(frames[:, :-MARGIN], shares[:, None].astype(np.float32))


@dataclass(frozen=True)
class Chunks:
    """A batch of cuts, as recognisers take it."""

    frames: Floats  # [chunks, MARGIN + CHUNK_FRAMES + MARGIN, COLUMNS]
    weights: (
        Floats  # [chunks, CHUNK_FRAMES]: 1 for speech, 0 for padding or a chunk that is not speech after all
    )
    means: Floats  # [chunks, BANDS]: the running mean, up to and with this chunk
    mean_frames: Floats  # [chunks]: how many frames that rests on
    speech_odds: Floats  # [chunks]: the gate's log-odds
    is_wide: Mask  # [chunks]: whether there is sound above the telephone band

    @property
    def centre(self) -> Floats:
        return self.frames[:, MARGIN:-MARGIN]

    @classmethod
    def gather(cls, cuts: Sequence[Cut], gate: Gate) -> Self:
        """Updates the running means, so pass each cut once and in its stream's order."""
        frames = np.frombuffer(b"".join([cut.rows for cut in cuts]), np.float32)
        frames = frames.reshape(len(cuts), CHUNK_FRAMES + 2 * MARGIN, COLUMNS)
        counts = np.array([cut.frames for cut in cuts], np.float32)[:, None]
        weights = (np.arange(CHUNK_FRAMES) < counts).astype(np.float32)
        averages = (weights[:, None] @ frames[:, MARGIN:-MARGIN])[:, 0] / counts
        odds = np.minimum(gate.chunks(gate_inputs(frames, counts))[:, 0], _MOST_ODDS)
        is_speech = odds >= _LEAST_ODDS
        means, mean_frames = averages[:, :BANDS].copy(), counts[:, 0].copy()
        for at, (cut, kept) in enumerate(zip(cuts, is_speech.tolist(), strict=True)):
            if kept:
                means[at], mean_frames[at] = cut.mean.update(means[at], cut.frames), cut.mean.frames
            if cut.ends_turn:
                cut.mean.frames = min(cut.mean.frames, _CARRIED_FRAMES)
        is_wide = averages[:, _WIDE_BANDS].mean(1) - averages[:, LEVEL] > _WIDE_LEVEL
        return cls(frames, weights * is_speech[:, None], means, mean_frames, odds, is_wide)

    @classmethod
    def of_speech(cls, frames: Floats, gate: Gate) -> Self:
        """[frames, COLUMNS] of speech, cut as one turn."""
        cutter = Cutter(turn_gap_frames=BLOCK_FRAMES)
        return cls.gather(cutter.add(frames.tobytes(), 0) + cutter.end_turn(), gate)

    @classmethod
    def of_clip(cls, samples: Floats, rate: int, gate: Gate) -> Self:
        return cls.of_speech(speech_frames(samples, rate, gate), gate)
