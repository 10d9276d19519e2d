"""The result of a segmentation, and what every way to one shares."""

from dataclasses import dataclass

import numpy as np

from napari_flyqma.model.arrays import Integers
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.parallel import thread_map
from napari_flyqma.segmentation.settings import SegmentationSettings


@dataclass(frozen=True, eq=False)
class Nuclei:
    """The nuclei of one frame.

    Attributes
    ----------
    labels : (Z, Y, X) array of int32
        0 for the background. A number belongs to one nucleus in the whole frame.
    volumetric : bool
        Whether nuclei span planes.
    diameter : float or None
        The typical nuclear diameter in pixels that was used.
    notes : tuple of str
        What the user should know.
    """

    labels: Integers
    volumetric: bool = False
    diameter: float | None = None
    notes: tuple[str, ...] = ()


def chosen_planes(settings: SegmentationSettings, count: int) -> range:
    """Return the planes to use of `count`. A range may run past the end, since discs differ in depth."""
    first = settings.first_plane or 0
    if first >= count:
        raise InputError(f"The first plane to use is {first}, but the image's planes are 0 to {count - 1}.")
    return range(first, count if settings.last_plane is None else min(settings.last_plane + 1, count))


def number_through(labels: Integers, workers: int = 1) -> None:
    """Shift each plane's numbers, in place, past those of the planes before it."""
    used = np.cumsum(thread_map(np.max, list(labels[:-1]), workers)).tolist()
    later = labels[1:]
    thread_map(
        lambda z: np.add(later[z], used[z], out=later[z], where=later[z] > 0), range(len(later)), workers
    )
