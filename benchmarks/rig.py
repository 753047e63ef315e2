"""mosquitto on one core and the daemon on the other, with a cheap client of our own."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from speakerd.config.broker import Broker
from speakerd.config.settings import Settings
from speakerd.daemon.mqtt import packets
from speakerd.daemon.mqtt.embedded import free_port

from .material import on_core

SPEAKERD = str(Path(sys.executable).with_name("speakerd"))


@contextlib.contextmanager
def _running(command: list[Any], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    process = subprocess.Popen(command, **options)
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


@contextlib.contextmanager
def mosquitto(folder: Path) -> Iterator[Broker]:
    broker, config = Broker(port=free_port()), folder / "mosquitto.conf"
    user = "user root\n" * (os.geteuid() == 0)
    config.write_text(
        f"{user}set_tcp_nodelay true\nmax_queued_messages 50000\n"
        f"listener {broker.port} 127.0.0.1\nallow_anonymous true\n"
    )
    program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
    with on_core(-1), _running([program, "-c", config], stderr=subprocess.DEVNULL):
        time.sleep(0.3)
        yield broker


@dataclass(frozen=True)
class Daemon:
    pid: int
    start_s: float

    def _family(self) -> list[Path]:
        children = Path(f"/proc/{self.pid}/task/{self.pid}/children")
        return [
            Path(f"/proc/{pid}")
            for pid in (self.pid, *(children.read_text().split() if children.exists() else ()))
        ]

    def cpu_s(self) -> float:
        """With its children's."""
        ticks = sum(
            int(n)
            for each in self._family()
            for n in (each / "stat").read_text().rpartition(")")[2].split()[11:13]
        )
        return ticks / os.sysconf("SC_CLK_TCK")

    def megabytes(self) -> float:
        return (
            sum(int((each / "statm").read_text().split()[1]) for each in self._family())
            * os.sysconf("SC_PAGESIZE")
            / 1e6
        )


@contextlib.contextmanager
def daemon(settings: Settings, broker: Broker, **variables: object) -> Iterator[Daemon]:
    command = [
        SPEAKERD,
        "run",
        "--bank",
        settings.bank,
        "--recogniser",
        settings.recogniser,
        "--broker",
        str(broker),
    ]
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notices, contextlib.ExitStack() as stack:
        notices.bind(f"\0speakerd-benchmark-{os.getpid()}")
        notices.settimeout(60)
        variables["SPEAKERD_NEURAL_MODEL"] = settings.neural_model or "off"
        env = os.environ | {name: str(value) for name, value in variables.items()}
        env["NOTIFY_SOCKET"], began = f"@speakerd-benchmark-{os.getpid()}", time.monotonic()
        with on_core(0):
            process = stack.enter_context(_running(command, env=env, stderr=subprocess.DEVNULL))
        while notices.recv(100) != b"READY=1":
            pass
        yield Daemon(process.pid, time.monotonic() - began)


@contextlib.contextmanager
def connection(broker: Broker) -> Iterator[socket.socket]:
    with socket.create_connection((broker.host, broker.port)) as raw:
        raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        raw.sendall(packets.connect(f"benchmark-{raw.getsockname()[1]}", broker, 0, "benchmark", ""))
        raw.recv(4)
        yield raw


@contextlib.contextmanager
def subscriber(broker: Broker, on_message: Callable[[float, dict[str, Any]], None]) -> Iterator[None]:
    """Gives each message with the time at which it came."""
    reader = packets.Reader(
        lambda _: packets.Route(lambda data: on_message(time.monotonic(), json.loads(data))), lambda *_: None
    )

    def read() -> None:
        while data := raw.recv(1 << 20):
            reader.feed(data)

    with connection(broker) as raw:
        raw.sendall(packets.subscribe(["speakerd/out/#"]))
        raw.recv(5)
        (thread := threading.Thread(target=read)).start()
        try:
            yield
        finally:
            raw.shutdown(socket.SHUT_RDWR)
            thread.join()


def stolen_s() -> float:
    """Since boot, for an average core."""
    ticks = int(Path("/proc/stat").read_text().split()[8])
    return ticks / os.sysconf("SC_CLK_TCK") / os.sysconf("SC_NPROCESSORS_ONLN")


def wait_for(is_done: Callable[[], bool], patience_s: float) -> None:
    deadline = time.monotonic() + patience_s
    while not is_done() and time.monotonic() < deadline:
        time.sleep(0.01)
