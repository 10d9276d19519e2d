"""Whether channels fit their roles: a stain shows every nucleus, and a marker tells the genotypes apart."""

from collections.abc import Collection

import cv2
import numpy as np
from scipy import ndimage

from napari_flyqma.model.arrays import Booleans, Floats, Integers
from napari_flyqma.segmentation import segment

# All four were chosen on the guts, the eye discs and the simulator. A rival must make the given channel's
# bright spots this many times as bright as their surroundings. DAPI does so 2.3 to 11 times, and a
# membrane, a weak antibody or mere noise 0.6 to 2.1 times.
_CONTRAST = 2.3
# It must also have this share of the given channel's own contrast. A nuclear marker ties with DAPI.
_NEARLY = 0.8
# A nucleus is dark in a channel if it rises less than this share of the way from that channel's surroundings
# to its nuclei: half of the step that half a dose would give.
_DARK = 0.25
# The given channel must lack this share of the rival's nuclei, beyond the share that the rival lacks of its.
_LACKING = 0.1
#: Both checks miss a wrong role more often than they invent one, so this share of the images settles it.
ENOUGH_VOTES = 1 / 3
# Quartiles of fewer cells than this vary by over a third of their range.
_FEWEST_CELLS = 10


def find_stain(planes: Floats, given: int, reporters: Collection[int] = ()) -> int:
    """Return which channel is the nuclear stain: the given one, unless another plainly shows more nuclei.

    Parameters
    ----------
    planes : (C, Y, X) array
        One plane in every channel.
    given : int
        The channel that was said to be the stain.
    reporters : ints
        Channels to take only if no other will do, since many a reporter is in every nucleus too.

    Examples
    --------
    >>> y, x = np.mgrid[:200, :200]
    >>> nuclei = 100.0 * (np.hypot(y % 20 - 10, x % 20 - 10) < 6)
    >>> find_stain(np.stack([nuclei * (x < 100), nuclei]), given=0)
    1
    """
    smooth = [cv2.GaussianBlur(plane, (0, 0), 1) for plane in planes]
    levels = [plane - np.quantile(plane[::4, ::4], 0.02) for plane in smooth]
    grey = cv2.convertScaleAbs(levels[given], alpha=255 / (np.quantile(levels[given][::4, ::4], 0.995) or 1))
    bright = cv2.threshold(grey, 0, 1, cv2.THRESH_OTSU)[1] > 0
    if not (around := _around(bright)).any():
        return given
    contrasts = np.array(
        [np.median(plane[bright]) / (abs(np.median(plane[around])) or 1e-9) for plane in levels]
    )
    least = max(_CONTRAST, _NEARLY * contrasts[given])
    rivals = [index for index in range(len(planes)) if index != given and contrasts[index] >= least]
    if not rivals:
        return given
    own = segment(planes[given])
    for rival in sorted(rivals, key=lambda index: (index in reporters, -contrasts[index])):
        others = segment(planes[rival])
        if _dark_share(levels[given], own, others) - _dark_share(levels[rival], others, own) > _LACKING:
            return rival
    return given


def is_better_marker(
    genotype: Integers, marker: Floats, reporter: Floats, *, two_will_do: bool = False
) -> bool:
    """Tell whether a reporter parts 0, 1 and 2 copies more cleanly than the marker that they were called by.

    A reporter that is merely off in one genotype does not, since it must do so at both steps.

    Parameters
    ----------
    genotype : (N,) ints
    marker, reporter : (N,) floats
        Each cell's levels.
    two_will_do : bool
        Judge by one step if there are only two genotypes, as is fair where the marker has no dark one.

    Examples
    --------
    >>> copies, noise = np.repeat([0, 1, 2], 50), np.random.default_rng(0).normal(size=(2, 150))
    >>> is_better_marker(copies, copies + 0.4 * noise[0], copies + 0.1 * noise[1])
    True
    """
    groups = [cells for copies in range(3) if (cells := genotype == copies).sum() >= _FEWEST_CELLS]
    if len(groups) < (2 if two_will_do else 3):
        return False

    def steps(levels: Floats) -> Floats:
        """Each step between medians, over the sum of the two genotypes' interquartile ranges."""
        low, middle, high = np.transpose(
            [np.nanquantile(levels[group], [0.25, 0.5, 0.75]) for group in groups]
        )
        spread = high - low + np.finfo(float).eps
        return np.asarray(np.diff(middle) / (spread[1:] + spread[:-1]))

    return bool((steps(reporter) > steps(marker)).all())


def _around(mask: Booleans) -> Booleans:
    """Return the pixels just outside a mask."""
    near: Booleans = cv2.dilate(mask.view(np.uint8), np.ones((9, 9))) > 0
    return near & ~mask


def _means(plane: Floats, labels: Integers) -> Floats:
    return np.asarray(ndimage.mean(plane, labels, np.unique(labels)[1:]), float)


def _dark_share(plane: Floats, own: Integers, others: Integers) -> float:
    """Return the share of another channel's nuclei that are dark in this one, whose nuclei are `own`."""
    if not (own.any() and others.any()):
        return float(others.any())
    inside, around = np.median(_means(plane, own)), np.median(plane[_around(own > 0)])
    return float(np.mean(_means(plane, others) < around + _DARK * (inside - around)))
