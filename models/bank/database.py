"""The little that differs between SQLite and PostgreSQL, beneath the bank's one set of queries."""

import contextlib
import sqlite3
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

lazy import psycopg

from ...config.errors import SpeakerdError, UnavailableError

_APPLICATION_ID = int.from_bytes(b"spkd")
_LOCK_PATIENCE_S = 60
_ERASE_PATIENCE_S = 10
_PERSONAL_TABLES = ["speakers", "clips", "voiceprints", "members", "cohorts", "fingerprints", "history"]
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
            kind = UnavailableError if self._may_pass(error) else SpeakerdError
            raise kind(f"cannot use the bank at {self.name}: {' '.join(str(error).split())}") from None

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
    def _may_pass(self, error: Exception) -> bool:
        """Whether trying again later may succeed."""

    @abstractmethod
    def _execute(self, sql: str, values: Sequence[object]) -> Any: ...

    @abstractmethod
    def _begin(self, *, write: bool) -> None: ...

    @abstractmethod
    def format_version(self) -> int | None:
        """None if it is empty."""

    @abstractmethod
    def initialise(self) -> None:
        """Within the transaction that then makes the tables."""

    @abstractmethod
    def set_format_version(self, version: int) -> None: ...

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

    def _may_pass(self, error: Exception) -> bool:
        return getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY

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

    def initialise(self) -> None:
        self._path.chmod(0o600)  # it may have been made empty by someone else
        self.query(f"PRAGMA application_id = {_APPLICATION_ID}")

    def set_format_version(self, version: int) -> None:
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
                    url,
                    autocommit=True,
                    client_encoding="UTF8",
                    connect_timeout=5,
                    keepalives_idle=10,
                    tcp_user_timeout=15000,
                )
            except psycopg.ProgrammingError:  # its text quotes the URL
                raise SpeakerdError("give the bank as postgresql://USER:PASSWORD@HOST/DATABASE") from None
            self.query("SET search_path = speakerd")

    def _may_pass(self, error: Exception) -> bool:
        return isinstance(error, psycopg.OperationalError)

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

    def initialise(self) -> None:
        # Even with IF NOT EXISTS, this would need a right that the owner of a ready-made schema lacks.
        if not self.query("SELECT 1 FROM pg_namespace WHERE nspname = 'speakerd'"):
            self.query("CREATE SCHEMA speakerd")
        self.query("CREATE TABLE format AS SELECT 0 AS version")

    def set_format_version(self, version: int) -> None:
        self.query("UPDATE format SET version = ?", version)

    def erase_deleted(self) -> None:
        """Writes the tables anew, as a plain VACUUM leaves deleted rows' bytes in their pages.

        The server's log and backups are beyond our reach.
        """
        self._outwait_older_snapshots()
        files = "SELECT pg_relation_filenode(name::regclass) FROM unnest(?::text[]) AS name"
        before = self.query(files, _PERSONAL_TABLES)
        self.query(f"SET lock_timeout = '{_ERASE_PATIENCE_S}s'")
        try:
            self.query(f"VACUUM (FULL, ANALYZE) {', '.join(_PERSONAL_TABLES)}")
        finally:
            self.query("RESET lock_timeout")
        if set(before) & set(self.query(files, _PERSONAL_TABLES)):  # passed over with only a warning
            raise SpeakerdError(f"only the owner of the tables in {self.name} can rewrite them")

    def _outwait_older_snapshots(self) -> None:
        """The server keeps a deleted row for as long as any transaction or standby may still see it."""
        ((now,),) = self.query("SELECT pg_current_xact_id()::xid::text")
        older = """
            SELECT 1 FROM (
                SELECT backend_xmin FROM pg_stat_activity
                    WHERE pid <> pg_backend_pid() AND (datname = current_database() OR datname IS NULL)
                UNION ALL SELECT xmin FROM pg_replication_slots
                UNION ALL SELECT pg_snapshot_xmin(pg_current_snapshot())::xid
            ) AS held (since) WHERE age(since) > age(?::text::xid)"""
        deadline = time.monotonic() + _ERASE_PATIENCE_S
        while self.query(older, now):
            if time.monotonic() > deadline:
                raise SpeakerdError(f"an older transaction on {self.name} still sees the deleted rows")
            time.sleep(0.05)


def open_database(location: Path | str, *, create: bool) -> Database:
    return Sqlite(location, create=create) if isinstance(location, Path) else Postgres(location)
