"""A TCP relay on loopback whose connections a test can cut."""

import asyncio
import contextlib


class Relay:
    def __init__(self, port):
        self._port, self._lines, self.url = port, [], ""

    async def serve(self, reader, writer):
        async def copy(source, target):
            with contextlib.suppress(OSError):
                while data := await source.read(1 << 16):
                    target.write(data)

        from_server, to_server = await asyncio.open_connection("127.0.0.1", self._port)
        self._lines.append((writer.transport, to_server.transport))
        await asyncio.gather(copy(reader, to_server), copy(from_server, writer))

    def cut(self, tells_server=True):
        """Gives the server's ends, which stay half open unless it is told."""
        lines, self._lines = self._lines, []
        for client, server in lines:
            client.abort()
            if tells_server:
                server.abort()
        return [server for _, server in lines]


@contextlib.asynccontextmanager
async def relayed(port):
    relay = Relay(port)
    async with await asyncio.start_server(relay.serve, "127.0.0.1") as server:
        relay.url = f"mqtt://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        try:
            yield relay
        finally:
            relay.cut()
