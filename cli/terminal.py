"""Output. Users' text is never read as markup or as control codes, and a pipe gets plain lines."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from ..config.errors import printable

console = Console(markup=False, emoji=False, highlight=False)


def say(text: str) -> None:
    print(printable(text), flush=True)


def say_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False), flush=True)


def complain(text: object) -> None:
    print(f"speakerd: {printable(str(text))}", file=sys.stderr, flush=True)


def say_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Plain, with the first column to the left and the others to the right."""
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    for first, *rest in (headings, *rows):
        say("  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:], strict=False)]))


def progress_bar(*, counts: bool = True) -> Progress:
    """On standard error, and only on a terminal."""
    return Progress(
        *(
            (*Progress.get_default_columns(), MofNCompleteColumn())
            if counts
            else Progress.get_default_columns()[:2]
        ),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        disable=not sys.stderr.isatty(),
    )


def track[T](items: Iterable[T], label: str, total: int) -> Iterator[T]:
    with progress_bar() as progress:
        yield from progress.track(items, total, description=label)
