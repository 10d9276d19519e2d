"""The limits of a detector, beyond which light is not measured."""

import numpy as np

from napari_flyqma.model.arrays import Array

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
    values = plane[np.isfinite(plane)] if plane.dtype.kind == "f" else plane
    if values.size == 0 or (lowest := values.min()) == (highest := values.max()):
        return -np.inf, np.inf
    at_floor, at_ceiling = (np.count_nonzero(values == end) for end in (lowest, highest))
    floor, ceiling = -np.inf, np.inf
    if at_floor >= _SMALLEST_PILE and at_floor > np.count_nonzero(values == values[values > lowest].min()):
        floor = float(lowest)
    if at_ceiling >= _SMALLEST_PILE and at_ceiling > np.count_nonzero(
        values == values[values < highest].max()
    ):
        ceiling = float(highest)
    return floor, ceiling
