"""From waiting audio to gated frames, for many streams in one batch."""

from collections.abc import Sequence

import numpy as np

from .gate import Gate, initial_memory, observe
from .pcm import AudioBuffer, AudioFormat, take_samples
from .spectrum import BANDS, COLUMNS, CONFIDENCE, LEVEL, SILENCE, measure_frames
from .types import BLOCK_FRAMES, Floats, Mask

_LIKELY = 0.5
_AUDIBLE = np.log(SILENCE * 1e3)
_SILENT_BLOCK = np.zeros((BLOCK_FRAMES, COLUMNS), np.float32)
_SILENT_BLOCK[:, [*range(BANDS), LEVEL]] = np.log(SILENCE)
_INITIAL_MEMORY = np.concatenate([_SILENT_BLOCK.ravel(), initial_memory()])


class Input:
    """All that the front end keeps of one stream."""

    def __init__(self, source: AudioFormat) -> None:
        self.audio = AudioBuffer(source)
        self.memory = _INITIAL_MEMORY.copy()  # the block that awaits judgement, then the gate's memory


def analyse(inputs: Sequence[Input], blocks: int) -> tuple[Floats, Floats]:
    """Take `blocks` from each input, all of one format, and give frames and the gate's view of them.

    The frames are [streams, blocks × BLOCK_FRAMES, COLUMNS]. They lag the audio by the gate's look
    ahead of one block, so a stream's first block is silence from before it began.
    """
    memory = np.array([each.memory for each in inputs])
    new = measure_frames(take_samples([each.audio for each in inputs], blocks), inputs[0].audio.format.rate)
    frames = np.concatenate([memory[:, : _SILENT_BLOCK.size].reshape(-1, BLOCK_FRAMES, COLUMNS), new], 1)
    observed, memory[:, _SILENT_BLOCK.size :] = observe(frames, memory[:, _SILENT_BLOCK.size :])
    memory[:, : _SILENT_BLOCK.size] = frames[:, -BLOCK_FRAMES:].reshape(len(inputs), -1)
    for each, row in zip(inputs, memory, strict=True):
        each.memory[:] = row
    return frames[:, :-BLOCK_FRAMES], observed


def gated_frames(inputs: Sequence[Input], blocks: int, gate: Gate) -> tuple[Floats, Mask]:
    """As `analyse`, with the gate's verdict: [streams, frames], true for speech."""
    frames, observed = analyse(inputs, blocks)
    frames[..., CONFIDENCE] = 0.5 + 0.5 * np.tanh(gate.blocks(observed).reshape(len(inputs), -1) / 2)
    return frames, (frames[..., CONFIDENCE] > _LIKELY) & (frames[..., LEVEL] > _AUDIBLE)


def whole_clip(samples: Floats, rate: int) -> tuple[list[Input], int]:
    """A recording as the arguments of `analyse` or `gated_frames`."""
    clip = Input(AudioFormat("f32le", rate))
    clip.audio.incoming += clip.audio.source.encode(samples)
    clip.audio.flush()
    return [clip], clip.audio.ready_blocks()


def speech_frames(samples: Floats, rate: int, gate: Gate) -> Floats:
    """[frames, COLUMNS]: a recording's speech, just as a stream of it would yield."""
    frames, is_speech = gated_frames(*whole_clip(samples, rate), gate)
    return frames[is_speech]
