"""Keeps Home Assistant's devices in step with the daemon's rooms."""

import json
from collections.abc import Callable

from ...config.messages import Message, State
from ...config.settings import Settings
from ...models.decisions.outbox import Address
from ..mqtt.connection import Connection
from ..mqtt.packets import Route
from .discovery import announced_room, config_topic, device_id, discovery

_MOST_ROOMS = 200


class Rooms:
    def __init__(self, settings: Settings, connection: Connection) -> None:
        self._settings, self._connection, self._rooms = settings, connection, settings.rooms
        self._had_enrolment: set[Address] = set()
        self.on_announced: list[Callable[[Address], None]] = []
        connection.on_online.append(self._announce_all)
        connection.handle(f"{settings.home_assistant_prefix}/status", self._on_status)
        connection.subscribe(
            config_topic("+", settings), lambda _: Route(self._on_config, takes_retained=True)
        )

    def __contains__(self, address: Address) -> bool:
        return address in self._rooms

    def _on_status(self, payload: bytes) -> None:
        if payload == b"online":
            self._announce_all()

    def _may_exist(self, address: Address) -> bool:
        if address[0] in self._settings.home_feeds:
            return True
        return self._settings.hermes if address[0] == "hermes" else address in self._settings.rooms

    def _on_config(self, payload: bytes) -> None:
        """What the broker has retained tells which rooms an earlier run announced."""
        if not (found := announced_room(payload, self._settings)):
            return
        address, offers_enrolment = found
        if not (self._may_exist(address) or address in self._rooms):
            self._publish(address, b"")
        elif offers_enrolment and not self._settings.admin_commands:
            self._had_enrolment.add(address)
            self._rooms.add(address)
            self._announce(address)
        else:
            self._add(address)

    def _publish(self, address: Address, payload: bytes) -> None:
        self._connection.publish(
            config_topic(device_id(address, self._settings), self._settings), payload, retain=True
        )

    def _announce(self, address: Address) -> None:
        config = discovery(address, self._settings, withdraws_enrolment=address in self._had_enrolment)
        self._publish(address, json.dumps(config).encode())
        for observe in self.on_announced:
            observe(address)

    def _announce_all(self) -> None:
        for address in sorted(self._rooms):
            self._announce(address)

    def _add(self, address: Address) -> None:
        if address not in self._rooms and len(self._rooms) < _MOST_ROOMS:
            self._rooms.add(address)
            self._announce(address)

    def on_message(self, message: Message) -> None:
        if isinstance(message, State) and message.state == "started" and self._settings.is_home(message.feed):
            self._add((message.feed, message.stream))
