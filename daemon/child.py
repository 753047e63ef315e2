"""A module of ours, run in a process that can be killed at once."""

import asyncio
import contextlib
import os
import signal
import sys
from collections.abc import AsyncIterator
from typing import Any


@contextlib.asynccontextmanager
async def child_process(
    module: str, *arguments: str, **streams: Any
) -> AsyncIterator[asyncio.subprocess.Process]:
    """Its standard output is a pipe. It is gone when the block is left."""
    child = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", module, *arguments, stdout=asyncio.subprocess.PIPE, **streams
    )
    assert child.stdout
    try:
        yield child
    finally:
        # Not `child.kill`, which reaps one that has just died, and asyncio then complains that it is lost.
        if child.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(child.pid, signal.SIGKILL)
        await child.stdout.read()
        await child.wait()
