"""From blocks of audio to frames and the gate's verdict on each, for many streams in one batch.

These functions change no stream. What a stream must remember goes in and comes out as its context.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from . import fingerprint
from .audio.pcm import AudioFormat
from .gate import Gate, initial_memory, observe
from .lpc import measure_lags
from .spectrum import BANDS, COLUMNS, CONFIDENCE, FLOOR, LEVEL, SILENCE, measure_frames
from .types import BLOCK_FRAMES, Floats, Mask

# Probabilities of speech. The second was chosen by hand on the dev speakers.
_LIKELY = 0.5
_POSSIBLE = 0.05  # enough in or just after a block with likely speech: faint sounds tell voices apart too
_AUDIBLE = np.log(SILENCE * 1e3)


class Blocks(NamedTuple):
    """Some whole blocks of one stream, at a native rate."""

    format: AudioFormat
    length: int  # in blocks
    data: bytearray  # one frame of the audio before them, then the blocks
    context: Floats  # the frames that await the gate's verdict, the gate's memory, and its last verdict


@cache
def opening_context(columns: int) -> Floats:
    """As if silence had come before the stream."""
    silent_block = np.zeros((BLOCK_FRAMES, columns), np.float32)
    silent_block[:, [*range(BANDS), LEVEL]] = np.log(SILENCE)
    return np.concatenate([silent_block.ravel(), initial_memory(), [0]], dtype=np.float32)


def analyse(batch: Sequence[Blocks], columns: int = COLUMNS) -> tuple[Floats, Floats, Floats]:
    """Frames, the gate's inputs and the new contexts, for blocks of one format and length.

    The frames are [streams, blocks × BLOCK_FRAMES, columns]. They lag the audio by the gate's look-ahead
    of one block, so a stream's first block is silence from before it began.
    """
    source, blocks, streams = batch[0].format, batch[0].length, len(batch)
    contexts = np.array([each.context for each in batch])
    awaiting, memory = contexts[:, : BLOCK_FRAMES * columns], contexts[:, BLOCK_FRAMES * columns : -1]
    samples = source.decode(b"".join([each.data for each in batch])).reshape(streams, -1)
    frames = np.empty((streams, (1 + blocks) * BLOCK_FRAMES, columns), np.float32)
    frames[:, :BLOCK_FRAMES] = awaiting.reshape(-1, BLOCK_FRAMES, columns)
    frames[:, BLOCK_FRAMES:, :COLUMNS] = measure_frames(samples, source.rate)
    if columns > COLUMNS:
        frames[:, BLOCK_FRAMES:, COLUMNS:] = measure_lags(samples, source.rate)
    observed, memory[:] = observe(frames, memory)
    awaiting[:] = frames[:, -BLOCK_FRAMES:].reshape(streams, -1)
    return frames[:, :-BLOCK_FRAMES], observed, contexts


def gate_frames(batch: Sequence[Blocks], gate: Gate) -> tuple[Floats, Mask, Floats]:
    """Frames, which of them are speech [streams, frames], and the new contexts."""
    frames, observed, contexts = analyse(batch, gate.columns)
    frames[..., CONFIDENCE] = 0.5 + 0.5 * np.tanh(gate.blocks(observed).reshape(len(batch), -1) / 2)
    confidence = frames[..., CONFIDENCE] * (frames[..., LEVEL] > _AUDIBLE)
    likely = np.empty((len(batch), 1 + batch[0].length), bool)
    likely[:, 0] = contexts[:, -1]
    likely[:, 1:] = (confidence > _LIKELY).reshape(len(batch), -1, BLOCK_FRAMES).any(2)
    contexts[:, -1] = likely[:, -1]
    is_speech = (confidence > _POSSIBLE) & (likely[:, 1:] | likely[:, :-1]).repeat(BLOCK_FRAMES, 1)
    return frames, is_speech, contexts


class Speech(NamedTuple):
    """What the gate kept of one stream's blocks."""

    rows: memoryview  # [frames, columns] of float32
    counts: list[int]  # how many of those frames each block gave
    codes: list[bytes]  # of the fingerprint at each phase, for every frame of the blocks
    context: Floats


def _codes(frames: Floats, contexts: Floats, is_speech: Mask, phases: int) -> list[bytes]:
    streams, _, columns = frames.shape
    awaiting = contexts[:, : (fingerprint.LOOK_AHEAD + 1) * columns].reshape(streams, -1, columns)
    bands = np.concatenate([frames[..., fingerprint.BANDS], awaiting[..., fingerprint.BANDS]], 1)
    # The mean of two neighbours stands in for the frame between them, which would cost another FFT.
    phased = [bands[:, :-1], (bands[:, :-1] + bands[:, 1:]) / 2] if phases > 1 else [bands[:, :-1]]
    return [fingerprint.encode(each, frames[..., FLOOR], is_speech).tobytes() for each in phased]


def keep_speech(batch: Sequence[Blocks], gate: Gate, phases: int = 0) -> list[Speech]:
    """`phases` is 1 for the fingerprint's codes, and 2 for those halfway between the frames as well."""
    frames, is_speech, contexts = gate_frames(batch, gate)
    rows, row_bytes = frames[is_speech].ravel().view(np.uint8).data, frames[0, 0].nbytes
    counts = is_speech.reshape(len(batch), -1, BLOCK_FRAMES).sum(2).tolist()
    codes = _codes(frames, contexts, is_speech, phases) if phases else []
    kept, start, size = [], 0, is_speech.shape[1] * fingerprint.CODE.itemsize
    for at, (own, context) in enumerate(zip(counts, contexts, strict=True)):
        stop = start + sum(own) * row_bytes
        kept.append(
            Speech(rows[start:stop], own, [each[at * size : (at + 1) * size] for each in codes], context)
        )
        start = stop
    return kept
