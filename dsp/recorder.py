"""Keeps live audio for an enrolment, and counts the net speech in it."""

from .audio.files import Recording
from .audio.pcm import AudioFormat
from .frames import keep_speech
from .front_end import BATCH_BLOCKS, FrontEnd
from .gate import Gate
from .types import FRAMES_PER_SECOND

_LONGEST_S = 180
_MOST_BYTES = 32 << 20


class Recorder:
    def __init__(self, gate: Gate, wanted_s: float) -> None:
        self._gate, self._wanted_s = gate, wanted_s
        self._takes: dict[AudioFormat, tuple[FrontEnd, bytearray]] = {}
        self.speech_s = 0.0

    @property
    def is_done(self) -> bool:
        takes = self._takes.values()
        is_full = (
            sum(front_end.received_s for front_end, _ in takes) >= _LONGEST_S
            or sum(len(a) for _, a in takes) >= _MOST_BYTES
        )
        return self.speech_s >= self._wanted_s or is_full or len(takes) > 4

    def write(self, source: AudioFormat, data: bytes) -> None:
        if source not in self._takes:
            self._takes[source] = FrontEnd(1, self._gate), bytearray()
        front_end, audio = self._takes[source]
        audio += data
        front_end.write(source, data)
        while self.speech_s < self._wanted_s and (blocks := front_end.take_blocks(BATCH_BLOCKS)):
            cuts = front_end.cut(blocks, *keep_speech([blocks], self._gate))
            self.speech_s += sum(cut.frames for cut in cuts if not cut.is_repeat) / FRAMES_PER_SECOND

    def recordings(self) -> list[Recording]:
        return [
            Recording(source.decode(audio[: len(audio) - len(audio) % source.sample_bytes]), source.rate)
            for source, (_, audio) in self._takes.items()
            if len(audio) >= source.sample_bytes
        ]
