"""The commands that change the bank over MQTT: enroll, list and forget."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from ...config.errors import SpeakerdError, printable
from ...config.messages import Command, Enroll, Forget, Reply, from_json, to_json
from ...config.topics import check_level
from ...dsp.audio.pcm import AudioFormat
from ...dsp.recorder import Recorder
from ...models.bank.store import Store
from .. import worker
from ..live_bank import LiveBank, in_background
from ..streams import Streams
from .connection import Connection
from .packets import Route

log = logging.getLogger(__name__)

_KINDS: dict[str, type[Command]] = {"enroll": Enroll, "list": Command, "forget": Forget}
_MOST_AT_ONCE = 8
_LONGEST_ENROLMENT_S = 300

type Respond = Callable[..., None]


class _Tap:
    def __init__(self, recorder: Recorder, on_progress: Callable[[float], None]) -> None:
        self._recorder, self._on_progress = recorder, on_progress
        self.done = asyncio.Event()

    def write(self, source: AudioFormat, data: bytes) -> None:
        if not self.done.is_set():
            before = int(self._recorder.speech_s)
            self._recorder.write(source, data)
            if int(self._recorder.speech_s) > before:
                self._on_progress(round(self._recorder.speech_s, 2))
            if self._recorder.is_done:
                self.close()

    def close(self) -> None:
        self.done.set()


class Admin:
    def __init__(self, streams: Streams, bank: LiveBank, connection: Connection) -> None:
        self._streams = streams
        self._settings = streams.settings
        self._bank = bank
        self._connection = connection
        self._tasks: set[asyncio.Task[None]] = set()
        self._one_worker = asyncio.Lock()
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
                raise SpeakerdError(
                    "commands are off; restrict them with an access list, then set admin_commands"
                )
            if len(self._tasks) >= _MOST_AT_ONCE:
                raise SpeakerdError(f"{_MOST_AT_ONCE} commands are under way already")
            if isinstance(command, Enroll):
                self._begin(self._enrol(command, respond), respond)
            elif isinstance(command, Forget):
                self._begin(self._forget(command), respond)
            else:
                respond("done", speakers=self._streams.engine.scorer.gallery.speakers)
        except SpeakerdError as error:
            respond("failed", reason=str(error))

    def _begin(self, work: Coroutine[None, None, dict[str, Any]], respond: Respond) -> None:
        async def finish() -> None:
            try:
                result = await work
                await self._bank.refresh()  # so that `done` also means in effect
                respond("done", **result)
            except SpeakerdError as error:
                respond("failed", reason=str(error))
            except asyncio.CancelledError:
                respond("failed", reason="the daemon is stopping")
                raise

        self._tasks.add(task := asyncio.create_task(finish()))
        task.add_done_callback(self._tasks.discard)

    def _with_bank(self, use: Callable[[Store], None]) -> asyncio.Future[None]:
        def work() -> None:
            with Store(self._settings.bank) as bank:
                use(bank)

        return in_background(work)

    async def _forget(self, command: Forget) -> dict[str, Any]:
        await self._with_bank(lambda bank: bank.forget([command.speaker], opt_out=command.opt_out))
        return {}

    def _enrol(self, command: Enroll, respond: Respond) -> Coroutine[None, None, dict[str, Any]]:
        """Taps the stream before it returns, as the audio may be in the very next message."""
        address = (check_level(command.feed, "a feed"), check_level(command.stream, "a stream id"))
        if not (stream := self._streams.get(address)) or stream.tap:
            raise SpeakerdError("that stream has just ended, was refused, or is being enrolled already")
        recorder = Recorder(self._streams.engine.scorer.recogniser.gate, command.speech_s)
        tap = _Tap(recorder, lambda speech_s: respond("progress", speech_s=speech_s))
        stream.tap = tap
        respond("progress", speech_s=0)

        async def enrol() -> dict[str, Any]:
            try:
                await self._with_bank(lambda bank: bank.check_consent(command.speaker))
                await asyncio.wait_for(tap.done.wait(), _LONGEST_ENROLMENT_S)
            except TimeoutError:
                raise SpeakerdError(f"too little speech came within {_LONGEST_ENROLMENT_S} s") from None
            finally:
                stream.tap = None
            async with self._one_worker:
                found = await worker.run(worker.enrol, self._settings, command, recorder.recordings())
            return {"speech_s": round(found.speech_s, 2), "warnings": found.warnings}

        return enrol()

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
