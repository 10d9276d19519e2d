"""Planes as a Dask array."""

import hashlib
from collections.abc import Callable
from itertools import product
from typing import Any

import dask.array as da
import numpy as np

from napari_flyqma.io.planes import Index, Planes, version
from napari_flyqma.model.arrays import Array, LazyArray, load


def lazy_array(planes: Planes, number: int) -> LazyArray:
    """Return series `number` of a file as a (T, C, Z, Y, X) Dask array with a chunk a plane."""
    # napari caches chunks by name, so the name changes with the file.
    identity = repr((str(planes.path), version(planes.path), number, planes.axes, planes.tile))
    return _part(planes, hashlib.sha256(identity.encode()).hexdigest()[:32], ())


class _PlaneArray(da.Array):  # type: ignore[misc]
    """Takes whole frames, channels and planes without the scheduler, which costs more than reading one."""

    planes: Planes
    token: str
    at: Index

    def __getitem__(self, index: Any) -> Any:
        key = list(index) if isinstance(index, tuple) else [index]
        fits = len(key) <= self.ndim
        while key and isinstance(key[-1], slice) and key[-1] == slice(None):
            key.pop()
        whole = all(isinstance(part, int | np.integer) and not isinstance(part, bool) for part in key)
        if not (fits and whole and len(key) <= self.ndim - 2 and self._is_as_read()):
            return super().__getitem__(index)
        at = (range(length)[part] for length, part in zip(self.shape, key, strict=False))
        return _part(self.planes, self.token, (*self.at, *at))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if not self._is_as_read():
            return np.asarray(self.compute(), dtype)
        if self.ndim == 2:
            return np.asarray(self.planes.read(*self.at), dtype)
        return np.asarray(load(self, workers=1), dtype)

    def __reduce__(self) -> Any:
        return (_part, (self.planes, self.token, self.at)) if self._is_as_read() else super().__reduce__()

    def _is_as_read(self) -> bool:
        """Assigning to a Dask array changes its name."""
        return bool(self.name == _name(self.token, self.at))


def _name(token: str, at: Index) -> str:
    return "-".join(("planes", token, *map(str, at)))


def _part(planes: Planes, token: str, at: Index) -> LazyArray:
    """Make the array of the planes whose position begins with `at`."""
    name = _name(token, at)
    *leading, height, width = planes.shape[len(at) :]
    read = planes.read
    blocks = product(*map(range, leading))
    graph = {(name, *block, 0, 0): (_chunk, read, len(leading), *at, *block) for block in blocks}
    chunks = (*((1,) * length for length in leading), (height,), (width,))
    array = _PlaneArray(graph, name, chunks, meta=np.empty((0,) * len(chunks), planes.dtype))
    array.planes, array.token, array.at = planes, token, at
    return array


def _chunk(read: Callable[..., Array], leading: int, *position: int) -> Array:
    return read(*position)[(None,) * leading]
