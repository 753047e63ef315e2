"""The speaker bank: an SQLite file.

Each speaker's enrolment speech is the truth. Voiceprints are a cache keyed by model, so a new
model or recogniser rebuilds them from the speech.
"""

import contextlib
import io
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import soundfile

from ..config.errors import SpeakerdError
from ..dsp.files import Recording
from ..dsp.types import Floats

FORMAT_VERSION = 1
MAX_SPEECH_S = 120.0  # of one speaker; beyond it, the oldest clips make way

_APPLICATION_ID = int.from_bytes(b"spkd")
_SCHEMA = (
    """CREATE TABLE clips (
        id INTEGER PRIMARY KEY AUTOINCREMENT, speaker TEXT NOT NULL, speech_s REAL NOT NULL,
        rate INTEGER NOT NULL, added TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP, flac BLOB NOT NULL)""",
    "CREATE INDEX clips_by_speaker ON clips (speaker, speech_s, rate, added)",
    """CREATE TABLE voiceprints (
        speaker TEXT NOT NULL, model TEXT NOT NULL, float32 BLOB NOT NULL, PRIMARY KEY (speaker, model))""",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


@dataclass(frozen=True)
class Clip:
    flac: bytes
    rate: int
    speech_s: float

    @classmethod
    def compress(cls, recording: Recording, speech_s: float) -> Self:
        file = io.BytesIO()
        # At full scale, so that 16 bits cost a quiet recording nothing.
        soundfile.write(
            file, recording.samples * (0.99 / np.abs(recording.samples).max()), recording.rate, format="FLAC"
        )
        return cls(file.getvalue(), recording.rate, speech_s)

    def recording(self) -> Recording:
        try:
            return Recording(*soundfile.read(io.BytesIO(self.flac), dtype="float32"))
        except soundfile.LibsndfileError as error:
            raise SpeakerdError(
                "the bank holds a damaged clip; enrol that speaker again with --replace"
            ) from error


@dataclass(frozen=True)
class Speaker:
    id: str
    speech_s: float
    clips: int
    rate: int  # the highest among the clips
    updated: str  # UTC


class Bank:
    """Use in a `with` block. A missing file is made only with `create`."""

    def __init__(self, path: Path, *, create: bool = False) -> None:
        self.path = path
        if not create and not path.exists():
            raise SpeakerdError(f"there is no bank at {path}; make one with `speakerd enroll`")
        with self._plain_errors():
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
                path.touch(0o600)
            self._db = sqlite3.connect(path, timeout=30, isolation_level=None)
        try:
            self._check_format()
        except SpeakerdError:
            self._db.close()
            raise

    def _check_format(self) -> None:
        if not self._query("SELECT 1 FROM sqlite_master"):
            with self._transaction():
                for statement in () if self._query("SELECT 1 FROM sqlite_master") else _SCHEMA:
                    self._db.execute(statement)
        if self._query("PRAGMA application_id") != [(_APPLICATION_ID,)]:
            raise SpeakerdError(f"{self.path} is a database, but not a speakerd bank")
        if (version := self._query("PRAGMA user_version")[0][0]) != FORMAT_VERSION:
            raise SpeakerdError(
                f"{self.path} has format {version}, and this speakerd reads {FORMAT_VERSION}; upgrade"
            )
        self._query("PRAGMA secure_delete = ON")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

    @contextlib.contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise SpeakerdError(f"cannot use the bank at {self.path}: {error}") from error

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._plain_errors(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    def _query(self, sql: str, *values: object) -> list[sqlite3.Row]:
        with self._plain_errors():
            return self._db.execute(sql, values).fetchall()

    def speakers(self) -> list[Speaker]:
        sql = (
            "SELECT speaker, sum(speech_s), count(*), max(rate), max(added) FROM clips GROUP BY 1 ORDER BY 1"
        )
        return [Speaker(*row) for row in self._query(sql)]

    def clips(self, speaker: str) -> list[Clip]:
        sql = "SELECT flac, rate, speech_s FROM clips WHERE speaker = ? ORDER BY id"
        return [Clip(*row) for row in self._query(sql, speaker)]

    def add(self, speaker: str, clips: Sequence[Clip], *, replace: bool = False) -> None:
        """All or nothing. A clip that the speaker already has is not added twice."""
        with self._transaction():
            if replace:
                self._query("DELETE FROM clips WHERE speaker = ?", speaker)
            self._query("DELETE FROM voiceprints WHERE speaker = ?", speaker)
            for clip in clips:
                self._query("DELETE FROM clips WHERE speaker = ? AND flac = ?", speaker, clip.flac)
                sql = "INSERT INTO clips (speaker, speech_s, rate, flac) VALUES (?, ?, ?, ?)"
                self._query(sql, speaker, clip.speech_s, clip.rate, clip.flac)
            newer = """SELECT id, sum(speech_s) OVER (ORDER BY id DESC) - speech_s AS newer_s
                FROM clips WHERE speaker = ?"""
            self._query(
                f"DELETE FROM clips WHERE id IN (SELECT id FROM ({newer}) WHERE newer_s >= ?)",
                speaker,
                MAX_SPEECH_S,
            )

    def forget(self, speakers: Sequence[str]) -> None:
        """All or nothing."""
        with self._transaction():
            for speaker in dict.fromkeys(speakers):
                if not self._query("DELETE FROM clips WHERE speaker = ? RETURNING id", speaker):
                    raise SpeakerdError(f"{speaker!r} is not enrolled; see `speakerd speakers`")
                self._query("DELETE FROM voiceprints WHERE speaker = ?", speaker)

    def voiceprints(self, model: str) -> dict[str, Floats]:
        rows = self._query("SELECT speaker, float32 FROM voiceprints WHERE model = ?", model)
        return {speaker: np.frombuffer(data, "<f4") for speaker, data in rows}

    def cache_voiceprint(self, speaker: str, model: str, voiceprint: Floats, made_from: list[Clip]) -> None:
        """Unless the speaker's clips have changed meanwhile."""
        with self._transaction():
            if self.clips(speaker) == made_from:
                self._query(
                    "REPLACE INTO voiceprints VALUES (?, ?, ?)",
                    speaker,
                    model,
                    voiceprint.astype("<f4").tobytes(),
                )
