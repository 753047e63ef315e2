"""Notices changes to the bank, whichever process made them."""

from pathlib import Path

from ...config.errors import SpeakerdError
from ..scoring.scorer import Scorer
from .store import Store
from .voiceprints import read_gallery

POLL_S = 0.7  # how often live streams look, so that a change takes effect within a second


class Follower:
    """Keeps one connection, and opens another after a fault or when the bank's file has been replaced."""

    def __init__(self, location: Path | str) -> None:
        self._location = location
        self._store: Store | None = None

    def newer_than(self, current: Scorer) -> Scorer | None:
        """None if the bank has not changed."""
        try:
            if self._store and self._store.database.is_replaced():
                self.close()
            self._store = self._store or Store(self._location)
            if self._store.revision() == current.gallery.revision:
                return None
            return Scorer(
                current.model, read_gallery(self._store, current.model, current.gallery), current.settings
            )
        except SpeakerdError:
            self.close()
            raise

    def close(self) -> None:
        if self._store:
            self._store.close()
        self._store = None
