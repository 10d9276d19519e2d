"""The OIR files of Olympus's and Evident's later FluoView."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import oirfile

from napari_flyqma.io.files import damaged
from napari_flyqma.io.planes import CUT_OFF, LINE_SCAN, Header, Index, ceiling, refused
from napari_flyqma.model.arrays import Array


def scan(path: Path) -> list[Header]:
    """Describe the acquisition, without its reference picture."""
    with path.open("rb") as stream:
        # oirfile makes room for a list of blocks that reaches as far as bytes 32 to 39 state.
        start = stream.read(40)
        if start.startswith(b"OLYMPUS") and int.from_bytes(start[32:], "little") > path.stat().st_size:
            return [refused("", CUT_OFF)]
    with oirfile.OirFile(path, squeeze=False) as file:
        if not file.sizes:
            return []
        if file.is_linescan:
            return [refused("", LINE_SCAN)]
        # oirfile reads only whole images, and makes up black for what is missing. It keeps the blocks of
        # each plane, as (file, offset, bytes), by (t, wavelength, z, channel).
        blocks, channels = file._pixel_map, file._get_ordered_channel_guids()
        firsts = [min(key[axis] for key in blocks) for axis in range(3)]
        planes = {
            (*np.subtract(key[:3], firsts).tolist(), channels.index(key[3])): blocks[key] for key in blocks
        }
        size = (file.sizes["Y"], file.sizes["X"])
        steps = (*(file.sizes.get(axis, 1) for axis in "TLZ"), len(channels))
        lengths = {sum(length for _, _, length in plane) for plane in planes.values()}
        whole = len(planes) == math.prod(steps) and lengths == {math.prod(size) * file.dtype.itemsize}
        names, scales = {channel.id: channel.name for channel in file.channels}, file.coord_scales
        return [
            Header(
                "TEZCYX",
                (*steps, *size),
                file.dtype,
                partial(_read, [path, *map(Path, file.companion_files)], planes, size, file.dtype),
                channels=[names.get(channel) for channel in channels],
                pixel_size=(scales.get("Z"), scales.get("Y"), scales.get("X")),
                saturation=ceiling(file.bitspersample),
                refusal=None if whole else CUT_OFF,
            )
        ]


def _read(
    files: list[Path],
    planes: dict[Index, list[tuple[int, int, int]]],
    size: tuple[int, int],
    dtype: np.dtype[Any],
    index: Index,
) -> Array:
    blocks = [np.fromfile(files[n], np.uint8, length, offset=start) for n, start, length in planes[index]]
    if sum(map(len, blocks)) < math.prod(size) * dtype.itemsize:
        raise damaged(files[0], "it ends before this plane")
    return np.concatenate(blocks).view(dtype).reshape(size)
