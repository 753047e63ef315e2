"""The speaker bank, in SQLite or PostgreSQL.

Each speaker's enrolment speech is the truth. Voiceprints are a cache keyed by model, so a new
model or recogniser rebuilds them from the speech.
"""

import contextlib
import hashlib
import uuid
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from ...config.errors import SpeakerdError
from .clip import Clip
from .database import open_database

FORMAT_VERSION = 1

_SPEAKER = "speaker TEXT NOT NULL REFERENCES speakers ON DELETE CASCADE"
_TABLES = (
    "revision (token TEXT NOT NULL)",
    "speakers (id TEXT PRIMARY KEY, updated TEXT NOT NULL)",
    f"""clips ({_SPEAKER}, place INTEGER NOT NULL, speech_s DOUBLE PRECISION NOT NULL,
        rate INTEGER NOT NULL, flac BYTEA NOT NULL, PRIMARY KEY (speaker, place))""",
    f"""voiceprints ({_SPEAKER}, model TEXT NOT NULL, checksum BIGINT NOT NULL, data BYTEA NOT NULL,
        PRIMARY KEY (speaker, model))""",
    f"members ({_SPEAKER}, name TEXT NOT NULL, PRIMARY KEY (speaker, name))",
    "opt_outs (digest TEXT PRIMARY KEY)",
    "sites (model TEXT NOT NULL, feed TEXT NOT NULL, fit TEXT NOT NULL, PRIMARY KEY (model, feed))",
    """cohorts (model TEXT NOT NULL, feed TEXT NOT NULL, speaker TEXT NOT NULL, data BYTEA NOT NULL,
        FOREIGN KEY (model, feed) REFERENCES sites ON DELETE CASCADE)""",
)


@dataclass(frozen=True)
class Speaker:
    id: str
    speech_s: float
    clips: int
    rate: int  # the highest among the clips
    updated: str
    groups: list[str]


@dataclass(frozen=True)
class StoredSite:
    fit: str  # JSON
    cohort: Mapping[str, bytes]  # voiceprints


def opt_out_digest(speaker: str) -> str:
    """So that the list of those who opted out cannot simply be read."""
    return hashlib.sha256(f"speakerd opt-out {speaker}".encode()).hexdigest()


