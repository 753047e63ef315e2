"""The interface of a recogniser that works beside the main one, from the waveform and on another thread."""

from collections.abc import Mapping
from concurrent.futures import Future
from typing import Protocol

from ...dsp.waveform import Waveform
from .queries import Answer, Segment


class Reviewer(Protocol):
    """One stream's second opinion. It may keep state from one call to the next."""

    def review(
        self, answer: Answer, positions: Mapping[Segment, range], audio: Waveform
    ) -> Future[Answer] | None:
        """Called with each answer before the stream acts on it. None lets the answer stand.

        `positions` says where each segment lies in `audio`, which must be read before this returns. The
        stream waits for the future, and so do its later audio, its claims and its end. If the bank changes
        meanwhile, the future is cancelled and this is called again with a new answer.
        """


class SecondOpinion(Protocol):
    kept_speech_s: float  # how much of a stream's latest speech its reviewer may read

    def open_stream(self) -> Reviewer: ...
