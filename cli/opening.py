"""The bank, as the commands open it."""

from typing import Any

from ..config.loading import load_settings
from ..library.bank import Bank
from .terminal import track

INTERFACE = "cli"


def open_bank(flags: dict[str, Any], *, create: bool = False) -> Bank:
    return Bank(load_settings(**flags), create=create, progress=track, interface=INTERFACE)
