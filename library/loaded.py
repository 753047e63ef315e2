"""A bank's speakers in memory, loaded when first needed and kept up to date."""

import logging
import threading
import time
from functools import cached_property

from ..config.errors import SpeakerdError, printable
from ..config.settings import Settings
from ..models.bank.follower import POLL_S, Follower
from ..models.bank.store import Store
from ..models.bank.voiceprints import load_scorer, read_gallery
from ..models.parallel import Track
from ..models.scoring.gallery import Gallery
from ..models.scoring.model import Model, load_model
from ..models.scoring.scorer import Scorer

log = logging.getLogger(__name__)


class LoadedBank:
    def __init__(self, settings: Settings, track: Track) -> None:
        self._settings, self._track = settings, track
        self._follower, self._lock = Follower(settings), threading.RLock()
        self._scorer: Scorer | None = None
        self._screened: Gallery | None = None
        self._fresh_until, self._is_away = 0.0, False

    @cached_property
    def model(self) -> Model:
        return load_model(self._settings)

    @cached_property
    def screening_model(self) -> Model:
        """The papers' recognisers tell voices apart too poorly to guard the bank, so `adapted` does."""
        if self._settings.gmm == "adapted":
            return self.model
        return load_model(self._settings.model_copy(update={"recogniser": "adapted", "model": None}))

    def screening_gallery(self, store: Store) -> Gallery:
        """Those who have a voiceprint for that model now."""
        with self._lock:
            known = self._screened
            if not known and self._scorer and self.screening_model is self.model:
                known = self._scorer.gallery
            if not known or known.revision != store.revision():
                known = read_gallery(store, self.screening_model, known)
            self._screened = known
            return known

    def latest(self) -> Scorer:
        """As the bank stands now."""
        with self._lock:
            newer = self._follower.newer_than(self._scorer) if self._scorer else None
            if self._scorer is None or (newer and newer.gallery.lacking):
                former = (
                    newer.gallery if newer else self._screened if self._settings.gmm == "adapted" else None
                )
                with Store(self._settings.bank, check=False) as store:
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
