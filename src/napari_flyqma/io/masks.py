"""Label images made elsewhere."""

import re

import numpy as np

from napari_flyqma.io.files import AnyPath, reading
from napari_flyqma.io.images import Series, choose_series, name_channels
from napari_flyqma.model import limits
from napari_flyqma.model.arrays import Array, Integers
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.roles import list_channels
from napari_flyqma.model.stack import Stack

_NUCLEI = re.compile(r"dapi|hoechst|nucle(i|us|ar)", re.IGNORECASE)


def read_mask(path: AnyPath) -> Integers:
    """Read a label image as (T, Z, Y, X) int32, with its own numbers where they fit in that type.

    Of several named channels, the one named for nuclei (DAPI, Hoechst, nuclei) is read.
    """
    chosen = choose_series(path)
    planes = chosen.planes
    assert planes is not None
    frames, _, depth, height, width = planes.shape
    channels = _label_channels(path, chosen)
    size = frames * len(channels) * depth * height * width
    limits.refuse_past(size, limits.FRAME_VOXELS, "voxels in a mask", path)
    with reading(path):
        mask = np.empty((frames, len(channels), depth, height, width), planes.dtype)
        for t, c, z in np.ndindex(mask.shape[:3]):
            mask[t, c, z] = planes.read(t, channels[c], z)
        if chosen.axes.endswith("S") and len(channels) > 1:
            if (mask != mask[:, :1]).any():
                raise InputError(f"{path} is a colour picture. Save the labels as an 8, 16 or 32-bit image.")
            mask = mask[:, :1]
        # Programs that name no axes leave depth, or time, looking like channels.
        if frames > 1 or depth == 1:
            return _as_labels(path, mask.reshape(frames, -1, height, width))
        depth_first = len(mask[0]) > 1 and planes.axes.index("Z") < planes.axes.index("C")
        return _as_labels(path, mask[0].swapaxes(0, 1) if depth_first else mask[0])


def fit_mask(mask: Array, stack: Stack, source: object) -> Array:
    """Return a mask of 2 to 4 dimensions as (T, Z, Y, X) of `stack`, whichever of them calls depth time."""
    frames, _, depth, height, width = stack.data.shape
    planes = [length for length in mask.shape[:-2] if length != 1]
    fits = planes in ([length for length in (frames, depth) if length != 1], [frames * depth])
    if mask.shape[-2:] != (height, width) or not fits:
        raise InputError(
            f"{source} is {_show(mask.shape)}, but the image {stack.name} is "
            f"{_show((frames, depth, height, width))}. "
            "A mask needs the image's size, and a plane for each of its planes."
        )
    return mask.reshape(frames, depth, height, width)


def _show(shape: tuple[int, ...]) -> str:
    return " × ".join(str(length) for length in (*(n for n in shape[:-2] if n != 1), *shape[-2:]))


def _label_channels(path: AnyPath, series: Series) -> list[int]:
    assert series.planes is not None
    frames, count, depth = series.planes.shape[:3]
    names = name_channels(series.planes.header.channels, count)
    unnamed = names == name_channels((), count)
    if count == 1 or series.axes.endswith("S") or (unnamed and (frames == depth == 1 or "Q" in series.axes)):
        return list(range(count))
    nuclei = [number for number, name in enumerate(names) if _NUCLEI.fullmatch(name)]
    if len(nuclei) != 1:
        raise InputError(
            f"{path} has several channels, {list_channels(names)}. Save the nuclei's labels alone."
        )
    return nuclei


def _as_labels(path: AnyPath, mask: Array) -> Integers:
    if mask.dtype.kind == "f" and not (np.isfinite(mask).all() and (mask == np.rint(mask)).all()):
        raise InputError(f"{path} has values that are not whole numbers, so it is an image and not a mask.")
    if mask.min() < 0:
        raise InputError(
            f"{path} has negative values. In a mask the background is 0 and nuclei are positive."
        )
    if int(mask.max()) > np.iinfo(np.int32).max:
        numbers = np.unique(mask)
        mask = np.searchsorted(numbers, mask) + int(numbers[0] != 0)
    return np.ascontiguousarray(mask, np.int32)
