"""Stays connected to the broker and subscribed, and holds what is published until the broker has it."""

import asyncio
import contextlib
import itertools
import logging
import ssl
import uuid
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from ..config.broker import Broker
from ..config.errors import SpeakerdError
from . import packets
from .link import Link
from .packets import Handler

log = logging.getLogger(__name__)

PING_S = 3
_MISSED_PINGS = 3
_CONNECT_TIMEOUT_S = 10
_KEEPALIVE_S = 30
_MAX_RETRY_S = 3.0
_MAX_WAITING = 20_000
_MAX_IN_FLIGHT = 1000
_REFUSALS = {
    1: "it does not speak MQTT 3.1.1",
    4: "wrong user name or password",
    5: "not authorised; check the login",
}
_UNAVAILABLE = 3


class _Publication(NamedTuple):
    topic: str
    payload: bytes
    retain: bool
    is_passing: bool  # a later message will supersede it


class Connection:
    def __init__(self, broker: Broker, status_topic: str) -> None:
        self.online = asyncio.Event()
        self.on_online: list[Callable[[], None]] = []
        self.on_oversized: Callable[[str], None] = lambda _: None
        self.dropped = 0
        self._broker, self._status_topic = broker, status_topic
        self._routers: dict[str, Callable[[str], Handler]] = {}
        self._link: Link | None = None
        self._waiting: deque[_Publication] = deque()
        self._in_flight: dict[int, _Publication] = {}
        self._numbers = itertools.cycle(range(1, 60_000))
        self._receipt = asyncio.Event()

    def subscribe(self, pattern: str, router: Callable[[str], Handler]) -> None:
        """Before `run`. `router` gives the handler for a topic's payloads, which is then remembered."""
        self._routers[pattern] = router

    def handle(self, topic: str, handler: Handler) -> None:
        self.subscribe(topic, lambda _: handler)

    def _route(self, topic: str) -> Handler:
        levels = topic.split("/")
        for pattern, router in self._routers.items():
            wanted = pattern.removesuffix("/#").split("/")
            is_deep_enough = len(levels) == len(wanted) or (
                len(levels) > len(wanted) and pattern.endswith("#")
            )
            if is_deep_enough and all(
                each in ("+", level) for each, level in zip(wanted, levels, strict=False)
            ):
                return router(topic)
        return lambda _: None

    def publish(self, topic: str, payload: bytes, *, retain: bool = False, is_passing: bool = False) -> None:
        self._waiting.append(_Publication(topic, payload, retain, is_passing))
        if len(self._waiting) > _MAX_WAITING:
            kept = deque((each for each in self._waiting if not each.is_passing), _MAX_WAITING * 9 // 10)
            log.warning("too many messages wait for the broker; dropped %d", len(self._waiting) - len(kept))
            self.dropped += len(self._waiting) - len(kept)
            self._waiting = deque(kept)
        self._send()

    def _send(self) -> None:
        while self._link and self._waiting and len(self._in_flight) < _MAX_IN_FLIGHT:
            number = next(self._numbers)
            topic, payload, retain, _ = self._in_flight[number] = self._waiting.popleft()
            self._link.send(packets.publish(topic, payload, number, retain=retain))

    def _on_receipt(self, number: int) -> None:
        self._in_flight.pop(number, None)
        self._send()
        self._receipt.set()

    async def delivered(self) -> None:
        """Wait until the broker has everything, or is away."""
        while self._link and self._in_flight:
            self._receipt.clear()
            await self._receipt.wait()

    async def run(self) -> None:
        """Until cancelled. Raises only if the broker refuses this daemon before it was ever online."""
        retry_s, was_online, reported = 0.1, False, ""
        while True:
            try:
                problem = await self._serve()
                retry_s, was_online = 0.1, True
            except (SpeakerdError, ssl.SSLError) as refusal:
                problem = str(refusal) if isinstance(refusal, SpeakerdError) else _tls_problem(refusal)
                if not was_online:
                    raise SpeakerdError(f"cannot log in to the broker at {self._broker}: {problem}") from None
            except OSError as error:
                problem = error.strerror or str(error) or "no answer"
            if problem != reported:
                log.warning("no broker at %s (%s); retrying", self._broker, problem)
            reported = problem
            await asyncio.sleep(retry_s)
            retry_s = min(2 * retry_s, _MAX_RETRY_S)

    async def _log_in(self, link: Link) -> None:
        name = f"speakerd-{uuid.uuid4().hex[:12]}"
        login = packets.connect(name, self._broker, _KEEPALIVE_S, self._status_topic, "offline")
        if (code := (await link.request(login, packets.CONNACK))[1]) == _UNAVAILABLE:
            raise ConnectionError("it is unavailable")
        if code:
            raise SpeakerdError(_REFUSALS.get(code, f"refused with code {code}"))
        granted = (await link.request(packets.subscribe(self._routers), packets.SUBACK))[2:]
        if denied := [pattern for pattern, qos in zip(self._routers, granted, strict=False) if qos >= 128]:
            raise SpeakerdError(f"no permission to subscribe to {denied[0]}")

    async def _serve(self) -> str:
        """One connection. Gives the reason why it ended."""
        broker, link = self._broker, Link(self._route, self.on_oversized, self._on_receipt)
        async with asyncio.timeout(_CONNECT_TIMEOUT_S):
            loop = asyncio.get_running_loop()
            await loop.create_connection(lambda: link, broker.host, broker.port, ssl=broker.tls)
        try:
            await asyncio.wait_for(self._log_in(link), _CONNECT_TIMEOUT_S)
            self._link = link
            self.publish(self._status_topic, b"online", retain=True)
            log.info("connected to %s", broker)
            self.online.set()
            for announce in self.on_online:
                announce()
            missed = 0
            while not (await asyncio.wait([link.lost], timeout=PING_S))[0]:
                missed, link.was_heard = 0 if link.was_heard else missed + 1, False
                if missed >= _MISSED_PINGS:
                    return "it stopped answering"
                link.send(packets.PING)
            return "the connection was lost"
        finally:
            self._link = None
            self.online.clear()
            self._waiting.extendleft(reversed(self._in_flight.values()))
            self._in_flight.clear()
            self._receipt.set()
            link.transport.abort()

    async def sign_off(self) -> None:
        """Say `offline`, which a broker does not do for a clean exit, and let it all be delivered."""
        self.publish(self._status_topic, b"offline", retain=True)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.delivered(), 1)
        if self._link and not self._in_flight:
            self._link.send(packets.DISCONNECT)
            self._link.flush()
        elif undelivered := len(self._waiting) + len(self._in_flight) - 1:
            log.warning("%d messages could not be delivered to the broker", undelivered)


def _tls_problem(error: ssl.SSLError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return (
            f"its certificate is not trusted ({error.verify_message}); check broker_ca_file and the host name"
        )
    return f"TLS failed ({error.reason}); check the port, broker_cert_file and broker_key_file"
