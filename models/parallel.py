"""Long work on all cores, with progress."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")
Track = Callable[[Iterable[Any], str, int], Iterable[Any]]  # items, a label and their number

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _results(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Keeps only a little ahead of the reader, so that results do not pile up."""
    if len(items) == 1:  # here, where Ctrl-C stops it at once
        yield work(items[0])
        return
    pool = ThreadPoolExecutor(CORES)
    try:
        jobs = (pool.submit(work, item) for item in items)
        ahead = deque(islice(jobs, 4 * CORES))
        while ahead:
            yield ahead.popleft().result()
            ahead.extend(islice(jobs, 1))
    finally:
        pool.shutdown(cancel_futures=True)


def in_parallel(
    work: Callable[[Item], Result], items: Sequence[Item], label: str, track: Track
) -> Iterator[Result]:
    """In order. Threads will do, since numpy and the decoders let go of the interpreter."""
    with threadpool_limits(1):
        yield from track(_results(work, items), label, len(items))
