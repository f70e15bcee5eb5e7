"""Compiled kernels, the thread pool that runs them, and the progress callback."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from itertools import islice
from typing import Any, TypeVar, cast

from maldiscope.errors import InputError

T = TypeVar("T")
U = TypeVar("U")
F = TypeVar("F", bound=Callable[..., Any])

Progress = Callable[[str, int, int | None], None]
"""Called with the name of a task, the units done, and the units in all if they are known."""


def silent(task: str, done: int, total: int | None) -> None:
    """The progress callback that shows nothing."""


def kernel(function: F) -> F:
    """Compile with numba, release the GIL, and cache the result where a folder is writable.

    The arithmetic may be reordered, which lets sums vectorise. Callers pass finite values only.
    """
    import numba

    options: dict[str, Any] = {"nogil": True, "fastmath": True, "error_model": "numpy"}
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # numba found no folder to cache in
        return cast(F, numba.njit(**options)(function))


def worker_count(jobs: int | None) -> int:
    """How many workers `jobs` asks for; None, or scikit-learn's -1, means every core that this process may use."""
    if jobs is None or jobs == -1:
        usable = getattr(os, "sched_getaffinity", None)
        return len(usable(0)) if usable else os.cpu_count() or 1
    if jobs < 1:
        raise InputError(f"--jobs is {jobs}. Give 1 or more, or leave it out to use every core.")
    return jobs


def single_threaded() -> AbstractContextManager[Any]:
    """Hold BLAS to one thread for a while, so that sums repeat exactly however many cores there are."""
    import scipy.linalg  # noqa: F401  (it has a BLAS of its own, which can be limited only once it is loaded)
    from threadpoolctl import threadpool_limits

    return cast(AbstractContextManager[Any], threadpool_limits(1, "blas"))


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Consecutive lists of `size` items; the last may be shorter."""
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def ordered_map(function: Callable[[T], U], items: Iterable[T], jobs: int | None = None) -> Iterator[U]:
    """Map on threads, in order, holding only a few results at a time so that memory stays flat."""
    workers = worker_count(jobs)
    if workers == 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(workers)
    pending: deque[Future[U]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
