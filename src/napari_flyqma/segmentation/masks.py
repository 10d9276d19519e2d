"""Checks of a mask made elsewhere: mend what is certain and say so, and refuse what is not."""

from dataclasses import replace

import numpy as np

from napari_flyqma.model.arrays import Array, Integers, LazyArray
from napari_flyqma.model.errors import InputError
from napari_flyqma.segmentation.nuclei import Nuclei, adopt_mask
from napari_flyqma.segmentation.settings import SegmentationSettings

# Nuclei are many patches in one background. This many times the other value's patches leaves no doubt.
_MANY_TIMES = 5
# A value that covers this share of an image, and many times what the others do, is no nucleus.
_BACKGROUND_SHARE = 0.25
# A pixel classifier has a few classes. Labels that ran out of bits have 255 numbers or more.
_MOST_CLASSES = 10
# A piece under this share of the usual size is a stray speck, such as a brush or an overlap leaves.
_SPECK = 0.25
# In real masks (BBBC038, and StarDist's of guts) over 95% of nuclei are brighter than their surroundings, and
# in the same turned round about 40%. A mask is refused under a share between these, if a right one would fall
# so low less than once in a thousand times.
_RIGHT, _WRONG, _CHANCE = 0.95, 0.7, 1e-3


def check_mask(mask: Integers, stain: LazyArray | None, settings: SegmentationSettings) -> Nuclei:
    """Take a mask as the nuclei of a frame, as `adopt_mask` does, after checking it against the image.

    Parameters
    ----------
    mask : (Z, Y, X) array of int
    stain : (Z, Y, X) array or None
        The nuclear stain, if there is one.
    settings : SegmentationSettings
        Says which planes to use, and whether nuclei span them.

    Returns
    -------
    Nuclei
        With a note if the mask was inverted, or gave one number to nuclei that lie apart.

    Raises
    ------
    InputError
        If it is the mask of another image, or numbers classes of pixels and not nuclei.

    Examples
    --------
    >>> stain = np.array([[[9, 9, 1, 1, 1, 8, 8]]])
    >>> check_mask(np.where(stain > 5, 1, 2), stain, SegmentationSettings()).labels.tolist()
    [[[1, 1, 0, 0, 0, 2, 2]]]
    """
    notes: tuple[str, ...] = ()
    if background := _find_background(mask, stain):
        has_two_values = np.isin(mask, (0, background)).all()
        mask = np.where(mask == background, 0, 1 if has_two_values else mask).astype(np.int32, copy=False)
        notes = (f"The mask's background is {background} and not 0, and was read so.",)
    nuclei = adopt_mask(mask, settings)
    z = int(np.argmax([np.count_nonzero(plane) for plane in nuclei.labels]))
    if nuclei.labels[z].any():
        _refuse_classes(mask[z])
        if stain is not None:
            _refuse_misfit(_patches(nuclei.labels[z]), np.asarray(stain[z]))
        if added := _separate_repeats(nuclei.labels):
            notes += (f"Nuclei that lie apart shared a number in the mask, so {added:,} got new ones.",)
    return replace(nuclei, notes=(*notes, *nuclei.notes))


def _patches(plane: Array) -> Integers:
    """Number each connected patch of one value, from 1; 0 stays 0."""
    from skimage.measure import label

    patches: Integers = label(plane, connectivity=1)
    return patches


def _find_background(mask: Integers, stain: LazyArray | None) -> int:
    low, high = int(mask.min()), int(mask.max())
    if low == high or low < 0:
        return 0
    if all(((plane == low) | (plane == high)).all() for plane in mask):
        return _background_of_two(mask, low, high, stain)
    values, areas = np.unique(mask[:, ::2, ::2], return_counts=True)
    is_vast = areas.max() > max(_BACKGROUND_SHARE * areas.sum(), _MANY_TIMES * np.median(areas))
    return int(values[areas.argmax()]) if is_vast else 0


def _background_of_two(mask: Integers, low: int, high: int, stain: LazyArray | None) -> int:
    """Of two values, the nuclei are the one with more patches, and with the brighter stain."""
    z = int(np.argmin([abs(np.mean(plane == high) - 0.5) for plane in mask]))
    is_high = mask[z] == high
    lows, highs = (int(_patches(side).max()) for side in (~is_high, is_high))
    clearly_high = highs >= _MANY_TIMES * lows
    if stain is None or not (lows and highs):
        if lows >= _MANY_TIMES * highs > 0:
            return high
        if clearly_high or not low:
            return low
    else:
        levels = np.asarray(stain[z])
        # A few dim nuclei that were painted by hand are no background.
        few = not low and lows <= highs and is_high.mean() < _BACKGROUND_SHARE
        if few or not np.nanmean(levels[~is_high]) > np.nanmean(levels[is_high]):
            return low
        if not clearly_high:
            return high
    raise InputError(
        f"It is not clear whether {low} or {high} marks the nuclei of this image. Check that the mask and "
        "the nuclear channel are the right ones, and save the mask with a number for each nucleus."
    )


