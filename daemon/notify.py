"""Tells systemd how the service is doing."""

import contextlib
import os
import socket
import time


class Notifier:
    """Does nothing outside systemd."""

    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self.watchdog_interval_s = int(os.environ.get("WATCHDOG_USEC", 0)) / 3e6 or None
        self._fed_at = 0.0

    def send(self, state: str) -> None:
        if self._address:
            # A notice that is lost must not stop the calls; the watchdog will show it.
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd, contextlib.suppress(OSError):
                systemd.sendto(state.encode(), socket.MSG_DONTWAIT, self._address)

    def feed_watchdog(self) -> None:
        if self.watchdog_interval_s and time.monotonic() - self._fed_at > self.watchdog_interval_s / 2:
            self._fed_at = time.monotonic()
            self.send("WATCHDOG=1")
