"""A whole recording through the same stages as a stream, for enrolment and training."""

import sys

from .audio.files import Recording
from .audio.pcm import AudioBuffer, AudioFormat
from .cepstrum import RunningMean
from .chunks import Chunks, gate_and_normalise
from .cutter import Cutter
from .frames import Blocks, gate_frames, opening_context
from .gate import Gate
from .spectrum import COLUMNS
from .types import BLOCK_FRAMES, Floats, Ints, Mask, frame_samples


def clip_blocks(samples: Floats, rate: int, columns: int = COLUMNS) -> Blocks:
    audio = AudioBuffer(AudioFormat("f32le", rate))
    audio.incoming += audio.source.encode(samples)
    audio.flush()
    count = audio.ready_blocks(sys.maxsize)
    return Blocks(audio.format, count, audio.take(count), opening_context(columns))


def gate_clip(samples: Floats, rate: int, gate: Gate) -> tuple[Floats, Mask]:
    """A recording's frames [frames, columns], and which of them are speech."""
    frames, is_speech, _ = gate_frames([clip_blocks(samples, rate, gate.columns)], gate)
    return frames[0], is_speech[0]


def speech_blocks(recording: Recording, gate: Gate) -> tuple[Floats, Ints]:
    """The blocks [blocks, samples] in which the gate finds speech, and each one's frames of speech.

    This is the audio that a stream's `Waveform` keeps. The recording is at a native rate.
    """
    size = BLOCK_FRAMES * frame_samples(recording.rate)
    blocks = recording.samples[: len(recording.samples) // size * size].reshape(-1, size)
    is_speech = gate_clip(recording.samples, recording.rate, gate)[1]
    frames = is_speech.reshape(-1, BLOCK_FRAMES).sum(1)[1 : 1 + len(blocks)]
    return blocks[frames > 0], frames[frames > 0]


def cut_speech(frames: Floats, gate: Gate) -> Chunks:
    """[frames, columns] of speech, cut as one turn. Of the opening, only the second hearing is kept."""
    cutter = Cutter(BLOCK_FRAMES, gate.columns)
    cuts = cutter.add(frames.tobytes(), [len(frames)], 0) + cutter.end_turn()
    chunks, _ = gate_and_normalise([(RunningMean(), cuts)], gate)
    latest = {cut.index: at for at, cut in enumerate(cuts)}
    return chunks[[latest[index] for index in sorted(latest)]]


def speech_chunks(samples: Floats, rate: int, gate: Gate) -> Chunks:
    """Gates a recording, and gives its speech with the running mean."""
    frames, is_speech = gate_clip(samples, rate, gate)
    return cut_speech(frames[is_speech], gate)
