"""Stays connected to the broker and subscribed, and keeps the daemon's status true."""

import asyncio
import contextlib
import itertools
import logging
import ssl
import time
import uuid
from collections.abc import AsyncIterator, Callable

from ...config.broker import Broker
from ...config.errors import SpeakerdError
from . import packets
from .link import Link
from .outgoing import Outgoing
from .packets import Handler, Route

log = logging.getLogger(__name__)

PING_S = 3
_MISSED_PINGS = 3
_CONNECT_TIMEOUT_S = 10
_KEEPALIVE_S = 30  # the least that AWS IoT allows
_MOST_FILTERS = 8  # in one SUBSCRIBE, likewise
_FIRST_RETRY_S, _MAX_RETRY_S = 0.1, 3.0
_HANG_UP_RETRY_S = 0.5  # the longest wait for a broker that lets us in and then hangs up
_STATUS_PINGS = range(5, 25, 5)  # pings that repeat `online`, until any former run's will has fired
_REFUSALS = {
    1: "it does not speak MQTT 3.1.1",
    2: f"it refuses the client id, as mosquitto does when its max_keepalive is under {_KEEPALIVE_S}",
    4: "wrong user name or password",
    5: "not authorised; check the login",
}
_UNAVAILABLE = 3


class Connection:
    def __init__(self, broker: Broker, status_topic: str) -> None:
        self.online = asyncio.Event()
        self.on_online: list[Callable[[], None]] = []
        self.on_lost: list[Callable[[], None]] = []
        self.outgoing = Outgoing()
        self._broker, self._status_topic = broker, status_topic
        # The same at each connection, so that the broker ends a half-open one and its will with it.
        self._client_id = f"speakerd-{uuid.uuid4().hex[:12]}"
        self._routers: dict[str, Callable[[str], Route]] = {}
        self._link: Link | None = None
        self._receipt = asyncio.Event()
        self._status, self._hears_status = b"online", False
        self.handle(status_topic, self._on_status)

    def subscribe(self, pattern: str, router: Callable[[str], Route]) -> None:
        """Before `run`. `router` gives the route for a topic's payloads, which is then remembered."""
        self._routers[pattern] = router

    def handle(self, topic: str, handler: Handler) -> None:
        self.subscribe(topic, lambda _: Route(handler))

    def _route(self, topic: str) -> Route:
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
        return Route(lambda _: None)

    def silence_s(self) -> float:
        """How long a broker that is thought to be there has sent nothing."""
        return time.monotonic() - self._link.heard_at if self._link else 0

    def received_bytes(self) -> int:
        """On the present connection."""
        return self._link.received_bytes if self._link else 0

    def publish(self, topic: str, payload: bytes, *, retain: bool = False, is_passing: bool = False) -> None:
        self.outgoing.add(topic, payload, retain=retain, is_passing=is_passing)
        self._send()

    def _publish_status(self) -> None:
        self.publish(self._status_topic, self._status, retain=True)

    def _on_status(self, payload: bytes) -> None:
        """After a reboot, the will of the run before fires late and says `offline` for this one."""
        self._hears_status = True
        if payload == b"offline" != self._status:
            self._publish_status()

    def _send(self) -> None:
        if self._link:
            for packet in self.outgoing.due():
                self._link.send(packet)

    def _on_receipt(self, number: int) -> None:
        self.outgoing.in_flight.pop(number, None)
        self._send()
        self._receipt.set()

    async def delivered(self) -> None:
        """Wait until the broker has everything, or is away."""
        while self._link and self.outgoing.in_flight:
            self._receipt.clear()
            await self._receipt.wait()

    async def run(self) -> None:
        """Until cancelled. Raises only if the broker refuses this daemon before it was ever online."""
        retry_s, was_online, reported = _FIRST_RETRY_S, False, ""
        while True:
            began = time.monotonic()
            try:
                problem, was_online = await self._serve(), True
                has_lasted = time.monotonic() - began > PING_S
                retry_s = _FIRST_RETRY_S if has_lasted else min(retry_s, _HANG_UP_RETRY_S)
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

    @contextlib.asynccontextmanager
    async def _logged_in(self, *, retains_will: bool = True) -> AsyncIterator[Link]:
        broker, link = self._broker, Link(self._route, self._on_receipt)
        login = packets.connect(
            self._client_id, broker, _KEEPALIVE_S, self._status_topic, "offline", retain=retains_will
        )
        async with asyncio.timeout(_CONNECT_TIMEOUT_S):
            loop = asyncio.get_running_loop()
            await loop.create_connection(lambda: link, broker.host, broker.port, ssl=broker.tls)
        try:
            code = (await asyncio.wait_for(link.request(login, packets.CONNACK), _CONNECT_TIMEOUT_S))[1]
            if code == _UNAVAILABLE:
                raise ConnectionError("it is unavailable")
            if code:
                raise SpeakerdError(_REFUSALS.get(code, f"refused with code {code}"))
            yield link
        finally:
            link.transport.abort()

    async def _log_in(self, stack: contextlib.AsyncExitStack) -> Link:
        """A broker that keeps no retained messages hangs up without a word, so another login tells."""
        with contextlib.suppress(ConnectionResetError):
            return await stack.enter_async_context(self._logged_in())
        async with self._logged_in(retains_will=False) as probe:
            probe.send(packets.DISCONNECT)
            probe.flush()
        try:
            return await stack.enter_async_context(self._logged_in())
        except ConnectionResetError:
            raise SpeakerdError(
                "it refuses retained messages, which the status needs; set retain_available true"
            ) from None

    async def _subscribe(self, link: Link) -> None:
        for patterns in itertools.batched(self._routers, _MOST_FILTERS, strict=False):
            granted = (await link.request(packets.subscribe(patterns), packets.SUBACK))[2:]
            for pattern, qos in zip(patterns, granted, strict=False):
                if qos >= 128 and pattern != self._status_topic:
                    raise SpeakerdError(f"no permission to subscribe to {pattern}")

    async def _serve(self) -> str:
        """One connection. Gives the reason why it ended."""
        async with contextlib.AsyncExitStack() as stack:
            link = await self._log_in(stack)
            await asyncio.wait_for(self._subscribe(link), _CONNECT_TIMEOUT_S)
            try:
                self._link, self._hears_status = link, False
                self._publish_status()
                log.info("connected to %s", self._broker)
                self.online.set()
                for announce in self.on_online:
                    announce()
                return await self._keep_alive(link)
            finally:
                self._link = None
                self.online.clear()
                self.outgoing.take_back(was_hung_up=link.lost.done())
                self._receipt.set()
                for tell in self.on_lost:
                    tell()

    async def _keep_alive(self, link: Link) -> str:
        pings, missed, heard_at = 0, 0, 0.0
        while not (await asyncio.wait([link.lost], timeout=PING_S))[0]:
            pings, missed, heard_at = pings + 1, missed + 1 if link.heard_at == heard_at else 0, link.heard_at
            if missed >= _MISSED_PINGS:
                return "it stopped answering"
            link.send(packets.PING)
            if pings in _STATUS_PINGS and not self._hears_status:  # an access list may hide it from us
                self._publish_status()
        return "the connection was lost"

    async def sign_off(self) -> None:
        """Say `offline`, which a broker does not do for a clean exit, and let it all be delivered."""
        self._status = b"offline"
        self._publish_status()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.delivered(), 1)
        if self._link and not self.outgoing.in_flight:
            self._link.send(packets.DISCONNECT)
            self._link.flush()
        elif undelivered := len(self.outgoing.waiting) + len(self.outgoing.in_flight) - 1:
            log.warning("%d messages could not be delivered to the broker", undelivered)


def _tls_problem(error: ssl.SSLError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return (
            f"its certificate is not trusted ({error.verify_message}); check broker_ca_file and the host name"
        )
    return f"TLS failed ({error.reason}); check the port, broker_cert_file and broker_key_file"
