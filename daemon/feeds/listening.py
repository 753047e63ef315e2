"""What all network listeners share."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator

from ...config.errors import SpeakerdError, printable
from ...config.settings import Endpoint

log = logging.getLogger(__name__)

GREETING_S = 5  # to say which call a connection carries
SPARE_CONNECTIONS = 64  # beyond max_streams, for those that are opening or closing

type Serve = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]


@contextlib.contextmanager
def binding(name: str, endpoint: Endpoint) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SpeakerdError(f"cannot listen for {name} on {endpoint}: {error.strerror}") from None
    log.info("listening for %s on %s", name, endpoint)


def log_closed(name: str, reason: object) -> None:
    log.warning("%s", printable(f"closed a connection for {name}: {reason}"))


@contextlib.asynccontextmanager
async def tcp_listener(name: str, endpoint: Endpoint, serve: Serve, most: int) -> AsyncIterator[None]:
    """A fault closes only its own connection, with one line in the log."""
    connections: set[asyncio.Task[None]] = set()

    async def guarded(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            if len(connections) > most:
                raise SpeakerdError(f"there are {most} already")
            await serve(reader, writer)
        except TimeoutError:
            log_closed(name, "it was idle")
        except (SpeakerdError, OSError) as error:
            log_closed(name, error)
        finally:
            writer.close()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connections.add(task := asyncio.create_task(guarded(reader, writer)))
        task.add_done_callback(connections.discard)

    with binding(name, endpoint):
        server = await asyncio.start_server(accept, *endpoint, backlog=1024)
    try:
        yield
    finally:
        server.close()
        for task in connections:
            task.cancel()
        await asyncio.gather(*connections, return_exceptions=True)
