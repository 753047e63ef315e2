"""Brokers, daemons and commands, each a real process on loopback."""

import contextlib
import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

SPEAKERD = str(Path(sys.executable).with_name("speakerd"))
installed = partial(shutil.which, path=f"{os.environ['PATH']}:/usr/sbin")
MOSQUITTO = installed("mosquitto")
PATIENCE_S = 60

# Each worker has ports of its own, below those that the system hands out, so none is taken before it is used.
_PORTS = itertools.count(15000 + 1000 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]))

_EMBEDDED = """
import asyncio, sys
from speakerd.daemon.embedded import embedded_broker
async def main():
    async with embedded_broker(int(sys.argv[1])):
        await asyncio.Event().wait()
asyncio.run(main())
"""


def wait_until(condition, what="the condition"):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what() if callable(what) else what}"
        time.sleep(0.02)
    return result


def free_port():
    while True:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port := next(_PORTS))):
            return port


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def speakerd(*arguments, env=None, **options):
    return subprocess.run(
        [SPEAKERD, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | (env or {}),
        timeout=600,
        **options,
    )


def json_lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def one_line_error(result):
    assert result.returncode == 2, result
    assert len(result.stderr.splitlines()) == 1, result.stderr
    return result.stderr


class Process:
    def __init__(self, command, log_file, env=None):
        self._log_file = log_file
        with log_file.open("w") as log:
            self.process = subprocess.Popen(
                list(map(str, command)), stdout=log, stderr=log, env=os.environ | (env or {})
            )

    @property
    def log(self):
        return self._log_file.read_text()

    def wait_for_log(self, text, count=1):
        wait_until(lambda: self.log.count(text) >= count, lambda: f"{text!r} in the log:\n{self.log}")

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        self.process.send_signal(signal.SIGCONT)
        return self.process.wait(PATIENCE_S)


class BrokerProcess:
    """mosquitto when it is installed, else the embedded broker."""

    def __init__(self, folder, settings="allow_anonymous true"):
        self.port, self._folder = free_port(), folder
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self._config = folder / f"mosquitto-{self.port}.conf"
        user = "user root\n" * (os.geteuid() == 0)
        self._config.write_text(f"{user}set_tcp_nodelay true\nlistener {self.port} 127.0.0.1\n{settings}\n")
        self.running = None

    def start(self):
        command = (
            [MOSQUITTO, "-c", self._config] if MOSQUITTO else [sys.executable, "-c", _EMBEDDED, self.port]
        )
        self.running = Process(command, self._folder / f"broker-{self.port}.log")
        wait_until(lambda: is_listening(self.port), lambda: f"the broker:\n{self.running.log}")
        return self

    def kill(self):
        if self.running:
            self.running.stop(signal.SIGKILL)
