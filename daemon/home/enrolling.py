"""Enrolment from a room's device in Home Assistant: a name box, two buttons and a progress sensor."""

import asyncio
import json
from functools import partial

from ...config.errors import SpeakerdError
from ...config.messages import MAX_SPEAKER_ID, AboutStream, Enroll, Reply, speaker_id
from ...models.bank.history import Actor
from ...models.decisions.outbox import Address
from ..administration import Administration
from ..mqtt.connection import Connection
from ..mqtt.packets import Route
from .discovery import control_topic
from .rooms import Rooms

_ACTOR = Actor("home-assistant")
_PATIENCE_S = 900  # ordinary commands are short, and come one at a time
_SUBSCRIBING_S = 3
_LONGEST_STATE = 255  # that Home Assistant takes


class RoomEnrolment:
    def __init__(self, rooms: Rooms, administration: Administration, connection: Connection) -> None:
        self._rooms, self._administration, self._connection = rooms, administration, connection
        self._settings = administration.settings
        self._names: dict[Address, str] = {}
        self._statuses: dict[Address, str] = {}
        connection.subscribe(control_topic("+", "+", "+", self._settings), self._route)
        administration.on_enrolment.append(self._on_reply)
        rooms.on_announced.append(self._greet)

    def _greet(self, address: Address) -> None:
        """Home Assistant subscribes only after it has read the room's description."""
        asyncio.get_running_loop().call_later(_SUBSCRIBING_S, self._publish, address)

    def _route(self, topic: str) -> Route:
        feed, room, control = topic.split("/")[-3:]
        return Route(partial(self._control, (feed, room), control))

    def _control(self, address: Address, control: str, payload: bytes) -> None:
        if address not in self._rooms:
            return
        feed, stream = address
        try:
            if control == "name":
                self._names[address] = payload.decode(errors="replace")[:MAX_SPEAKER_ID]
            elif control == "cancel":
                self._administration.cancel(_ACTOR, AboutStream(feed=feed, stream=stream))
            elif not (name := self._names.get(address, "").strip()):
                raise SpeakerdError("give a name first")
            elif control == "enrol":
                command = Enroll(speaker=speaker_id(name), feed=feed, stream=stream, timeout_s=_PATIENCE_S)
                self._administration.enrol(_ACTOR, command, lambda _: None)
        except SpeakerdError as error:
            self._statuses[address] = f"failed: {error}"
        self._publish(address)

    def _on_reply(self, address: Address, reply: Reply) -> None:
        if address not in self._rooms:
            return
        if result := reply.enrolment:
            quality = f", quality {result.quality.grade}" if result.quality else ""
            self._statuses[address] = "; ".join(
                [f"{result.state}: {result.speaker}{quality}", *(reply.warnings or ())]
            )
        elif reply.status == "failed":
            self._statuses[address] = f"failed: {reply.reason}"
        else:
            running = self._administration.gatherings.running.get(address)
            share = min((reply.speech_s or 0) / running.command.speech_s, 1) if running else 0
            self._statuses[address] = f"listening to {reply.speaker}: {share:.0%}"
        self._publish(address)

    def _publish(self, address: Address) -> None:
        """Never retained, or the broker would keep a name after its speaker was forgotten."""
        state = {
            "name": self._names.get(address, ""),
            "status": self._statuses.get(address, "idle")[:_LONGEST_STATE],
        }
        self._connection.publish(
            self._settings.topics.room(*address, "enrolment"), json.dumps(state).encode()
        )
