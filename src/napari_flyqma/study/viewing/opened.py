"""An image or a table that is open in a viewer, and the roles remembered for its channels."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from napari_flyqma.io.files import replacing
from napari_flyqma.io.images import choose_series, name_channels, read_image
from napari_flyqma.model.errors import FlyqmaError, InputError
from napari_flyqma.model.stack import NO_PIXEL_SIZE, PixelSize, Stack
from napari_flyqma.study.inputs.plan import Inputs, read_experiment
from napari_flyqma.study.inputs.sources import joined_stack
from napari_flyqma.study.once import once
from napari_flyqma.study.recipe import Recipe
from napari_flyqma.study.storage import folders
from napari_flyqma.study.storage.store import digest

_ALL_AXES = "TCZYX"
# Pixels brighter than this percentile are few, and would leave the rest dark on screen.
_BRIGHTEST = 99.9
_SAMPLED_SIDE = 512
# What follows from the staining and the tissue, and so holds for like files.
_KEPT = {"roles": True, "annotation": {"scheme"}, "comparison": {"age"}}


@dataclass(eq=False)
class OpenImage:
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
    planes : int
        As in `read_image`.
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
    planes: int = 1

    @once
    def contrast_limits(self) -> list[tuple[float, float]]:
        """The range in which to show each channel, from the middle plane, which napari starts on."""
        if not self.stack:
            return []
        frames, _, planes = self.stack.data.shape[:3]
        return list(map(_display_range, np.asarray(self.stack.data[(frames - 1) // 2, :, (planes - 1) // 2])))

    def is_same(self, other: "OpenImage | None") -> bool:
        """Tell whether two stand for the same pixels, read in the same way."""
        if other is None or not self.paths:
            return other is self
        return (self.paths, self.series, self.axes) == (other.paths, other.series, other.axes)

    def existing_study(self) -> Path | None:
        """Return the folder of the study that it was given earlier, if that is still there."""
        folder = self.study or (folders.folder_for(self.paths[0]) if self.paths else None)
        return folder if folder and folders.is_study(folder) else None

    def with_axes(self, axes: str | None) -> "OpenImage":
        """Read it again with other axes; None trusts the file."""
        if self.paths:
            return open_files(self.paths, self.series, axes, self.planes)
        if not (self.arrays and self.stack):
            raise InputError(f"The axes of {self.name} cannot be changed.")
        return open_arrays(self.arrays, self.name, self.stored_axes, axes, self.stack.pixel_size)


def open_files(paths: Sequence[Path], series: int = 0, axes: str | None = None, planes: int = 1) -> OpenImage:
    """Open one series of a file, or of files that `read_image` joins, reading no pixels."""
    files = tuple(path.resolve() for path in paths)
    stack = read_image(files if len(files) > 1 else files[0], series, axes, planes=planes)
    stored = choose_series(files[0], series, axes).axes
    return OpenImage(stack.name, tuple(stack.channels), stack, files, series, axes, stored, planes=planes)


def open_together(paths: Sequence[Path]) -> list[OpenImage]:
    """Sort files that were opened at once into images. Files whose names say nothing are channels."""

    images = []
    for image in read_experiment(Inputs(paths)).images:
        if len(image.files) > 1:
            stack, first = joined_stack(image, None), open_files(image.files[:1])
            files, names = tuple(file.resolve() for file in image.files), tuple(stack.channels)
            images.append(
                replace(first, name=stack.name, channels=names, stack=stack, paths=files, planes=image.planes)
            )
    joined = {file for image in images for file in image.paths}
    others = [open_files([path]) for path in paths if path.resolve() not in joined]
    return (
        images + others if images or all(len(image.channels) > 1 for image in others) else [open_files(paths)]
    )


def open_stack(stack: Stack, recipe: Recipe | None = None) -> OpenImage:
    """Describe an image that was made in memory."""
    return OpenImage(stack.name, tuple(stack.channels), stack, recipe=recipe)


def open_arrays(
    arrays: Sequence[tuple[str, Any]],
    name: str,
    stored_axes: str,
    axes: str | None = None,
    pixel_size: PixelSize = NO_PIXEL_SIZE,
) -> OpenImage:
    """Take named arrays of one shape for the channels of an image, copying nothing."""
    import dask.array as da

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
    return OpenImage(name, tuple(stack.channels), stack, axes=axes, stored_axes=stored_axes, arrays=arrays)


def remember(channels: Sequence[str], recipe: Recipe) -> None:
    """Keep the roles and the kind of mosaic. Failing to costs the user only a few clicks."""
    with suppress(FlyqmaError), replacing(_file(channels)) as temporary:
        temporary.write_text(recipe.model_dump_json(include=_KEPT), "utf-8")  # type: ignore[arg-type]


def recall(channels: Sequence[str]) -> Recipe:
    """Return a recipe with the roles last used for these channels, or else with none."""
    with suppress(OSError, ValueError):
        recipe = Recipe.model_validate_json(_file(channels).read_bytes())
        return recipe.replace(roles=recipe.roles.resolve(channels))
    return Recipe()


def _display_range(plane: Any) -> tuple[float, float]:
    step = max(1, min(plane.shape) // _SAMPLED_SIDE)
    sample = plane[::step, ::step].astype(float)
    sample = sample[np.isfinite(sample)]
    low, high = np.percentile(sample, [0, _BRIGHTEST]) if sample.size else (0, 1)
    return float(low), float(high if high > low else low + 1)


def _file(channels: Sequence[str]) -> Path:
    return platformdirs.user_config_path("napari-flyqma", False) / "roles" / f"{digest(tuple(channels))}.json"
