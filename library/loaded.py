"""A bank's speakers in memory, loaded when first needed and kept up to date."""

import logging
import threading
import time
from functools import cached_property

from ..config.errors import SpeakerdError, printable
from ..config.settings import Settings
from ..models.bank.follower import POLL_S, Follower
from ..models.bank.store import Store
from ..models.bank.voiceprints import load_scorer
from ..models.parallel import Track
from ..models.scoring.model import Model, load_model
from ..models.scoring.scorer import Scorer

log = logging.getLogger(__name__)


class LoadedBank:
    def __init__(self, settings: Settings, track: Track) -> None:
        self._settings, self._track = settings, track
        self._follower, self._lock = Follower(settings.bank), threading.RLock()
        self._scorer: Scorer | None = None
        self._fresh_until, self._is_away = 0.0, False

    @cached_property
    def model(self) -> Model:
        return load_model(self._settings)

    def latest(self) -> Scorer:
        """As the bank stands now."""
        with self._lock:
            newer = self._follower.newer_than(self._scorer) if self._scorer else None
            if self._scorer is None or (newer and newer.gallery.lacking):
                former = newer.gallery if newer else None
                with Store(self._settings.bank) as store:
                    newer = load_scorer(store, self.model, self._settings, self._track, former)
            self._scorer = newer or self._scorer
            assert self._scorer
            self._fresh_until, self._is_away = time.monotonic() + POLL_S, False
            return self._scorer

    def recent(self) -> Scorer:
        """As it stood within the last second. A call goes on from memory while the bank is away."""
        if self._scorer is None:
            return self.latest()
        if time.monotonic() >= self._fresh_until:
            try:
                self.latest()
            except SpeakerdError as error:
                if not self._is_away:
                    log.warning("%s; carrying on from memory", printable(str(error)))
                self._fresh_until, self._is_away = time.monotonic() + POLL_S, True
        return self._scorer

    def invalidate(self) -> None:
        """This process has changed the bank, and its streams must see that at once."""
        with self._lock:
            self._fresh_until = 0

    def close(self) -> None:
        with self._lock:
            self._follower.close()
