"""One stream's way from bytes to cuts of speech, and the batch that takes many streams along it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from .chunks import Cut, Cutter
from .frontend import Input, gated_frames
from .gate import Gate
from .pcm import AudioFormat
from .types import BLOCK_FRAMES, FRAMES_PER_SECOND

BATCH_BLOCKS = 300  # of all streams together: more would spill out of the cache


class Listener:
    def __init__(self, turn_gap_frames: float, gate: Gate) -> None:
        self.input: Input | None = None  # None until audio comes, and after each interruption
        self.cutter = Cutter(turn_gap_frames, gate.columns)
        self.source: AudioFormat | None = None
        self.position = 0  # of the next block that the gate will judge, in frames
        self.is_behind = False  # whether `listen` may have left whole blocks waiting
        self._columns = gate.columns
        self._bytes = 0  # in the present format
        self._earlier_s = 0.0

    @property
    def received_s(self) -> float:
        source = self.source
        return self._earlier_s + (self._bytes / source.sample_bytes / source.rate if source else 0)

    def skip(self, source: AudioFormat, size: int) -> None:
        """Count audio towards the stream's time, without listening to it."""
        if source != self.source:
            self._earlier_s, self.source, self._bytes = self.received_s, source, 0
        self._bytes += size

    def bridge(self, seconds: float) -> None:
        """Count time for which no audio came. What follows is joined to what went before."""
        self._earlier_s += seconds
        self.position += round(seconds * FRAMES_PER_SECOND)

    def write(self, source: AudioFormat, data: bytes | bytearray) -> None:
        """Before another format, the stream must have been restarted."""
        if self.input is None:
            self.skip(source, 0)
            self.input = Input(source, self._columns)
            self.position = round(self.received_s * FRAMES_PER_SECOND) - BLOCK_FRAMES
            # If the interruption fell inside a sample, keep the later samples aligned.
            self.input.audio.incoming += bytes(self._bytes % source.sample_bytes)
        self.input.audio.incoming += data
        self._bytes += len(data)

    def flush(self) -> None:
        if self.input:
            self.input.audio.flush()

    def restart(self) -> list[Cut]:
        """After a flush has been listened to."""
        self.input = None
        return self.cutter.end_turn()


def listen(listeners: Sequence[Listener], gate: Gate, most_blocks: int) -> Iterator[tuple[int, Cut]]:
    """Consume up to so many whole blocks of each. Yields each listener's cuts in order, with its index."""
    groups: dict[tuple[AudioFormat, int], list[tuple[int, Input]]] = defaultdict(list)
    for index, listener in enumerate(listeners):
        if (source := listener.input) and (blocks := source.audio.ready_blocks(most_blocks)):
            groups[source.audio.format, blocks].append((index, source))
            listener.is_behind = blocks == most_blocks
        else:
            listener.is_behind = False
    for (_, blocks), group in groups.items():
        size = max(BATCH_BLOCKS // blocks, 1)
        for start in range(0, len(group), size):
            yield from _listen_together(listeners, group[start : start + size], blocks, gate)


def _listen_together(
    listeners: Sequence[Listener], group: list[tuple[int, Input]], blocks: int, gate: Gate
) -> Iterator[tuple[int, Cut]]:
    frames, is_speech = gated_frames([each for _, each in group], blocks, gate)
    speech, offset = memoryview(frames[is_speech].tobytes()), 0
    sizes = (is_speech.reshape(len(group), blocks, BLOCK_FRAMES).sum(2) * frames[0, 0].nbytes).tolist()
    for (index, _), stream_sizes in zip(group, sizes, strict=True):
        listener = listeners[index]
        for size in stream_sizes:
            for cut in listener.cutter.add(speech[offset : offset + size], listener.position):
                yield index, cut
            offset += size
            listener.position += BLOCK_FRAMES
