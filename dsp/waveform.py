"""The samples behind a stream's latest speech, for recognisers that cannot work from frames."""

from collections import deque
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from .audio.files import Recording
from .audio.pcm import AudioFormat
from .frames import Blocks
from .types import BLOCK_FRAMES, FRAMES_PER_SECOND, frame_samples


class _Block(NamedTuple):
    position: int
    format: AudioFormat
    data: bytearray


class Waveform:
    """Keeps each block in which the gate found speech, under the stream positions that cuts refer to."""

    def __init__(self, most_s: float) -> None:
        self._most_blocks = round(most_s * FRAMES_PER_SECOND / BLOCK_FRAMES)
        self._cut: deque[_Block] = deque(maxlen=self._most_blocks)
        self._ahead: deque[_Block] = deque()  # past the last cut that was taken in; at most one batch
        self._awaiting = bytearray()  # the gate judges a block only when it has seen the next

    def add(self, blocks: Blocks, speech_frames: Sequence[int], position: int) -> None:
        """`speech_frames` has a count for each block that was judged, the first at `position`."""
        frame_bytes = frame_samples(blocks.format.rate) * blocks.format.sample_bytes
        size = BLOCK_FRAMES * frame_bytes
        for at, frames in enumerate(speech_frames):
            if frames and self._awaiting:
                self._ahead.append(_Block(position + at * BLOCK_FRAMES, blocks.format, self._awaiting))
            self._awaiting = blocks.data[frame_bytes + at * size : frame_bytes + (at + 1) * size]

    def restart(self) -> None:
        self._awaiting = bytearray()

    def advance(self, position: int) -> None:
        """Make the speech before `position` readable, and drop the oldest.

        The front end runs ahead by an amount that depends on load, and that must not change what is kept.
        """
        while self._ahead and self._ahead[0].position < position:
            self._cut.append(self._ahead.popleft())

    @property
    def positions(self) -> range:
        """Of the speech that can be read."""
        return range(self._cut[0].position, self._cut[-1].position + BLOCK_FRAMES) if self._cut else range(0)

    def read(self, positions: range, most_s: int) -> list[Recording]:
        """The latest speech that is still kept in these positions: a recording for each run of one format."""
        inside = [block for block in self._cut if block.position in positions]
        del inside[: -most_s * FRAMES_PER_SECOND // BLOCK_FRAMES]
        return [
            Recording(source.decode(b"".join([block.data for block in run])), source.rate)
            for source, run in groupby(inside, lambda block: block.format)
        ]
