"""Imaris's IMS files, which since version 5.5 are HDF5 with a volume for each frame and channel."""

import math
import threading
from functools import lru_cache, partial
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import hdf5plugin  # noqa: F401  (teaches HDF5 the LZ4 compression of newer files)
import numpy as np

from napari_flyqma.io.files import damaged, naming
from napari_flyqma.io.hdf5 import dataset, member, open_hdf5
from napari_flyqma.io.planes import CUT_OFF, Header, Index, micrometres, version
from napari_flyqma.model import limits
from napari_flyqma.model.arrays import Array

_FULL_SIZE = "DataSet/ResolutionLevel 0"
# The planes of a chunk are unpacked together, so they are kept for the next read: this much, of 4 channels.
_KEPT_BYTES = 2**27
_lock = threading.Lock()


def scan(path: Path) -> list[Header]:
    """Describe the file's image at its full resolution."""
    with open_hdf5(path) as file:
        if (level := member(file, _FULL_SIZE)) is None:
            raise damaged(path, "it holds no Imaris image")
        frames = _count(level, "TimePoint")
        channels = _count(member(level, "TimePoint 0"), "Channel")
        limits.refuse_past(frames * channels, limits.PLANES, "planes", path)
        volume = _volume(path, file, 0, 0)
        # A volume is padded to whole chunks.
        image, first = _attributes(file, "DataSetInfo/Image"), _attributes(level, "TimePoint 0/Channel 0")
        depth, height, width = size = [int(first.get(f"ImageSize{axis}") or image[axis]) for axis in "ZYX"]
        whole = _count(member(level, f"TimePoint {frames - 1}"), "Channel") == channels
        whole &= frames == len(level) and bool(np.less_equal(size, volume.shape).all())
        described = [_attributes(file, f"DataSetInfo/Channel {c}") for c in range(channels)]
        dtype, chunk = volume.dtype, volume.chunks[0] if volume.chunks else 1
    # The extent runs between the outer edges of the voxels, and its axes are numbered from x.
    extents = (float(image.get(f"ExtMax{n}") or 0) - float(image.get(f"ExtMin{n}") or 0) for n in (2, 1, 0))
    z, y, x = (
        micrometres(e / (n or 1), image.get("Unit") or "um") for e, n in zip(extents, size, strict=True)
    )
    together = max(1, min(chunk, _KEPT_BYTES // (height * width * dtype.itemsize or 1)))
    return [
        Header(
            "TCZYX",
            (frames, channels, depth, height, width),
            dtype,
            partial(_read, path, (together, height, width)),
            channels=[channel.get("Name", "").replace("(name not specified)", "") for channel in described],
            colors=[_color(channel.get("Color", "")) for channel in described],
            pixel_size=(z, y, x),
            refusal=None if whole else CUT_OFF,
        )
    ]


def _count(group: Any, word: str) -> int:
    return len(list(takewhile(lambda n: member(group, f"{word} {n}") is not None, count())))


def _volume(path: Path, file: Any, t: int, c: int) -> Any:
    with naming(path):
        volume = dataset(file, f"{_FULL_SIZE}/TimePoint {t}/Channel {c}/Data")
    limits.refuse_past(math.prod(volume.chunks or ()), limits.PLANE_PIXELS, "pixels a chunk", path)
    return volume


def _attributes(group: Any, name: str) -> dict[str, str]:
    """Imaris stores each value, number or not, as an array of single characters."""
    found = member(group, name)
    texts = (
        {key: np.ravel(value).astype("S") for key, value in found.attrs.items()} if found is not None else {}
    )
    return {key: b"".join(text).decode(errors="replace").strip() for key, text in texts.items()}


def _color(text: str) -> str | None:
    """Convert red, green and blue from 0 to 1."""
    levels = [round(255 * min(max(float(level), 0), 1)) for level in text.replace(",", ".").split()]
    return f"#{bytes(levels).hex()}" if len(levels) == 3 else None


def _read(path: Path, size: tuple[int, int, int], index: Index) -> Array:
    t, c, z = index
    with _lock:
        return np.array(_planes(path, version(path), t, c, z - z % size[0], size)[z % size[0]])


@lru_cache(maxsize=4)
def _planes(
    path: Path, file_version: tuple[int, int], t: int, c: int, z: int, size: tuple[int, int, int]
) -> Array:
    with open_hdf5(path) as file:
        return np.asarray(_volume(path, file, t, c)[z : z + size[0], : size[1], : size[2]])