class Store:
    """Use in a `with` block. A missing file is made only with `create`. Each change is all or nothing."""

    def __init__(self, location: Path | str, *, create: bool = False) -> None:
        self.database = open_database(location, create=create)
        self.name, self._query = self.database.name, self.database.query
        try:
            self._check_format()
        except SpeakerdError:
            self.close()
            raise

    def _check_format(self) -> None:
        if self.database.format_version() is None:
            with self.database.transaction(write=True):
                if self.database.format_version() is None:
                    self.database.initialise(FORMAT_VERSION)
                    for table in _TABLES:
                        self._query(f"CREATE TABLE {table}")
                    self._query("INSERT INTO revision VALUES ('')")
        if (version := self.database.format_version()) != FORMAT_VERSION:
            raise SpeakerdError(
                f"{self.name} has format {version}, and this speakerd reads {FORMAT_VERSION}; upgrade it"
            )
        self.database.check(thorough=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.database.close()

    @contextlib.contextmanager
    def _change(self) -> Iterator[None]:
        with self.database.transaction(write=True):
            yield
            self._query("UPDATE revision SET token = ?", uuid.uuid4().hex)

    def revision(self) -> str:
        """Differs after every change."""
        return str(self._query("SELECT max(token) FROM revision")[0][0])

    def ids(self) -> list[str]:
        return sorted(speaker for (speaker,) in self._query("SELECT id FROM speakers"))

    def speakers(self) -> list[Speaker]:
        groups = self.groups()
        rows = self._query(
            """SELECT id, sum(speech_s), count(*), max(rate), updated
            FROM speakers JOIN clips ON speaker = id GROUP BY id, updated"""
        )
        return [
            Speaker(name, round(speech_s, 2), clips, rate, updated, [g for g in groups if name in groups[g]])
            for name, speech_s, clips, rate, updated in sorted(rows)
        ]

    def clips(self, speaker: str) -> list[Clip]:
        sql = "SELECT flac, rate, speech_s FROM clips WHERE speaker = ? ORDER BY place"
        return [Clip(*row) for row in self._query(sql, speaker)]

    def check_consent(self, speaker: str) -> None:
        if self._query("SELECT 1 FROM opt_outs WHERE digest = ?", opt_out_digest(speaker)):
            raise SpeakerdError(f"{speaker!r} has opted out; if they now agree, run `speakerd bank opt-in`")

    def put(
        self,
        speaker: str,
        clips: Sequence[Clip],
        voiceprints: Mapping[str, bytes],
        groups: Collection[str] = (),
        *,
        instead_of: list[Clip],
    ) -> bool:
        """Set a speaker's clips, and add them to groups; unless someone else changed their clips first."""
        with self._change():
            self.check_consent(speaker)
            if self.clips(speaker) != instead_of:
                return False
            sql = (
                "INSERT INTO speakers VALUES (?, ?) ON CONFLICT (id) DO UPDATE SET updated = excluded.updated"
            )
            self._query(sql, speaker, datetime.now(UTC).isoformat(timespec="seconds"))
            self._query("DELETE FROM clips WHERE speaker = ?", speaker)
            if list(clips) != instead_of:
                self._query("DELETE FROM voiceprints WHERE speaker = ?", speaker)
            for order, clip in enumerate(clips):
                sql = "INSERT INTO clips VALUES (?, ?, ?, ?, ?)"
                self._query(sql, speaker, order, clip.speech_s, clip.rate, clip.flac)
            for model, voiceprint in voiceprints.items():
                self._put_voiceprint(speaker, model, voiceprint)
            for group in groups:
                self._join(speaker, group)
        return True

    def _check_enrolled(self, speaker: str) -> None:
        if not self._query("SELECT 1 FROM speakers WHERE id = ?", speaker):
            raise SpeakerdError(f"{speaker!r} is not enrolled; see `speakerd speakers`")

    def forget(self, speakers: Collection[str], *, opt_out: bool = False) -> None:
        with self._change():
            for speaker in set(speakers):
                in_cohort = self._query("DELETE FROM cohorts WHERE speaker = ? RETURNING 1", speaker)
                if opt_out:
                    self._add_opt_out(opt_out_digest(speaker))
                elif not in_cohort:
                    self._check_enrolled(speaker)
                self._query("DELETE FROM speakers WHERE id = ?", speaker)
        try:
            self.database.erase_deleted()
        except SpeakerdError as error:
            raise SpeakerdError(
                f"forgotten, but traces stay until `speakerd bank rebuild`: {error}"
            ) from None

    def _add_opt_out(self, digest: str) -> None:
        self._query("INSERT INTO opt_outs VALUES (?) ON CONFLICT DO NOTHING", digest)

    def opt_outs(self) -> set[str]:
        return {digest for (digest,) in self._query("SELECT digest FROM opt_outs")}

    def add_opt_outs(self, digests: Collection[str]) -> None:
        with self._change():
            for digest in digests:
                self._add_opt_out(digest)

    def opt_in(self, speaker: str) -> None:
        with self._change():
            if not self._query("DELETE FROM opt_outs WHERE digest = ? RETURNING 1", opt_out_digest(speaker)):
                raise SpeakerdError(f"{speaker!r} has not opted out")

    def groups(self) -> dict[str, set[str]]:
        groups = defaultdict(set)
        for group, speaker in sorted(self._query("SELECT name, speaker FROM members")):
            groups[group].add(speaker)
        return dict(groups)

    def _join(self, speaker: str, group: str) -> None:
        self._query("INSERT INTO members VALUES (?, ?) ON CONFLICT DO NOTHING", speaker, group)

    def set_membership(self, group: str, speakers: Collection[str], *, is_member: bool) -> None:
        with self._change():
            for speaker in speakers:
                self._check_enrolled(speaker)
                self._query("DELETE FROM members WHERE speaker = ? AND name = ?", speaker, group)
                if is_member:
                    self._join(speaker, group)

    def checksums(self, model: str) -> dict[str, int]:
        """Of the voiceprints that a model has made, by speaker."""
        return dict(self._query("SELECT speaker, checksum FROM voiceprints WHERE model = ?", model))

    def voiceprint(self, speaker: str, model: str) -> bytes:
        sql = "SELECT checksum, data FROM voiceprints WHERE speaker = ? AND model = ?"
        for checksum, data in self._query(sql, speaker, model):
            if isinstance(data, bytes) and zlib.crc32(data) == checksum:
                return data
        raise SpeakerdError(f"a voiceprint in {self.name} is damaged; run `speakerd bank rebuild`")

    def _put_voiceprint(self, speaker: str, model: str, voiceprint: bytes) -> None:
        self._query("DELETE FROM voiceprints WHERE speaker = ? AND model = ?", speaker, model)
        sql = "INSERT INTO voiceprints VALUES (?, ?, ?, ?)"
        self._query(sql, speaker, model, zlib.crc32(voiceprint), voiceprint)

    def cache_voiceprint(self, speaker: str, model: str, voiceprint: bytes, made_from: list[Clip]) -> None:
        """Unless the speaker's clips have changed meanwhile."""
        with self._change():
            if self.clips(speaker) == made_from:
                self._put_voiceprint(speaker, model, voiceprint)

    def drop_other_models(self, model: str) -> None:
        with self._change():
            self._query("DELETE FROM voiceprints WHERE model <> ?", model)
        self.database.erase_deleted()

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
        with self._change():
            self._query("DELETE FROM sites WHERE model = ? AND feed = ?", model, feed)
            if site:
                self._query("INSERT INTO sites VALUES (?, ?, ?)", model, feed, site.fit)
                barred = self.opt_outs()
                for speaker, voiceprint in site.cohort.items():
                    if opt_out_digest(speaker) not in barred:
                        self._query(
                            "INSERT INTO cohorts VALUES (?, ?, ?, ?)", model, feed, speaker, voiceprint
                        )
