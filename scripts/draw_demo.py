"""Draws docs/images/demo.svg: the demo's table as it stands while its calls are going."""

import contextlib
import io
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest.mock import patch

from rich.console import Console

from speakerd.cli.board import Board
from speakerd.cli.daemon import demo
from speakerd.config.messages import Message, State

board = Board()


def show(message: Message) -> None:
    if not (isinstance(message, State) and message.state == "ended") and not getattr(message, "final", False):
        board.update(message)


@contextlib.contextmanager
def recorded_board() -> Iterator[Callable[[Message], None]]:
    yield show


if __name__ == "__main__":
    with patch.object(demo, "live_board", recorded_board):
        demo.run_demo(on_the_web=False)
    console = Console(record=True, width=100, file=io.StringIO())
    console.print(board)
    picture = console.export_svg(title="speakerd demo (synthetic voices)")
    # Without the web fonts, so that looking at it fetches nothing.
    start, end = picture.index("@font-face"), picture.index("}", picture.rindex("@font-face")) + 1
    (Path(__file__).parents[1] / "docs/images/demo.svg").write_text(picture[:start] + picture[end:])
