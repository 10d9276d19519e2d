"""An image or a table that is open in a viewer, and may have no study yet."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from napari_flyqma.model.errors import InputError
from napari_flyqma.model.stack import NO_PIXEL_SIZE, PixelSize, Stack
from napari_flyqma.study.recipe import Recipe
from napari_flyqma.study.storage import folders

_MASK_NAME = re.compile(r"(^|[-_. ])(masks?|labels?|segmentation)$", re.IGNORECASE)
_ALL_AXES = "TCZYX"


@dataclass(eq=False)
class Opened:
    """What is known of it before any analysis. `paths` and `study` are filled in when it gets a study.

    Attributes
    ----------
    stack : Stack or None
        None for a table of cells.
    paths : tuple of Path
        Its file, or a file a channel; empty if it exists only in memory.
    axes, stored_axes : str
        The axes that the user gave, if any, and those that it has without them.
    arrays : sequence of arrays
        What `stack` was put together from, if not from files.
    recipe : Recipe or None
        The settings that the user has chosen for it so far.
    positions : (str or None, str or None)
        A table's x and y columns, if the user had to choose them.
    """

    name: str
    channels: tuple[str, ...]
    stack: Stack | None = None
    paths: tuple[Path, ...] = ()
    series: int = 0
    axes: str | None = None
    stored_axes: str = ""
    arrays: Sequence[tuple[str, Any]] = field(default=(), repr=False)
    study: Path | None = None
    recipe: Recipe | None = None
    positions: tuple[str | None, str | None] = (None, None)

    def is_same(self, other: "Opened | None") -> bool:
        """Tell whether two stand for the same pixels, read in the same way."""
        if other is None or not self.paths:
            return other is self
        return (self.paths, self.series, self.axes) == (other.paths, other.series, other.axes)

    def existing_study(self) -> Path | None:
        """Return the folder of the study that it was given earlier, if that is still there."""
        folder = self.study or (folders.folder_for(self.paths[0]) if self.paths else None)
        return folder if folder and folders.is_study(folder) else None

    def with_axes(self, axes: str | None) -> "Opened":
        """Read it again with other axes; None trusts the file."""
        if self.paths:
            return open_files(self.paths, self.series, axes)
        if not (self.arrays and self.stack):
            raise InputError(f"The axes of {self.name} cannot be changed.")
        return open_arrays(self.arrays, self.name, self.stored_axes, axes, self.stack.pixel_size)


def is_mask_name(name: str) -> bool:
    """Tell whether a file's name, without its suffixes, says that it holds labels."""
    return bool(_MASK_NAME.search(name))


def is_mask_of(name: str, image: str) -> bool:
    """Tell whether one file's name, without its suffixes, says that it holds the labels of another."""
    return is_mask_name(name) and _MASK_NAME.sub("", name).casefold() == image.casefold()


def open_files(paths: Sequence[Path], series: int = 0, axes: str | None = None) -> Opened:
    """Open one series of a file, or of a file a channel, reading no pixels."""
    from napari_flyqma.io.images import choose_series, read_image

    files = tuple(path.resolve() for path in paths)
    stack = read_image(files if len(files) > 1 else files[0], series, axes)
    stored = choose_series(files[0], series, axes).axes
    return Opened(stack.name, tuple(stack.channels), stack, files, series, axes, stored)


def open_stack(stack: Stack, recipe: Recipe | None = None) -> Opened:
    """Describe an image that was made in memory."""
    return Opened(stack.name, tuple(stack.channels), stack, recipe=recipe)


def open_arrays(
    arrays: Sequence[tuple[str, Any]],
    name: str,
    stored_axes: str,
    axes: str | None = None,
    pixel_size: PixelSize = NO_PIXEL_SIZE,
) -> Opened:
    """Take named arrays of one shape for the channels of an image, copying nothing."""
    import dask.array as da

    from napari_flyqma.io.images import name_channels

    order, shape = (axes or stored_axes).upper(), arrays[0][1].shape
    if (
        len(order) != len(shape)
        or len(set(order)) < len(order)
        or not set("YX") <= set(order) <= set(_ALL_AXES)
    ):
        raise InputError(
            f"{name} is {' × '.join(map(str, shape))}. Give one letter for each of these axes, from "
            "T (time), Z (depth), C (channel), Y and X."
        )
    full = order + "".join(axis for axis in _ALL_AXES if axis not in order)
    parts = [
        (array if isinstance(array, da.Array) else da.from_array(array, chunks=-1, name=False))[
            (..., *[np.newaxis] * (len(full) - len(order)))
        ].transpose([full.index(axis) for axis in _ALL_AXES])
        for _, array in arrays
    ]
    data = da.concatenate(parts, axis=1)
    names = [title for title, _ in arrays] if data.shape[1] == len(arrays) else []
    stack = Stack(data, name_channels(names, data.shape[1]), pixel_size, name)
    return Opened(name, tuple(stack.channels), stack, axes=axes, stored_axes=stored_axes, arrays=arrays)
