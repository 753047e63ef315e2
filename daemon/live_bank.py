"""Keeps the daemon's speakers in step with the bank, and carries on from memory when it is away."""

import asyncio
import contextlib
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from itertools import batched

from ..config.errors import SpeakerdError, counted, printable
from ..models.bank.follower import POLL_S, Follower
from ..models.bank.history import Actor
from ..models.scoring.gallery import Gallery
from . import jobs
from .streams import Streams
from .worker import Worker

log = logging.getLogger(__name__)

_RETRY_S = 1.0
_VOICEPRINTS_AT_ONCE = 10  # so that an enrolment never waits long for the worker


def in_background[T](work: Callable[[], T]) -> asyncio.Future[T]:
    """Like `asyncio.to_thread`, except that a database that hangs cannot hold up the exit."""
    future: Future[T] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(future)


class LiveBank:
    def __init__(self, streams: Streams, worker: Worker) -> None:
        self._worker = worker
        self._streams, self._engine, self._settings = streams, streams.engine, streams.settings
        self._follower = Follower(self._settings)
        self._turn, self._lacks_voiceprints = asyncio.Lock(), asyncio.Event()
        self.problem = ""
        self.on_change: list[Callable[[Gallery], None]] = []

    async def refresh(self) -> None:
        async with self._turn:
            if scorer := await in_background(lambda: self._follower.newer_than(self._engine.scorer)):
                self._engine.change_bank(scorer, [stream.session for stream in self._streams.unfinished])
                for observe in self.on_change:
                    observe(scorer.gallery)
                log.info("the bank has changed: %s", counted(len(scorer.gallery.speakers), "speaker"))
                if scorer.gallery.lacking:
                    self._lacks_voiceprints.set()

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(_RETRY_S if self.problem else POLL_S)
            try:
                await self.refresh()
            except SpeakerdError as error:
                if not self.problem:
                    log.warning("%s; carrying on from memory", printable(str(error)))
                self.problem = str(error)
            else:
                if self.problem:
                    log.info("the bank is back")
                self.problem = ""

    async def make_voiceprints(self) -> None:
        """For speakers who were imported, or enrolled with another recogniser."""
        while await self._lacks_voiceprints.wait():
            self._lacks_voiceprints.clear()
            with contextlib.suppress(SpeakerdError):
                if lacking := list(self._engine.scorer.gallery.lacking):
                    for some in batched(lacking, _VOICEPRINTS_AT_ONCE, strict=False):
                        for fault in await self._worker.run(Actor(), jobs.make_voiceprints, some):
                            log.warning("%s", printable(fault))
