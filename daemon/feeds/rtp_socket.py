"""The UDP socket on which RTP arrives. The kernel drops what it has no room for, so it is emptied often."""

import asyncio
import contextlib
import socket
from collections.abc import Iterator
from typing import Any

from ...config.settings import Endpoint
from ...models.streaming.engine import Engine
from .listening import binding
from .rtp import LARGEST_DATAGRAM, RtpFeed

_MOST_HELD = 20_000  # datagrams, so that a flood can neither fill the memory nor keep the tick from running


class _Reader:
    """The event loop's own transport reads only a few datagrams in each turn, and none during a tick."""

    def __init__(self, line: socket.socket, feed: RtpFeed) -> None:
        self._line, self._feed, self._loop = line, feed, asyncio.get_running_loop()
        self._held: list[tuple[bytes, Any]] = []

    def collect(self) -> None:
        """Changes no stream, so it may run in the middle of the engine's work."""
        held, receive, was_empty = self._held, self._line.recvfrom, not self._held
        with contextlib.suppress(BlockingIOError):
            for _ in range(_MOST_HELD - len(held)):
                held.append(receive(LARGEST_DATAGRAM + 1))
        if held and was_empty:
            self._loop.call_soon(self._deliver)

    def read(self) -> None:
        """At once, so that a call's last packets are not overtaken by its `end`."""
        self.collect()
        self._deliver()

    def _deliver(self) -> None:
        held, self._held = self._held, []
        for data, sender in held:
            self._feed.datagram_received(data, sender)


@contextlib.contextmanager
def listen_for_rtp(endpoint: Endpoint, feed: RtpFeed, engine: Engine) -> Iterator[None]:
    loop, family = asyncio.get_running_loop(), socket.AF_INET6 if ":" in endpoint.host else socket.AF_INET
    with socket.socket(family, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as line:
        with binding("RTP", endpoint):
            line.bind(endpoint)
        # Room for the packets that arrive during a batch; the kernel grants up to net.core.rmem_max.
        line.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16 << 20)
        reader, before = _Reader(line, feed), engine.between_batches
        loop.add_reader(line, reader.read)
        engine.between_batches = reader.collect
        try:
            yield
        finally:
            engine.between_batches = before
            loop.remove_reader(line)
