"""The few MQTT 3.1.1 packets that the daemon needs.

A thousand calls are 50,000 messages a second. The client libraries spend 11 to 70 µs on each, which is
more than recognising it costs; this reader spends about one.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from ...config.broker import Broker
from ...config.topics import MAX_PAYLOAD_BYTES

CONNACK, PUBLISH, PUBACK, SUBACK = 0x20, 0x30, 0x40, 0x90
PING, DISCONNECT = b"\xc0\0", b"\xe0\0"

_MOST_ROUTES = 20_000
_LONGEST_ROUTE = 600

type Handler = Callable[[bytes], None]


class Route(NamedTuple):
    """What becomes of one topic's messages."""

    handle: Handler
    on_oversized: Callable[[], None] = lambda: None
    takes_retained: bool = False


def _field(text: str) -> bytes:
    data = text.encode()
    return len(data).to_bytes(2) + data


def _packet(kind: int, body: bytes) -> bytes:
    header, size = [kind], len(body)
    while size > 127:
        header.append(size & 127 | 128)
        size >>= 7
    return bytes([*header, size]) + body


def connect(
    client: str, broker: Broker, keepalive_s: int, will_topic: str, will: str, *, retain: bool = True
) -> bytes:
    login = [text for text in (broker.username, broker.password) if broker.username and text is not None]
    flags = 0x0E | retain << 5 | (0, 0x80, 0xC0)[len(login)]  # a clean session, and a will at QoS 1
    fields = b"".join(map(_field, [client, will_topic, will, *login]))
    return _packet(0x10, _field("MQTT") + bytes([4, flags]) + keepalive_s.to_bytes(2) + fields)


def subscribe(filters: Iterable[str]) -> bytes:
    """At QoS 0: a broker may hold a QoS 1 `pause` back while the audio after it goes by."""
    return _packet(0x82, b"\xff\xff" + b"".join(_field(each) + b"\0" for each in filters))


def publish(topic: str, payload: bytes, number: int | None = None, *, retain: bool = False) -> bytes:
    """At QoS 1 if it has a number."""
    qos, identifier = (0, b"") if number is None else (2, number.to_bytes(2))
    return _packet(PUBLISH | qos | retain, _field(topic) + identifier + payload)


class Reader:
    """Splits the broker's bytes into packets. Retained messages are old, so most routes ignore them."""

    def __init__(
        self,
        route: Callable[[str], Route],
        on_control: Callable[[int, bytes], None],
    ) -> None:
        self._route, self._on_control = route, on_control
        self._routes: dict[bytes, Handler] = {}
        self._rest, self._to_skip = b"", 0

    def _learn(self, topic: bytes) -> Handler:
        handler = self._route(topic.decode(errors="replace")).handle
        if len(self._routes) >= _MOST_ROUTES:
            self._routes.clear()
        if len(topic) <= _LONGEST_ROUTE:
            self._routes[topic] = handler
        return handler

    def feed(self, data: bytes) -> None:
        """Raises ValueError if the bytes are not MQTT."""
        data, routes = self._rest + data, self._routes
        at, end = self._to_skip, len(data)
        while at < end:
            try:
                kind, size, body, shift = data[at], data[at + 1], at + 2, 7
                while size >> shift:
                    if shift == 28:
                        raise ValueError("a bad packet length")
                    size += data[body] - 1 << shift  # the - 1 clears the bit that said there was more
                    body, shift = body + 1, shift + 7
                is_message = kind | 1 == PUBLISH | 1
                payload = body + 2 + (data[body] << 8 | data[body + 1]) if is_message else body
            except IndexError:
                break
            stop = body + size
            if payload > stop or (not is_message and (kind >> 4 == PUBLISH >> 4 or size > 1024)):
                raise ValueError("an unexpected packet")
            if stop - payload > MAX_PAYLOAD_BYTES and payload <= end:
                if kind == PUBLISH:
                    self._route(data[body + 2 : payload].decode(errors="replace")).on_oversized()
            elif stop > end:
                break
            elif kind == PUBLISH:
                topic = data[body + 2 : payload]
                (routes.get(topic) or self._learn(topic))(data[payload:stop])
            elif is_message:
                if (route := self._route(data[body + 2 : payload].decode(errors="replace"))).takes_retained:
                    route.handle(data[payload:stop])
            else:
                self._on_control(kind, data[body:stop])
            at = stop
        self._rest, self._to_skip = data[at:], max(at - end, 0)
