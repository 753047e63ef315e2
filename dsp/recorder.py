"""Keeps live audio for an enrolment, and counts the net speech in it."""

from .audio.files import Recording
from .audio.pcm import AudioFormat
from .front_end import BATCH_BLOCKS, Listener, listen
from .gate import Gate
from .types import FRAMES_PER_SECOND

_LONGEST_S = 180
_MOST_BYTES = 32 << 20


class Recorder:
    def __init__(self, gate: Gate, wanted_s: float) -> None:
        self._gate, self._wanted_s = gate, wanted_s
        self._takes: dict[AudioFormat, tuple[Listener, bytearray]] = {}
        self.speech_s = 0.0

    @property
    def is_done(self) -> bool:
        takes = self._takes.values()
        is_full = (
            sum(ear.received_s for ear, _ in takes) >= _LONGEST_S
            or sum(len(a) for _, a in takes) >= _MOST_BYTES
        )
        return self.speech_s >= self._wanted_s or is_full or len(takes) > 4

    def write(self, source: AudioFormat, data: bytes) -> None:
        if source not in self._takes:
            self._takes[source] = Listener(FRAMES_PER_SECOND, self._gate), bytearray()
        ear, audio = self._takes[source]
        audio += data
        ear.write(source, data)
        ear.is_behind = True
        while ear.is_behind and self.speech_s < self._wanted_s:
            cuts = [cut for _, cut in listen([ear], self._gate, BATCH_BLOCKS) if not cut.is_repeat]
            self.speech_s += sum(cut.frames for cut in cuts) / FRAMES_PER_SECOND

    def recordings(self) -> list[Recording]:
        return [
            Recording(source.decode(audio[: len(audio) - len(audio) % source.sample_bytes]), source.rate)
            for source, (_, audio) in self._takes.items()
            if len(audio) >= source.sample_bytes
        ]
