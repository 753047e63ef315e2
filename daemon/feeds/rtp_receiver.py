"""One RTP source's packets (RFC 3550): put in order, with what never came accounted for."""

import itertools
import logging
import struct
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...config.errors import SpeakerdError
from ...dsp.audio.pcm import AudioFormat
from ...models.streaming.inbox import Break, Gap
from ..stream import Stream
from ..streams import Streams
from .rtp_codecs import Codec, Decoder

log = logging.getLogger(__name__)

REORDERING = 6  # packets that may overtake a late one

_HEADER = struct.Struct("!BBHII")
# From RFC 3550 A.1. Two packets in a row beyond these mean that the sender has started again.
MAX_DROPOUT, _MAX_MISORDER, _MIN_SEQUENTIAL = 3000, 100, 2
_LONGEST_GAP = 1 << 30  # in timestamp units; a larger step is a step back

_CD_RATE = 44100
_STEREO_L16 = 10
_PROBATION_S, _PROBATION_BYTES = 1.0, 400_000  # of L16, to tell its rate by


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


def tell_l16(packets: Sequence[Packet], elapsed_s: float) -> tuple[int, int]:
    """The rate and channels of payload type 10 or 11: 8 kHz from Asterisk, and 44.1 kHz by RFC 3551."""
    steps = [
        ((later.timestamp - packet.timestamp) % (1 << 32), len(packet.payload))
        for packet, later in itertools.pairwise(packets)
        if later.sequence - packet.sequence == 1
    ]
    if packets[0].payload_type == _STEREO_L16 and any(size == 4 * step > 0 for step, size in steps):
        return _CD_RATE, 2
    pace = sum(len(each.payload) for each in packets[1:]) / 2 / max(elapsed_s, 1e-6) / _CD_RATE
    # A recording may be sent faster than real time, but a PBX's packets still hold a multiple of 10 ms.
    if all(size % 160 == 0 for _, size in steps):
        return (_CD_RATE if elapsed_s >= _PROBATION_S and abs(pace - 1) < 0.08 else 8000), 1
    return (_CD_RATE if pace > 0.5 else 8000), 1


