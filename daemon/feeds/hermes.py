"""Hermes (Rhasspy and its satellites): a stream for each site."""

from dataclasses import dataclass
from functools import partial

from ...config.errors import SpeakerdError
from ...config.messages import from_json
from ...config.topics import check_level
from ...models.streaming.inbox import Break
from ..mqtt.connection import Connection
from ..mqtt.packets import Route
from ..streams import Streams
from .native import refusing
from .wav import write_wav

FEED = "hermes"


@dataclass(frozen=True)
class Listening:
    siteId: str = "default"  # noqa: N815


def _is_replayed(wav: bytes) -> bool:
    return b"rpid" in wav[:256].partition(b"data")[0]


class HermesFeed:
    """A site that says when it listens is heard only then, and each listening is one turn."""

    def __init__(self, streams: Streams, connection: Connection) -> None:
        self._streams = streams
        connection.subscribe("hermes/audioServer/+/audioFrame", self._route_audio)
        for event in ("startListening", "stopListening", "textCaptured"):
            handle = partial(self._on_listening, is_listening=event == "startListening")
            connection.handle(f"hermes/asr/{event}", refusing(streams, None, handle).handle)

    def _route_audio(self, topic: str) -> Route:
        try:
            address = (FEED, check_level(topic.split("/")[2], "a site id"))
        except SpeakerdError as error:
            reason = str(error)
            return Route(lambda _: self._streams.refuse(None, reason))

        def write(wav: bytes) -> None:
            if not _is_replayed(wav):
                write_wav(self._streams, address, wav)

        return refusing(self._streams, address, write)

    def _on_listening(self, payload: bytes, *, is_listening: bool) -> None:
        address = (FEED, check_level(from_json(Listening, payload).siteId, "a site id"))
        if is_listening and (stream := self._streams.get(address)):
            stream.resume()
            stream.put(Break(holds_turn=True))
        elif stream := self._streams.live.get(address):
            stream.pause()
