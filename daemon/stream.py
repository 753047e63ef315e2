"""One live stream as its feed sees it. What cannot be done at once waits, in order, for the tick."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, Protocol

from ..config.messages import Claim
from ..dsp.audio.channels import ChannelChooser
from ..dsp.audio.pcm import AudioFormat
from ..dsp.types import Floats
from ..models.streaming.session import Session

_STALE_S = 1.0
_ORDERLY_ENDS = ("end", "idle", "replaced")  # after any other, the call may be going on unheard

# A connection says when its call is over. The others can only fall silent, and a broker may be lost.
type Transport = Literal["broker", "datagrams", "connection"]


@dataclass(slots=True)
class Audio:
    source: AudioFormat
    data: bytearray
    is_skipped: bool


@dataclass(frozen=True, slots=True)
class Gap:
    seconds: float


@dataclass(frozen=True, slots=True)
class Unheard:
    """Audio that was sent, or may have been, and will never be heard."""

    seconds: float
    reason: str


@dataclass(frozen=True, slots=True)
class Dropped:
    """A message was refused, and the stream's subscribers are to be told."""

    reason: str


@dataclass(frozen=True, slots=True)
class Break:
    """Ends the turn. With `holds_turn`, silence will not end the next one."""

    holds_turn: bool = False
    forgets_voice: str | None = None  # the reason


@dataclass(frozen=True, slots=True)
class End:
    reason: str


@dataclass(frozen=True, slots=True)
class Start:
    """Waits for the last call with this id, whose final accept must not come during the new one."""

    after: Stream


type Event = Start | Audio | Gap | Unheard | Dropped | Break | Claim | End


class Packets(Protocol):
    """A stream's RTP state."""

    lost_s: float

    def flush(self) -> None: ...


class Tap(Protocol):
    def write(self, source: AudioFormat, data: bytes) -> None: ...

    def close(self) -> None: ...


@dataclass(slots=True, weakref_slot=True, eq=False)
class Stream:
    session: Session
    channels: ChannelChooser
    wake: Callable[[], None]  # the tick
    transport: Transport = "broker"
    events: deque[Event] = field(default_factory=deque)
    on_finished: Callable[[], None] | None = None
    packets: Packets | None = None
    tap: Tap | None = None
    held_claim: Claim | None = None
    is_paused: bool = False
    is_over: bool = False
    has_audio: bool = False
    holds_turn: bool = False
    was_heard: bool = True  # since the last tick
    quiet_s: float = 0.0  # since any message
    soundless_s: float = 0.0  # since any audio
    received_s: float = 0.0
    direct: AudioFormat | None = None  # audio in this format need not queue among the events
    inbox: list[bytes] = field(default_factory=list)  # that audio, kept here to spare the cache

    def write(self, source: AudioFormat, data: bytes) -> None:
        if not self.was_heard:
            self.stir()
        if source == self.direct:
            self.inbox.append(data)
        elif not self.is_over:
            self.has_audio = True
            last = self.events[-1] if self.events else None
            if isinstance(last, Audio) and (last.source, last.is_skipped) == (source, self.is_paused):
                last.data += data
            else:
                self.put(Audio(source, bytearray(data), self.is_paused))
            if self.tap and not self.is_paused:
                self.tap.write(source, data)

    def write_channels(self, channels: Floats, rate: int) -> None:
        """[channels, samples], of which one is heard."""
        source = AudioFormat("f32le", rate)
        self.write(source, source.encode(self.channels.choose(channels, rate)))

    def empty_inbox(self) -> None:
        if self.direct and self.inbox:
            self.session.listener.write(self.direct, b"".join(self.inbox))
            self.inbox.clear()

    def attach(self, tap: Tap) -> None:
        self.empty_inbox()
        self.tap, self.direct = tap, None

    def put(self, event: Event) -> None:
        if not self.is_over:
            self.empty_inbox()
            self.events.append(event)
            self.direct = None
            self.stir()

    def miss(self, seconds: float, reason: str) -> None:
        """Some audio cannot be heard. More than a moment of that withdraws an accept."""
        if not self.is_paused and not self.is_over:
            if self.events and isinstance(last := self.events[-1], Unheard):
                self.events[-1] = Unheard(last.seconds + seconds, last.reason)
            else:
                self.put(Unheard(seconds, reason))

    def stir(self) -> None:
        self.was_heard = True
        self.wake()

    def claim(self, claim: Claim) -> None:
        """RTP has no hang-up, so after a silence only the next packet tells whose claim this is."""
        if self.packets and self.quiet_s > _STALE_S:
            self.held_claim = claim
        else:
            self.put(claim)

    def pause(self) -> None:
        if self.packets:
            self.packets.flush()
        self.is_paused = True
        self.put(Break())

    def resume(self) -> None:
        if self.packets and self.is_paused:
            self.packets.flush()
        self.is_paused = False
        self.stir()

    def close(self, reason: str) -> None:
        """For Streams, which then takes it off the register."""
        if self.packets:
            self.packets.flush()
        if reason not in _ORDERLY_ENDS or (self.held_claim and reason != "end"):
            self.put(Break(forgets_voice=reason))
        if self.held_claim:
            self.put(self.held_claim)
        self.put(End(reason))
        self.is_over = True
        if self.tap:
            self.tap.close()

    @property
    def waiting_bytes(self) -> int:
        source = self.session.listener.input
        queued = sum(len(each.data) if isinstance(each, Audio) else 4096 for each in self.events)
        return queued + (len(source.audio.incoming) if source else 0)
