"""One stream's front end: its waiting audio, its clock, and what the batched stages remember of it."""

from .audio.pcm import AudioBuffer, AudioFormat
from .cepstrum import RunningMean
from .cutter import Cut, Cutter
from .frames import Blocks, Speech, opening_context
from .gate import Gate
from .types import BLOCK_FRAMES, FRAMES_PER_SECOND, frame_samples
from .waveform import Block, Listener

BATCH_BLOCKS = 300  # of all streams together: more would spill out of the cache
_TAKEN_BLOCKS = (8, 3, 1)  # few lengths, since only streams with the same one share a batch


class FrontEnd:
    """Audio is written to it, taken from it as blocks, and handed back as speech to be cut."""

    def __init__(self, turn_gap_s: float, gate: Gate) -> None:
        self.mean = RunningMean()
        self.position = 0  # of the next block that the gate will judge, in frames
        self.is_behind = False  # whether `take_blocks` had to leave whole blocks waiting
        self.is_flushed = True  # whether nothing has been written since the last flush
        self._cutter = Cutter(round(turn_gap_s * FRAMES_PER_SECOND), gate.columns)
        self.listeners: list[Listener] = []  # each is given every block, once the gate has judged it
        self._awaiting = bytearray()  # the block that the gate will judge when it has seen the next
        self._audio: AudioBuffer | None = None  # None until audio comes, and after each restart
        self._opening_context = opening_context(gate.columns)
        self._context = self._opening_context.copy()
        self._source: AudioFormat | None = None
        self._bytes = 0  # in the present format
        self._earlier_s = self._bridged_s = 0.0

    @property
    def received_s(self) -> float:
        """The stream's time at its last sample."""
        source = self._source
        return self._earlier_s + (self._bytes / source.sample_bytes / source.rate if source else 0)

    @property
    def heard_s(self) -> float:
        """That time, less the gaps in which no audio came."""
        return self.received_s - self._bridged_s

    @property
    def is_open(self) -> bool:
        """Whether audio has been written since the last restart."""
        return self._audio is not None

    @property
    def waiting_bytes(self) -> int:
        return len(self._audio.incoming) if self._audio else 0

    @property
    def has_blocks(self) -> bool:
        return self._audio is not None and self._audio.ready_blocks(1) > 0

    def accepts(self, source: AudioFormat) -> bool:
        """Another format needs a flush and a restart first."""
        return self._audio is None or source == self._source

    def write(self, source: AudioFormat, data: bytes | bytearray) -> None:
        if self._audio is None:
            self.skip(source, 0)
            self._audio = AudioBuffer(source)
            # If the restart fell inside a sample, keep the later samples aligned.
            self._audio.incoming += bytes(self._bytes % source.sample_bytes)
        self._audio.incoming += data
        self._bytes += len(data)
        self.is_flushed = False

    def skip(self, source: AudioFormat, size: int) -> None:
        """Count audio towards the stream's time, without listening to it."""
        if source != self._source:
            self._earlier_s, self._source, self._bytes = self.received_s, source, 0
        self._bytes += size
        self.position = round(self.received_s * FRAMES_PER_SECOND) - BLOCK_FRAMES

    def bridge(self, seconds: float) -> None:
        """Count time for which no audio came. What follows is joined to what went before."""
        self._earlier_s += seconds
        self._bridged_s += seconds
        self.position += round(seconds * FRAMES_PER_SECOND)

    def take_blocks(self, most: int, least: int = 1) -> Blocks | None:
        audio = self._audio
        ready = audio.ready_blocks(most + 1) if audio else 0
        self.is_behind = ready > most
        if not audio or ready < min(least, most):
            return None
        return Blocks(audio.format, ready := min(ready, most), audio.take(ready), self._context)

    def blocks_wanted(self, frames: int) -> int:
        """How many may wait, without delaying the cut of so many more frames or the end of a turn."""
        blocks = self._cutter.blocks_before(frames)
        return next(each for each in _TAKEN_BLOCKS if each <= blocks or each == 1)

    def bytes_short_of(self, blocks: int) -> int:
        return self._audio.bytes_short_of(blocks) if self._audio else 0

    def cut(self, blocks: Blocks, speech: Speech) -> list[Cut]:
        """Takes what `keep_speech` made of the blocks that were taken last."""
        self._context[:] = speech.context
        if self.listeners:
            self._tell_listeners(blocks, speech.counts)
        elif self._awaiting:
            self._awaiting = bytearray()
        cuts = self._cutter.add(speech.rows, speech.counts, self.position)
        self.position += blocks.length * BLOCK_FRAMES
        return cuts

    def _tell_listeners(self, blocks: Blocks, speech_frames: list[int]) -> None:
        frame_bytes = frame_samples(blocks.format.rate) * blocks.format.sample_bytes
        size = BLOCK_FRAMES * frame_bytes
        for at, frames in enumerate(speech_frames):
            if self._awaiting:
                block = Block(self.position + at * BLOCK_FRAMES, blocks.format, self._awaiting, frames)
                for listener in self.listeners:
                    listener(block)
            self._awaiting = blocks.data[frame_bytes + at * size : frame_bytes + (at + 1) * size]

    def flush(self) -> None:
        """Pad the audio, so that its last sample can be taken as part of a block."""
        if self._audio:
            self._audio.flush()
        self.is_flushed = True

    def restart(self, turn_gap_s: float) -> list[Cut]:
        """End the turn once the flushed audio has been cut. Later turns end at `turn_gap_s` of silence."""
        self.discard_audio()
        self._context[:] = self._opening_context
        cuts = self._cutter.end_turn()
        self._cutter.turn_gap_frames = round(turn_gap_s * FRAMES_PER_SECOND)
        return cuts

    def discard_audio(self) -> None:
        self._audio, self.is_behind, self.is_flushed = None, False, True
        self._awaiting = bytearray()
