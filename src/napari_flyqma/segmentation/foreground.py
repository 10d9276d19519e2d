"""Which voxels are nuclear: those above half the brightness of the nucleus nearby.

Lengths are voxels at the working scale, where a typical nucleus is `WORKING_DIAMETER` across.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from napari_flyqma.model.arrays import Booleans, Floats, Integers
from napari_flyqma.segmentation.filters import blur, dilate, erode, resize
from napari_flyqma.segmentation.watershed import SIZE, misfit, moments

# The weights and thresholds were chosen on the images that docs/methods/segmentation.md lists.
WORKING_DIAMETER = 14.0
_SMOOTHING = 0.9
# The background is what no box of this radius, a few nuclei wide, fits under. It is found on a coarser grid.
_BACKGROUND_RADIUS = 7
_BACKGROUND_STEP = 3
_BACKGROUND_SMOOTHING = 0.7
# Spots narrower than a box of this radius are chromocentres, which must not set a nucleus's brightness.
_SPOT_RADIUS = 2
_PEAK_RADIUS = 4
# Brightness is capped at this many times the nucleus's body, so that a chromocentre has no valley round it.
_CAP = 1.3
# A very small nucleus is all spot and no body, so the cap stays above this share of the typical one.
_LOWEST_CAP = 0.6
# A blurred edge lies at half of the body's brightness; a little less allows for its grain.
_EDGE_LEVEL = 0.47
# A cube fits only into a dimmer part of a nucleus than a square does.
_EDGE_LEVEL_3D = 0.55
# Nothing counts below this share of the typical nucleus, or this many standard deviations of the noise.
_FAINTEST = 0.2
_NOISE_LEVELS = 2.5
# Smoothing spills light over an edge. Outlines take it back, less so as noise nears this share of a nucleus.
_NOISE_TO_SHARPEN = 0.015
# Statistics look at one pixel in so many along each axis.
_SAMPLE = 3
_TYPICAL_LIGHT = 0.6

# In pixels of a plane at the working scale. The smallest holes are filled unasked.
_PINHOLE = 20
_LARGEST_NUCLEOLUS = 600
# A hole and its walls are one nucleus if they are this like an ellipse. Three round a gap score over 0.06.
_ELLIPTICAL = 0.025
# The walls must fit ellipses this much worse on their own.
_IMPROVEMENT = 2.0


@dataclass(frozen=True)
class Foreground:
    """The nuclear part of a block.

    Attributes
    ----------
    level : (Z, Y, X) array
        Smoothed brightness above the background, with chromocentres cut down.
    margin : (Z, Y, X) array
        Brightness above the threshold, without what smoothing spilt.
    mask, holes : (Z, Y, X) arrays
        What is above the threshold, with its pinholes; and the larger holes in that.
    typical, floor, noise : float
        The level of a typical nucleus, the lowest threshold, and the level's standard deviation.
    """

    level: Floats
    margin: Floats
    mask: Booleans
    holes: Booleans
    typical: float
    floor: float
    noise: float


def find_foreground(block: Floats, noise: float, brightness: float, spacing: float) -> Foreground:
    """Threshold a (Z, Y, X) block; the arguments are those of `segment_block`."""
    signal = blur(block, _SMOOTHING, spacing)
    rounding = max(1e-5 * float(np.abs(signal[:, ::_SAMPLE, ::_SAMPLE]).max()), 1e-30)
    spill = np.maximum(signal - block, 0)
    signal -= _background(signal, spacing)
    body = erode(signal, _SPOT_RADIUS, spacing)
    peak = blur(dilate(body, _SPOT_RADIUS + _PEAK_RADIUS, spacing), _PEAK_RADIUS / 2, spacing)
    typical = max(_typical_brightness(signal), brightness)
    noise /= 2 * np.pi**0.5 * _SMOOTHING
    floor = max(_FAINTEST * typical, _NOISE_LEVELS * noise, rounding)
    level = np.maximum(np.minimum(signal, np.maximum(_CAP * peak, _LOWEST_CAP * typical)), 0)
    peak *= _EDGE_LEVEL if len(block) == 1 else _EDGE_LEVEL_3D
    signal -= np.maximum(peak, floor, out=peak)
    mask = signal > 0
    pinholes, holes = find_holes(mask)
    spill *= max(0.0, 1 - noise / (_NOISE_TO_SHARPEN * max(typical, floor)))
    signal -= spill
    return Foreground(level, signal, mask | pinholes, holes, typical, floor, noise)


def _background(smooth: Floats, spacing: float) -> Floats:
    steps = (max(1, _BACKGROUND_STEP / spacing), _BACKGROUND_STEP, _BACKGROUND_STEP)
    coarse = resize(
        smooth, tuple(max(1, int(size / step)) for size, step in zip(smooth.shape, steps, strict=True))
    )
    spacing = max(1, spacing / _BACKGROUND_STEP)
    lowest = erode(blur(coarse, _BACKGROUND_SMOOTHING, spacing), _BACKGROUND_RADIUS, spacing)
    opened = dilate(lowest, _BACKGROUND_RADIUS, spacing)
    return resize(blur(opened, _BACKGROUND_RADIUS / 2, spacing), smooth.shape)


def _typical_brightness(signal: Floats) -> float:
    """The level below which lies a little over half of the light."""
    levels = np.sort(np.maximum(signal[:, ::_SAMPLE, ::_SAMPLE], 0), axis=None)
    light = np.cumsum(levels, dtype=float)
    return float(levels[np.searchsorted(light, light[-1] * _TYPICAL_LIGHT)])


def find_holes(mask: Booleans) -> tuple[Booleans, Booleans]:
    """Return the pinholes in each plane of a (Z, Y, X) mask, and the larger holes that may be nucleoli."""
    kinds = np.zeros(mask.shape, np.uint8)
    for plane, kind in zip(mask, kinds, strict=True):
        outlines, nesting = cv2.findContours(plane.view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
        for index in np.flatnonzero(nesting[0, :, 3] >= 0) if outlines else ():
            # Pick's theorem, since an outline runs through the pixels round its hole.
            area = cv2.contourArea(outlines[index]) - len(outlines[index]) / 2 + 1
            if area < _LARGEST_NUCLEOLUS:
                cv2.fillPoly(kind, [outlines[index]], 1 if area < _PINHOLE else 2)
    return (kinds == 1) & ~mask, (kinds == 2) & ~mask


def fill_nucleoli(labels: Integers, sums: Floats, holes: Booleans, level: Floats) -> Integers:
    """Join each hole with the regions round it, if together they are an ellipsoid.

    The hole is drawn into the (Z, Y, X) `labels` and added to their `sums`, in place. Returns the region
    that each region has become part of.
    """
    region = np.arange(len(sums))
    if not holes.any():
        return region
    from scipy import ndimage

    nucleoli, count = ndimage.label(holes)
    inside = np.flatnonzero(holes)
    numbers = nucleoli.ravel()[inside].astype(np.intp)
    width = labels.shape[2]
    # A hole never reaches the edge of its plane, so its pixels have all four neighbours.
    walls = labels.ravel()[inside + np.array([[-1], [1], [-width], [width]])]
    nucleolus, wall = np.divmod(np.unique((numbers * len(sums) + walls)[walls > 0]), len(sums))
    dimensions = 2 if len(labels) == 1 else 3
    own = moments(nucleoli, count, level)
    whole = own.copy()
    np.add.at(whole, nucleolus, sums[wall])
    together = np.r_[np.inf, misfit(whole[1:], dimensions)]
    apart = np.bincount(nucleolus, misfit(sums[wall], dimensions) * sums[wall, SIZE], count + 1)
    fitting = (together < _ELLIPTICAL) & (_IMPROVEMENT * together * (whole - own)[:, SIZE].clip(1) < apart)
    owner = np.zeros(count + 1, labels.dtype)
    taken = np.zeros(len(sums), bool)
    for number in np.flatnonzero(fitting):
        parts = wall[slice(*np.searchsorted(nucleolus, [number, number + 1]))]
        if not taken[parts].any():
            sums[parts] = 0
            sums[parts[0]], region[parts], owner[number] = whole[number], parts[0], parts[0]
            taken[parts] = True
    labels[holes] = owner[numbers]
    return region
