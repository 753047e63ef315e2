"""One live stream as its feed sees it. All that it is given waits in its session's inbox for the tick."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, Protocol

import numpy as np

from ..config.messages import Claim
from ..dsp.audio.channels import ChannelChooser
from ..dsp.audio.pcm import AudioFormat
from ..dsp.types import Floats
from ..models.streaming.inbox import Break, End, Event, Inbox
from ..models.streaming.session import Session

LONGEST_HOLD_S = 3600.0  # a call on hold may send nothing at all

_STALE_S = 1.0
_LEVEL_BYTES = 4096
_ORDERLY_ENDS = ("end", "idle", "replaced")  # after any other, the call may be going on unheard

# A connection says when its call is over. The others can only fall silent, and a broker may be lost.
type Transport = Literal["broker", "datagrams", "connection"]


class Packets(Protocol):
    """A stream's RTP state."""

    lost_s: float

    def flush(self) -> None: ...


@dataclass(slots=True, weakref_slot=True, eq=False)
class Stream:
    session: Session
    channels: ChannelChooser
    wake: Callable[[], None]  # the tick
    transport: Transport = "broker"
    # The last call with this id, if it has not ended yet. Its final accept must not come during this call.
    predecessor: Stream | None = None
    on_finished: Callable[[], None] | None = None
    packets: Packets | None = None
    earlier_lost_s: float = 0.0  # by the sources before the present one
    held_claim: Claim | None = None
    latest_claim: Claim | None = None
    is_announced: bool = False  # by the application, which will also say when the call is over
    is_over: bool = False
    was_heard: bool = True  # since the last tick
    quiet_s: float = 0.0  # since any message
    soundless_s: float = 0.0  # since any audio
    fresh_bytes: int = 0  # of audio since the last tick, in the format `source`
    source: AudioFormat | None = None
    last_audio: bytes = b""  # for the level; dropped once the sender is quiet
    claimed_by: str = "mqtt"  # the interface, for the history
    inbox: Inbox = field(init=False)

    def __post_init__(self) -> None:
        self.inbox = self.session.inbox

    @property
    def is_paused(self) -> bool:
        return self.inbox.is_paused

    @property
    def lost_s(self) -> float | None:
        return round(self.earlier_lost_s + self.packets.lost_s, 3) if self.packets else None

    @property
    def level_db(self) -> float | None:
        """The peak of the latest audio, under full scale. None if none is coming."""
        if not (self.source and self.last_audio) or self.is_paused:
            return None
        size = min(len(self.last_audio), _LEVEL_BYTES) // self.source.sample_bytes * self.source.sample_bytes
        peak = np.abs(self.source.decode(self.last_audio[:size])).max(initial=0)
        return round(20 * math.log10(min(float(peak), 1) + 1e-5), 1)

    def write(self, source: AudioFormat, data: bytes) -> None:
        if not self.was_heard:
            self.stir()
        self.inbox.write(source, data)
        self.fresh_bytes += len(data)
        self.source, self.last_audio = source, data

    def write_channels(self, channels: Floats, rate: int) -> None:
        """[channels, samples], of which one is heard."""
        source = AudioFormat("f32le", rate)
        self.write(source, source.encode(self.channels.choose(channels, rate)))

    def put(self, event: Event) -> None:
        self.inbox.put(event)
        self.stir()

    def miss(self, seconds: float, reason: str) -> None:
        self.inbox.miss(seconds, reason)
        self.stir()

    def stir(self) -> None:
        self.was_heard = True
        self.wake()

    def claim(self, claim: Claim, interface: str) -> None:
        """RTP has no hang-up, so after a silence only the next packet tells whose claim this is."""
        self.claimed_by = interface
        if self.packets and self.quiet_s > _STALE_S and not self.is_announced:
            self.held_claim = claim
        else:
            self.put_claim(claim)

    def put_claim(self, claim: Claim) -> None:
        self.latest_claim = claim
        self.put(claim)

    def pause(self) -> None:
        if self.packets:
            self.packets.flush()
        self.inbox.pause()
        self.stir()

    def resume(self) -> None:
        if self.packets and self.is_paused:
            self.packets.flush()
        self.inbox.resume()
        self.stir()

    def close(self, reason: str) -> None:
        """For Streams, which then takes it off the register."""
        if self.packets:
            self.packets.flush()
        if reason not in _ORDERLY_ENDS or (self.held_claim and reason != "end"):
            self.put(Break(forgets_voice=reason))
        if self.held_claim:
            self.put(self.held_claim)
        self.put(End(reason, self.lost_s))
        self.is_over = True
