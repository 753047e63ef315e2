"""A bank in another process, for the work that no stream may wait for: enrolling, and hearing files."""

import asyncio
import contextlib
import os
import pickle
import sys
from collections.abc import Callable
from typing import Any, Concatenate

from ..config.errors import SpeakerdError, UnavailableError
from ..config.settings import Settings
from ..library.bank import Bank
from ..models.bank.history import Actor
from .child import child_process

_IDLE_S = 60  # after which the process ends, and gives its memory back
_LONGEST_JOB_S = 600


def _framed(value: object) -> bytes:
    data = pickle.dumps(value)
    return len(data).to_bytes(8) + data


class Worker:
    """It does one job at a time. Unlike a process pool's, it can be killed at once when the daemon stops."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._turn = settings, asyncio.Lock()
        self._child: asyncio.subprocess.Process | None = None
        self._lifetime = contextlib.AsyncExitStack()
        self._retiring: asyncio.Task[None] | None = None

    async def run[**P, T](
        self, actor: Actor, job: Callable[Concatenate[Bank, P], T], *arguments: P.args, **options: P.kwargs
    ) -> T:
        """`job` is a function of a module, or a method of `Bank`."""
        async with self._turn:
            if self._retiring:
                self._retiring.cancel()
            try:
                async with asyncio.timeout(_LONGEST_JOB_S):
                    result: T | SpeakerdError = await self._ask(
                        (self._settings, actor, job, arguments, options)
                    )
            except BaseException as error:
                await self.stop()
                if isinstance(error, EOFError | OSError):
                    raise UnavailableError("the worker process died, or took too long") from None
                raise
            self._retiring = asyncio.create_task(self._retire())
        if isinstance(result, SpeakerdError):
            raise result
        return result

    async def _ask(self, request: object) -> Any:
        if not self._child or self._child.returncode is not None:
            await self.stop()
            self._child = await self._lifetime.enter_async_context(
                child_process(__name__, stdin=asyncio.subprocess.PIPE)
            )
        assert self._child.stdin
        assert self._child.stdout
        self._child.stdin.write(_framed(request))
        size = int.from_bytes(await self._child.stdout.readexactly(8))
        return pickle.loads(await self._child.stdout.readexactly(size))

    async def _retire(self) -> None:
        await asyncio.sleep(_IDLE_S)
        async with self._turn:
            await self.stop()

    async def stop(self) -> None:
        self._child = None
        await self._lifetime.aclose()


def _main() -> None:
    os.nice(3)  # the calls come first
    bank: Bank | None = None
    while size := int.from_bytes(sys.stdin.buffer.read(8)):
        settings, actor, job, arguments, options = pickle.loads(sys.stdin.buffer.read(size))
        try:
            bank = bank or Bank(settings, create=False, interface=actor.interface)
            result = job(bank.acting(actor.interface, actor.tenant), *arguments, **options)
            bank.journal.flush()
        except SpeakerdError as error:
            result = error
        sys.stdout.buffer.write(_framed(result))
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _main()
