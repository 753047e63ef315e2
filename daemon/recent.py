"""Keys, perhaps with values, that are forgotten after a while, so that whatever arrives stays bounded."""

import time
from collections import OrderedDict

_MOST_REMEMBERED = 50_000


class Recent[V = None]:
    def __init__(self, lifetime_s: float) -> None:
        self._lifetime_s = lifetime_s
        self._entries: OrderedDict[object, tuple[float, V | None]] = OrderedDict()

    def add(self, key: object, value: V | None = None) -> None:
        now = time.monotonic()
        while self._entries and (
            next(iter(self._entries.values()))[0] < now or len(self._entries) >= _MOST_REMEMBERED
        ):
            self._entries.popitem(last=False)
        self.discard(key)
        self._entries[key] = (now + self._lifetime_s, value)

    def discard(self, key: object) -> None:
        self._entries.pop(key, None)

    def get(self, key: object) -> V | None:
        return self._entries[key][1] if key in self else None

    def __contains__(self, key: object) -> bool:
        return key in self._entries and self._entries[key][0] > time.monotonic()
