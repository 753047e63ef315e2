"""What the client remembers of its streams, so that a daemon which has lost them can be told again."""

import time
from collections import OrderedDict
from dataclasses import dataclass

_UNUSED_S = 3600  # after which a stream that was never ended is forgotten


@dataclass(slots=True)
class OpenStream:
    announcement: bytes | None = None
    claim: bytes | None = None
    is_paused: bool = False
    has_audio: bool = False
    used_at: float = 0


class OpenStreams:
    def __init__(self) -> None:
        self._streams: OrderedDict[tuple[str, str], OpenStream] = OrderedDict()

    def use(self, feed: str, name: str) -> OpenStream:
        stream = self._streams.setdefault((feed, name), OpenStream())
        self._streams.move_to_end((feed, name))
        stream.used_at = now = time.monotonic()
        while next(iter(self._streams.values())).used_at < now - _UNUSED_S:
            self._streams.popitem(last=False)
        return stream

    def close(self, feed: str, name: str) -> None:
        self._streams.pop((feed, name), None)

    def items(self) -> list[tuple[tuple[str, str], OpenStream]]:
        oldest = time.monotonic() - _UNUSED_S
        return [(address, each) for address, each in self._streams.items() if each.used_at > oldest]
