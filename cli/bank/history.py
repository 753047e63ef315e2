"""`speakerd history`."""

import sys
from collections.abc import Iterable
from dataclasses import asdict
from datetime import datetime

from ...config.records import Event
from ...library.history_csv import csv_pieces
from ..terminal import say, say_json


def _describe(event: Event) -> str:
    scores = f"score {event.score:.1f}" if event.score is not None else None
    if scores and event.threshold is not None:
        scores += f" against {event.threshold:.1f}"
    stream = f"{event.feed}/{event.stream}" if event.feed else None
    details = filter(
        None, [event.decision, event.reason, scores, stream, event.detail, f"by {event.interface}"]
    )
    time = datetime.fromisoformat(event.time).astimezone()
    return f"{time:%Y-%m-%d %H:%M:%S}  {event.event:12}  {event.speaker or '-'}: {', '.join(details)}"


def print_history(events: Iterable[Event], *, as_json: bool, as_csv: bool) -> None:
    if as_csv:
        sys.stdout.buffer.writelines(csv_pieces(events))
        return
    for event in events:
        if as_json:
            say_json(asdict(event))
        else:
            say(_describe(event))
