"""The daemon's connection to the broker. The only module that knows gmqtt.

aiomqtt, which the client uses, takes one packet per turn of the loop and cannot keep up with calls.
"""

import asyncio
import contextlib
import logging
import uuid
from collections import deque
from collections.abc import Callable
from typing import Any

import gmqtt
from gmqtt.mqtt.constants import MQTTv311
from gmqtt.mqtt.handler import MQTTConnectError
from gmqtt.storage import PersistentStorage

from ..config.broker import Broker
from ..config.errors import SpeakerdError

log = logging.getLogger(__name__)

_CONNECT_TIMEOUT_S = 10
_KEEPALIVE_S = 15
_MAX_RETRY_S = 5.0
_MAX_WAITING = 20_000
_MAX_IN_FLIGHT = 1000

Publication = tuple[str, bytes, bool]  # topic, payload, retain


class _Client(gmqtt.Client):  # type: ignore[misc]
    async def reconnect(self, delay: bool = False) -> None:
        """Do nothing: gmqtt's own way neither resubscribes nor keeps what was published meanwhile."""


class _Receipts(PersistentStorage):  # type: ignore[misc]
    """Reports each acknowledgement. A broker sends them in the order of publishing."""

    def __init__(self, on_receipt: Callable[[], None]) -> None:
        super().__init__()
        self._on_receipt = on_receipt

    def remove_message_by_mid(self, mid: int) -> None:
        super().remove_message_by_mid(mid)
        self._on_receipt()


class Connection:
    """Stays connected and subscribed, and holds what it publishes until the broker has it."""

    def __init__(self, broker: Broker, subscription: str, status_topic: str) -> None:
        self.online = asyncio.Event()
        self._broker, self._subscription, self._status_topic = broker, subscription, status_topic
        self._client: _Client | None = None
        self._waiting: deque[Publication] = deque(maxlen=_MAX_WAITING)
        self._in_flight: deque[Publication] = deque()
        self._delivered = asyncio.Event()

    def publish(self, topic: str, payload: bytes, *, retain: bool = False) -> None:
        self._waiting.append((topic, payload, retain))
        self._delivered.clear()
        self._send()

    def _send(self) -> None:
        while (
            self._client
            and self._waiting
            and len(self._in_flight) < _MAX_IN_FLIGHT
            and self._client.is_connected
        ):
            topic, payload, retain = publication = self._waiting.popleft()
            self._in_flight.append(publication)
            self._client.publish(topic, payload, qos=1, retain=retain)

    def _on_receipt(self) -> None:
        self._in_flight.popleft()
        self._send()
        if not self._in_flight and not self._waiting:
            self._delivered.set()

    async def run(self, receive: Callable[[str, bytes], None]) -> None:
        """Until cancelled. Raises only if the broker refuses this daemon before it was ever online."""
        retry_s, was_online, reported = 0.1, False, ""
        while True:
            try:
                await self._serve(receive)
                retry_s, was_online, problem = 0.1, True, "the connection was lost"
            except (MQTTConnectError, SpeakerdError) as refusal:
                problem = getattr(refusal, "message", str(refusal))
                if not was_online and "unavailable" not in problem:
                    raise SpeakerdError(f"the broker at {self._broker} turned us away: {problem}") from None
            except OSError as error:
                problem = error.strerror or "no answer"
            if problem != reported:
                log.warning("no broker at %s (%s); retrying", self._broker, problem)
            reported = problem
            await asyncio.sleep(retry_s)
            retry_s = min(2 * retry_s, _MAX_RETRY_S)

    async def _serve(self, receive: Callable[[str, bytes], None]) -> None:
        """One connection, from login until it is lost."""

        def on_message(
            _client: Any, topic: str, payload: bytes, _qos: int, properties: dict[str, Any]
        ) -> None:
            # A retained message is from some past call, and comes again with every subscription.
            if not properties["retain"]:
                receive(topic, payload)

        granted: asyncio.Future[tuple[int, ...]] = asyncio.get_running_loop().create_future()
        lost = asyncio.Event()
        client = _Client(
            f"speakerd-{uuid.uuid4().hex[:12]}",
            will_message=gmqtt.Message(self._status_topic, b"offline", qos=1, retain=True),
            persistent_storage=_Receipts(self._on_receipt),
        )
        client.on_message = on_message
        client.on_subscribe = lambda _client, _mid, qos, _properties: granted.set_result(qos)
        client.on_disconnect = lambda *_: lost.set()
        if self._broker.username:
            client.set_auth_credentials(self._broker.username, self._broker.password)
        try:
            async with asyncio.timeout(_CONNECT_TIMEOUT_S):
                await client.connect(
                    self._broker.host, self._broker.port, keepalive=_KEEPALIVE_S, version=MQTTv311
                )
                client.subscribe(self._subscription, qos=1)
                if (await granted)[0] >= 128:
                    raise SpeakerdError(f"no permission to subscribe to {self._subscription}")
            self._client = client
            self.publish(self._status_topic, b"online", retain=True)
            log.info("connected to %s", self._broker)
            self.online.set()
            await lost.wait()
        finally:
            self._client = None
            self.online.clear()
            self._waiting = deque([*self._in_flight, *self._waiting], _MAX_WAITING)
            self._in_flight.clear()
            with contextlib.suppress(OSError):
                await asyncio.wait_for(client.disconnect(), 0.3)

    async def sign_off(self) -> None:
        """Say `offline`, which a broker does not do for a clean exit, and let it all be delivered."""
        self.publish(self._status_topic, b"offline", retain=True)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._delivered.wait(), 1.2 if self._client else 0)
        if undelivered := max(0, len(self._waiting) + len(self._in_flight) - 1):
            log.warning("%d messages could not be delivered to the broker", undelivered)
