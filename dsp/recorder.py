"""Keeps live speech for an enrolment, until there is enough."""

from .audio.files import Recording
from .audio.pcm import AudioFormat
from .frames import keep_speech
from .front_end import BATCH_BLOCKS, FrontEnd
from .gate import Gate
from .types import BLOCK_FRAMES, FRAMES_PER_SECOND
from .waveform import Block, NearSpeech, joined

_MOST_BLOCKS = 300 * FRAMES_PER_SECOND // BLOCK_FRAMES  # stray sounds bring much silence with them


class Recorder:
    """It takes one stream after another, and keeps each as a recording of its own."""

    def __init__(self, wanted_s: float) -> None:
        self._wanted_s, self._takes, self._blocks = wanted_s, list[list[Block]](), 0
        self.speech_s = 0.0

    @property
    def is_done(self) -> bool:
        return self.speech_s >= self._wanted_s or self._blocks >= _MOST_BLOCKS

    def new_take(self) -> NearSpeech:
        """Gives the listener for one stream."""
        take = list[Block]()

        def keep(block: Block) -> None:
            if not self.is_done:
                if not take:
                    self._takes.append(take)
                take.append(block)
                self._blocks += 1
                self.speech_s += block.speech_frames / FRAMES_PER_SECOND

        return NearSpeech(keep)

    def recordings(self) -> list[Recording]:
        return [recording for take in self._takes for recording in joined(take)]


class DirectRecorder(Recorder):
    """For audio that belongs to no stream, and so has not been through a gate."""

    def __init__(self, gate: Gate, wanted_s: float) -> None:
        super().__init__(wanted_s)
        self._gate, self._front_end = gate, FrontEnd(1, gate)
        self._front_end.listeners.append(self.new_take())

    def write(self, source: AudioFormat, data: bytes) -> None:
        self._front_end.write(source, data)
        while blocks := self._front_end.take_blocks(BATCH_BLOCKS):
            self._front_end.cut(blocks, *keep_speech([blocks], self._gate))
