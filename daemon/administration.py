"""The operations that change or list the bank, as every interface of the daemon asks for them."""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import fields, replace
from typing import Any, Concatenate

from ..config.errors import NotFoundError, SpeakerdError, UnavailableError
from ..config.messages import AboutStream, Correct, Enroll, Reply
from ..config.records import Details, Enrolment, Speaker
from ..config.topics import check_level
from ..dsp.waveform import joined
from ..library.bank import Bank
from ..models.bank.history import Actor
from ..models.decisions.outbox import Address
from . import jobs
from .enrolling import Gathering, Gatherings
from .live_bank import LiveBank, in_background
from .recent_audio import RecentAudio
from .streams import Streams
from .worker import Worker

_MOST_GATHERINGS = 64


def details_in(command: Details) -> dict[str, Any]:
    return {each.name: getattr(command, each.name) for each in fields(Details)}


def enrolment_fields(result: Enrolment) -> dict[str, Any]:
    """Those of a `Reply`."""
    return {"speech_s": result.speech_s, "warnings": [*result.warnings, *result.remarks], "enrolment": result}


def _speaker(bank: Bank, speaker: str) -> Speaker:
    for each in bank.speakers():
        if each.id == speaker:
            return each
    raise NotFoundError(f"{speaker!r} is not enrolled")


class Administration:
    """An operation that changes the bank returns once the change is in effect on the streams."""

    def __init__(
        self, streams: Streams, bank: Bank, live: LiveBank, worker: Worker, recent: RecentAudio
    ) -> None:
        self.settings, self._bank, self._live, self._worker = streams.settings, bank, live, worker
        self._recent, self.gatherings = recent, Gatherings(streams, recent)
        self._enrolments: set[asyncio.Task[Enrolment]] = set()
        self.on_enrolment: list[Callable[[Address, Reply], None]] = []  # of live ones, whoever began them

    async def read[**P, T](
        self, actor: Actor, job: Callable[Concatenate[Bank, P], T], *arguments: P.args, **options: P.kwargs
    ) -> T:
        """On a thread, for a job that needs no model."""
        return await in_background(
            lambda: job(self._bank.acting(actor.interface, actor.tenant), *arguments, **options)
        )

    async def change[**P, T](
        self, actor: Actor, job: Callable[Concatenate[Bank, P], T], *arguments: P.args, **options: P.kwargs
    ) -> T:
        """Likewise."""
        result = await self.read(actor, job, *arguments, **options)
        await self._live.refresh()
        return result

    async def change_speech[**P, T](
        self, actor: Actor, job: Callable[Concatenate[Bank, P], T], *arguments: P.args, **options: P.kwargs
    ) -> T:
        """In the worker process."""
        result = await self._worker.run(actor, job, *arguments, **options)
        await self._live.refresh()
        return result

    async def speaker(self, actor: Actor, speaker: str) -> Speaker:
        return await self.read(actor, _speaker, speaker)

    def _on_feed(self, actor: Actor, command: AboutStream) -> tuple[Actor, Address]:
        """Whoever is enrolled from a feed joins its group, and nobody outside that can be changed from it."""
        address = (check_level(command.feed, "a feed"), check_level(command.stream, "a stream id"))
        group = self.settings.rules(command.feed).group
        if actor.tenant not in (None, group):
            raise NotFoundError("there is no such stream")
        return replace(actor, tenant=group), address

    def enrol(
        self, actor: Actor, command: Enroll, on_progress: Callable[[float], None]
    ) -> asyncio.Task[Enrolment]:
        """Begins to listen before it returns."""
        actor, address = self._on_feed(actor, command)
        if len(self.gatherings.running) >= _MOST_GATHERINGS:
            raise UnavailableError(f"{_MOST_GATHERINGS} enrolments are under way already", cause="busy")

        def tell(status: Any, **more: Any) -> None:
            reply = Reply(
                command="enroll",
                request_id=command.request_id,
                speaker=command.speaker,
                status=status,
                **more,
            )
            for observe in self.on_enrolment:
                observe(address, reply)

        def progress(speech_s: float) -> None:
            on_progress(speech_s)
            tell("progress", speech_s=speech_s)

        def finish(task: asyncio.Task[Enrolment]) -> None:
            self._enrolments.discard(task)
            self.gatherings.drop(address, gathering)
            if task.cancelled():
                return
            if isinstance(error := task.exception(), SpeakerdError):
                tell("failed", reason=str(error), cause=error.cause)
            else:
                tell("done", **enrolment_fields(task.result()))

        gathering = self.gatherings.begin(address, command, progress)
        task = asyncio.create_task(self._enrol(actor, address, gathering))
        self._enrolments.add(task)
        task.add_done_callback(finish)
        return task

    async def _enrol(self, actor: Actor, address: Address, gathering: Gathering) -> Enrolment:
        command = gathering.command
        await self.read(actor, Bank.check_consent, command.speaker)
        recordings = await self.gatherings.recordings(address, gathering)
        options = {"replace": command.replace, "force": command.force, "source": "/".join(address)}
        return await self.change_speech(
            actor, jobs.enrol_live, command.speaker, recordings, **options, **details_in(command)
        )

    async def stop(self) -> None:
        for task in self._enrolments:
            task.cancel()
        await asyncio.gather(*self._enrolments, return_exceptions=True)

    def cancel(self, actor: Actor, command: AboutStream) -> None:
        self.gatherings.cancel(self._on_feed(actor, command)[1])

    def correct(self, actor: Actor, command: Correct) -> Coroutine[Any, Any, Enrolment]:
        """Takes the turn before it returns, as a later one may follow at once."""
        actor, address = self._on_feed(actor, command)
        recordings = joined(self._recent.turn(address, command.session, command.turn))
        return self.change_speech(
            actor, jobs.enrol_live, command.speaker, recordings, force=command.force, source="/".join(address)
        )
