"""The samples behind a stream's frames, for whatever cannot work from the frames."""

from collections import deque
from collections.abc import Callable, Iterable
from itertools import groupby
from typing import NamedTuple

from .audio.files import Recording
from .audio.pcm import AudioFormat
from .types import BLOCK_FRAMES, FRAMES_PER_SECOND

MARGIN_BLOCKS = 4  # of silence on either side of speech, from which the gate can find its floor again


class Block(NamedTuple):
    """100 ms of audio that the gate has judged, under the stream position that cuts refer to."""

    position: int
    format: AudioFormat
    data: bytearray
    speech_frames: int


type Listener = Callable[[Block], None]


def joined(blocks: Iterable[Block]) -> list[Recording]:
    """A recording for each run of one format."""
    return [
        Recording(source.decode(b"".join([block.data for block in run])), source.rate)
        for source, run in groupby(blocks, lambda block: block.format)
    ]


class NearSpeech:
    """Passes on the blocks that hold speech or lie near it."""

    def __init__(self, listener: Listener) -> None:
        self._listener, self._before, self._owed = listener, deque[Block](maxlen=MARGIN_BLOCKS), 0

    def __call__(self, block: Block) -> None:
        self._before.append(block)
        if block.speech_frames or self._owed:
            self._owed = MARGIN_BLOCKS if block.speech_frames else self._owed - 1
            while self._before:
                self._listener(self._before.popleft())


class Waveform:
    """Keeps a stream's latest speech."""

    def __init__(self, most_s: float) -> None:
        self._cut: deque[Block] = deque(maxlen=round(most_s * FRAMES_PER_SECOND / BLOCK_FRAMES))
        self._ahead: deque[Block] = deque()  # past the last cut that was taken in; at most one batch

    def add(self, block: Block) -> None:
        if block.speech_frames:
            self._ahead.append(block)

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
        """The latest speech that is still kept in these positions."""
        inside = [block for block in self._cut if block.position in positions]
        return joined(inside[-most_s * FRAMES_PER_SECOND // BLOCK_FRAMES :])
