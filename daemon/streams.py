"""The register of live streams: who is admitted, and who is told no."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable

from ..config.errors import RefusedError, printable
from ..config.messages import Claim, State
from ..config.settings import Settings
from ..dsp.audio.channels import ChannelChooser
from ..models.decisions.outbox import Address, Outbox, Publish
from ..models.streaming.engine import Engine
from ..models.streaming.inbox import Break, Dropped
from ..models.streaming.session import Session
from .load import Load
from .recent import Recent
from .stream import Stream, Transport

log = logging.getLogger(__name__)

STRAGGLER_S = 1.0
OVERLOADED = "overloaded"
_COMPLAINT_S = 10.0
_BARRED_S = 60.0  # a refused call goes on sending, and must not slip in later without its claim
_LEAST_BYTES_PER_SECOND = 1000  # of G.729, and so the most audio that a refused payload may hold


class Streams:
    def __init__(
        self, engine: Engine, settings: Settings, publish: Publish, load: Load | None = None
    ) -> None:
        self.engine, self.settings, self._publish = engine, settings, publish
        self.live: dict[Address, Stream] = {}
        self.unfinished: dict[Stream, None] = {}  # the live ones, and those whose end awaits the tick
        self.ending: dict[Address, Stream] = {}
        self.on_open: list[Callable[[Stream], None]] = []
        # Given the reason. There is no stream if the application ends one that has ended already.
        self.on_end: list[Callable[[Address, Stream | None, str], None]] = []
        self.on_finished: list[Callable[[Stream], None]] = []  # after a stream's last message
        self.stirred = asyncio.Event()  # set when any has work for the tick
        self.load = load or Load()
        self.refusals: Counter[str] = Counter()
        self.lost_s = 0.0
        self.is_closed = False
        self.broker_silence_s: Callable[[], float] = lambda: 0
        self.broker_bytes: Callable[[], int] = lambda: 0
        self._just_ended, self._barred = Recent(STRAGGLER_S), Recent(_BARRED_S)
        self._complaints = Recent(_COMPLAINT_S)

    def get(self, address: Address) -> Stream | None:
        """Opens it if need be. None if it has just ended, or is refused."""
        if stream := self.live.get(address):
            return stream
        return None if self.is_shut(address) else self._open(address)

    def claim(self, address: Address, claim: Claim, interface: str) -> Stream | None:
        """It may come before the audio. None if the stream is refused now, which is published."""
        if address not in self.live and self.is_shut(address):
            raise RefusedError(
                "a claim came for a stream that has just ended or was refused", cause="stream_ended"
            )
        if stream := self.get(address):
            stream.claim(claim, interface)
        return stream

    def is_shut(self, address: Address) -> bool:
        return address in self._barred or address in self._just_ended

    def start(self, address: Address, transport: Transport) -> Stream | None:
        """For feeds that know where a call begins. A claim that came before it is kept; a call is not."""
        if (stream := self.live.get(address)) and (stream.inbox.has_audio or stream.packets):
            self.end(stream, "replaced")
        self._barred.discard(address)
        if stream := self.live.get(address) or self._open(address):
            stream.transport = transport
        return stream

    def _open(self, address: Address) -> Stream | None:
        if self.is_closed:
            return None
        is_at_limit = len(self.unfinished) >= self.settings.max_streams
        if is_at_limit or not self.load.admit():
            self._barred.add(address)
            self.refuse(address, "max_streams" if is_at_limit else OVERLOADED, is_counted=True)
            return None
        session = Session(address, self.engine.scorer, self._publish)
        channels = ChannelChooser(self.settings.rules(address[0]).channel)
        stream = self.live[address] = Stream(session, channels, self.stirred.set)
        self.unfinished[stream] = None
        stream.predecessor = self.ending.get(address)
        if not stream.predecessor:
            session.announce()
        for observe in self.on_open:
            observe(stream)
        stream.stir()
        return stream

    def must_wait(self, stream: Stream) -> bool:
        """Whether its predecessor has yet to finish. Once that has, the stream is announced."""
        if stream.predecessor and stream.predecessor not in self.unfinished:
            stream.predecessor = None
            stream.session.announce()
        return stream.predecessor is not None

    def end(self, stream: Stream, reason: str) -> None:
        if not stream.is_over:
            stream.close(reason)
            self.ending[stream.session.address] = self.live.pop(stream.session.address)
            if reason != "idle":
                self._just_ended.add(stream.session.address)
            for observe in self.on_end:
                observe(stream.session.address, stream, reason)

    def hang_up(self, address: Address) -> None:
        if stream := self.live.get(address):
            self.end(stream, "end")
            return
        for observe in self.on_end:
            observe(address, None, "end")
        if address in self._barred:
            self._barred.discard(address)
            self._just_ended.add(address)

    def lose_broker(self) -> None:
        """What is sent while it is away never comes, be it audio or a `resume`."""
        for stream in self.live.values():
            if stream.transport == "broker" or stream.is_paused:
                stream.put(Break(forgets_voice="broker_lost"))

    def retire(self, stream: Stream) -> None:
        """After its last message."""
        self.lost_s += stream.lost_s or 0
        del self.unfinished[stream]
        if self.ending.get(stream.session.address) is stream:
            del self.ending[stream.session.address]
        stream.packets = stream.predecessor = None
        if stream.on_finished:
            stream.on_finished()
        for observe in self.on_finished:
            observe(stream)

    def abandon(self, stream: Stream, reason: str) -> None:
        """Stop listening to a stream in the middle."""
        if not stream.is_over:
            self._barred.add(stream.session.address)
        self.end(stream, reason)
        self.refusals[reason] += 1
        name = printable("/".join(stream.session.address))
        log.warning("gave up on %s: %s", name, reason, exc_info=stream.session.fault)
        try:
            stream.session.abandon(reason, stream.lost_s)
        except Exception:  # whatever broke this stream must not stop the tick
            log.exception("could not publish the end of %s", name)
        self.retire(stream)

    def refuse(
        self, address: Address | None, reason: str, *, audio_bytes: int = 0, is_counted: bool = False
    ) -> None:
        """Say why a message was dropped, but not 50 times a second. An open stream carries on."""
        stream = self.live.get(address) if address else None
        if stream and audio_bytes:
            stream.miss(audio_bytes / _LEAST_BYTES_PER_SECOND, "audio_refused")
        complaint = (stream.session.outbox.session if stream else address, reason)
        self.refusals[reason if is_counted else "bad_message"] += 1
        if is_counted or complaint not in self._complaints:
            self._complaints.add(complaint)
            log.warning("%s", printable(f"refused {'/'.join(address) if address else 'a message'}: {reason}"))
            if stream:
                stream.put(Dropped(reason))
            elif address:
                outbox = Outbox(address, self.engine.scorer.model.id, self._publish)
                outbox.send(State, state="refused", reason=reason)
