"""Tells Home Assistant who speaks in each room. A name stands for one utterance, and for a few seconds."""

import asyncio
import json
import math
from typing import Any

from ...config.messages import Identification, Message, State
from ...models.decisions.outbox import Address
from ..mqtt.connection import Connection
from ..streams import Streams
from .requests import speaker_of

_NOBODY = {"speaker": None, "person": None, "score": None, "confidence": None}


class RoomSpeakers:
    def __init__(self, streams: Streams, connection: Connection) -> None:
        self._streams, self._settings, self._connection = streams, streams.settings, connection
        self._expiries: dict[Address, asyncio.TimerHandle] = {}
        self._requests: dict[
            Address, list[Identification]
        ] = {}  # the turns of each Wyoming request that is under way

    def on_message(self, message: Message) -> None:
        if not self._settings.is_home(message.feed):
            return
        address = (message.feed, message.stream)
        if isinstance(message, State) and message.state != "dropped":
            self._requests.pop(address, None)
            if message.state != "ended":
                self._set(address, "listening" if message.state == "started" else "none", _NOBODY)
        elif isinstance(message, Identification) and message.final:
            speech = self._describe(message)
            self._publish(address, "speech", {"event_type": message.decision} | speech)
            turns = self._requests.setdefault(address, []) if message.feed == "wyoming" else []
            turns.append(message)
            is_theirs = speaker_of(turns) == message.speaker
            self._set(address, *((message.decision, speech) if is_theirs else ("unknown", _NOBODY)))
        elif isinstance(message, Identification) and address in self._expiries:
            self._set(address, "listening", _NOBODY)  # the next turn has begun

    def _publish(self, address: Address, leaf: str, fields: dict[str, Any]) -> None:
        self._connection.publish(self._settings.topics.room(*address, leaf), json.dumps(fields).encode())

    def _set(self, address: Address, decision: str, speech: dict[str, Any]) -> None:
        if expiry := self._expiries.pop(address, None):
            expiry.cancel()
        self._publish(address, "speaker", {"decision": decision} | speech)
        if speech is not _NOBODY:
            loop = asyncio.get_running_loop()
            self._expiries[address] = loop.call_later(
                self._settings.home_speaker_s, self._set, address, "none", _NOBODY
            )

    def _describe(self, turn: Identification) -> dict[str, Any]:
        person = self._streams.engine.scorer.gallery.people.get(turn.speaker or "")
        return {
            "speaker": turn.speaker,
            "person": person,
            "score": turn.score,
            "confidence": self._confidence(turn),
        }

    def _confidence(self, turn: Identification) -> int:
        """In the name, in percent, if a stranger is as likely beforehand as all the household together."""
        if turn.speaker is None or turn.score is None:
            return 0
        household = max(len(self._streams.engine.scorer.candidates(turn.feed).speakers), 1)
        rival = math.exp(turn.runner_up.score - turn.score) if turn.runner_up else 0
        return int(100 / (1 + rival + household * math.exp(-turn.score)))
