"""Messages for people: a line each, or a live table of the streams."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import asdict

from rich.live import Live
from rich.table import Table
from rich.text import Text

from ..config.errors import printable
from ..config.messages import Identification, Message, State, Verification, WatchlistMatch
from .terminal import console, say, say_json
lazy from ..models.streaming.files import Recognition

_STYLES = {"identified": "bold green", "accept": "bold green", "reject": "bold red", "refused": "bold red"}
_MOST_STREAMS = 200


def explanation(result: Identification | Verification | Recognition) -> list[str]:
    """Why there is no name or no accept."""
    if result.reason == "below_threshold" and result.threshold is not None:
        whom = "" if isinstance(result, Verification) else f" to be {result.candidate}"
        return [f"needs {result.threshold:.1f}{whom}"]
    return [result.reason] if result.reason else []


def describe(message: Message) -> str:
    if isinstance(message, State):
        return message.state + (f" ({message.reason})" if message.reason not in (None, "end") else "")
    if isinstance(message, WatchlistMatch):
        return f"matches {message.speaker} on {message.watchlist} (score {message.score:.1f})"
    assert isinstance(message, Identification | Verification)
    details = [] if message.score is None else [f"score {message.score:.1f}"]
    details.append(f"{message.speech_s:.1f} s")
    if isinstance(message, Identification):
        return f"{message.speaker or message.decision} ({', '.join(details + explanation(message))})"
    return f"{message.claim}: {message.decision} ({', '.join(details + explanation(message))})"


def print_line(message: Message) -> None:
    final = ", final" if getattr(message, "final", False) else ""
    say(f"{message.feed}/{message.stream}  {message.kind}{final}  {describe(message)}")


def print_json(message: Message) -> None:
    say_json({"kind": message.kind} | asdict(message))


class Board:
    """The latest message of each kind, for the latest streams."""

    def __init__(self) -> None:
        self._streams: dict[tuple[str, str], dict[str, Message]] = {}

    def update(self, message: Message) -> None:
        row = self._streams.setdefault((message.feed, message.stream), {})
        if any(earlier.session != message.session for earlier in row.values()):
            row.clear()
        row[message.kind] = message
        if len(self._streams) > _MOST_STREAMS:
            del self._streams[next(iter(self._streams))]

    def __rich__(self) -> Table:
        table = Table("stream", "who is speaking", "claim", "state")
        for address, row in list(self._streams.items())[-max(1, console.height - 6) :]:
            cells = [Text(printable("/".join(address)))]
            for message in (row.get(kind.kind) for kind in (Identification, Verification, State)):
                style = _STYLES.get(getattr(message, "decision", None) or getattr(message, "state", ""), "")
                cells.append(Text(printable(describe(message)) if message else "", style))
            if match := row.get(WatchlistMatch.kind):
                cells[1] = Text(printable(describe(match)), "bold red")
            table.add_row(*cells)
        return table


@contextlib.contextmanager
def live_board() -> Iterator[Callable[[Message], None]]:
    """Gives the function that shows a message: in a table on a terminal, else as a line."""
    if not console.is_terminal:
        yield print_line
        return
    board = Board()
    with Live(board, console=console, refresh_per_second=8):
        yield board.update
