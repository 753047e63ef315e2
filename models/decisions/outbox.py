"""Puts one stream's messages in their envelopes."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from ...config.messages import Decision, Message
from ...dsp.types import FRAMES_PER_SECOND

type Address = tuple[str, str]  # feed and stream
type Publish = Callable[[Message], None]


@dataclass(frozen=True)
class Span:
    """What a decision rests on, in frames: the net speech, and where in the stream it lies."""

    speech: float = 0
    start: int = 0
    end: int = 0


def seconds(frames: float) -> float:
    return round(frames / FRAMES_PER_SECOND, 2)


class Outbox:
    def __init__(self, address: Address, model: str, publish: Publish) -> None:
        self._feed, self._stream = address
        self._model, self._publish = model, publish
        self.session, self._seq = uuid.uuid4().hex, 0

    def send(self, kind: type[Message], **fields: Any) -> None:
        self._seq += 1
        time = datetime.now(UTC).isoformat(timespec="milliseconds")
        self._publish(
            kind(
                feed=self._feed,
                stream=self._stream,
                session=self.session,
                seq=self._seq,
                time=time,
                **fields,
            )
        )

    def decide(self, kind: type[Decision], span: Span, **fields: Any) -> None:
        times = {"speech_s": seconds(span.speech), "start_s": seconds(span.start), "end_s": seconds(span.end)}
        self.send(kind, model=self._model, **times, **fields)
