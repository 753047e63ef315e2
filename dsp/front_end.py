"""One stream's way from bytes to cuts of speech, and the batch that takes many streams along it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from .audio.pcm import AudioFormat
from .chunks import Cut, Cutter
from .frames import Input, gated_frames
from .gate import Gate
from .types import BLOCK_FRAMES, CHUNK_FRAMES, FRAMES_PER_SECOND

BATCH_BLOCKS = 300  # of all streams together: more would spill out of the cache
_PATIENT_BLOCKS = CHUNK_FRAMES // BLOCK_FRAMES


class Listener:
    def __init__(self, turn_gap_frames: float, gate: Gate) -> None:
        self.input: Input | None = None  # None until audio comes, and after each interruption
        self.cutter = Cutter(turn_gap_frames, gate.columns)
        self.source: AudioFormat | None = None
        self.position = 0  # of the next block that the gate will judge, in frames
        self.is_behind = False  # whether `listen` had to leave whole blocks waiting
        self.patience = 1  # the fewest blocks that are worth listening to
        self._columns = gate.columns
        self._bytes = 0  # in the present format
        self._earlier_s = self._bridged_s = 0.0

    @property
    def received_s(self) -> float:
        source = self.source
        return self._earlier_s + (self._bytes / source.sample_bytes / source.rate if source else 0)

    @property
    def heard_s(self) -> float:
        return self.received_s - self._bridged_s

    def skip(self, source: AudioFormat, size: int) -> None:
        """Count audio towards the stream's time, without listening to it."""
        if source != self.source:
            self._earlier_s, self.source, self._bytes = self.received_s, source, 0
        self._bytes += size
        self.position = round(self.received_s * FRAMES_PER_SECOND) - BLOCK_FRAMES

    def bridge(self, seconds: float) -> None:
        """Count time for which no audio came. What follows is joined to what went before."""
        self._earlier_s += seconds
        self._bridged_s += seconds
        self.position += round(seconds * FRAMES_PER_SECOND)

    def write(self, source: AudioFormat, data: bytes | bytearray) -> None:
        """Before another format, the stream must have been restarted."""
        if self.input is None:
            self.skip(source, 0)
            self.input = Input(source, self._columns)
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


def listen(
    listeners: Sequence[Listener], gate: Gate, most_blocks: int, *, patient: bool = False
) -> Iterator[tuple[int, Cut]]:
    """Consume up to so many whole blocks of each. Yields each listener's cuts in order, with its index.

    If `patient`, a few blocks that cannot bring a cut are left to wait for more, which delays nothing.
    """
    groups: dict[tuple[AudioFormat, int], list[tuple[int, Input]]] = defaultdict(list)
    for index, listener in enumerate(listeners):
        source = listener.input
        blocks = source.audio.ready_blocks(most_blocks + 1) if source else 0
        listener.is_behind = blocks > most_blocks
        if source and (listener.is_behind or blocks >= (listener.patience if patient else 1)):
            groups[source.audio.format, blocks - listener.is_behind].append((index, source))
    for (_, blocks), group in groups.items():
        batches = -(-len(group) // max(BATCH_BLOCKS // blocks, 1))
        for first in range(batches):
            yield from _listen_together(listeners, group[first::batches], blocks, gate)


def _listen_together(
    listeners: Sequence[Listener], group: list[tuple[int, Input]], blocks: int, gate: Gate
) -> Iterator[tuple[int, Cut]]:
    frames, is_speech = gated_frames([each for _, each in group], blocks, gate)
    speech, start, row_bytes = frames[is_speech].ravel().view(np.uint8).data, 0, frames[0, 0].nbytes
    counts = is_speech.reshape(len(group), blocks, BLOCK_FRAMES).sum(2).tolist()
    for (index, _), own in zip(group, counts, strict=True):
        listener, stop = listeners[index], start + sum(own) * row_bytes
        for cut in listener.cutter.add(speech[start:stop], own, listener.position):
            yield index, cut
        listener.position += blocks * BLOCK_FRAMES
        listener.patience = 1 if listener.cutter.may_cut_within(_PATIENT_BLOCKS - 1) else _PATIENT_BLOCKS
        start = stop
