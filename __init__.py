"""Streaming speaker recognition, as a library. docs/library.md shows how to use it."""

lazy from .config.errors import SpeakerdError
lazy from .config.messages import Identification, Message, State, Verification, WatchlistMatch
lazy from .config.records import ClipInfo, Enrolment, Event, Match, Quality, Speaker
lazy from .library.bank import Bank
lazy from .library.stream import Stream
lazy from .models.streaming.files import Recognition

__all__ = [
    "Bank",
    "ClipInfo",
    "Enrolment",
    "Event",
    "Identification",
    "Match",
    "Message",
    "Quality",
    "Recognition",
    "Speaker",
    "SpeakerdError",
    "State",
    "Stream",
    "Verification",
    "WatchlistMatch",
]
