"""A set that forgets its keys after a while, and so stays bounded whatever arrives."""

import time
from collections import OrderedDict

_MOST_REMEMBERED = 50_000


class Recent:
    def __init__(self, lifetime_s: float) -> None:
        self._lifetime_s = lifetime_s
        self._expiry: OrderedDict[object, float] = OrderedDict()

    def add(self, key: object) -> None:
        now = time.monotonic()
        while self._expiry and (
            next(iter(self._expiry.values())) < now or len(self._expiry) >= _MOST_REMEMBERED
        ):
            self._expiry.popitem(last=False)
        self.discard(key)
        self._expiry[key] = now + self._lifetime_s

    def discard(self, key: object) -> None:
        self._expiry.pop(key, None)

    def __contains__(self, key: object) -> bool:
        return self._expiry.get(key, 0) > time.monotonic()
