"""The history as CSV that a spreadsheet opens safely."""

import csv
import io
from collections.abc import Iterable, Iterator
from dataclasses import astuple, fields
from itertools import batched, chain

from ..config.records import Event

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")
_ROWS_AT_ONCE = 1000


def _as_text(value: object) -> object:
    """A spreadsheet runs what begins like a formula, unless an apostrophe comes first."""
    return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS) else value


def csv_pieces(events: Iterable[Event]) -> Iterator[bytes]:
    """UTF-8 with a byte-order mark, without which Excel garbles names."""
    rows = chain([[each.name for each in fields(Event)]], (map(_as_text, astuple(each)) for each in events))
    for at, some in enumerate(batched(rows, _ROWS_AT_ONCE, strict=False)):
        csv.writer(text := io.StringIO()).writerows(some)
        yield text.getvalue().encode("utf-8" if at else "utf-8-sig")
