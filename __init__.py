"""Streaming speaker recognition, as a library. docs/library.md shows how to use it."""

lazy from .config.errors import SpeakerdError
lazy from .config.messages import Identification, Message, State, Verification
lazy from .library.bank import Bank
lazy from .library.enrolling import Enrolment
lazy from .library.stream import Stream
lazy from .models.bank.store import Speaker
lazy from .models.streaming.files import Recognition

__all__ = [
    "Bank",
    "Enrolment",
    "Identification",
    "Message",
    "Recognition",
    "Speaker",
    "SpeakerdError",
    "State",
    "Stream",
    "Verification",
]
