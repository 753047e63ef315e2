"""A stream's accumulated sufficient statistics."""

from collections.abc import Callable, Sequence

import numpy as np

from ...dsp.types import Floats
from ..scoring.queries import Parts, Segment, stacked


def added(total: Floats, more: Floats) -> Floats:
    """In place where it fits. Rows of statistics may leave out the zeros that they end in."""
    return np.add(total, more, out=total) if len(total) == len(more) else stacked([[total, more]])[0]


class Accumulator:
    """The segments that a stream scores overlap, so it keeps one sum between each two of their starts.

    That way a chunk is added once and held once. Starts, or *marks*, are counted in frames of speech.
    """

    def __init__(self) -> None:
        self._parts: dict[int, Floats] = {}  # by the mark at which each begins, in rising order

    def add(self, chunk: Floats, marks: Sequence[int]) -> None:
        """Add a chunk to the part that begins at the latest mark."""
        start = max(marks)
        self._parts[start] = added(self._parts[start], chunk) if start in self._parts else chunk.copy()

    def parts_of(self, segment: Segment) -> Parts:
        return [part for start, part in self._parts.items() if segment.start <= start < segment.stop]

    def keep(self, marks: Sequence[int]) -> None:
        """Drop what lies before these marks, and merge the parts that no longer begin at one."""
        parts, self._parts, last = self._parts, {}, None
        for start, part in parts.items():
            if start in marks:
                self._parts[last := start] = part
            elif last is not None:
                self._parts[last] = added(self._parts[last], part)

    def convert(self, change: Callable[[Floats], Floats]) -> None:
        self._parts = {start: change(part) for start, part in self._parts.items()}
