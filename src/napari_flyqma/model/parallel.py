"""Threads for work that releases the interpreter's lock, with the same digits whatever their number."""

import gc
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, Generic, TypeVar

from threadpoolctl import ThreadpoolController

from napari_flyqma.model.errors import InputError
from napari_flyqma.model.progress import Progress, silent

Item = TypeVar("Item")
Result = TypeVar("Result")
_MOST_WORKERS_UNASKED = 8

_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def count_workers(workers: int | None) -> int:
    """Return how many cores to use: those asked for, or else what this process may use, up to a few."""
    from loky import cpu_count

    if workers is not None and workers < 1:
        raise InputError("The number of workers must be 1 or more.")
    return workers or min(int(cpu_count()), _MOST_WORKERS_UNASKED)


def thread_results(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    workers: int = 1,
    progress: Progress = silent,
    task: str = "",
) -> Iterator[Result]:
    """Apply `function` to each item and yield the results in the items' order, while the threads go on."""
    pool = ThreadPoolExecutor(workers)
    try:
        progress(task, 0.0)
        results = (pool.map if min(workers, len(items)) > 1 else map)(function, items)
        for done, result in enumerate(results, 1):
            yield result
            progress(task, done / len(items))
    finally:
        pool.shutdown(cancel_futures=True)


def thread_map(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    workers: int = 1,
    progress: Progress = silent,
    task: str = "",
) -> list[Result]:
    """Apply `function` to each item and return the results in the items' order."""
    return list(thread_results(function, items, workers, progress, task))


def with_one_blas_thread(call: Callable[[], Result]) -> Result:
    """Make a call in a worker, with the same digits as in any other."""
    with one_blas_thread():
        return call()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Compute with one BLAS thread, since the order of its sums depends on their number.

    By its build, the limit holds for one thread or for the process. So each thread that uses BLAS enters
    this, and so does the one that starts them, lest the first to finish lift the limit for the rest.
    """
    with _libraries().limit(limits=1, user_api="blas"):
        yield


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  # loads scipy's own BLAS, so that it is found

    return ThreadpoolController()


def collect_less_often() -> None:
    """Spare the garbage collector's passes over newly imported libraries, a tenth of a short run's time."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)


class cached_property(Generic[Result]):  # noqa: N801
    """`functools.cached_property` without its lock, on which Python 3.11 makes all threads wait."""

    def __init__(self, compute: Callable[[Any], Result]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, owner: Any, kind: type | None = None) -> Result:
        if owner is None:
            return self  # type: ignore[return-value]
        value = owner.__dict__[self._name] = self._compute(owner)
        return value
