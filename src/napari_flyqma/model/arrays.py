"""Types of arrays, and reading a lazy one."""

import math
from itertools import product
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from napari_flyqma.model.parallel import thread_map

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.floating[Any]]
Integers: TypeAlias = NDArray[np.integer[Any]]
Booleans: TypeAlias = NDArray[np.bool_]


class LazyArray(Protocol):
    """A numpy or Dask array. `np.asarray(array[index])` reads only the part asked for."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    @property
    def ndim(self) -> int: ...

    def __getitem__(self, index: Any, /) -> Any: ...


def load(array: LazyArray, workers: int, part: range | None = None) -> Array:
    """Read a (..., Y, X) array, or a part along its first axis, with threads sharing the planes."""
    part = range(array.shape[0]) if part is None else part
    if isinstance(array, np.ndarray):
        return array[part.start : part.stop]
    values = np.empty((len(part), *array.shape[1:]), array.dtype)

    def read(index: tuple[int, ...]) -> None:
        values[index[0] - part.start, *index[1:]] = array[index]

    thread_map(read, list(product(part, *map(range, array.shape[1:-2]))), workers)
    return values


#: A normal distribution's standard deviation over its median absolute deviation.
DEVIATIONS_PER_MAD = 1.4826


def fraction(part: float, whole: float) -> float:
    """Divide, with NaN for a part of nothing."""
    return float(part / whole) if whole else math.nan
