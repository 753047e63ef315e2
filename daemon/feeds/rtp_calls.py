"""Which call an RTP source belongs to. RTP has no hang-up, and its ports are used again."""

from collections.abc import Mapping
from typing import NamedTuple

from ...config.messages import Announcement, Claim
from ...models.decisions.outbox import Address
from ...models.decisions.verification import CarriedClaim
from ..recent import Recent
from ..stream import LONGEST_HOLD_S, Stream
from .rtp_codecs import Codec, codec_named
from .rtp_receiver import MAX_DROPOUT, Packet, Receiver

_HANDOVER_S = 2.0  # a transfer's new source begins within this, and a new call on the port seldom does
_MOST_SOURCES = 4  # that are remembered of one port


def carried(claim: Claim) -> CarriedClaim:
    return CarriedClaim(**vars(claim))


class AnnouncedCall:
    def __init__(
        self, address: Address, source: Address, announcement: Announcement, codecs: Mapping[int, Codec]
    ) -> None:
        """`source` is the address that its stream would have had without the announcement."""
        self.address, self.source, self.codecs = address, source, dict(codecs)
        self.unnumbered: Codec | None = None  # its payload type is the first dynamic one that carries audio
        self._coding = (announcement.codec, announcement.payload_type)
        if announcement.codec and announcement.payload_type is not None:
            self.codecs[announcement.payload_type] = codec_named(announcement.codec)
        elif announcement.codec:
            self.unnumbered = codec_named(announcement.codec)

    def is_repeated_by(self, source: Address, announcement: Announcement) -> bool:
        return (source, announcement.codec, announcement.payload_type) == (self.source, *self._coding)


class _Former(NamedTuple):
    claim: Claim
    next_sequence: int


class FormerClaims:
    """The claims of unannounced calls whose stream has ended, although nobody said that the call had."""

    def __init__(self) -> None:
        self._ports = Recent[dict[int, _Former]](LONGEST_HOLD_S)  # each by SSRC

    def note_end(self, address: Address, stream: Stream | None, reason: str) -> None:
        if reason == "end":
            self._ports.discard(address)
        elif (
            stream
            and stream.latest_claim
            and not stream.is_announced
            and isinstance(stream.packets, Receiver)
        ):
            sources = self._ports.get(address) or {}
            sources[stream.packets.ssrc] = _Former(stream.latest_claim, stream.packets.next_sequence)
            self._ports.add(address, dict(list(sources.items())[-_MOST_SOURCES:]))

    def claim_for(self, address: Address, packet: Packet, predecessor: Stream | None) -> Claim | None:
        """For a source that begins a stream, perhaps in place of a `predecessor` that was still open."""
        former = (self._ports.get(address) or {}).get(packet.ssrc)
        claim = former.claim if former else None
        if predecessor and (predecessor.is_paused or predecessor.soundless_s < _HANDOVER_S):
            claim = predecessor.latest_claim or claim
        # Some senders give every call one SSRC, so only the numbering shows that a source goes on.
        if (
            former
            and (packet.sequence - former.next_sequence) % 0x10000 <= MAX_DROPOUT
            and claim
            and vars(claim) == vars(former.claim)
        ):
            return former.claim
        return claim and carried(claim)
