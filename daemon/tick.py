"""The tick: everything that waits in the streams goes through the engine, in batches and in fair shares."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Sequence
from itertools import batched
from statistics import median

from ..models.decisions.presence import LONGEST_PIECE_S
from ..models.parallel import CORES
from ..models.streaming.inbox import Break
from ..models.streaming.session import Session
from .notify import Notifier
from .stream import LONGEST_HOLD_S, Stream
from .streams import Streams

log = logging.getLogger(__name__)

MAX_WAITING_BYTES = 16 << 20  # of one stream
MAX_ALL_WAITING_BYTES = 256 << 20

# These were set by the load benchmarks.
_FAIR_BLOCKS = 10  # of each stream, whatever else waits
_BACKLOG_BLOCKS, _BACKLOG_S = 100, 0.015  # then faster senders share this much time
_MOST_FAST_SENDERS = 64  # if more are behind, it is the core that is slow
_SHIFT_STREAMS = 160  # the most in one batch
_LONGEST_WORK_S = 0.08  # then the feeds get their turn
_DRAINED_BYTES = 1 << 20  # a turn of the event loop that reads less has caught up with the broker
_LONGEST_READING_S = 0.25  # so that a flood cannot keep the tick from running
_QUIET_TICK_S = 0.1
_MOST_QUIET_S = 0.3  # counted for one tick: a stall of ours must not pass for the senders' silence
_PARTING_S = 0.5


class Ticker:
    def __init__(self, streams: Streams) -> None:
        self._streams, self._engine, self._settings = streams, streams.engine, streams.settings
        self._backlog: list[Stream] = []
        self._waiting_since: dict[Stream, float] = {}  # those that the last tick did not come to
        self._lag_s = 0.0
        self.ticked_at = time.monotonic()

    @property
    def is_behind(self) -> bool:
        return bool(self._backlog)

    @property
    def _network_s(self) -> float:
        embedder = self._engine.scorer.model.embedder
        return embedder.busy_s if embedder else 0

    def _review_wait_s(self) -> float:
        embedder = self._engine.scorer.model.embedder
        return embedder.wait_s if embedder else 0

    async def _let_feeds_catch_up(self) -> None:
        """One turn of the loop reads only so much. Audio can wait in an inbox, but a broker would drop it."""
        deadline = time.monotonic() + _LONGEST_READING_S
        while time.monotonic() < deadline:
            before = self._streams.broker_bytes()
            await asyncio.sleep(0.001)
            if self._streams.broker_bytes() - before < _DRAINED_BYTES:
                break

    async def run(self, notifier: Notifier) -> None:
        streams, load = self._streams, self._streams.load
        cpu_s, counted_s, ended = time.thread_time(), self._network_s, time.monotonic()
        while True:
            if not (self._backlog or streams.stirred.is_set()):
                is_idle = not streams.unfinished
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(notifier.watchdog_interval_s if is_idle else _QUIET_TICK_S):
                        await streams.stirred.wait()
                if is_idle:
                    load.record(time.monotonic() - ended, 0)
                    self.ticked_at = ended = time.monotonic()
            await self._let_feeds_catch_up()
            if not self._backlog:
                await asyncio.sleep(self.ticked_at + load.tick_s - time.monotonic())
            began = time.monotonic()
            elapsed_s, self.ticked_at = began - self.ticked_at, began
            streams.stirred.clear()
            feeds_s = time.thread_time() - cpu_s
            self.tick(min(elapsed_s, _MOST_QUIET_S))
            # Our own work counts by the clock, since other programs may be taking the core from us.
            before, ended = ended, time.monotonic()
            busy_s, network_s, counted_s = (
                feeds_s + ended - began,
                self._network_s - counted_s,
                self._network_s,
            )
            # The neural model's workers use every core, and the tick only one.
            busy_s = max(busy_s, min((time.thread_time() - cpu_s + network_s) / CORES, ended - before))
            load.record(ended - before, busy_s, lag_s=self._lag_s, waited_s=self._review_wait_s())
            cpu_s = time.thread_time()
            notifier.feed_watchdog()

    def tick(self, elapsed_s: float) -> None:
        streams, active = self._streams, self._survey(elapsed_s)
        self._work([each for each in active if not (each.predecessor and streams.must_wait(each))])
        waiting, self._backlog = [], []
        for stream in active:
            session = stream.session
            if session.fault:
                streams.abandon(stream, "fault")
            elif session.is_finished:
                streams.retire(stream)
            elif session.has_work:
                waiting.append(stream)
                if not session.review:
                    self._backlog.append(stream)
        if waiting:
            streams.stirred.set()
        self._enforce_limits(waiting)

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
        active, turn_silence_s = [], self._settings.turn_silence_s
        for stream in self._streams.unfinished:
            session = stream.session
            if stream.fresh_bytes and (source := stream.source):
                # A sender of long pieces is not quiet between them. But a burst of RTP is late and not
                # early, and must not make its port look busy for longer.
                piece_s = 0 if stream.packets else stream.fresh_bytes / source.bytes_per_second
                stream.soundless_s, stream.fresh_bytes = -min(piece_s, LONGEST_PIECE_S), 0
            else:
                stream.soundless_s += elapsed_s
            stream.quiet_s = min(stream.soundless_s, 0 if stream.was_heard else stream.quiet_s + elapsed_s)
            if stream.soundless_s >= turn_silence_s and not (session.has_work or session.fault):
                self._close_quiet(stream, elapsed_s)
            stream.was_heard = False
            if session.has_work or session.fault or stream.predecessor:
                active.append(stream)
        return active

    def _is_idle(self, stream: Stream) -> bool:
        if stream.transport == "connection":
            return False
        # Until the broker has been heard again, the silence may be its own and not the sender's.
        if stream.transport == "broker" and self._streams.broker_silence_s() >= stream.quiet_s:
            return False
        return stream.quiet_s >= max(
            self._settings.stream_idle_s, LONGEST_HOLD_S * (stream.is_paused or stream.is_announced)
        )

    def _close_quiet(self, stream: Stream, elapsed_s: float) -> None:
        session, stream.last_audio = stream.session, b""
        session.count_silence(elapsed_s)
        if session.has_work:
            stream.stir()
        elif self._is_idle(stream):
            self._streams.end(stream, "idle")
        elif not session.holds_turn:
            if stream.packets and stream.quiet_s >= self._settings.turn_silence_s:
                stream.packets.flush()
            if session.has_open_turn and not session.has_work:
                stream.put(Break())

    def _work(self, active: Sequence[Stream]) -> None:
        """Those that have waited longest first, so that a full core delays all alike."""
        began, engine = time.monotonic(), self._engine
        waiting = {each: since for each, since in self._waiting_since.items() if each.session.has_work}
        waiting |= {each: began for each in active if each not in waiting}
        shifts = -(-len(waiting) // _SHIFT_STREAMS)
        for at, shift in enumerate(
            batched(list(waiting), -(-len(waiting) // (shifts or 1)) or 1, strict=False)
        ):
            if at and time.monotonic() > began + _LONGEST_WORK_S:
                break
            engine.step([each.session for each in shift], _FAIR_BLOCKS, patient=True)
            for each in shift:
                del waiting[each]
        behind = [stream.session for stream in active if stream.session.is_behind]
        self._waiting_since, self._lag_s = waiting, time.monotonic() - next(iter(waiting.values()), began)
        if len(behind) > _MOST_FAST_SENDERS:
            self._lag_s = max(self._lag_s, median(each.backlog_s for each in behind))
        elif not waiting:
            self._catch_up(behind)

    def _catch_up(self, behind: list[Session]) -> None:
        """Senders that are faster than real time, those with the least waiting first."""
        deadline = time.monotonic() + _BACKLOG_S
        while behind and time.monotonic() < deadline:
            behind.sort(key=lambda session: session.backlog_s)
            self._engine.step(served := behind[:4], _BACKLOG_BLOCKS)
            behind[:4] = [session for session in served if session.is_behind]

    def _enforce_limits(self, with_work: Sequence[Stream]) -> None:
        streams, waiting = self._streams, {each: each.session.waiting_bytes for each in with_work}
        total = sum(waiting.values())
        for stream in sorted(waiting, key=waiting.__getitem__, reverse=True):
            if waiting[stream] <= MAX_WAITING_BYTES and total <= MAX_ALL_WAITING_BYTES:
                break
            total -= waiting[stream]
            streams.abandon(stream, "too_much_audio")
