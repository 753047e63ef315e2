"""Home Assistant's MQTT discovery: a device for each room, and what was last said in it."""

import hashlib
import json
import math
import re
from importlib.metadata import version
from typing import Any

from ...config.messages import Identification, Message, State
from ...config.settings import Settings
from ...models.decisions.outbox import Address
from ..mqtt.connection import Connection
from ..streams import Streams

_MOST_ROOMS = 200
_EXPIRE_S = 60


def device_id(address: Address, settings: Settings) -> str:
    """Readable where the name allows; the digest tells apart names that read alike."""
    digest = hashlib.sha256("/".join([settings.prefix, *address]).encode()).hexdigest()[:6]
    return f"speakerd_{re.sub(r'[^a-zA-Z0-9]+', '_', address[1])[:40]}_{digest}"


def discovery(address: Address, settings: Settings) -> dict[str, Any]:
    identifier, topics, room = device_id(address, settings), settings.topics, address[1]
    availability = [topics.status(settings.instance), topics.room(*address, "available")]
    sensor = {"platform": "sensor", "expire_after": _EXPIRE_S, "force_update": True}
    components: dict[str, dict[str, Any]] = {
        "speech": {"platform": "event", "name": "Speech", "event_types": ["identified", "unknown"]},
        "last_speaker": sensor | {"name": "Last speaker", "value_template": "{{ value_json.speaker }}"},
        "confidence": sensor
        | {"name": "Confidence", "value_template": "{{ value_json.confidence }}", "unit_of_measurement": "%"},
    }
    return {
        "device": {"identifiers": [identifier], "name": f"speakerd {room}", "model": f"{address[0]} audio"},
        "origin": {"name": "speakerd", "sw_version": version("speakerd")},
        "availability": [{"topic": topic} for topic in availability[: 2 if address[0] == "local" else 1]],
        "availability_mode": "all",
        "state_topic": topics.room(*address, "speech"),
        "components": {
            name: each | {"unique_id": f"{identifier}_{name}"} for name, each in components.items()
        },
    }


class HomeAssistant:
    def __init__(self, streams: Streams, connection: Connection) -> None:
        self._streams, self._settings, self._connection = streams, streams.settings, connection
        settings = streams.settings
        self._rooms = settings.rooms
        connection.on_online.append(self._announce_all)
        connection.handle(f"{settings.home_assistant_prefix}/status", self._on_status)

    def _on_status(self, payload: bytes) -> None:
        if payload == b"online":
            self._announce_all()

    def _announce_all(self) -> None:
        for address in sorted(self._rooms):
            self._announce(address)

    def _announce(self, address: Address) -> None:
        topic = f"{self._settings.home_assistant_prefix}/device/{device_id(address, self._settings)}/config"
        self._connection.publish(topic, json.dumps(discovery(address, self._settings)).encode(), retain=True)

    def on_message(self, message: Message) -> None:
        if not self._settings.is_home(message.feed):
            return
        address = (message.feed, message.stream)
        if isinstance(message, State) and message.state == "started":
            if address not in self._rooms and len(self._rooms) < _MOST_ROOMS:
                self._rooms.add(address)
                self._announce(address)
        elif (
            isinstance(message, Identification) and message.final and message.decision != "not_enough_speech"
        ):
            speech = {
                "event_type": message.decision,
                "speaker": message.speaker,
                "score": message.score,
                "confidence": self._confidence(message),
            }
            self._connection.publish(
                self._settings.topics.room(*address, "speech"), json.dumps(speech).encode()
            )

    def _confidence(self, message: Identification) -> int:
        """In the name, in percent, if a stranger is as likely beforehand as all the household together."""
        if message.speaker is None or message.score is None:
            return 0
        household = max(len(self._streams.engine.scorer.candidates(message.feed).speakers), 1)
        rival = math.exp(message.runner_up.score - message.score) if message.runner_up else 0
        return int(100 / (1 + rival + household * math.exp(-message.score)))
