"""PNG pictures and NumPy arrays, which name no channel and give no pixel size."""

import struct
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from PIL.PngImagePlugin import PngImageFile

from napari_flyqma.io.planes import Header, Index, version
from napari_flyqma.model.arrays import Array
from napari_flyqma.model.errors import InputError

# Width, height, bit depth and colour type, which the format fixes at the start of the file.
_PNG_HEADER = struct.Struct(">16xIIBB")
_SAMPLES = {2: 3, 6: 4}  # of RGB, and of RGB with alpha


def scan(path: Path) -> list[Header]:
    """Describe the file's one image."""
    return _scan_png(path) if path.suffix.lower() == ".png" else _scan_npy(path)


def _scan_png(path: Path) -> list[Header]:
    """Describe a PNG file. A palette's indices are the values."""
    with PngImageFile(path) as picture, path.open("rb") as file:
        picture.verify()
        width, height, depth, color_type = _PNG_HEADER.unpack(file.read(_PNG_HEADER.size))
    shape, dtype = (height, width, _SAMPLES.get(color_type, 1)), np.dtype("u2" if depth == 16 else "u1")
    return [Header("YXS", shape, dtype, partial(_read_png, path), alpha=shape[2] == 4)]


def _read_png(path: Path, index: Index) -> Array:
    return _decode_png(path, version(path))[:, :, index[0]].copy()


@lru_cache(maxsize=1)
def _decode_png(path: Path, file_version: tuple[int, int]) -> Array:
    import imagecodecs

    # libpng would expand a palette, and Pillow would cut 16-bit colour to 8 bits.
    with PngImageFile(path) as picture:
        values = np.asarray(picture) if picture.mode == "P" else imagecodecs.png_decode(path.read_bytes())
    return np.atleast_3d(values)


def _scan_npy(path: Path) -> list[Header]:
    """Describe an array from its header. Mapping it allocates nothing and never unpickles."""
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        if "Python objects" not in str(error):
            raise
        raise InputError(
            f"{path} holds pickled Python objects, which can run code and are not opened. "
            "From Cellpose, save the masks as PNG or TIFF in place of _seg.npy."
        ) from None
    axes = ("Q" * array.ndim + "YX")[2:] if array.ndim > 1 else "X" * array.ndim
    return [Header(axes, array.shape, array.dtype, partial(_read_npy, path))]


def _read_npy(path: Path, index: Index) -> Array:
    return np.array(np.lib.format.open_memmap(path, mode="r")[index])
