"""The result of a segmentation, be it ours or a mask made by another program."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from napari_flyqma.model.arrays import Integers, LazyArray
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.parallel import thread_map
from napari_flyqma.segmentation.settings import SegmentationSettings

# These were set by judgement, and fitted to no data.
# Planes cut the same nuclei if this share of the pixels labelled in two neighbours keep their number.
_SAME_NUMBERS = 0.6
# The same for a mask without numbers: the correlation between neighbouring planes.
_SAME_OUTLINES = 0.55
# With fewer differing pairs of pixels than this, a mask may be of nuclei a pixel wide.
_FEWEST_JUDGED = 1000
_DEFAULTS = SegmentationSettings()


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


def adopt_mask(mask: LazyArray, settings: SegmentationSettings = _DEFAULTS) -> Nuclei:
    """Take a mask made elsewhere as the nuclei of a frame.

    Parameters
    ----------
    mask : (Z, Y, X) array of int
        0 for the background. If all else is one value, each connected patch becomes a nucleus. Otherwise
        the numbers are kept, unless separate planes use the same ones.
    settings : SegmentationSettings
        Says which planes to use, and whether nuclei span them.

    Returns
    -------
    Nuclei
        With (Z, Y, X) labels, and a note if they are numbered anew.

    Examples
    --------
    >>> adopt_mask(np.array([[[255, 255, 0, 255]]])).labels.tolist()
    [[[1, 1, 0, 2]]]
    """
    if mask.ndim != 3 or 0 in mask.shape or mask.dtype.kind not in "biu":
        raise InputError(f"A mask must be integers along Z, Y and X, not {mask.dtype} {mask.shape}.")
    planes = chosen_planes(settings, mask.shape[0])
    labels = np.zeros(mask.shape, np.int32)
    given = np.asarray(mask[planes.start : planes.stop])
    chosen = labels[planes.start : planes.stop]
    in_planes = [_numbers(plane) for plane in given]
    numbers = np.unique(np.concatenate(in_planes))
    if not numbers.size:
        return Nuclei(labels, notes=("The mask has no nuclei.",))
    if numbers[0] < 0:
        raise InputError(f"The mask has a negative number, {numbers[0]}. The background must be 0.")
    if _is_picture(max(given, key=np.count_nonzero)):
        raise InputError(
            "The mask's numbers change from pixel to pixel, so it is an image and not a mask. "
            "In a mask all pixels of a nucleus have the same number."
        )
    binary = len(numbers) == 1
    volumetric = len(planes) > 1 and (
        settings.dimensions == "3d" or (settings.dimensions == "auto" and _spans_planes(given, binary))
    )
    notes: tuple[str, ...] = ()
    if binary:
        _label_patches(given, chosen, volumetric)
        notes = ("The mask has no numbers, so each connected patch is one nucleus, even where two touch.",)
    elif not volumetric and sum(map(len, in_planes)) > len(numbers):
        for plane, source, present in zip(chosen, given, in_planes, strict=True):
            _renumber(source, present, plane)
        number_through(chosen)
        notes = ("The mask's planes are taken apart and use the same numbers, so its nuclei are renumbered.",)
    elif numbers[-1] > np.iinfo(np.int32).max // 2:
        for plane, source in zip(chosen, given, strict=True):
            _renumber(source, numbers, plane)
        notes = ("The mask's numbers are too large to keep, so its nuclei are renumbered.",)
    else:
        chosen[:] = given
    return Nuclei(labels, volumetric, notes=notes)


def _numbers(plane: Integers) -> Integers:
    flat = plane.ravel()
    numbers: Integers = np.unique(flat[np.r_[True, flat[1:] != flat[:-1]] & (flat != 0)])
    return numbers


def _is_picture(plane: Integers) -> bool:
    """Tell whether most of a plane's touching pixels differ, which no outlines of nuclei do."""
    touching = (plane[:, 1:] != 0) & (plane[:, :-1] != 0)
    differing = np.count_nonzero(touching & (plane[:, 1:] != plane[:, :-1]))
    return bool(differing > max(np.count_nonzero(touching) / 2, _FEWEST_JUDGED))


def _renumber(plane: Integers, numbers: Integers, out: Integers) -> None:
    inside = plane != 0
    out[inside] = np.searchsorted(numbers, plane[inside]) + 1


def _spans_planes(mask: Integers, binary: bool) -> bool:
    agreeing = possible = 0.0
    for upper, lower in pairwise(mask):
        both = (upper != 0) & (lower != 0)
        if binary:
            first, second = np.count_nonzero(upper) / upper.size, np.count_nonzero(lower) / lower.size
            agreeing += both.mean() - first * second
            possible += np.sqrt(first * (1 - first) * second * (1 - second))
        else:
            agreeing += np.count_nonzero(both & (upper == lower))
            possible += np.count_nonzero(both)
    return bool(agreeing > possible * (_SAME_OUTLINES if binary else _SAME_NUMBERS))


def _label_patches(mask: Integers, out: Integers, volumetric: bool) -> None:
    from scipy import ndimage

    neighbours = ndimage.generate_binary_structure(3, 1)
    neighbours[[0, 2], 1, 1] = volumetric
    ndimage.label(mask != 0, neighbours, output=out)
