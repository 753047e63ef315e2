"""`speakerd run`."""

import asyncio
import logging
import signal

import uvloop

from ..config.settings import Settings
from ..daemon.service import serve


def run_daemon(settings: Settings) -> None:
    async def until_signalled() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await serve(settings, stop)

    logging.basicConfig(level=logging.INFO, format="speakerd: %(message)s")
    uvloop.run(until_signalled())
