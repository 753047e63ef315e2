"""The MQTT topics."""

from dataclasses import dataclass

from .errors import SpeakerdError

MAX_LEVEL = 128
MAX_PAYLOAD_BYTES = 2 * 1024 * 1024


def check_level(text: str, what: str) -> str:
    """Text that stands as one level of a topic."""
    if not (0 < len(text) <= MAX_LEVEL and text.isprintable()) or any(c in text for c in "/+#"):
        raise SpeakerdError(
            f"{what} must be 1 to {MAX_LEVEL} printable characters without / + or #: {text[:40]!r}"
        )
    return text


@dataclass(frozen=True)
class Topics:
    prefix: str = "speakerd"

    def into(self, feed: str, stream: str, leaf: str) -> str:
        return f"{self.prefix}/in/{feed}/{stream}/{leaf}"

    def out(self, feed: str, stream: str, kind: str) -> str:
        return f"{self.prefix}/out/{feed}/{stream}/{kind}"

    def room(self, feed: str, stream: str, leaf: str) -> str:
        return f"{self.prefix}/room/{feed}/{stream}/{leaf}"

    def status(self, instance: str) -> str:
        return f"{self.prefix}/status/{instance}"

    def peers(self) -> str:
        return f"{self.prefix}/peers"

    def admin(self, instance: str, command: str) -> str:
        return f"{self.prefix}/admin/{instance}/{command}"

    def reply(self, instance: str) -> str:
        return f"{self.prefix}/reply/{instance}"

    def parse_into(self, topic: str) -> tuple[str, str, str]:
        """The inverse of `into`."""
        levels = topic.removeprefix(f"{self.prefix}/in/").split("/", 2)
        if len(levels) < 3:
            raise SpeakerdError(
                f"expected a topic like {self.into('<feed>', '<stream>', 'audio/mulaw-8000')}"
            )
        return check_level(levels[0], "a feed"), check_level(levels[1], "a stream id"), levels[2]
