"""RTP (RFC 3550), over UDP or as MQTT payloads."""

import asyncio
import contextlib
import socket
import struct
from collections.abc import AsyncIterator
from functools import lru_cache
from typing import Any, NamedTuple

from ...config.errors import SpeakerdError
from ...config.settings import Endpoint
from ...dsp.pcm import AudioFormat, parse_format
from ...models.outbox import Address
from ..stream import Break, Gap, Stream
from ..streams import Streams
from .listening import binding

FEED = "rtp"
PAYLOAD_TYPES = {0: "mulaw-8000", 8: "alaw-8000", 10: "s16be-8000", 11: "s16be-8000", 118: "s16be-16000"}

_HEADER = struct.Struct("!BBHII")
_RTCP = range(192, 224)  # the second byte, where RTCP shares the port
_COMFORT_NOISE, _DTMF = 13, 101
_WINDOW = 6  # packets that may overtake a late one
_JUMP = 3000  # a sequence number further off than this means that the sender has started again
_LARGEST_DATAGRAM = 8192


class Packet(NamedTuple):
    payload_type: int
    sequence: int
    timestamp: int
    ssrc: int
    payload: bytes


def parse(data: bytes) -> Packet:
    if len(data) < _HEADER.size or data[0] >> 6 != 2:
        raise SpeakerdError("not an RTP packet")
    first, second, sequence, timestamp, ssrc = _HEADER.unpack_from(data)
    start, end = _HEADER.size + 4 * (first & 15), len(data) - (data[-1] if first & 32 else 0)
    if first & 16:
        start += 4 + 4 * int.from_bytes(data[start + 2 : start + 4])
    if start > end:
        raise SpeakerdError("an RTP packet is shorter than its header says")
    return Packet(second & 127, sequence, timestamp, ssrc, data[start:end])


class Receiver:
    """Puts one source's packets in order, and counts what never came."""

    def __init__(
        self, stream: Stream, first: Packet, formats: dict[int, AudioFormat], turn_gap_s: float
    ) -> None:
        self.ssrc, self.former_ssrc, self.lost_s = first.ssrc, -1, 0.0
        self._stream, self._formats, self._turn_gap_s = stream, formats, turn_gap_s
        self._next = first.sequence
        self._early: dict[int, Packet] = {}
        self._due: int | None = None  # the timestamp that follows on from the last audio
        self._packet_s = 0.02

    def add(self, packet: Packet) -> None:
        ahead = (packet.sequence - self._next + 0x8000) % 0x10000 - 0x8000
        if ahead == 0 and not self._early:
            self._play(packet)
        elif abs(ahead) > _JUMP:
            self.flush()
            self._due = None
            self._play(packet)
        elif ahead >= 0:
            self._early[packet.sequence] = packet
            self._release(_WINDOW)

    def flush(self) -> None:
        self._release(0)

    def _release(self, held: int) -> None:
        while self._next in self._early or len(self._early) > held:
            first = min(self._early, key=lambda sequence: (sequence - self._next) % 0x10000)
            self.lost_s += (first - self._next) % 0x10000 * self._packet_s
            self._play(self._early.pop(first))

    def _play(self, packet: Packet) -> None:
        self._next = (packet.sequence + 1) % 0x10000
        if source := self._formats.get(packet.payload_type):
            samples = len(packet.payload) // source.sample_bytes
            if self._due is not None and 0 < (gap := (packet.timestamp - self._due) % (1 << 32)) < 1 << 30:
                if gap >= self._turn_gap_s * source.rate:
                    self._stream.put(Break())
                self._stream.put(Gap(gap / source.rate))
            self._due, self._packet_s = (packet.timestamp + samples) % (1 << 32), samples / source.rate
            self._stream.write(source, packet.payload[: samples * source.sample_bytes])


class RtpFeed(asyncio.DatagramProtocol):
    def __init__(self, streams: Streams) -> None:
        self._streams = streams
        names = PAYLOAD_TYPES | streams.settings.rtp_payload_types
        self._formats = {number: parse_format(name) for number, name in names.items()}

    def datagram_received(self, data: bytes, sender: tuple[Any, ...]) -> None:
        address = _address_of(sender)
        try:
            if len(data) > _LARGEST_DATAGRAM:
                raise SpeakerdError(f"a datagram is over the limit of {_LARGEST_DATAGRAM} bytes")
            self.receive(address, data)
        except SpeakerdError as error:
            self._streams.refuse(address, str(error))

    def receive(self, address: Address, data: bytes) -> None:
        if len(data) > 1 and data[1] in _RTCP:
            return
        packet, stream = parse(data), self._streams.live.get(address)
        receiver = stream.packets if stream else None
        is_audio = packet.payload_type in self._formats
        if not (stream and isinstance(receiver, Receiver) and receiver.ssrc == packet.ssrc):
            stream, receiver = self._begin(address, packet) if is_audio else (None, None)
        if stream and receiver:
            if stream.held_claim:
                stream.put(stream.held_claim)
                stream.held_claim = None
            stream.was_heard = True
            receiver.add(packet)
        # DTMF may have any dynamic number, and is always four bytes.
        if not is_audio and packet.payload_type not in (_COMFORT_NOISE, _DTMF) and len(packet.payload) > 4:
            raise SpeakerdError(f"unknown RTP payload type {packet.payload_type}; see rtp_payload_types")

    def _begin(self, address: Address, packet: Packet) -> tuple[Stream | None, Receiver | None]:
        """Another source on the same port is another call, and takes only a claim that was waiting for it."""
        stream = self._streams.get(address)
        former, claim = (stream.packets, stream.held_claim) if stream else (None, None)
        if stream and isinstance(former, Receiver):
            if packet.ssrc == former.former_ssrc:
                return None, None
            stream.held_claim = None
            stream = self._streams.start(address)
        if stream is None:
            return None, None
        receiver = Receiver(stream, packet, self._formats, self._streams.settings.turn_silence_s)
        receiver.former_ssrc = former.ssrc if isinstance(former, Receiver) else -1
        stream.packets, stream.held_claim = receiver, claim
        return stream, receiver


@lru_cache(maxsize=8192)
def _address_of(sender: tuple[Any, ...]) -> Address:
    return FEED, f"{sender[0].removeprefix('::ffff:')}-{sender[1]}"


@contextlib.asynccontextmanager
async def listen_for_rtp(endpoint: Endpoint, streams: Streams) -> AsyncIterator[None]:
    with binding("RTP", endpoint):
        transport, _ = await asyncio.get_running_loop().create_datagram_endpoint(
            lambda: RtpFeed(streams), endpoint
        )
    # Room for the packets that arrive during a tick; the kernel grants up to net.core.rmem_max.
    transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16 << 20)
    with contextlib.closing(transport):
        yield
