"""The live streams. Feeds report what arrives; the tick does the work."""

import asyncio
import logging
import time
from dataclasses import dataclass

from ..config.errors import printable
from ..config.messages import Claim, State
from ..config.settings import Settings
from ..dsp.pcm import AudioFormat
from ..models.engine import Engine
from ..models.outbox import Address, Outbox, Publish
from ..models.session import Session

log = logging.getLogger(__name__)

STRAGGLER_S = 1.0
_COMPLAINT_S = 10.0
_PAUSED_IDLE_S = 3600.0  # a call on hold may send nothing at all
_LONGEST_PIECE_S = 10.0


class _Recent:
    """A set that forgets."""

    def __init__(self, lifetime_s: float) -> None:
        self._lifetime_s = lifetime_s
        self._expiry: dict[object, float] = {}

    def add(self, key: object) -> None:
        now = time.monotonic()
        while self._expiry and self._expiry[oldest := next(iter(self._expiry))] < now:
            del self._expiry[oldest]
        self._expiry.pop(key, None)
        self._expiry[key] = now + self._lifetime_s

    def __contains__(self, key: object) -> bool:
        return self._expiry.get(key, 0) > time.monotonic()


@dataclass(slots=True)
class _Live:
    session: Session
    is_paused: bool = False
    was_heard: bool = True  # since the last tick
    quiet_s: float = 0.0
    received_s: float = 0.0


class Streams:
    def __init__(self, engine: Engine, settings: Settings, publish: Publish) -> None:
        self.busy = asyncio.Event()  # set while there is anything to tick for
        self._engine, self._settings, self._publish = engine, settings, publish
        self._live: dict[Address, _Live] = {}
        self._ending: list[tuple[Session, str]] = []
        self._just_ended, self._complaints = _Recent(STRAGGLER_S), _Recent(_COMPLAINT_S)

    def _open(self, address: Address) -> _Live | None:
        if live := self._live.get(address):
            live.was_heard = True
            return live
        if address in self._just_ended:
            return None
        if len(self._live) >= self._settings.max_streams:
            self.refuse(address, f"already serving max_streams ({self._settings.max_streams})")
            return None
        live = self._live[address] = _Live(
            Session(address, self._engine.scorer, self._settings, self._publish)
        )
        live.session.outbox.send(State, state="started", reason=None)
        self.busy.set()
        return live

    def audio(self, address: Address, source: AudioFormat, data: bytes) -> None:
        if live := self._open(address):
            listener = live.session.listener
            if live.is_paused:
                listener.skip(source, len(data))
                return
            if listener.source is not source and listener.input and listener.source != source:
                self._engine.interrupt([live.session])
            listener.write(source, data)

    def claim(self, address: Address, claim: Claim) -> None:
        if live := self._open(address):
            self._engine.claim(live.session, claim)
        elif address in self._just_ended:
            self.refuse(address, "a claim came just after the stream's end")

    def pause(self, address: Address) -> None:
        if live := self._open(address):
            live.is_paused = True
            self._engine.interrupt([live.session])

    def resume(self, address: Address) -> None:
        if live := self._live.get(address):
            live.is_paused, live.was_heard = False, True

    def end(self, address: Address, reason: str) -> None:
        if live := self._live.pop(address, None):
            self._ending.append((live.session, reason))
            if reason != "idle":
                self._just_ended.add(address)

    def refuse(self, address: Address | None, reason: str) -> None:
        """Say why a message was dropped, but not 50 times a second. An open stream carries on."""
        if (address, reason) not in self._complaints:
            self._complaints.add((address, reason))
            log.warning(
                "%s", printable(f"dropped a message{' of ' + '/'.join(address) if address else ''}: {reason}")
            )
            if address and address not in self._live:
                Outbox(address, self._engine.scorer.model.id, self._publish).send(
                    State, state="refused", reason=reason
                )

    def tick(self, elapsed_s: float) -> None:
        heard, gone_quiet, idle = [], [], []
        for address, live in self._live.items():
            listener = live.session.listener
            if live.was_heard:
                # A sender of long pieces is not quiet between them.
                live.quiet_s = -min(listener.received_s - live.received_s, _LONGEST_PIECE_S)
                live.was_heard, live.received_s = False, listener.received_s
                heard.append(live.session)
                continue
            live.quiet_s += elapsed_s
            if live.quiet_s >= max(self._settings.stream_idle_s, _PAUSED_IDLE_S * live.is_paused):
                idle.append(address)
            elif listener.input and live.quiet_s >= self._settings.turn_silence_s:
                gone_quiet.append(live.session)
        self._engine.advance(heard)
        self._engine.interrupt(gone_quiet)
        for address in idle:
            self.end(address, "idle")
        self._finish_ended()

    def shut_down(self) -> None:
        for address in list(self._live):
            self.end(address, "shutdown")
        self._finish_ended()

    def _finish_ended(self) -> None:
        self._engine.finish([session for session, _ in self._ending])
        for session, reason in self._ending:
            session.outbox.send(State, state="ended", reason=reason)
        self._ending.clear()
        if not self._live:
            self.busy.clear()
