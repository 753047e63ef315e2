"""The one way into a stream: a queue of audio and of what happens between the audio, in order."""

from collections import deque
from dataclasses import dataclass

from ...config.messages import Claim
from ...dsp.audio.pcm import AudioFormat

_EVENT_BYTES = 4096  # what any other event counts for, so that a flood of them meets the limit on audio


@dataclass(slots=True)
class Audio:
    source: AudioFormat
    data: bytearray
    is_skipped: bool  # it came during a pause, and only its duration counts


@dataclass(frozen=True, slots=True)
class Gap:
    """Time in which the sender had nothing to send, as its timestamps show."""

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
    """Ends the turn: whatever comes next does not follow on."""

    holds_turn: bool | None = None  # whether later turns outlast silences; None leaves that as it is
    forgets_voice: str | None = None  # the reason, if the voice is to be forgotten too


@dataclass(frozen=True, slots=True)
class End:
    reason: str
    lost_s: float | None = None


type Event = Audio | Gap | Unheard | Dropped | Break | Claim | End


class Inbox:
    """Putting something in does no work. The engine does that later, for many streams at once."""

    __slots__ = ("_audio", "events", "has_audio", "is_closed", "is_paused", "is_ripe", "wanted_bytes")

    def __init__(self) -> None:
        self.events: deque[Event] = deque()
        self.has_audio = self.is_paused = self.is_closed = False
        # Less audio than this can change nothing, so the engine need not come until the inbox `is_ripe`.
        self.wanted_bytes, self.is_ripe = 0, False
        self._audio: Audio | None = None  # the last event, while more may be added to it

    def write(self, source: AudioFormat, data: bytes) -> None:
        audio = self._audio
        if audio and (audio.source is source or audio.source == source):
            audio.data += data
        elif self.is_closed:
            return
        else:
            self.is_ripe = self.is_ripe or bool(self.events)
            self.events.append(audio := Audio(source, bytearray(data), self.is_paused))
            self._audio, self.has_audio = audio, True
        if len(audio.data) >= self.wanted_bytes:
            self.is_ripe = True

    def take(self) -> Event:
        if (event := self.events.popleft()) is self._audio:
            self._audio = None
        return event

    def put(self, event: Event) -> None:
        if not self.is_closed:
            self.events.append(event)
            self._audio, self.is_ripe, self.is_closed = None, True, isinstance(event, End)

    def miss(self, seconds: float, reason: str) -> None:
        """Some audio cannot be heard. More than a moment of that withdraws an accept."""
        if self.is_paused:
            return
        if self.events and isinstance(last := self.events[-1], Unheard):
            self.events[-1] = Unheard(last.seconds + seconds, last.reason)
        else:
            self.put(Unheard(seconds, reason))

    def pause(self) -> None:
        self.is_paused = True
        self.put(Break(holds_turn=False))

    def resume(self) -> None:
        self._audio, self.is_paused = None, False

    def discard(self) -> None:
        """Drop what waits, and take no more."""
        self.events.clear()
        self._audio, self.is_ripe, self.is_closed = None, False, True

    @property
    def waiting_bytes(self) -> int:
        return sum(len(each.data) if isinstance(each, Audio) else _EVENT_BYTES for each in self.events)
