"""Instances greet each other, and so notice when two would serve one feed."""

import contextlib
import logging
import uuid
from dataclasses import dataclass, replace

from ...config.errors import SpeakerdError, printable
from ...config.messages import from_json, to_json
from ...config.settings import Settings
from .connection import Connection

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Greeting:
    run: str
    instance: str
    feeds: list[str]  # "+" is every feed on the `in` topics
    is_answer: bool = False


def conflict(ours: Greeting, theirs: Greeting) -> str | None:
    shared = set(ours.feeds) & set(theirs.feeds)
    for one, other in ((ours, theirs), (theirs, ours)):
        if "+" in one.feeds:
            shared |= set(other.feeds) - {"hermes"}
    if shared:
        feeds = "every feed" if "+" in shared else ", ".join(sorted(shared))
        return f"instance {theirs.instance} also serves {feeds}; give each its own `feeds`"
    return (
        f"another daemon is also named {ours.instance}; set `instance`"
        if ours.instance == theirs.instance
        else None
    )


def greet_peers(settings: Settings, connection: Connection) -> None:
    topic = settings.topics.peers()
    ours = Greeting(
        uuid.uuid4().hex, settings.instance, [*(settings.feeds or "+"), *["hermes"] * settings.hermes]
    )

    def on_greeting(payload: bytes) -> None:
        with contextlib.suppress(SpeakerdError):
            theirs = from_json(Greeting, payload)
            if theirs.run != ours.run and (problem := conflict(ours, theirs)):
                log.warning("%s", printable(problem[:400]))
                if not theirs.is_answer:
                    connection.publish(topic, to_json(replace(ours, is_answer=True)))

    connection.handle(topic, on_greeting)
    connection.on_online.append(lambda: connection.publish(topic, to_json(ours)))
