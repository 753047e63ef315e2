"""The MQTT feed: turns messages on the `in` topics into stream events."""

import io
import re
from functools import lru_cache
from typing import cast

import soundfile

from ..config.errors import SpeakerdError
from ..config.messages import Claim, from_json
from ..config.topics import MAX_PAYLOAD_BYTES, Topics
from ..dsp.files import check_rate, one_voice
from ..dsp.pcm import AudioFormat, Encoding
from ..models.outbox import Address
from .streams import Streams


@lru_cache(maxsize=64)
def _raw_format(name: str) -> AudioFormat:
    if not (match := re.fullmatch(r"(mulaw|alaw|s16le)-([0-9]{1,9})", name)):
        raise SpeakerdError(f"unknown format {name[:40]!r}; use mulaw-8000, alaw-8000, s16le-RATE or wav")
    check_rate(int(match[2]))
    return AudioFormat(cast(Encoding, match[1]), int(match[2]))


def _unpack_wav(payload: bytes) -> tuple[AudioFormat, bytes]:
    try:
        with soundfile.SoundFile(io.BytesIO(payload)) as wav:
            # A compressed container could unpack to hours of audio.
            if wav.format not in ("WAV", "WAVEX") or wav.frames * wav.channels > 8 * len(payload):
                raise SpeakerdError(f"the payload is {wav.format} ({wav.subtype}), not a plain WAV")
            check_rate(wav.samplerate)
            source = AudioFormat("f32le", wav.samplerate)
            return source, source.encode(
                one_voice(wav.read(wav.frames, "float32", always_2d=True).T, source.rate)
            )
    except soundfile.LibsndfileError as error:
        raise SpeakerdError(f"the payload is not a WAV: {error.error_string}") from None


class MqttFeed:
    def __init__(self, topics: Topics, streams: Streams) -> None:
        self._topics, self._streams = topics, streams
        self._route = lru_cache(maxsize=16384)(self._parse)

    def _parse(self, topic: str) -> tuple[Address, str]:
        feed, stream, leaf = self._topics.parse_into(topic)
        if len(leaf) > 64:
            raise SpeakerdError(f"unknown topic ending in {leaf[:40]!r}")
        return (feed, stream), leaf

    def receive(self, topic: str, payload: bytes) -> None:
        address = None
        try:
            address, leaf = self._route(topic)
            if len(payload) > MAX_PAYLOAD_BYTES:
                raise SpeakerdError(f"the payload is over the limit of {MAX_PAYLOAD_BYTES} bytes")
            if leaf == "audio/wav":
                self._streams.audio(address, *_unpack_wav(payload))
            elif leaf.startswith("audio/"):
                self._streams.audio(address, _raw_format(leaf[6:]), payload)
            elif leaf == "claim":
                self._streams.claim(address, from_json(Claim, payload))
            elif leaf == "pause":
                self._streams.pause(address)
            elif leaf == "resume":
                self._streams.resume(address)
            elif leaf == "end":
                self._streams.end(address, "end")
            else:
                raise SpeakerdError(
                    f"unknown topic ending in {leaf!r}; use audio/<format>, claim, pause, resume or end"
                )
        except SpeakerdError as error:
            self._streams.refuse(address, str(error))