def _refuse_classes(plane: Integers) -> None:
    count = len(set(np.unique(plane[::2, ::2])) - {0})
    if 1 < count <= _MOST_CLASSES and _patches(plane).max() >= _MANY_TIMES * count:
        raise InputError(
            f"Its {count} numbers each cover many patches, so they are classes of pixels and not nuclei. "
            "Save the nuclei's class alone, or a number for each nucleus."
        )


def _refuse_misfit(labels: Integers, stain: Array) -> None:
    """Refuse outlines that lie in the stain as if at random."""
    import cv2
    from scipy.special import bdtr

    def mean(owner: Array, where: Array) -> Array:
        owners, size = owner[where].astype(np.intp), int(labels.max()) + 1
        with np.errstate(invalid="ignore"):
            return (np.bincount(owners, stain[where], size) / np.bincount(owners, minlength=size))[1:]

    # Two pixels either side of an outline, so that a mask may be one pixel off.
    nearest, lowest = (grow(labels.astype(np.float32), np.ones((5, 5))) for grow in (cv2.dilate, cv2.erode))
    inside, edge = labels > 0, nearest != lowest
    over_surroundings = mean(labels, inside) - mean(nearest, edge & ~inside)
    # Whole cells that touch have no surroundings, but a nucleus within or bright junctions around.
    over_edge = mean(labels, inside & ~edge) - mean(labels, inside & edge)
    votes = [(np.sum(rise > 0), np.sum(abs(rise) > 0)) for rise in (over_surroundings, over_edge)]
    if np.sum(over_edge < 0) >= _RIGHT * votes[1][1] > 0:
        return
    most = max(count for _, count in votes)
    if all(k < _WRONG * n and bdtr(k, n, _RIGHT) < _CHANCE for k, n in votes if 2 * n >= most):
        brighter, count = max(votes, key=lambda vote: vote[1])
        raise InputError(
            f"It does not fit the image: the nuclear stain is brighter in only {brighter:,} of {count:,} of "
            "its nuclei than around them. Check that it is this image's mask, that neither was flipped or "
            "shifted, and that the nuclear channel is the right one."
        )


def _separate_repeats(labels: Integers) -> int:
    """Renumber, in place, whole nuclei that share a number and lie apart. Return how many got a new one."""
    from scipy import ndimage

    rows, starts = [], [0]
    for plane in labels:
        patches = _patches(plane)
        numbers = np.zeros(patches.max() + 1, np.int64)
        numbers[patches] = plane
        areas = np.bincount(patches.ravel())
        for n, (y, x) in enumerate(ndimage.find_objects(patches), 1):
            rows.append((numbers[n], areas[n], y.start, y.stop, x.start, x.stop))
        starts.append(len(rows))
    number, area, *edges = np.array(rows).T
    boxes = np.reshape(edges, (2, 2, -1))
    # The pieces of one nucleus lie over each other, or less than their own width apart.
    apart = _group_boxes(number, boxes, int(np.sqrt(np.average(area, weights=area))))
    sizes = np.bincount(apart, area)
    whole = (sizes >= _SPECK * np.median(sizes))[apart]
    if len(np.unique(apart[whole])) == len(np.unique(number[whole])):
        return 0
    # Once numbers are known to be used again, any gap parts two nuclei.
    nucleus = _group_boxes(number, boxes, 0)
    old = number[np.unique(nucleus, return_index=True)[1]]
    repeats = np.r_[False, old[1:] == old[:-1]]
    new = np.where(repeats, old.max() + np.cumsum(repeats), old)[nucleus]
    for plane, start, stop in zip(labels, starts, starts[1:], strict=False):
        plane[:] = np.r_[0, new[start:stop]][_patches(plane)]
    return int(repeats.sum())


def _group_boxes(number: Integers, boxes: Integers, gap: int) -> Integers:
    """Cut each number's (axis, start or stop, N) boxes into groups, along every empty band wider than `gap`.

    The groups are counted from 0, in the order of their numbers.
    """
    group, count = np.unique(number, return_inverse=True)[1], -1
    while count < group.max():
        count = group.max()
        for ends in boxes:
            # Set each group beyond the last, so that one sweep serves all.
            start, stop = ends + group * (boxes.max() + gap + 1)
            order = np.argsort(start, kind="stable")
            reached = np.maximum.accumulate(stop[order])
            group[order] = np.r_[0, np.cumsum(start[order][1:] > reached[:-1] + gap)]
    return group
