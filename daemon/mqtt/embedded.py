"""The embedded broker: amqtt on loopback, for trying things out."""

import contextlib
import socket
from collections.abc import AsyncIterator

lazy from amqtt.broker import Broker as Server
lazy from amqtt.errors import BrokerError

from ...config.broker import Broker
from ...config.errors import SpeakerdError


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextlib.asynccontextmanager
async def embedded_broker(port: int) -> AsyncIterator[Broker]:
    address = Broker(port=port)
    server = Server(
        {
            "listeners": {"default": {"type": "tcp", "bind": f"{address.host}:{port}"}},
            "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
        }
    )
    try:
        await server.start()
    except BrokerError as error:
        raise SpeakerdError(
            f"cannot start the embedded broker on port {port}; if one runs there, pass --broker {address}"
        ) from error
    try:
        yield address
    finally:
        await server.shutdown()