class Receiver:
    def __init__(
        self,
        stream: Stream,
        streams: Streams,
        first: Packet,
        codecs: Mapping[int, Codec],
        unsure_types: set[int],
    ) -> None:
        self.ssrc, self.former_ssrc, self.lost_s = first.ssrc, -1, 0.0
        self._stream, self._streams, self._codecs = stream, streams, codecs
        self._decoders: dict[int, Decoder] = {}
        self._next, self._missing = first.sequence, 0
        self._early: dict[int, Packet] = {}
        self._strays: list[Packet] = []
        self._due: int | None = None  # the timestamp that follows on from the last audio
        self._packet_s, self._packet_ticks = 0.0, 1  # of the longest packet so far
        self._unsure_types, self._stereo_type = unsure_types, -1
        self._on_probation: list[Packet] = []
        self._probation_from = self._probation_to = 0.0

    @property
    def next_sequence(self) -> int:
        return self._next

    def add(self, packet: Packet) -> None:
        if self._on_probation or packet.payload_type in self._unsure_types:
            return self._put_on_probation(packet)
        ahead = (packet.sequence - self._next + 0x8000) % 0x10000 - 0x8000
        if 0 <= ahead <= MAX_DROPOUT:
            if self._strays:
                self._drop_strays()
            if ahead or self._early:
                self._early[packet.sequence] = packet
                self._release(REORDERING)
            else:
                self._play(packet)
        elif not self._is_repeat(packet, ahead) and (run := self.run_of(packet, _MIN_SEQUENTIAL)):
            self._resynchronise(run)
        return None

    def _is_repeat(self, packet: Packet, ahead: int) -> bool:
        """Or too late, and counted as lost already."""
        if not -_MAX_MISORDER <= ahead < 0:
            return False
        if self._due is None or packet.payload_type not in self._codecs:
            return True
        return 0 < (self._due - packet.timestamp) % (1 << 32) <= MAX_DROPOUT * self._packet_ticks

    def run_of(self, stray: Packet, length: int) -> list[Packet]:
        """Hold a packet that does not fit. Gives them all once `length` have come that belong together."""
        last = self._strays[-1] if self._strays else stray
        if (
            last.ssrc != stray.ssrc
            or (stray.sequence - last.sequence + REORDERING) % 0x10000 > 2 * REORDERING
        ):
            self._drop_strays()
        if stray not in self._strays:
            self._strays.append(stray)
        if len(self._strays) < length:
            return []
        run, self._strays = self._strays, []
        return sorted(run, key=lambda each: (each.sequence - stray.sequence + 0x8000) % 0x10000)

    def _drop_strays(self) -> None:
        for stray in self._strays:
            if codec := self._codecs.get(stray.payload_type):
                self._lose(
                    self._packet_s if codec.decoder else len(stray.payload) / codec.source.bytes_per_second
                )
        self._strays = []

    def _resynchronise(self, run: Sequence[Packet]) -> None:
        self._release(0)
        skipped = (run[0].sequence - self._next) % 0x10000
        # It was a long outage, and no new start, if the timestamps went on as far as the numbers did.
        gap_packets = (self._gap(run[0]) or 0) / self._packet_ticks
        if skipped / 2 < gap_packets < 2 * skipped and skipped < 0x8000:
            self._missing += skipped
        elif gap_packets > MAX_DROPOUT:  # the timestamps have started again too
            self._due = None
        self._next = run[0].sequence
        for packet in run:
            self.add(packet)

    def _put_on_probation(self, packet: Packet) -> None:
        self._probation_to = time.monotonic()
        if not self._on_probation:
            self._probation_from = self._probation_to
        self._on_probation.append(packet)
        size = sum(len(each.payload) + 100 for each in self._on_probation)
        if self._probation_to - self._probation_from >= _PROBATION_S or size > _PROBATION_BYTES:
            self._end_probation()

    def _end_probation(self) -> None:
        held, self._on_probation = self._on_probation, []
        kind = held[0].payload_type
        alike = [each for each in held if each.payload_type == kind]
        rate, channels = tell_l16(alike, self._probation_to - self._probation_from)
        if rate == _CD_RATE:
            log.info("RTP payload type %d is heard as 44.1 kHz; rtp_payload_types can say otherwise", kind)
        self._codecs = {**self._codecs, kind: Codec(AudioFormat("s16be", rate), rate)}
        self._unsure_types = self._unsure_types - {kind}
        self._stereo_type = kind if channels == 2 else self._stereo_type
        for packet in held:
            self.add(packet)

    def flush(self) -> None:
        """Give up waiting for more."""
        while self._on_probation:
            self._end_probation()
        self._drop_strays()
        self._release(0)
        self._lose(self._missing * self._packet_s)
        self._missing = 0

    def _release(self, held: int) -> None:
        while self._next in self._early or len(self._early) > held:
            first = min(self._early, key=lambda sequence: (sequence - self._next) % 0x10000)
            self._missing += (first - self._next) % 0x10000
            self._play(self._early.pop(first))

    def _gap(self, packet: Packet) -> int | None:
        """In ticks of the timestamps since the last audio, or None if the timestamps cannot tell."""
        if self._due is None or (gap := (packet.timestamp - self._due) % (1 << 32)) >= _LONGEST_GAP:
            return None
        return gap

    def _lose(self, seconds: float) -> None:
        if seconds:
            self.lost_s += seconds
            self._stream.miss(seconds, "audio_lost")

    def _play(self, packet: Packet) -> None:
        stream, self._next = self._stream, (packet.sequence + 1) % 0x10000
        if (codec := self._codecs.get(packet.payload_type)) and (
            data := self._decode(packet, codec) if codec.decoder else packet.payload
        ):
            source, channels = codec.source, 1 + (packet.payload_type == self._stereo_type)
            samples = len(data) // (source.sample_bytes * channels)
            ticks = samples * codec.clock_rate // source.rate
            if packet.timestamp != self._due or self._missing:
                self._cross_gap(self._gap(packet), codec.clock_rate)
            self._due = (packet.timestamp + ticks) % (1 << 32)
            if ticks > self._packet_ticks:
                self._packet_s, self._packet_ticks = samples / source.rate, ticks
            data = data[: samples * source.sample_bytes * channels]
            if channels == 1:
                stream.write(source, data)
            else:
                self._write_stereo(source, data)
        if stream.held_claim:
            stream.put_claim(stream.held_claim)
            stream.held_claim = None

    def _decode(self, packet: Packet, codec: Codec) -> bytes:
        if packet.payload_type not in self._decoders:
            assert codec.decoder
            self._decoders[packet.payload_type] = Decoder(codec.decoder, codec.source)
        try:
            return self._decoders[packet.payload_type].decode(packet.payload)
        except SpeakerdError as error:
            self._streams.refuse(self._stream.session.address, str(error), audio_bytes=len(packet.payload))
            return b""

    def _cross_gap(self, samples: int | None, rate: int) -> None:
        missing_s, self._missing = self._missing * self._packet_s, 0
        # The missing packets may have been DTMF, and the gap may be partly silence.
        self._lose(missing_s if samples is None else min(missing_s, samples / rate))
        if samples:
            if samples >= self._streams.settings.turn_silence_s * rate:
                self._stream.put(Break())
            self._stream.put(Gap(samples / rate))

    def _write_stereo(self, source: AudioFormat, data: bytes) -> None:
        try:
            self._stream.write_channels(source.decode(data).reshape(-1, 2).T, source.rate)
        except SpeakerdError as error:
            self._streams.refuse(self._stream.session.address, str(error), audio_bytes=len(data))
