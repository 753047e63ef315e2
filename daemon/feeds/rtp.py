"""RTP (RFC 3550), over UDP or as MQTT payloads."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from ...config.errors import SpeakerdError, UnavailableError
from ...config.messages import Announcement
from ...models.decisions.outbox import Address
from ...models.streaming.inbox import Break
from ..recent import Recent
from ..stream import Stream, Transport
from ..streams import STRAGGLER_S, Streams
from .rtp_calls import AnnouncedCall, FormerClaims, carried
from .rtp_codecs import PAYLOAD_TYPES, codec_named
from .rtp_receiver import REORDERING, Packet, Receiver, parse

FEED = "rtp"

_FIRST_DYNAMIC = 96
_UNSURE_TYPES = {10, 11}
_RTCP = range(192, 224)  # the second byte, where RTCP shares the port
_COMFORT_NOISE, _DTMF = 13, 101
LARGEST_DATAGRAM = 8192
_STUN_COOKIE = bytes.fromhex("2112a442")


def _is_signalling(packet: Packet) -> bool:
    """DTMF may have any dynamic number. An event is four bytes, and a few may share a packet."""
    size = len(packet.payload)
    return packet.payload_type == _COMFORT_NOISE or size <= (16 if packet.payload_type == _DTMF else 4)


class RtpFeed:
    def __init__(self, streams: Streams, transport: Transport) -> None:
        self._streams, self._transport, self._idle_s = streams, transport, streams.settings.stream_idle_s
        given = streams.settings.rtp_payload_types
        self._codecs = {number: codec_named(name) for number, name in (PAYLOAD_TYPES | given).items()}
        self._unsure_types = _UNSURE_TYPES - given.keys()
        self._former_claims = FormerClaims()
        self._by_source, self._by_address = dict[Address, AnnouncedCall](), dict[Address, AnnouncedCall]()
        # The rest of an announced call that has ended must not be heard under the rules of another feed.
        self._leftovers = Recent(STRAGGLER_S)
        streams.on_end += [self._former_claims.note_end, self._release]

    def announce(self, address: Address, announcement: Announcement, interface: str) -> None:
        """From now on, that source's packets are this stream's. Announcing another source is a transfer."""
        streams, source = self._streams, _address_of(announcement.sender)
        if not streams.settings.rtp:
            raise SpeakerdError("this daemon does not listen for RTP; set `rtp`")
        holder = self._by_source[source].address if source in self._by_source else source
        # Even if there is no room for this call, its audio must not pass for the port's former call.
        if holder != address and (former := streams.live.get(holder)):
            streams.end(former, "replaced")
        self._former_claims.note_end(source, None, "end")
        call = self._by_address.get(address)
        if not (stream := streams.live[address] if call else streams.start(address, self._transport)):
            raise UnavailableError("the daemon has no room for another stream", cause="overloaded")
        if not (call and call.is_repeated_by(source, announcement)):
            if call:
                self._release(address, stream, "replaced")
                self._drop_source(stream)
            call = AnnouncedCall(address, source, announcement, self._codecs)
        self._by_source[source] = self._by_address[address] = call
        self._leftovers.discard(source)
        stream.is_announced = True
        stream.stir()
        if announcement.claim:
            stream.claim(announcement.claim, interface)

    def _release(self, address: Address, stream: Stream | None, reason: str) -> None:
        if call := self._by_address.pop(address, None):
            del self._by_source[call.source]
            self._leftovers.add(call.source)

    def datagram_received(self, data: bytes, sender: tuple[Any, ...]) -> None:
        address = _address_of(sender)
        if call := self._by_source.get(address):
            address = call.address
        elif address in self._leftovers:
            self._leftovers.add(address)
            return
        try:
            if len(data) > LARGEST_DATAGRAM:
                raise SpeakerdError(f"a datagram is over the limit of {LARGEST_DATAGRAM} bytes")
            self.receive(address, data, call)
        except SpeakerdError as error:
            is_stun = data[4:8] == _STUN_COOKIE  # a NAT's keep-alive, which holds no audio
            self._streams.refuse(address, str(error), audio_bytes=0 if is_stun else len(data))

    def receive(self, address: Address, data: bytes, call: AnnouncedCall | None = None) -> None:
        if len(data) > 1 and data[1] in _RTCP:
            return
        packet, stream = parse(data), self._streams.live.get(address)
        if call and call.unnumbered and packet.payload_type >= _FIRST_DYNAMIC and not _is_signalling(packet):
            call.codecs[packet.payload_type], call.unnumbered = call.unnumbered, None
        receiver = stream.packets if stream else None
        is_audio = packet.payload_type in (call.codecs if call else self._codecs)
        if not (stream and isinstance(receiver, Receiver)):
            if is_audio and (stream := self._streams.get(address)):
                self._begin(stream, [packet], call)
        elif packet.ssrc == receiver.ssrc:
            stream.was_heard = True
            if call and is_audio and stream.soundless_s >= self._idle_s and not stream.is_paused:
                stream.soundless_s = 0
                stream.put(Break(forgets_voice="hold_ended"))
            receiver.add(packet)
        elif is_audio:
            # The source before this one may be back from hold, or its last packets may just be late.
            is_former = packet.ssrc == receiver.former_ssrc
            if run := receiver.run_of(packet, 1 + REORDERING if is_former else 1):
                self._change_source(stream, receiver.ssrc, run, call)
        if not is_audio and not _is_signalling(packet):
            raise SpeakerdError(f"unknown RTP payload type {packet.payload_type}; see rtp_payload_types")

    def _drop_source(self, stream: Stream) -> None:
        """The call goes on, and its next audio must earn its own accept."""
        if stream.packets:
            stream.packets.flush()
            stream.earlier_lost_s, stream.packets = stream.lost_s or 0, None
            stream.put(Break(forgets_voice="source_changed"))

    def _change_source(
        self, former: Stream, former_ssrc: int, packets: Sequence[Packet], call: AnnouncedCall | None
    ) -> None:
        if call:
            self._drop_source(former)
            # After so long, the call may be over without an `end`, and its port another's.
            if former.latest_claim and former.soundless_s >= self._idle_s and not former.is_paused:
                former.put(carried(former.latest_claim))
            former.soundless_s = 0
            self._begin(former, packets, call, former_ssrc)
            return
        waiting, former.held_claim = former.held_claim, None
        if stream := self._streams.start(former.session.address, self._transport):
            stream.held_claim, stream.claimed_by = waiting, former.claimed_by
            self._begin(stream, packets, None, former_ssrc, former)

    def _begin(
        self,
        stream: Stream,
        packets: Sequence[Packet],
        call: AnnouncedCall | None,
        former_ssrc: int = -1,
        predecessor: Stream | None = None,
    ) -> None:
        if not (call or stream.held_claim or stream.latest_claim):
            stream.held_claim = self._former_claims.claim_for(stream.session.address, packets[0], predecessor)
        codecs = call.codecs if call else self._codecs
        unsure_types = {each for each in self._unsure_types if codecs[each] is self._codecs[each]}
        receiver = Receiver(stream, self._streams, packets[0], codecs, unsure_types)
        receiver.former_ssrc, stream.packets, stream.transport = former_ssrc, receiver, self._transport
        for packet in packets:
            receiver.add(packet)


@lru_cache(maxsize=8192)
def _address_of(sender: tuple[Any, ...]) -> Address:
    return FEED, f"{sender[0].removeprefix('::ffff:')}-{sender[1]}"
