"""Output. Users' text is never read as markup or as control codes, and a pipe gets plain lines."""

import json
import sys
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from ..config.errors import printable

T = TypeVar("T")

console = Console(markup=False, emoji=False, highlight=False)


def say(text: str) -> None:
    print(printable(text), flush=True)


def say_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False), flush=True)


def complain(text: object) -> None:
    print(f"speakerd: {printable(str(text))}", file=sys.stderr, flush=True)


def progress_bar() -> Progress:
    """On standard error, and only on a terminal."""
    return Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        disable=not sys.stderr.isatty(),
    )


def track(items: Iterable[T], label: str, total: int) -> Iterator[T]:
    with progress_bar() as progress:
        yield from progress.track(items, total, description=label)
