"""Long work on all cores, with progress."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from threadpoolctl import threadpool_limits

type Track = Callable[[Iterable[Any], str, int], Iterable[Any]]  # items, a label and their number

CORES = os.process_cpu_count() or 1


def untracked(items: Iterable[Any], label: str, total: int) -> Iterable[Any]:
    return items


def _results[Item, Result](work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Keeps only a little ahead of the reader, so that results do not pile up."""
    if len(items) == 1:  # here, where Ctrl-C stops it at once
        yield work(items[0])
        return
    pool = ThreadPoolExecutor(CORES)
    try:
        yield from pool.map(work, items, buffersize=4 * CORES)
    finally:
        pool.shutdown(cancel_futures=True)


def in_parallel[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], label: str, track: Track
) -> Iterator[Result]:
    """In order. Threads will do, since numpy and the decoders let go of the interpreter."""
    with threadpool_limits(1):
        yield from track(_results(work, items), label, len(items))
