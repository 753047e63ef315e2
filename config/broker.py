"""Where the MQTT broker is, and how to log in to it."""

import ssl
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self
from urllib.parse import unquote, urlsplit

from .errors import SpeakerdError
from .text import read_text

_PORTS = {"mqtt": 1883, "mqtts": 8883}


def read_secret(path: Path) -> str:
    return read_text(path, "the secret").strip("\n")


@dataclass(frozen=True)
class Broker:
    host: str = "127.0.0.1"
    port: int = _PORTS["mqtt"]
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    tls: ssl.SSLContext | None = None

    @classmethod
    def from_url(cls, url: str) -> Self:
        try:
            parts = urlsplit(url)
            if parts.scheme not in _PORTS or not parts.hostname or any((parts.path.strip("/"), *parts[3:])):
                raise ValueError
            parts.hostname.encode("idna")
            username, password = (text and unquote(text) for text in (parts.username, parts.password))
            tls = ssl.create_default_context() if parts.scheme == "mqtts" else None
            return cls(parts.hostname, parts.port or _PORTS[parts.scheme], username, password, tls)
        except ValueError:
            # The URL is not echoed, as it may hold a password.
            raise SpeakerdError(
                "give the broker as mqtt://[USER:PASSWORD@]HOST[:PORT], or mqtts://"
            ) from None

    def secured(self, password: str | None, ca: Path | None, cert: Path | None, key: Path | None) -> Self:
        """With a password from elsewhere, a private authority, or a client certificate."""
        if password is not None and not self.username:
            raise SpeakerdError("a password needs a user: give the broker as mqtt://USER@HOST")
        tls = self.tls
        if ca or cert or key:
            if tls is None:
                raise SpeakerdError("certificates are set, so the broker must be given as mqtts://HOST")
            try:
                tls = ssl.create_default_context(cafile=ca)
                if own := cert or key:
                    tls.load_cert_chain(own, key, password="")  # never a prompt
            except OSError as error:
                files = ", ".join(str(each) for each in (ca, cert, key) if each)
                raise SpeakerdError(f"cannot load {files} as PEM, without a passphrase: {error}") from None
        return replace(self, password=self.password if password is None else password, tls=tls)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'mqtts' if self.tls else 'mqtt'}://{host}:{self.port}"
