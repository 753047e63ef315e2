"""`speakerd run`."""

import asyncio
import contextlib
import logging
import os
import resource
import signal

import uvloop

from ...config.errors import UnavailableError, printable
from ...config.settings import Settings
from ...daemon.logs import set_up_logging
from ...daemon.service import Service, load_engine


def run_daemon(settings: Settings) -> int:
    async def until_signalled(service: Service) -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await service.serve(stop)

    set_up_logging()
    # Each AudioSocket or WebSocket call is an open file, and the usual limit is 1,024.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 4 * settings.max_streams)), hard))
    try:
        uvloop.run(until_signalled(Service(settings, load_engine(settings))))
    except UnavailableError as error:
        logging.error("%s", printable(str(error)))
        return os.EX_TEMPFAIL  # systemd tries again, which it does not after a bad setting
    return 0
