"""What all network listeners share."""

import asyncio
import contextlib
import errno
import logging
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator

from ...config.errors import SpeakerdError, UnavailableError, printable
from ...config.settings import Endpoint

log = logging.getLogger(__name__)

GREETING_S = 5  # to say which call a connection carries
SPARE_CONNECTIONS = 64  # beyond max_streams, for those that are opening or closing
_KEEPALIVE = {socket.TCP_KEEPIDLE: 30, socket.TCP_KEEPINTVL: 10, socket.TCP_KEEPCNT: 3}

type Serve = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]


@contextlib.contextmanager
def binding(name: str, endpoint: Endpoint) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # At boot the address, its name or the port may be there a moment later.
        kind = SpeakerdError if error.errno == errno.EACCES else UnavailableError
        raise kind(f"cannot listen for {name} on {endpoint}: {error.strerror}") from None
    log.info("listening for %s on %s", name, endpoint)


def notice_dead_peer(transport: asyncio.BaseTransport) -> None:
    """Have the kernel end a connection whose other machine has vanished. A quiet one stays open."""
    connection = transport.get_extra_info("socket")
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in _KEEPALIVE.items():
        connection.setsockopt(socket.IPPROTO_TCP, option, value)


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
