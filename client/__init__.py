"""A typed async client: send a stream, claim, and iterate over decisions."""

from ..config.errors import SpeakerdError
from ..config.messages import Identification, Message, State, Verification, WatchlistMatch
from .connection import Client, Stream

__all__ = [
    "Client",
    "Identification",
    "Message",
    "SpeakerdError",
    "State",
    "Stream",
    "Verification",
    "WatchlistMatch",
]
