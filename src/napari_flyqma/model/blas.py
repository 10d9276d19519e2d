"""Linear algebra that gives the same digits whatever the number of cores."""

from collections.abc import Callable
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Value = TypeVar("Value")


def reproducibly(compute: Callable[[], Value]) -> Value:
    """Compute with one BLAS thread, since the order of its sums depends on their number.

    By its build, the limit holds for one thread or for the process. So each thread that uses BLAS calls this,
    and so does the one that starts them, lest the first to finish lift the limit for the others.
    """
    with _libraries().limit(limits=1, user_api="blas"):
        return compute()


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  # loads scipy's own BLAS, so that it is found

    return ThreadpoolController()
