"""The API's operations on the bank, and on uploaded recordings."""

import asyncio
from collections.abc import Coroutine
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import ConfigDict, Field

from ...config.errors import printable
from ...config.messages import (
    AboutStream,
    Correct,
    Enroll,
    FalseAcceptRate,
    Reply,
    SpeakerId,
    Verification,
    speaker_id,
)
from ...config.records import ClipInfo, Details, Enrolment, Speaker
from ...library.bank import Bank
from ...models.streaming.files import Recognition, recognition_json
from .. import jobs
from ..administration import Administration, details_in
from ..worker import Worker
from .operations import AUDIO, Call, NoQuery, Operation


@dataclass(frozen=True)
class Upload(NoQuery):
    name: Annotated[str, Field(min_length=1, max_length=200)] = "upload"
    channel: Annotated[int, Field(ge=1, le=64)] | None = None


@dataclass(frozen=True)
class Identifying(Upload):
    feed: str = "file"
    all_scores: bool = False


@dataclass(frozen=True)
class Verifying(Upload):
    feed: str = "file"
    false_accept_rate: FalseAcceptRate | None = None


@dataclass(frozen=True)
class Enrolling(Upload):
    replace: bool = False
    force: bool = False
    group: str | None = None
    consent_note: str | None = None


@dataclass(frozen=True)
class Forgetting(NoQuery):
    opt_out: bool = False


@dataclass(frozen=True)
class NewId:
    __pydantic_config__ = ConfigDict(extra="forbid")

    to: SpeakerId


def _named[Q, B](call: Call[Q, B]) -> str:
    return speaker_id(call.request.match_info["id"])


async def _to_the_end[T](work: Coroutine[Any, Any, T]) -> T:
    """A client that leaves does not stop the worker process, and its request counts as waiting until then."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    finally:
        await asyncio.gather(task, return_exceptions=True)


class SpeakerOperations:
    def __init__(self, administration: Administration, listener: Worker) -> None:
        """`listener` hears the recordings that are to be recognised, so that no enrolment holds them up."""
        self._administration, self._listener = administration, listener
        one = "/v1/speakers/{id}"
        self.operations = [
            Operation("POST /v1/identify", self.identify, Recognition, Identifying, AUDIO),
            Operation(f"POST {one}/verify", self.verify, Verification, Verifying, AUDIO),
            Operation("GET /v1/speakers", self.list_speakers, list[Speaker]),
            Operation(f"GET {one}", self.get_speaker, Speaker),
            Operation(f"PATCH {one}", self.update, Speaker, body=Details, needs="admin"),
            Operation(f"DELETE {one}", self.forget, None, Forgetting, needs="admin"),
            Operation(f"POST {one}/rename", self.rename, Speaker, body=NewId, needs="admin"),
            Operation(f"POST {one}/opt-in", self.opt_in, needs="admin"),
            Operation(f"GET {one}/clips", self.list_clips, list[ClipInfo]),
            Operation(f"POST {one}/clips", self.add_clip, Enrolment, Enrolling, AUDIO, needs="admin"),
            Operation(f"DELETE {one}/clips/{{clip}}", self.delete_clip, needs="admin"),
            Operation("POST /v1/enroll", self.enroll, Reply, body=Enroll, needs="admin", status=202),
            Operation("POST /v1/cancel", self.cancel, body=AboutStream, needs="admin"),
            Operation("POST /v1/correct", self.correct, Enrolment, body=Correct, needs="admin"),
        ]

    async def identify(self, call: Call[Identifying, bytes]) -> dict[str, Any]:
        """Who speaks in a recording."""
        options = dict(vars(call.query))
        name = printable(options.pop("name"))
        result = await _to_the_end(
            self._listener.run(call.actor, jobs.with_upload, call.body, name, Bank.identify, **options)
        )
        return {"file": name} | recognition_json(result)

    async def verify(self, call: Call[Verifying, bytes]) -> dict[str, Any]:
        """Whether a recording is this speaker's. Only the decision `accept` means yes."""
        options = dict(vars(call.query))
        name = printable(options.pop("name"))
        result = await _to_the_end(
            self._listener.run(
                call.actor, jobs.with_upload, call.body, name, Bank.verify, _named(call), **options
            )
        )
        return {"file": name} | vars(result)

    async def list_speakers(self, call: Call) -> list[Speaker]:
        """Everyone in the bank, with those who are still enrolling."""
        return await self._administration.read(call.actor, Bank.speakers)

    async def get_speaker(self, call: Call) -> Speaker:
        """One speaker."""
        return await self._administration.speaker(call.actor, _named(call))

    async def update(self, call: Call[NoQuery, Details]) -> Speaker:
        """Notes a speaker's consent, retention period or person."""
        await self._administration.change(call.actor, Bank.update, _named(call), **details_in(call.body))
        return await self._administration.speaker(call.actor, _named(call))

    async def forget(self, call: Call[Forgetting]) -> None:
        """Deletes a speaker, with their speech and their history."""
        await self._administration.change(call.actor, Bank.forget, _named(call), opt_out=call.query.opt_out)

    async def rename(self, call: Call[NoQuery, NewId]) -> Speaker:
        """Gives a speaker another id."""
        await self._administration.change(call.actor, Bank.rename, _named(call), call.body.to)
        return await self._administration.speaker(call.actor, call.body.to)

    async def opt_in(self, call: Call) -> None:
        """Allows someone who opted out to be enrolled again."""
        await self._administration.change(call.actor, Bank.opt_in, _named(call))

    async def list_clips(self, call: Call) -> list[ClipInfo]:
        """The pieces of speech that a speaker is enrolled from."""
        return await self._administration.read(call.actor, Bank.clips, _named(call))

    async def add_clip(self, call: Call[Enrolling, bytes]) -> Enrolment:
        """Enrols a speaker from a recording, or adds it to them."""
        options = dict(vars(call.query))
        name, group = printable(options.pop("name")), options.pop("group")
        options |= {"source": name, "groups": [] if group is None else [group]}
        return await _to_the_end(
            self._administration.change_speech(
                call.actor, jobs.with_upload, call.body, name, Bank.enroll, _named(call), **options
            )
        )

    async def delete_clip(self, call: Call) -> None:
        """Deletes one clip, and makes the voiceprint from the rest."""
        clip = call.request.match_info["clip"]
        await _to_the_end(
            self._administration.change_speech(call.actor, Bank.delete_clip, _named(call), clip)
        )

    async def enroll(self, call: Call[NoQuery, Enroll]) -> Reply:
        """Begins to enrol from a stream. Its progress and its result come as `reply` events."""
        command = call.body
        self._administration.enrol(call.actor, command, lambda _: None)
        return Reply(
            command="enroll",
            request_id=command.request_id,
            speaker=command.speaker,
            status="progress",
            speech_s=0,
        )

    async def cancel(self, call: Call[NoQuery, AboutStream]) -> None:
        """Stops enrolling from a stream, and stores nothing."""
        self._administration.cancel(call.actor, call.body)

    async def correct(self, call: Call[NoQuery, Correct]) -> Enrolment:
        """Adds a recent turn to a speaker."""
        return await _to_the_end(self._administration.correct(call.actor, call.body))
