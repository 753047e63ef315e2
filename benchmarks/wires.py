"""How each feed carries a call, from the sender's side."""

import base64
import io
import json
import socket
import struct
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace

import soundfile
from websockets.frames import Frame, Opcode

from speakerd.dsp.audio.pcm import AudioFormat

from .material import MULAW

_LINEAR = AudioFormat("s16le", 8000)


@dataclass(frozen=True)
class Wire:
    feed: str
    pack: Callable[[int, bytes], bytes]  # from a message's number and its μ-law
    setting: str = ""  # that turns the feed on
    topic: str = ""  # if it goes through the broker, with {} for the stream
    greet: Callable[[socket.socket, int], str] | None = None  # if not: opens a call, and gives its stream
    kind: socket.SocketKind = socket.SOCK_STREAM
    frames: int = 1  # of 20 ms, in a message


def _linear(frame: bytes) -> bytes:
    return _LINEAR.encode(MULAW.decode(frame))


def _wav(_: int, frame: bytes) -> bytes:
    soundfile.write(file := io.BytesIO(), MULAW.decode(frame), MULAW.rate, format="WAV")
    return file.getvalue()


def _greet_audiosocket(line: socket.socket, index: int) -> str:
    line.sendall(b"\x01\x00\x10" + index.to_bytes(16))
    return str(uuid.UUID(int=index))


def _upgrade(line: socket.socket, path: str) -> None:
    line.sendall(
        f"GET {path} HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
        f"Sec-WebSocket-Key: {'A' * 22}==\r\nSec-WebSocket-Version: 13\r\n\r\n".encode()
    )
    line.recv(1000)


def _twilio_event(event: str, **fields: object) -> bytes:
    message = {"event": event, "sequenceNumber": "1", "streamSid": "MZ" + 32 * "0", event: fields}
    return Frame(Opcode.TEXT, json.dumps(message).encode()).serialize(mask=True)


def _twilio_media(at: int, frame: bytes) -> bytes:
    payload = base64.b64encode(frame).decode()
    return _twilio_event("media", track="inbound", chunk=str(at), timestamp=str(20 * at), payload=payload)


def _greet_twilio(line: socket.socket, index: int) -> str:
    _upgrade(line, "/twilio")
    line.sendall(_twilio_event("start", callSid=str(index)))
    return str(index)


def _greet_freeswitch(line: socket.socket, index: int) -> str:
    _upgrade(line, f"/freeswitch/{index}?rate=8000")
    return str(index)


MQTT = Wire("mqtt", lambda _, frame: frame, topic=f"speakerd/in/mqtt/{{}}/audio/{MULAW}")
MQTT_100_MS = replace(MQTT, frames=5)
HERMES = Wire("hermes", _wav, "hermes", topic="hermes/audioServer/{}/audioFrame")
RTP = Wire(
    "rtp",
    lambda at, frame: struct.pack("!BBHII", 0x80, 0, at, 160 * at, 1) + frame,
    "rtp",
    greet=lambda line, _: f"127.0.0.1-{line.getsockname()[1]}",
    kind=socket.SOCK_DGRAM,
)
AUDIOSOCKET = Wire(
    "audiosocket", lambda _, frame: b"\x10\x01\x40" + _linear(frame), "audiosocket", greet=_greet_audiosocket
)
TWILIO = Wire("twilio", _twilio_media, "websocket", greet=_greet_twilio)
FREESWITCH = Wire(
    "freeswitch",
    lambda _, frame: Frame(Opcode.BINARY, _linear(frame)).serialize(mask=True),
    "websocket",
    greet=_greet_freeswitch,
)
