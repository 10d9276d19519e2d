"""A series as its file stores it, before its axes are put in our order."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from napari_flyqma.model.arrays import Array
from napari_flyqma.model.stack import NO_PIXEL_SIZE, PixelSize

#: A position along each axis but Y and X, in the stored order.
Index: TypeAlias = tuple[int, ...]

CUT_OFF = "is cut off: some of its planes are missing from the file, or are in a file that is not beside it"
LINE_SCAN = "is a line or point scan, not an image with a width and a height"

# Keys are case-folded, which turns the micro sign into a Greek mu. ImageJ writes it as an escape.
_MICROMETRES = {
    **dict.fromkeys(("um", "μm", "\\u00b5m", "micron", "micrometer", "micrometre"), 1.0),
    **dict.fromkeys(("nm", "nanometer", "nanometre"), 1e-3),
    **dict.fromkeys(("mm", "millimeter", "millimetre"), 1e3),
    **dict.fromkeys(("cm", "centimeter", "centimetre"), 1e4),
    **dict.fromkeys(("m", "meter", "metre"), 1e6),
    **dict.fromkeys(("å", "angstrom"), 1e-4),
}


@dataclass(frozen=True)
class Header:
    """What a format's module finds out about one series.

    Attributes
    ----------
    axes : str
        A letter for each entry of `shape`: T, C, Z, Y, X; S for a colour picture's samples; M for tiles
        and positions; Q where the file does not say; E for wavelength, H for lifetime, A for angle.
    read : callable
        Gives the (Y, X) plane at an `Index`. It can be pickled, is safe in threads and leaves no file open.
    refusal : str or None
        Why the series cannot be read, as the end of a sentence that begins with its name.
    home : Path or None
        The file with its first plane, if it is one of a set that each of the set's files opens whole.
    positions : sequence of (y, x)
        Where each tile lay on the stage, in micrometres; empty where the file does not say.
    alpha : bool
        The last sample is tagged as transparency, as the fourth channel of an array often is too.
    """

    axes: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[Index], Array]
    name: str = ""
    channels: Sequence[str | None] = ()
    colors: Sequence[str | None] = ()
    pixel_size: PixelSize = NO_PIXEL_SIZE
    saturation: float | None = None
    refusal: str | None = None
    home: Path | None = None
    positions: Sequence[Sequence[float]] = ()
    alpha: bool = False


def refused(name: str, refusal: str) -> Header:
    """Describe a series that only holds its place in the numbering."""
    return Header("", (), np.dtype(np.uint8), np.zeros, name, refusal=refusal)


def ceiling(bits: object) -> float | None:
    """Return the highest value of a detector with this many bits, as metadata give them."""
    return 2.0 ** int(str(bits)) - 1 if re.fullmatch(r"[0-9]{1,2}", str(bits)) else None


def micrometres(length: Any, unit: object) -> float | None:
    """Convert a length from metadata; None if it is no number or its unit is no length."""
    factor = _MICROMETRES.get(str(unit).strip().casefold().removesuffix("s"))
    try:
        return abs(float(length)) * factor if factor else None
    except (TypeError, ValueError):
        return None


def stage_position(y: Any, x: Any, unit: object) -> list[tuple[float, float]]:
    """Convert a place on the stage from metadata to `Header.positions`, which are empty if it is none."""
    factor = micrometres(1, unit)
    try:
        return [(float(y) * factor, float(x) * factor)] if factor else []
    except (TypeError, ValueError):
        return []


def plane_key(axes: str, index: Index) -> tuple[int | slice, ...]:
    """Turn an `Index` into the key that takes its plane from an array with these axes."""
    positions = iter(index)
    return tuple(slice(None) if axis in "YX" else next(positions) for axis in axes)


def version(path: Path) -> tuple[int, int]:
    """Return what tells a file from an earlier one of the same name."""
    status = path.stat()
    return status.st_mtime_ns, status.st_size
