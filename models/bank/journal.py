"""Writes what calls leave in the bank, on a thread of its own: history, last recognitions and fingerprints.

Nothing here makes a caller wait: if the bank is slow or full, events queue up, and then the oldest are lost.
"""

import atexit
import logging
import threading
import time
from collections import deque
from typing import Any

from ...config.errors import SpeakerdError, printable
from ...config.messages import Identification, Message, State, Verification, WatchlistMatch
from ...config.records import Event
from ...config.settings import Settings
from .history import add_event
from .kept_calls import keep_call
from .schema import timestamp
from .store import Store

log = logging.getLogger(__name__)

_GATHERING_S = 1.0  # events are written together, since each commit waits for the disk
_MOST_WAITING = 50_000
_MOST_AT_ONCE = 2000
_PARTING_S = 2.0


class Journal:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._events = deque[tuple[Event, str | None]]()  # with the tenant of each
        self._recognised: dict[str, str] = {}
        self._calls = deque[tuple[str, bytes]](maxlen=_MOST_AT_ONCE)
        self._accepted: set[str] = set()  # sessions
        self._lock, self._hurry = threading.Lock(), threading.Event()
        self._writer: threading.Thread | None = None
        self.dropped, self.problem = 0, ""

    def _kind_of(self, message: Message) -> str | None:
        """What the history calls this message, if it belongs there."""
        if isinstance(message, Verification):
            was_accepted, is_accepted = message.session in self._accepted, message.decision == "accept"
            (self._accepted.add if is_accepted and not message.final else self._accepted.discard)(
                message.session
            )
            if was_accepted and not is_accepted:
                return "withdrawn"
            return "verified" if message.final else "accepted" if is_accepted and not was_accepted else None
        if isinstance(message, WatchlistMatch):
            return "watchlist"
        if isinstance(message, State) and message.state in ("ended", "refused"):
            self._accepted.discard(message.session)
        is_name = isinstance(message, Identification) and message.final and message.speaker
        return "identified" if is_name and self._settings.history_names else None

    def note(self, message: Message, interface: str, tenant: str | None = None) -> None:
        kind = self._kind_of(message)
        if isinstance(message, Verification):
            speaker, is_recognised = message.claim, message.decision == "accept"
        elif isinstance(message, Identification | WatchlistMatch) and message.final and message.speaker:
            speaker, is_recognised = message.speaker, True
        else:
            return
        if is_recognised:
            self.note_recognised(speaker)
        if kind and self._settings.history_days:
            shared = (
                "time",
                "feed",
                "stream",
                "session",
                "decision",
                "reason",
                "score",
                "threshold",
                "model",
            )
            fields: dict[str, Any] = {name: getattr(message, name, None) for name in shared}
            event = Event(event=kind, interface=interface, speaker=speaker, **fields)
            with self._lock:
                self._events.append((event, tenant or self._settings.rules(message.feed).group))
                if len(self._events) > _MOST_WAITING:
                    self._events.popleft()
                    self.dropped += 1
                self._wake()

    def note_call(self, accepted_call: tuple[str, bytes] | None) -> None:
        """Takes a finished session's `accepted_call`."""
        if accepted_call:
            with self._lock:
                self._calls.append(accepted_call)
                self._wake()

    def note_recognised(self, speaker: str) -> None:
        with self._lock:
            self._recognised[speaker] = timestamp()
            self._wake()

    def _wake(self) -> None:
        if not self._writer:
            self._writer = threading.Thread(target=self._keep_writing, name="journal", daemon=True)
            self._writer.start()
            atexit.register(self.flush)

    def flush(self, patience_s: float = _PARTING_S) -> None:
        """Write what waits now, unless the bank takes longer than this."""
        deadline = time.monotonic() + patience_s
        if writer := self._writer:
            self._hurry.set()
            while writer.is_alive() and not self.problem and time.monotonic() < deadline:
                writer.join(0.02)

    def _keep_writing(self) -> None:
        while True:
            self._hurry.wait(_GATHERING_S * (len(self._events) < _MOST_AT_ONCE or bool(self.problem)))
            self._write()
            with self._lock:
                if self.problem or not self._events:
                    self._hurry.clear()
                if not (self._events or self._recognised or self._calls):
                    self._writer = None
                    atexit.unregister(self.flush)
                    return

    def _write(self) -> None:
        with self._lock:
            events = [self._events.popleft() for _ in range(min(len(self._events), _MOST_AT_ONCE))]
            recognised, self._recognised = self._recognised, {}
            calls = [self._calls.popleft() for _ in range(len(self._calls))]
        try:
            with Store(self._settings.bank, check=False) as store, store.database.transaction(write=True):
                for speaker, when in recognised.items():
                    store.note_recognised(speaker, when)
                for speaker, fingerprint in calls:
                    keep_call(store, speaker, fingerprint, self._settings.replay_calls)
                for event, tenant in events:
                    add_event(store.database, event, tenant, self._settings.history_days)
            self.problem = ""
        except SpeakerdError as error:
            if not self.problem:
                log.warning("%s", printable(f"the history is not being written: {error}"))
            with self._lock:
                self._events.extendleft(reversed(events))
                self._calls.extendleft(reversed(calls))
                self._recognised, self.problem = recognised | self._recognised, str(error)
