"""Twilio Media Streams."""

import base64
import hmac
from collections.abc import AsyncIterable
from dataclasses import dataclass, field

from pydantic import ConfigDict

from ...config.errors import SpeakerdError
from ...config.messages import Claim, from_json, speaker_id
from ...config.topics import check_level
from ...dsp.audio.pcm import AudioFormat
from ..stream import Stream
from ..streams import Streams

FEED = "twilio"
_MULAW = AudioFormat("mulaw", 8000)


@dataclass(frozen=True)
class _Start:
    __pydantic_config__ = ConfigDict(coerce_numbers_to_str=True)

    callSid: str  # noqa: N815
    customParameters: dict[str, str] = field(default_factory=dict)  # noqa: N815


@dataclass(frozen=True)
class _Media:
    __pydantic_config__ = ConfigDict(val_json_bytes="base64")

    payload: bytes
    track: str = "inbound"


@dataclass(frozen=True)
class Event:
    event: str
    start: _Start | None = None
    media: _Media | None = None


def is_signed(signature: str, url: str, token: str) -> bool:
    """Twilio signs the URL as TwiML gave it, at times with a slash added."""
    expected = (
        base64.b64encode(hmac.digest(token.encode(), each.encode(), "sha1")) for each in (url, f"{url}/")
    )
    return any(hmac.compare_digest(each, signature.encode(errors="replace")) for each in expected)


async def serve_twilio(
    messages: AsyncIterable[str | bytes], streams: Streams, opened: list[Stream | None]
) -> None:
    """`opened` gets the call's stream, or None if it is refused."""
    stream = None
    async for message in messages:
        event = from_json(Event, message.encode() if isinstance(message, str) else message)
        if event.event == "stop":
            return
        if event.start and not opened:
            parameters = event.start.customParameters
            claim = speaker_id(parameters["claim"]) if parameters.get("claim") else None
            opened.append(
                stream := streams.start((FEED, check_level(event.start.callSid, "a callSid")), "connection")
            )
            if stream and claim:
                stream.claim(Claim(claim, parameters.get("request_id", "")[:256] or None), FEED)
        elif event.start or (event.media and not opened):
            raise SpeakerdError("expected one start event, before the media")
        elif event.media and event.media.track == "inbound" and stream:
            stream.write(_MULAW, event.media.payload)
