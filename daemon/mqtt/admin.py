"""The commands that list and change the bank over MQTT."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from ...config.errors import RefusedError, SpeakerdError, UnavailableError, printable
from ...config.messages import (
    AboutSpeaker,
    AboutStream,
    Command,
    Correct,
    DeleteClip,
    Enroll,
    Forget,
    Rename,
    Reply,
    Update,
    from_json,
    to_json,
)
from ...config.records import Enrolment
from ...library.bank import Bank
from ...models.bank.history import Actor
from ..administration import Administration, details_in, enrolment_fields
from .connection import Connection
from .packets import Route

log = logging.getLogger(__name__)

_KINDS: dict[str, type[Command]] = {
    "enroll": Enroll,
    "cancel": AboutStream,
    "correct": Correct,
    "list": Command,
    "show": AboutSpeaker,
    "update": Update,
    "rename": Rename,
    "delete-clip": DeleteClip,
    "forget": Forget,
}
_MOST_AT_ONCE = 8  # not counting the enrolments that are still listening
_ACTOR = Actor("mqtt")

type Respond = Callable[..., None]


def _reply_fields(result: object) -> dict[str, Any]:
    if isinstance(result, Enrolment):
        return enrolment_fields(result)
    return result if isinstance(result, dict) else {}


class Admin:
    def __init__(self, administration: Administration, connection: Connection) -> None:
        self._administration, self._settings = administration, administration.settings
        self._connection = connection
        self._tasks: set[asyncio.Task[None]] = set()
        connection.subscribe(self._settings.topics.admin(self._settings.instance, "+"), self._route)

    def _route(self, topic: str) -> Route:
        name = topic.rpartition("/")[2][:40]
        too_large = partial(self._reply, name, None, "failed", reason="the payload is over the limit")
        return Route(partial(self._receive, name), too_large)

    def _reply(self, name: str, request_id: str | None, status: Any, **fields: Any) -> None:
        reply = Reply(command=name, request_id=request_id, status=status, **fields)
        if status == "failed":
            log.warning("%s", printable(f"the command {name} failed: {reply.reason}"))
        self._connection.publish(self._settings.topics.reply(self._settings.instance), to_json(reply))

    def _receive(self, name: str, payload: bytes) -> None:
        respond = partial(self._reply, name, None)
        try:
            if name not in _KINDS:
                raise SpeakerdError(f"the commands are {', '.join(_KINDS)}")
            command = from_json(_KINDS[name], payload or b"{}")
            respond = partial(
                self._reply, name, command.request_id, speaker=getattr(command, "speaker", None)
            )
            if not self._settings.admin_commands:
                raise RefusedError(
                    "commands are off; restrict them with an access list, then set admin_commands"
                )
            if len(self._tasks) - len(self._administration.gatherings.running) >= _MOST_AT_ONCE:
                raise UnavailableError(f"{_MOST_AT_ONCE} commands are under way already", cause="busy")
            work = self._start(command, respond)
        except SpeakerdError as error:
            respond("failed", reason=str(error), cause=error.cause)
            return
        self._tasks.add(task := asyncio.create_task(self._finish(work, respond)))
        task.add_done_callback(self._tasks.discard)

    def _start(self, command: Command, respond: Respond) -> Awaitable[object]:
        administration = self._administration
        match command:
            case Enroll():
                return administration.enrol(
                    _ACTOR, command, lambda speech_s: respond("progress", speech_s=speech_s)
                )
            case Correct():
                return administration.correct(_ACTOR, command)
            case AboutStream():
                administration.cancel(_ACTOR, command)
                return asyncio.sleep(0)
            case Update():
                return administration.change(_ACTOR, Bank.update, command.speaker, **details_in(command))
            case Rename():
                return administration.change(_ACTOR, Bank.rename, command.speaker, command.to)
            case DeleteClip():
                return administration.change_speech(_ACTOR, Bank.delete_clip, command.speaker, command.clip)
            case Forget():
                return administration.change(_ACTOR, Bank.forget, command.speaker, opt_out=command.opt_out)
            case AboutSpeaker():
                return self._show(command.speaker)
        return self._list()

    async def _list(self) -> dict[str, Any]:
        everyone = await self._administration.read(_ACTOR, Bank.speakers)
        return {
            "speakers": [each.id for each in everyone if each.state == "enrolled"],
            "enrolling": {each.id: each.progress for each in everyone if each.state == "enrolling"},
        }

    async def _show(self, speaker: str) -> dict[str, Any]:
        return {
            "details": await self._administration.speaker(_ACTOR, speaker),
            "clips": await self._administration.read(_ACTOR, Bank.clips, speaker),
        }

    @staticmethod
    async def _finish(work: Awaitable[object], respond: Respond) -> None:
        try:
            respond("done", **_reply_fields(await work))
        except SpeakerdError as error:
            respond("failed", reason=str(error), cause=error.cause)
        except asyncio.CancelledError:
            respond("failed", reason="the daemon is stopping", cause=UnavailableError.cause)
            raise

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
