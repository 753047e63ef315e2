"""From waiting audio to gated frames, for many streams in one batch."""

import sys
from collections.abc import Sequence
from functools import cache

import numpy as np

from .audio.pcm import AudioBuffer, AudioFormat, take_samples
from .gate import Gate, initial_memory, observe
from .lpc import measure_lags
from .spectrum import BANDS, COLUMNS, CONFIDENCE, LEVEL, SILENCE, measure_frames
from .types import BLOCK_FRAMES, Floats, Mask

_LIKELY = 0.5
_POSSIBLE = 0.05  # enough in or just after a block with likely speech: faint sounds tell voices apart too
_AUDIBLE = np.log(SILENCE * 1e3)


@cache
def _initial_memory(columns: int) -> Floats:
    silent_block = np.zeros((BLOCK_FRAMES, columns), np.float32)
    silent_block[:, [*range(BANDS), LEVEL]] = np.log(SILENCE)
    return np.concatenate([silent_block.ravel(), initial_memory()])


class Input:
    """All that the front end keeps of one stream."""

    def __init__(self, source: AudioFormat, columns: int) -> None:
        self.audio, self.columns = AudioBuffer(source), columns
        self.memory = _initial_memory(columns).copy()  # the block that awaits judgement, then the gate's
        self.was_speech = False  # of the last block judged


def analyse(inputs: Sequence[Input], blocks: int) -> tuple[Floats, Floats]:
    """Take `blocks` from each input, all of one format, and give frames and the gate's view of them.

    The frames are [streams, blocks × BLOCK_FRAMES, columns]. They lag the audio by the gate's look
    ahead of one block, so a stream's first block is silence from before it began.
    """
    rate, columns = inputs[0].audio.format.rate, inputs[0].columns
    memory = np.array([each.memory for each in inputs])
    awaiting, remembered = memory[:, : BLOCK_FRAMES * columns], memory[:, BLOCK_FRAMES * columns :]
    samples = take_samples([each.audio for each in inputs], blocks)
    frames = np.empty((len(inputs), (1 + blocks) * BLOCK_FRAMES, columns), np.float32)
    frames[:, :BLOCK_FRAMES] = awaiting.reshape(-1, BLOCK_FRAMES, columns)
    frames[:, BLOCK_FRAMES:, :COLUMNS] = measure_frames(samples, rate)
    if columns > COLUMNS:
        frames[:, BLOCK_FRAMES:, COLUMNS:] = measure_lags(samples, rate)
    observed, remembered[:] = observe(frames, remembered)
    awaiting[:] = frames[:, -BLOCK_FRAMES:].reshape(len(inputs), -1)
    for each, row in zip(inputs, memory, strict=True):
        each.memory[:] = row
    return frames[:, :-BLOCK_FRAMES], observed


def gated_frames(inputs: Sequence[Input], blocks: int, gate: Gate) -> tuple[Floats, Mask]:
    """As `analyse`, with the gate's verdict: [streams, frames], true for speech."""
    frames, observed = analyse(inputs, blocks)
    frames[..., CONFIDENCE] = 0.5 + 0.5 * np.tanh(gate.blocks(observed).reshape(len(inputs), -1) / 2)
    confidence = frames[..., CONFIDENCE] * (frames[..., LEVEL] > _AUDIBLE)
    likely = np.empty((len(inputs), 1 + blocks), bool)
    likely[:, 0] = [each.was_speech for each in inputs]
    likely[:, 1:] = (confidence > _LIKELY).reshape(len(inputs), blocks, BLOCK_FRAMES).any(2)
    for each, was_speech in zip(inputs, likely[:, -1].tolist(), strict=True):
        each.was_speech = was_speech
    return frames, (confidence > _POSSIBLE) & (likely[:, 1:] | likely[:, :-1]).repeat(BLOCK_FRAMES, 1)


def whole_clip(samples: Floats, rate: int, columns: int = COLUMNS) -> tuple[list[Input], int]:
    """A recording as the arguments of `analyse`."""
    clip = Input(AudioFormat("f32le", rate), columns)
    clip.audio.incoming += clip.audio.source.encode(samples)
    clip.audio.flush()
    return [clip], clip.audio.ready_blocks(sys.maxsize)


def gate_clip(samples: Floats, rate: int, gate: Gate) -> tuple[Floats, Mask]:
    """A recording's frames [frames, columns] and which are speech, just as a stream of it would yield."""
    frames, is_speech = gated_frames(*whole_clip(samples, rate, gate.columns), gate)
    return frames[0], is_speech[0]
