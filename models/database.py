"""The little that differs between SQLite and PostgreSQL, beneath the bank's one set of queries."""

import contextlib
import sqlite3
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

lazy import psycopg

from ..config.errors import SpeakerdError

_APPLICATION_ID = int.from_bytes(b"spkd")
_LOCK_PATIENCE_S = 60
_CHECKED_BYTES = 256 << 20  # a larger file takes too long to check each time that it is opened


class Database(ABC):
    """Threads may share one. Its errors are SpeakerdError."""

    _errors: tuple[type[Exception], ...]
    _connection: Any

    def __init__(self, name: str) -> None:
        self.name = name  # holds no password
        self._lock = threading.RLock()

    @contextlib.contextmanager
    def _using(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except self._errors as error:
            raise SpeakerdError(
                f"cannot use the bank at {self.name}: {' '.join(str(error).split())}"
            ) from None

    def query(self, sql: str, *values: object) -> list[tuple[Any, ...]]:
        with self._using():
            cursor = self._execute(sql, values)
            return list(cursor.fetchall()) if cursor.description else []

    @contextlib.contextmanager
    def transaction(self, *, write: bool) -> Iterator[None]:
        """A reader sees one state throughout, and writers take turns."""
        with self._using():
            try:
                self._begin(write=write)
                yield
                self._connection.commit()
            except BaseException:
                with contextlib.suppress(*self._errors):
                    self._connection.rollback()
                raise

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    @abstractmethod
    def _execute(self, sql: str, values: Sequence[object]) -> Any: ...

    @abstractmethod
    def _begin(self, *, write: bool) -> None: ...

    @abstractmethod
    def format_version(self) -> int | None:
        """None if it is empty."""

    @abstractmethod
    def initialise(self, version: int) -> None:
        """Within the transaction that then makes the tables."""

    @abstractmethod
    def erase_deleted(self) -> None: ...

    def check(self, *, thorough: bool) -> None:  # noqa: B027 - a server looks after its own files
        """Raise if it is damaged."""

    def is_replaced(self) -> bool:
        return False


class Sqlite(Database):
    _errors = (sqlite3.Error, OSError)

    def __init__(self, path: Path, *, create: bool) -> None:
        super().__init__(str(path))
        self._path = path
        with self._using():
            if not path.exists():
                if not create:
                    raise SpeakerdError(f"there is no bank at {path}; make one with `speakerd enroll`")
                path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
                path.touch(0o600)  # SQLite gives its journal the same mode
            self._inode = path.stat().st_ino
            self._connection = sqlite3.connect(
                path, timeout=_LOCK_PATIENCE_S, isolation_level=None, check_same_thread=False
            )
            # EXTRA: a commit also survives a power cut just after it.
            for pragma in ("foreign_keys = ON", "secure_delete = ON", "synchronous = EXTRA"):
                self.query(f"PRAGMA {pragma}")

    def _execute(self, sql: str, values: Sequence[object]) -> Any:
        return self._connection.execute(sql, values)

    def _begin(self, *, write: bool) -> None:
        self.query("BEGIN IMMEDIATE" if write else "BEGIN")

    def format_version(self) -> int | None:
        if not self.query("SELECT 1 FROM sqlite_master"):
            return None
        if self.query("PRAGMA application_id") != [(_APPLICATION_ID,)]:
            raise SpeakerdError(f"{self.name} is a database, but not a speakerd bank")
        return int(self.query("PRAGMA user_version")[0][0])

    def initialise(self, version: int) -> None:
        self._path.chmod(0o600)  # it may have been made empty by someone else
        self.query(f"PRAGMA application_id = {_APPLICATION_ID}")
        self.query(f"PRAGMA user_version = {version}")

    def erase_deleted(self) -> None:
        """secure_delete misses the copies that were left when rows moved between pages."""
        self.query("VACUUM")

    def check(self, *, thorough: bool) -> None:
        ((size,),) = self.query("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
        if thorough or size <= _CHECKED_BYTES:
            ((finding,),) = self.query(f"PRAGMA {'integrity' if thorough else 'quick'}_check(1)")
            if finding != "ok":
                raise SpeakerdError(f"{self.name} is damaged; restore it from an export or a backup")

    def is_replaced(self) -> bool:
        with self._using():
            return self._path.stat().st_ino != self._inode


class Postgres(Database):
    """The tables are in the schema `speakerd`."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        super().__init__(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}")
        try:
            self._errors = (psycopg.Error,)
        except ImportError:
            raise SpeakerdError("a PostgreSQL bank needs the extra: install speakerd[postgres]") from None
        with self._using():
            try:
                self._connection = psycopg.connect(
                    url, autocommit=True, connect_timeout=5, keepalives_idle=10, tcp_user_timeout=15000
                )
            except psycopg.ProgrammingError:  # its text quotes the URL
                raise SpeakerdError("give the bank as postgresql://USER:PASSWORD@HOST/DATABASE") from None
            self.query("SET search_path = speakerd")

    def _execute(self, sql: str, values: Sequence[object]) -> Any:
        return self._connection.execute(sql.replace("?", "%s"), values, binary=True)

    def _begin(self, *, write: bool) -> None:
        self.query("BEGIN" if write else "BEGIN ISOLATION LEVEL REPEATABLE READ")
        if write:
            self.query(f"SELECT pg_advisory_xact_lock({_APPLICATION_ID})")

    def format_version(self) -> int | None:
        if not self.query("SELECT 1 FROM pg_tables WHERE schemaname = 'speakerd' AND tablename = 'format'"):
            return None
        return int(self.query("SELECT version FROM speakerd.format")[0][0])

    def initialise(self, version: int) -> None:
        self.query("CREATE SCHEMA IF NOT EXISTS speakerd")
        self.query(f"CREATE TABLE format AS SELECT {version} AS version")

    def erase_deleted(self) -> None:
        """Frees the rows. The server's log and backups are beyond our reach."""
        self.query("VACUUM speakers, clips, voiceprints, members, cohorts")


def open_database(location: Path | str, *, create: bool) -> Database:
    return Sqlite(location, create=create) if isinstance(location, Path) else Postgres(location)
