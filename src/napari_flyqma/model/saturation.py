"""The limits of a detector, beyond which light is not measured."""

import numpy as np

from napari_flyqma.model.arrays import Array
from napari_flyqma.model.jit import jit

# Noise spreads the extreme pixels of an unclipped plane over values that one or two pixels each have.
_SMALLEST_PILE = 5


def find_limits(plane: Array) -> tuple[float, float]:
    """Return the floor and the ceiling at which a plane is clipped; infinite where it is not.

    Clipping piles pixels up at the plane's lowest or highest value, whatever that is, so that more have it
    than have the next. The file's type and bit depth do not matter.

    Examples
    --------
    >>> find_limits(np.arange(100).clip(None, 80))
    (-inf, 80.0)
    """
    pixels = exact(plane).ravel()
    (lowest, floored), (highest, saturated) = _find_pile(pixels, -1.0), _find_pile(pixels, 1.0)
    return lowest if floored else -np.inf, highest if saturated else np.inf


def exact(image: Array) -> Array:
    """Return an image in one of two types that hold every level, so that loops are compiled only twice."""
    return np.ascontiguousarray(image, np.uint16 if np.can_cast(image.dtype, np.uint16) else np.float64)


@jit
def _find_pile(pixels: Array, sign: float) -> tuple[float, bool]:
    """Return the highest finite value, or for a `sign` of -1 the lowest, and if pixels pile up there."""
    last = before = -np.inf
    at_last = at_before = 0
    for pixel in pixels:
        level = sign * pixel
        if level >= before and np.isfinite(level):
            if level > last:
                last, at_last, before, at_before = level, 1, last, at_last
            elif level == last:
                at_last += 1
            else:
                before, at_before = level, 1 + at_before * (level == before)
    return sign * last, at_last >= _SMALLEST_PILE and at_last > at_before > 0
