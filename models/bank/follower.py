"""Notices changes to the bank, whichever process made them."""

import time

from ...config.errors import SpeakerdError
from ...config.settings import Settings
from ..scoring.scorer import Scorer
from .history import Actor
from .kept_calls import follow_calls
from .store import Store
from .voiceprints import read_gallery

POLL_S = 0.7  # how often live streams look, so that a change takes effect within a second
_TIDY_S = 5  # and how often they look for retention periods that have ended
_IN_STEP_S = 20


class Follower:
    """Keeps one connection, and opens another after a fault or when the bank's file has been replaced."""

    def __init__(self, settings: Settings) -> None:
        self._location, self._actor = settings.bank, Actor("retention", settings.history_days)
        self._tidy_at = self._in_step_until = 0.0
        self._store: Store | None = None

    def newer_than(self, current: Scorer) -> Scorer | None:
        """None if the bank has not changed."""
        try:
            if self._store and self._store.database.is_replaced():
                self.close()
            self._store = self._store or Store(self._location, self._actor)
            if time.monotonic() >= self._tidy_at:
                self._tidy_at = time.monotonic() + _TIDY_S
                self._store.expire()
                self._store.note_use(current.model.id)
            gallery, most_calls = current.gallery, current.settings.replay_calls
            if has_changed := self._store.revision() != gallery.revision:
                gallery = read_gallery(self._store, current.model, gallery)
            # After a time out of reach, the latest calls are not all that is new.
            is_in_step = not has_changed and time.monotonic() < self._in_step_until
            follow_calls(self._store, gallery.calls, most_calls, only_latest=is_in_step)
            self._in_step_until = time.monotonic() + _IN_STEP_S
            return Scorer(current.model, gallery, current.settings) if has_changed else None
        except SpeakerdError:
            self.close()
            raise

    def close(self) -> None:
        if self._store:
            self._store.close()
        self._store = None
