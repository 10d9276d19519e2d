"""The planes of a stored series, by frame, channel and depth."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from napari_flyqma.io.axes import long_axes
from napari_flyqma.io.failures import damaged, reading
from napari_flyqma.io.formats.stored import Index, Stored
from napari_flyqma.model import limits
from napari_flyqma.model.arrays import Array
from napari_flyqma.model.errors import InputError


@dataclass(frozen=True)
class Planes:
    """One tile of a stored series, whose `long_axes` are named by `axes`."""

    path: Path
    stored: Stored
    axes: str
    tile: Index = ()

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """(T, C, Z, Y, X)"""
        sizes = {
            axis: self.stored.shape[n] for axis, n in zip(self.axes, long_axes(self.stored), strict=True)
        }
        return tuple(int(sizes.get(axis, 1)) for axis in "TCZYX")

    @property
    def dtype(self) -> np.dtype[np.generic]:
        """The stored type in this machine's byte order, with bytes for single bits."""
        stored = self.stored.dtype
        return np.dtype(np.uint8) if stored.kind == "b" else stored.newbyteorder("=")

    def check_size(self, source: object) -> None:
        """Refuse a series that is past the limits, or whose pixels are not plain numbers."""
        frames, channels, depth, height, width = self.shape
        limits.refuse_past(height * width, limits.PLANE_PIXELS, "pixels a plane", source)
        limits.refuse_past(depth * height * width, limits.FRAME_VOXELS, "voxels a frame", source)
        limits.refuse_past(frames * channels * depth, limits.PLANES, "planes", source)
        limits.refuse_past(channels, limits.CHANNELS, "channels", source)
        if self.dtype.kind not in "uif":
            raise InputError(f"{source} holds values of type {self.dtype}, which are not intensities.")

    def read(self, t: int, c: int, z: int) -> Array:
        """Read one (Y, X) plane."""
        tile = iter(self.tile)
        at = {"T": t, "C": c, "Z": z}
        key: list[int | slice] = [0] * len(self.stored.axes)
        for axis, n in zip(self.axes, long_axes(self.stored), strict=True):
            key[n] = next(tile) if axis == "M" else at.get(axis, slice(None))
        with reading(self.path):
            plane = self._take(key)
        plane = plane.T if self.axes.index("X") < self.axes.index("Y") else plane
        if plane.shape != self.shape[3:]:
            raise damaged(self.path, "a plane is not of the size that the file states")
        return np.ascontiguousarray(plane, self.dtype)

    def _take(self, key: list[int | slice]) -> Array:
        """Index the stored array, also where the planes asked for lie across those stored."""
        axes = self.stored.axes
        within = tuple(part for part, axis in zip(key, axes, strict=True) if axis in "YX")
        for n, (part, axis) in enumerate(zip(key, axes, strict=True)):
            if isinstance(part, slice) and axis not in "YX":
                rows = [self._take([*key[:n], row, *key[n + 1 :]]) for row in range(self.stored.shape[n])]
                return np.stack(rows, axis=sum(isinstance(earlier, slice) for earlier in key[:n]))
        index = tuple(p for p, axis in zip(key, axes, strict=True) if isinstance(p, int) and axis not in "YX")
        return self.stored.read(index)[within]
