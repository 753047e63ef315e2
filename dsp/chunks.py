"""Chunks: cuts that have passed the gate's second test, each with its stream's running mean."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from .cepstrum import RunningMean
from .cutter import CUT_FRAMES, MARGIN, Cut
from .gate import Gate, observe_chunks
from .spectrum import BANDS, LEVEL, NARROW_BANDS
from .types import CHUNK_FRAMES, Floats, Ints, Mask

# Limits on the gate's log-odds of speech, chosen by hand on the dev speakers and noises.
_LEAST_ODDS = -3.5  # below this a chunk is dropped; a doubtful one is kept, and weighed when deciding
_MOST_ODDS = 4.0  # so that one clear chunk cannot make up for much noise

_WIDE_BANDS = slice(NARROW_BANDS + 4, BANDS)  # from 4.5 kHz
_WIDE_LEVEL = -12.0  # in nepers under the narrow bands; with less, 16 kHz audio came from a telephone

type StreamCuts = tuple[RunningMean, Sequence[Cut]]  # one stream's cuts in order, and its mean before them


@dataclass(frozen=True)
class Chunks:
    """A batch of chunks, as recognisers take it."""

    frames: Floats  # [chunks, CUT_FRAMES, columns]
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


def gate_inputs(frames: Floats, counts: Floats) -> Floats:
    """The margin before a cut counts too, so that even a turn's last frame is judged among others."""
    shares = (np.arange(MARGIN + CHUNK_FRAMES) < MARGIN + counts) / (MARGIN + counts)
    return observe_chunks(frames[:, :-MARGIN], shares[:, None].astype(np.float32))


def _follow_means(
    streams: Sequence[StreamCuts], averages: Floats, is_speech: Mask
) -> tuple[list[RunningMean], list[RunningMean]]:
    """The running mean at each cut, and each stream's after its last. `averages` is [cuts, BANDS]."""
    at_cuts, after = list[RunningMean](), list[RunningMean]()
    rows = zip(averages, is_speech.tolist(), strict=True)
    for mean, cuts in streams:
        for cut, (average, is_kept) in zip(cuts, rows, strict=False):
            if is_kept and not cut.is_repeat:
                mean = mean.including(average, cut.frames)
            at_cuts.append(mean if is_kept else RunningMean(average, cut.frames))
            if cut.ends_turn:
                mean = mean.into_next_turn()
        after.append(mean)
    return at_cuts, after


def gate_and_normalise(streams: Sequence[StreamCuts], gate: Gate) -> tuple[Chunks, list[RunningMean]]:
    """A chunk for each cut of each stream, and each stream's new running mean."""
    cuts = [cut for _, own in streams for cut in own]
    rows = b"".join([cut.rows for cut in cuts])
    frames = np.frombuffer(rows, np.float32).reshape(len(cuts), CUT_FRAMES, gate.columns)
    counts = np.array([cut.frames for cut in cuts], np.float32)[:, None]
    weights = (np.arange(CHUNK_FRAMES) < counts).astype(np.float32)
    averages = (weights[:, None] @ frames[:, MARGIN:-MARGIN])[:, 0] / counts

    odds = np.minimum(gate.chunks(gate_inputs(frames, counts))[:, 0], _MOST_ODDS)
    is_speech = odds >= _LEAST_ODDS
    means, after = _follow_means(streams, averages[:, :BANDS], is_speech)
    chunks = Chunks(
        frames,
        weights * is_speech[:, None],
        np.array([mean.bands for mean in means], np.float32).reshape(len(cuts), BANDS),
        np.array([mean.frames for mean in means], np.float32),
        odds,
        averages[:, _WIDE_BANDS].mean(1) - averages[:, LEVEL] > _WIDE_LEVEL,
    )
    return chunks, after
