"""The record of decisions and of changes to the bank. It never holds audio."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass, fields, replace

from ...config.records import Event
from .database import Database
from .schema import timestamp

_COLUMNS = ", ".join(each.name for each in fields(Event))
_PAGE = 2000  # read at once, so that a long search keeps no writer waiting


@dataclass(frozen=True)
class Actor:
    """Who is asking, for the record."""

    interface: str = "library"
    history_days: float = 0  # for which their events are kept; none are with 0
    tenant: str | None = None  # the group to which they are limited


@dataclass(frozen=True)
class Search:
    speaker: str | None = None
    feed: str | None = None
    stream: str | None = None
    since: str | None = None
    until: str | None = None
    tenant: str | None = None


def add_event(database: Database, event: Event, tenant: str | None, days: float) -> None:
    """Within a transaction. The name of someone who is not in the bank, or no longer, is left out."""
    if not database.query("SELECT 1 FROM speakers WHERE id = ?", event.speaker):
        event = replace(event, speaker=None)
    values = (*astuple(event), tenant, timestamp(days))
    sql = f"INSERT INTO history ({_COLUMNS}, tenant, expires) VALUES ({', '.join('?' * len(values))})"
    database.query(sql, *values)


def find_events(database: Database, search: Search) -> Iterator[Event]:
    """The newest first. `since` is included, and `until` is not."""
    tests = {f"{name} = ?": getattr(search, name) for name in ("speaker", "feed", "stream", "tenant")}
    tests |= {"time >= ?": search.since, "time < ?": search.until, "expires > ?": timestamp()}

    def rows(more: str, *values: object) -> list[Event]:
        given = {test: value for test, value in tests.items() if value is not None}
        sql = f"SELECT {_COLUMNS} FROM history WHERE {' AND '.join(given)} {more}"
        names = _COLUMNS.split(", ")
        return [
            Event(**dict(zip(names, row, strict=True)))
            for row in database.query(sql, *given.values(), *values)
        ]

    while len(page := rows(f"ORDER BY time DESC LIMIT {_PAGE}")) == _PAGE:
        last = page[-1].time  # which more events may share than fitted on the page
        yield from (each for each in page if each.time != last)
        yield from rows("AND time = ?", last)
        tests["time < ?"] = last
    yield from page
