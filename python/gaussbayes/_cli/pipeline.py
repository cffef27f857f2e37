"""Overlapping the stages of a stream, with a bounded number of batches in memory."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from .._engine.threads import thread_count

_MOST_WORKERS = 4  # Each holds a batch.
_BYTES_PER_COLUMN = 2048

Item = TypeVar("Item")
Result = TypeVar("Result")


def batch_bytes(usual: int, columns: int) -> int:
    """Enlarge a wide batch. It costs calls for each column, which a few rows would not repay."""
    return max(usual, _BYTES_PER_COLUMN * columns)


def map_ahead(
    function: Callable[[Item], Result], items: Iterable[Item], *, parallel: bool = False
) -> Generator[Result, None, None]:
    """Like `map`, with one call, or a few if `parallel`, in threads ahead of the consumer.

    `items` is pulled on the caller's thread, where Ctrl-C can interrupt a wait for input.
    """
    workers = min(thread_count(None), _MOST_WORKERS) if parallel else 1
    pool = ThreadPoolExecutor(workers)
    running: deque[Future[Result]] = deque()
    try:
        for item in items:
            try:
                running.append(pool.submit(function, item))
            except RuntimeError as error:  # No room for another stack, as under `ulimit -v`.
                raise MemoryError(f"out of memory or threads: {error}") from error
            if len(running) > workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def read_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Fetch the next item in a thread while the consumer works on this one."""
    for item in map_ahead(lambda _: next(items, None), itertools.count()):
        if item is None:
            return
        yield item
