"""Spreading reads over threads."""

from __future__ import annotations

import collections
import os
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Callable, Generator, Iterable, Sequence, TypeVar

from .files import has_scheme

Task = TypeVar("Task")
Result = TypeVar("Result")

_MOST_THREADS = 8


def threads_for(paths: Sequence[str]) -> int:
    """A thread for each core, or several regardless when the wait is for the network."""
    if any(map(has_scheme, paths)):
        return _MOST_THREADS
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, _MOST_THREADS)


def ordered_map(
    work: Callable[[Task], Result], tasks: Iterable[Task], threads: int
) -> Generator[Result, None, None]:
    """Like Executor.map, but it draws tasks only a little ahead, so memory stays flat."""
    if threads == 1:
        yield from map(work, tasks)
        return
    pending: collections.deque[Future[Result]] = collections.deque()
    pool = ThreadPoolExecutor(threads, "guarded_bert")
    try:
        for task in tasks:
            pending.append(pool.submit(work, task))
            if len(pending) > 16 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
        pool.shutdown(wait=False)  # After Ctrl-C, the caller tells running tasks to stop.
