"""The tick: everything that waits in the streams goes through the engine, in batches and in fair shares."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Iterator, Sequence

from ..config.messages import Claim, State
from ..dsp.types import BLOCK_FRAMES, FRAMES_PER_SECOND
from ..models.streaming.session import Session
from .notify import Notifier
from .stream import Audio, Break, Dropped, End, Event, Gap, Start, Stream, Unheard
from .streams import OVERLOADED, Streams

log = logging.getLogger(__name__)

MAX_WAITING_BYTES = 16 << 20  # of one stream
MAX_ALL_WAITING_BYTES = 256 << 20

_FAIR_BLOCKS = 10  # of each stream, whatever else waits
_BACKLOG_BLOCKS, _BACKLOG_S = 100, 0.015  # then faster senders share this much time
_SHIFT_STREAMS, _SHIFT_SHARE = 512, 0.6  # the most in one batch, and that as a share of the capacity
_LONGEST_WORK_S = 0.08  # then the newest streams are put off, so that the others keep their latency
_QUIET_TICK_S = 0.1
_EVENT_ROUNDS = 8
_MOST_QUIET_S = 0.3  # counted for one tick: a stall of ours must not pass for the senders' silence
_PAUSED_IDLE_S = 3600.0  # a call on hold may send nothing at all
_LONGEST_PIECE_S = 10.0
_HELD_TURN_GAP_S = 60.0  # well within a voice's lifetime, so that no turn outlasts it
_PARTING_S = 0.5


class Ticker:
    def __init__(self, streams: Streams) -> None:
        self._streams, self._engine, self._settings = streams, streams.engine, streams.settings
        self._backlog: list[Stream] = []
        self._put_off: set[Stream] = set()
        self.ticked_at = time.monotonic()

    @property
    def is_behind(self) -> bool:
        return bool(self._backlog)

    async def run(self, notifier: Notifier) -> None:
        streams, load = self._streams, self._streams.load
        cpu_s, blocks, ended = time.thread_time(), self._engine.blocks_heard, time.monotonic()
        while True:
            if not (self._backlog or streams.stirred.is_set()):
                is_idle = not streams.unfinished
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(notifier.watchdog_interval_s if is_idle else _QUIET_TICK_S):
                        await streams.stirred.wait()
                if is_idle:
                    load.record(time.monotonic() - ended, 0, 0)
                    self.ticked_at = ended = time.monotonic()
            # Never straight away, so that the feeds get their turn under any load.
            wait_s = 0 if self._backlog else self.ticked_at + load.tick_s - time.monotonic()
            await asyncio.sleep(max(wait_s, 0.001))
            began = time.monotonic()
            elapsed_s, self.ticked_at = began - self.ticked_at, began
            streams.stirred.clear()
            feeds_s = time.thread_time() - cpu_s
            self.tick(min(elapsed_s, _MOST_QUIET_S))
            # Our own work counts by the clock, since other programs may be taking the core from us.
            heard_s = (self._engine.blocks_heard - blocks) * BLOCK_FRAMES / FRAMES_PER_SECOND
            before, ended = ended, time.monotonic()
            load.record(ended - before, feeds_s + ended - began, heard_s, is_done=not self._put_off)
            cpu_s, blocks = time.thread_time(), self._engine.blocks_heard
            notifier.feed_watchdog()

    def tick(self, elapsed_s: float) -> None:
        active = self._survey(elapsed_s)
        try:
            self._work(active)
        except Exception:
            # The feeds must live on: a Wyoming transcript, for one, passes through this process.
            log.exception("recognition failed")
            for stream in active:
                if stream in self._streams.unfinished:
                    self._streams.abandon(stream, "fault")
        self._backlog = [
            each for each in active if each.events or each.session.listener.is_behind or each in self._put_off
        ]
        self._enforce_limits()

    def shut_down(self) -> None:
        self._streams.is_closed = True
        for stream in list(self._streams.live.values()):
            self._streams.end(stream, "shutdown")
        deadline = time.monotonic() + _PARTING_S
        while self._streams.unfinished and time.monotonic() < deadline:
            self.tick(0)
        for stream in list(self._streams.unfinished):
            self._streams.abandon(stream, "shutdown")

    def _survey(self, elapsed_s: float) -> list[Stream]:
        """Keep each sender's time, and give the streams that have work."""
        active, sending = [], 0
        for stream in self._streams.unfinished:
            listener = stream.session.listener
            stream.empty_inbox()
            # A sender of long pieces is not quiet between them.
            piece_s = min(listener.received_s - stream.received_s, _LONGEST_PIECE_S)
            stream.received_s = listener.received_s
            stream.soundless_s = -piece_s if piece_s else stream.soundless_s + elapsed_s
            stream.quiet_s = min(stream.soundless_s, 0 if stream.was_heard else stream.quiet_s + elapsed_s)
            is_busy = stream.events or listener.is_behind or stream in self._put_off
            if stream.soundless_s >= self._settings.turn_silence_s and not is_busy:
                self._close_quiet(stream, elapsed_s)
            if stream.was_heard or is_busy:
                stream.was_heard = False
                active.append(stream)
            sending += stream.quiet_s < 0.5 and not stream.is_paused
        self._streams.load.sending = sending
        return active

    def _is_idle(self, stream: Stream) -> bool:
        if stream.transport == "connection":
            return False
        # Until the broker has been heard again, the silence may be its own and not the sender's.
        if stream.transport == "broker" and self._streams.broker_silence_s() >= stream.quiet_s:
            return False
        return stream.quiet_s >= max(self._settings.stream_idle_s, _PAUSED_IDLE_S * stream.is_paused)

    def _close_quiet(self, stream: Stream, elapsed_s: float) -> None:
        if stream.session.wait(elapsed_s):
            stream.put(Break(stream.holds_turn, forgets_voice="voice_expired"))
        elif self._is_idle(stream):
            self._streams.end(stream, "idle")
        elif not stream.holds_turn:
            if stream.packets and stream.quiet_s >= self._settings.turn_silence_s:
                stream.packets.flush()
            if stream.session.listener.input and not stream.events:
                stream.put(Break())

    def _shifts(self, active: Sequence[Stream]) -> Iterator[list[Stream]]:
        """The oldest first, but fast senders last. A late stream has more audio, and counts for more."""
        most = min(_SHIFT_STREAMS, self._streams.load.capacity * _SHIFT_SHARE)
        shift, size = list[Stream](), 0
        for stream in sorted(active, key=lambda each: each.session.listener.is_behind):
            shift.append(stream)
            size += _FAIR_BLOCKS if stream.session.listener.is_behind or stream in self._put_off else 1
            if size >= most:
                yield shift
                shift, size = [], 0
        yield shift

    def _work(self, active: Sequence[Stream]) -> None:
        deadline, put_off = time.monotonic() + _LONGEST_WORK_S, set[Stream]()
        for at, shift in enumerate(self._shifts(active)):
            if at and time.monotonic() > deadline:
                put_off.update(shift)
            else:
                self._serve(shift)
        self._put_off = put_off
        self._catch_up(active)

    def _serve(self, streams: Sequence[Stream]) -> None:
        self._engine.step([each.session for each in streams if not each.events], _FAIR_BLOCKS, patient=True)
        self._engine.step([each.session for each in streams if each.events], _FAIR_BLOCKS)
        self._take_events(streams)

    def _catch_up(self, active: Sequence[Stream]) -> None:
        behind = [stream.session for stream in active if stream.session.listener.is_behind]
        deadline = time.monotonic() + _BACKLOG_S
        while behind and time.monotonic() < deadline:
            behind.sort(
                key=lambda session: (
                    session.listener.received_s * FRAMES_PER_SECOND - session.listener.position
                )
            )
            behind[:4] = self._engine.step(behind[:4], _BACKLOG_BLOCKS)

    def _take_events(self, streams: Sequence[Stream]) -> None:
        """One from each stream at a time, once the audio before it has been heard."""
        for _ in range(_EVENT_ROUNDS):
            streams = [each for each in streams if each.events and not each.session.listener.is_behind]
            if not streams:
                break
            written: list[Session] = []
            claims, breaks, ends = [], [], []
            for stream in streams:
                match event := self._next_event(stream):
                    case Start() if event.after in self._streams.unfinished:
                        stream.events.appendleft(event)
                    case Start():
                        self._streams.announce(stream)
                    case Audio():
                        self._write(stream, event)
                        written.append(stream.session)
                    case Gap():
                        stream.session.bridge(event.seconds)
                        written.append(stream.session)
                    case Unheard() if stream.session.miss(event.seconds):
                        breaks.append((stream, Break(stream.holds_turn, forgets_voice=event.reason)))
                    case Dropped():
                        stream.session.outbox.send(State, state="dropped", reason=event.reason)
                    case Claim():
                        claims.append((stream.session, event))
                    case Break():
                        breaks.append((stream, event))
                    case End():
                        ends.append((stream, event))
            self._engine.step(written, _FAIR_BLOCKS)
            self._engine.claim(claims)
            self._engine.interrupt([stream.session for stream, _ in breaks])
            for stream, each in breaks:
                self._after_break(stream, each)
            self._engine.finish([stream.session for stream, _ in ends])
            for stream, end in ends:
                self._streams.retire(stream, end.reason)

    @staticmethod
    def _next_event(stream: Stream) -> Event:
        listener, event = stream.session.listener, stream.events[0]
        if isinstance(event, Audio) and listener.input and listener.source != event.source:
            return Break(stream.holds_turn)
        return stream.events.popleft()

    @staticmethod
    def _write(stream: Stream, audio: Audio) -> None:
        if audio.is_skipped:
            stream.session.listener.skip(audio.source, len(audio.data))
        else:
            stream.session.listener.write(audio.source, audio.data)
            if not (stream.events or stream.tap or stream.is_paused):
                stream.direct = audio.source

    def _after_break(self, stream: Stream, event: Break) -> None:
        stream.holds_turn = event.holds_turn
        gap_s = _HELD_TURN_GAP_S if event.holds_turn else self._settings.turn_silence_s
        stream.session.listener.cutter.turn_gap_frames = round(gap_s * FRAMES_PER_SECOND)
        if event.forgets_voice:
            stream.session.forget_voice(event.forgets_voice)

    def _enforce_limits(self) -> None:
        streams = self._streams
        waiting = {each: each.waiting_bytes for each in self._backlog if each in streams.unfinished}
        total = sum(waiting.values())
        for stream in sorted(waiting, key=waiting.__getitem__, reverse=True):
            if waiting[stream] <= MAX_WAITING_BYTES and total <= MAX_ALL_WAITING_BYTES:
                break
            total -= waiting[stream]
            streams.abandon(stream, "too_much_audio")
        if excess := streams.load.excess():
            for stream in list(streams.live.values())[-excess:]:
                streams.abandon(stream, OVERLOADED)
