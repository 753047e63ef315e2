"""Where the MQTT broker is."""

from dataclasses import dataclass, field
from typing import Self
from urllib.parse import unquote, urlsplit

from .errors import SpeakerdError


@dataclass(frozen=True)
class Broker:
    host: str = "127.0.0.1"
    port: int = 1883
    username: str | None = None
    password: str | None = field(default=None, repr=False)

    @classmethod
    def from_url(cls, url: str) -> Self:
        try:
            parts = urlsplit(url)
            if (
                parts.scheme != "mqtt"
                or not parts.hostname
                or parts.path.strip("/")
                or parts.query
                or parts.fragment
            ):
                raise ValueError
            parts.hostname.encode("idna")
            username, password = (text and unquote(text) for text in (parts.username, parts.password))
            return cls(parts.hostname, parts.port or cls.port, username, password)
        except ValueError:
            # The URL is not echoed, as it may hold a password.
            raise SpeakerdError("the broker must be given as mqtt://[USER:PASSWORD@]HOST[:PORT]") from None

    def __str__(self) -> str:
        return f"mqtt://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"
