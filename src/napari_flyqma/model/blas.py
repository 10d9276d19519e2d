"""Linear algebra that gives the same digits whatever the number of cores."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController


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
