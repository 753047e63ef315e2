"""What the bank holds for each model: voiceprints, which can be made again, and calibrations."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass

from ...config.errors import SpeakerdError
from .database import Database
from .schema import timestamp

# Daemons with different models may share a bank, so a model is given this long to show that it is in use.
_UNUSED_DAYS = 3


@dataclass(frozen=True)
class StoredSite:
    fit: str  # JSON
    cohort: Mapping[str, bytes]  # voiceprints


class ModelCache:
    """Its methods that write are for use within one of the store's changes."""

    def __init__(self, database: Database) -> None:
        self._name, self._query = database.name, database.query

    def checksums(self, model: str) -> dict[str, int]:
        """Of the voiceprints that a model has made, by speaker."""
        return dict(self._query("SELECT speaker, checksum FROM voiceprints WHERE model = ?", model))

    def voiceprint(self, speaker: str, model: str) -> bytes:
        sql = "SELECT checksum, data FROM voiceprints WHERE speaker = ? AND model = ?"
        for checksum, data in self._query(sql, speaker, model):
            if isinstance(data, bytes) and zlib.crc32(data) == checksum:
                return data
        raise SpeakerdError(f"a voiceprint in {self._name} is damaged; run `speakerd bank rebuild`")

    def put_voiceprint(self, speaker: str, model: str, voiceprint: bytes) -> None:
        self._query("DELETE FROM voiceprints WHERE speaker = ? AND model = ?", speaker, model)
        sql = "INSERT INTO voiceprints VALUES (?, ?, ?, ?)"
        self._query(sql, speaker, model, zlib.crc32(voiceprint), voiceprint)
        self.note_use(model)

    def note_use(self, model: str) -> None:
        sql = "INSERT INTO models VALUES (?, ?) ON CONFLICT (id) DO UPDATE SET used = excluded.used"
        self._query(sql, model, timestamp())

    def needs_tidying(self, model: str) -> bool:
        """Whether this model's use is to be noted again, or another has gone out of use."""
        used: dict[str, str] = dict(self._query("SELECT id, used FROM models"))
        return used.get(model, "") < timestamp(-0.5) or min(used.values()) < timestamp(-_UNUSED_DAYS)

    def drop_models(self, *, but: str, only_unused: bool) -> None:
        before = timestamp(-_UNUSED_DAYS if only_unused else 1)
        for (model,) in self._query(
            "DELETE FROM models WHERE id <> ? AND used < ? RETURNING id", but, before
        ):
            self._query("DELETE FROM voiceprints WHERE model = ?", model)

    def calibrated_models(self) -> list[str]:
        return [model for (model,) in self._query("SELECT DISTINCT model FROM sites")]

    def sites(self, model: str) -> dict[str, StoredSite]:
        """By feed, or ALL_FEEDS."""
        sql = "SELECT speaker, data FROM cohorts WHERE model = ? AND feed = ? ORDER BY speaker"
        return {
            feed: StoredSite(fit, dict(self._query(sql, model, feed)))
            for feed, fit in self._query("SELECT feed, fit FROM sites WHERE model = ?", model)
        }

    def set_site(self, model: str, feed: str, site: StoredSite | None) -> None:
        self._query("DELETE FROM sites WHERE model = ? AND feed = ?", model, feed)
        if site:
            self._query("INSERT INTO sites VALUES (?, ?, ?)", model, feed, site.fit)
            for speaker, voiceprint in site.cohort.items():
                self._query("INSERT INTO cohorts VALUES (?, ?, ?, ?)", model, feed, speaker, voiceprint)
