"""RTP (RFC 3550), over UDP or as MQTT payloads."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Sequence
from functools import lru_cache
from typing import Any

from ...config.errors import SpeakerdError
from ...config.settings import Endpoint
from ...dsp.audio.pcm import parse_format
from ...models.decisions.outbox import Address
from ..stream import Stream, Transport
from ..streams import Streams
from .listening import binding
from .rtp_receiver import REORDERING, Packet, Receiver, parse

FEED = "rtp"
PAYLOAD_TYPES = {0: "mulaw-8000", 8: "alaw-8000", 10: "s16be-8000", 11: "s16be-8000", 118: "s16be-16000"}

_UNSURE_TYPES = {10, 11}
_RTCP = range(192, 224)  # the second byte, where RTCP shares the port
_COMFORT_NOISE, _DTMF = 13, 101
_LARGEST_DATAGRAM = 8192
_STUN_COOKIE = bytes.fromhex("2112a442")


def _is_signalling(packet: Packet) -> bool:
    """DTMF may have any dynamic number. An event is four bytes, and a few may share a packet."""
    size = len(packet.payload)
    return packet.payload_type == _COMFORT_NOISE or size <= (16 if packet.payload_type == _DTMF else 4)


class RtpFeed(asyncio.DatagramProtocol):
    def __init__(self, streams: Streams, transport: Transport) -> None:
        self._streams, self._transport = streams, transport
        given = streams.settings.rtp_payload_types
        self._formats = {number: parse_format(name) for number, name in (PAYLOAD_TYPES | given).items()}
        self._unsure_types = _UNSURE_TYPES - given.keys()

    def datagram_received(self, data: bytes, sender: tuple[Any, ...]) -> None:
        address = _address_of(sender)
        try:
            if len(data) > _LARGEST_DATAGRAM:
                raise SpeakerdError(f"a datagram is over the limit of {_LARGEST_DATAGRAM} bytes")
            self.receive(address, data)
        except SpeakerdError as error:
            is_stun = data[4:8] == _STUN_COOKIE  # a NAT's keep-alive, which holds no audio
            self._streams.refuse(address, str(error), audio_bytes=0 if is_stun else len(data))

    def receive(self, address: Address, data: bytes) -> None:
        if len(data) > 1 and data[1] in _RTCP:
            return
        packet, stream = parse(data), self._streams.live.get(address)
        receiver = stream.packets if stream else None
        is_audio = packet.payload_type in self._formats
        if not (stream and isinstance(receiver, Receiver)):
            if is_audio:
                self._begin(self._streams.get(address), [packet])
        elif packet.ssrc == receiver.ssrc:
            stream.was_heard = True
            receiver.add(packet)
        elif is_audio:
            # The source before this one may be back from hold, or its last packets may just be late.
            is_former = packet.ssrc == receiver.former_ssrc
            if run := receiver.run_of(packet, 1 + REORDERING if is_former else 1):
                self._change_source(stream, receiver.ssrc, run)
        if not is_audio and not _is_signalling(packet):
            raise SpeakerdError(f"unknown RTP payload type {packet.payload_type}; see rtp_payload_types")

    def _change_source(self, former: Stream, former_ssrc: int, packets: Sequence[Packet]) -> None:
        """Another source on the same port is another call, and takes only a claim that was waiting for it."""
        claim, former.held_claim = former.held_claim, None
        if stream := self._streams.start(former.session.address, self._transport):
            stream.held_claim = claim
            self._begin(stream, packets, former_ssrc)

    def _begin(self, stream: Stream | None, packets: Sequence[Packet], former_ssrc: int = -1) -> None:
        if stream:
            receiver = Receiver(stream, self._streams, packets[0], self._formats, self._unsure_types)
            receiver.former_ssrc, stream.packets, stream.transport = former_ssrc, receiver, self._transport
            for packet in packets:
                receiver.add(packet)


@lru_cache(maxsize=8192)
def _address_of(sender: tuple[Any, ...]) -> Address:
    return FEED, f"{sender[0].removeprefix('::ffff:')}-{sender[1]}"


@contextlib.asynccontextmanager
async def listen_for_rtp(endpoint: Endpoint, streams: Streams) -> AsyncIterator[None]:
    with binding("RTP", endpoint):
        transport, _ = await asyncio.get_running_loop().create_datagram_endpoint(
            lambda: RtpFeed(streams, "datagrams"), endpoint
        )
    # Room for the packets that arrive during a tick; the kernel grants up to net.core.rmem_max.
    transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16 << 20)
    with contextlib.closing(transport):
        yield
