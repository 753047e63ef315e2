"""The API's operations on the daemon as a whole: its history, its health and its backup."""

import asyncio
import contextlib
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated

from aiohttp import web
from pydantic import Field

from ...config.errors import SpeakerdError, UnavailableError, counted
from ...config.records import Event
from ...library.bank import Bank
from ...library.health import describe_bank, describe_neural_model
from ...library.history_csv import csv_pieces
from .. import jobs
from ..administration import Administration
from ..live_bank import in_background
from ..streams import Streams
from .operations import Call, NoQuery, Operation

_MOST_DOWNLOADS = 2
_READER_PATIENCE_S = 30  # for each piece
_PIECE_BYTES = 1 << 18


@dataclass(frozen=True)
class HistorySearch(NoQuery):
    speaker: str | None = None
    feed: str | None = None
    stream: str | None = None
    since: str | None = None
    until: str | None = None


@dataclass(frozen=True)
class HistoryPage(HistorySearch):
    limit: Annotated[int, Field(ge=1, le=5000)] = 100


@dataclass(frozen=True)
class Finding:
    name: str
    is_ok: bool
    text: str


@dataclass(frozen=True)
class Room:
    feed: str
    stream: str


@dataclass(frozen=True)
class Abilities:
    """What this token may do at this daemon."""

    admin: bool
    group: str | None
    keeps_recent_audio: bool
    is_bank_empty: bool  # as far as this token can see
    rooms: list[Room]


class UpkeepOperations:
    def __init__(
        self,
        administration: Administration,
        streams: Streams,
        findings: Callable[[], dict[str, str | SpeakerdError]],
    ) -> None:
        """`findings` gives the state of the daemon's own parts, by name."""
        self._administration, self._streams, self._findings = administration, streams, findings
        self._settings, self._downloads = streams.settings, 0
        self.operations = [
            Operation("GET /v1/history", self.history, list[Event], HistoryPage),
            Operation("GET /v1/history.csv", self.history_csv, "text/csv", HistorySearch),
            Operation("GET /v1/health", self.health, list[Finding]),
            Operation("GET /v1/abilities", self.abilities, Abilities),
            Operation("GET /v1/backup", self.backup, "application/vnd.sqlite3", needs="owner"),
        ]

    async def history(self, call: Call[HistoryPage]) -> list[Event]:
        """Verifications and changes to the bank, the newest first. `since` is included, `until` is not."""
        search = dict(vars(call.query))
        limit = search.pop("limit")
        return await self._administration.read(
            call.actor, lambda bank: list(islice(bank.history(**search), limit))
        )

    async def history_csv(self, call: Call[HistorySearch]) -> web.StreamResponse:
        """All of the same, for a spreadsheet."""
        async with self._downloading():
            events = await self._administration.read(call.actor, Bank.history, **vars(call.query))
            return await _send(call.request, csv_pieces(events), "text/csv", "history.csv")

    async def backup(self, call: Call) -> web.StreamResponse:
        """An export of the bank, which holds everyone's enrolment speech. No group's token may have it."""
        async with self._downloading():
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                await self._administration.change_speech(
                    call.actor, jobs.export, path := Path(folder, "backup")
                )
                with path.open("rb") as file:  # noqa: ASYNC230 - it has just been written
                    pieces = iter(partial(file.read, _PIECE_BYTES), b"")
                    return await _send(
                        call.request, pieces, "application/vnd.sqlite3", "speakerd-bank.sqlite"
                    )

    @contextlib.asynccontextmanager
    async def _downloading(self) -> AsyncIterator[None]:
        if self._downloads >= _MOST_DOWNLOADS:
            raise UnavailableError(f"{_MOST_DOWNLOADS} downloads are under way already", cause="busy")
        self._downloads += 1
        try:
            yield
        finally:
            self._downloads -= 1

    async def health(self, call: Call) -> list[Finding]:
        """What `speakerd doctor` would say, and how full the core is. A group's token gets no details."""
        scorer, load, found = self._streams.engine.scorer, self._streams.load, self._findings()
        found["neural model"] = describe_neural_model(self._settings, scorer.model)
        try:
            found["bank"] = await in_background(
                lambda: describe_bank(self._settings, scorer.model, scorer.gallery)
            )
        except SpeakerdError as error:
            found["bank"] = error
        text = f"{counted(len(self._streams.live), 'open stream')}, {load.share:.0%} of the core"
        found["load"] = (
            SpeakerdError(f"{text}; new calls are refused, so run more daemons") if load.is_behind else text
        )
        return [
            Finding(name, not isinstance(each, SpeakerdError), "" if call.rights.group else str(each))
            for name, each in found.items()
        ]

    async def abilities(self, call: Call) -> Abilities:
        """What this token may do, and the rooms that it could enrol from."""
        settings = self._settings
        rooms = {*settings.rooms, *(each for each in self._streams.live if settings.is_home(each[0]))}
        seen = [Room(*each) for each in sorted(rooms) if call.may_see(each[0], settings)]
        gallery, group = self._streams.engine.scorer.gallery, call.rights.group
        is_empty = not (gallery.groups.get(group) if group else gallery.speakers)
        return Abilities(call.rights.admin, group, settings.recent_audio_s > 0, is_empty, seen)


async def _send(
    request: web.Request, pieces: Iterator[bytes], media_type: str, name: str
) -> web.StreamResponse:
    """The pieces are made on a thread. A fault after the first can only break the connection."""
    piece = await in_background(lambda: next(pieces, b""))
    response = web.StreamResponse(
        headers={"Content-Type": media_type, "Content-Disposition": f'attachment; filename="{name}"'}
    )
    await response.prepare(request)
    try:
        while piece:
            await asyncio.wait_for(response.write(piece), _READER_PATIENCE_S)
            piece = await in_background(lambda: next(pieces, b""))
    except TimeoutError, SpeakerdError:
        if request.transport:
            request.transport.abort()
    return response
