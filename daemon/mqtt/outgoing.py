"""What the daemon publishes, held until the broker has acknowledged it."""

import itertools
import logging
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from ...config.errors import printable
from ..recent import Recent
from . import packets

log = logging.getLogger(__name__)

_MAX_WAITING = 20_000
_MAX_IN_FLIGHT = 100  # the most that AWS IoT allows
_HANG_UPS_TO_GIVE_UP = 2  # one may be a coincidence
_REFUSED_S = 600.0  # so long it is not tried again, as announcements would be at each connection


@dataclass(slots=True)
class _Publication:
    topic: str
    payload: bytes
    retain: bool
    is_passing: bool  # a later message will supersede it
    is_suspect: bool = False  # it was unacknowledged when the broker hung up
    hang_ups: int = 0  # that came when it was the only one


class Outgoing:
    """An MQTT 3.1.1 broker can refuse a publication only by hanging up.

    So after a hang-up the unacknowledged ones go one at a time, and one that causes more is given up.
    """

    def __init__(self) -> None:
        self.waiting: deque[_Publication] = deque()
        self.in_flight: dict[int, _Publication] = {}
        self.dropped = 0
        self._numbers = itertools.cycle(range(1, 60_000))
        self._refused, self._is_testing = Recent(_REFUSED_S), False

    def add(self, topic: str, payload: bytes, *, retain: bool, is_passing: bool) -> None:
        self.waiting.append(_Publication(topic, payload, retain, is_passing))
        if len(self.waiting) > _MAX_WAITING:
            kept = deque((each for each in self.waiting if not each.is_passing), _MAX_WAITING * 9 // 10)
            log.warning("too many messages wait for the broker; dropped %d", len(self.waiting) - len(kept))
            self.dropped += len(self.waiting) - len(kept)
            self.waiting = deque(kept)

    def due(self) -> Iterator[bytes]:
        """The packets that may be sent now."""
        while self.waiting and len(self.in_flight) < _MAX_IN_FLIGHT:
            if self.in_flight and (self._is_testing or self.waiting[0].is_suspect):
                break
            each = self.waiting.popleft()
            if (each.topic, hash(each.payload)) not in self._refused:
                self.in_flight[number := next(self._numbers)] = each
                self._is_testing = each.is_suspect
                yield packets.publish(each.topic, each.payload, number, retain=each.retain)

    def take_back(self, *, was_hung_up: bool) -> None:
        """The connection has ended, so what is in flight must be sent again."""
        unacknowledged, self.in_flight = list(self.in_flight.values()), {}
        for each in reversed(unacknowledged):
            each.is_suspect |= was_hung_up
            each.hang_ups += was_hung_up and len(unacknowledged) == 1
            if each.hang_ups < _HANG_UPS_TO_GIVE_UP:
                self.waiting.appendleft(each)
            else:
                self._give_up(each)

    def _give_up(self, refused: _Publication) -> None:
        self._refused.add((refused.topic, hash(refused.payload)))
        self.dropped += 1
        log.warning(
            "gave up a message of %d bytes to %s, since the broker hangs up on it; check the broker's "
            "max_packet_size and access list",
            len(refused.payload),
            printable(refused.topic),
        )
