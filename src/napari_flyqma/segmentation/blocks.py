"""The nuclei of one block at the working scale: foreground, watershed, merging, and removal of artefacts."""

from dataclasses import dataclass

import cv2
import numpy as np

from napari_flyqma.model.arrays import Array, Booleans, Floats, Integers
from napari_flyqma.model.jit import jit
from napari_flyqma.segmentation.filters import (
    background_noise,
    blur,
    depth_inside,
    resize_plane,
    valley_strength,
)
from napari_flyqma.segmentation.foreground import WORKING_DIAMETER, Foreground, fill_nucleoli, find_foreground
from napari_flyqma.segmentation.watershed import (
    BRIGHTNESS,
    EDGE,
    RIM,
    SIZE,
    centres,
    covariances,
    merge_basins,
    moments,
    watershed,
)

# The weights and thresholds were chosen on the images that docs/methods/segmentation.md lists.
# Added before the logarithm, as a share of the typical nucleus, so that the background has no valleys.
_LOG_OFFSET = 0.1
_VALLEY_SIGMA = 0.7
# Dark lines are judged against those that chromatin and noise draw this deep inside nuclei, plus a floor.
_INTERIOR = 3.5
_TEXTURE_QUANTILE = 0.8
_LEAST_TEXTURE = 0.015
# Outlines are drawn back by at most this.
_RIM = 1.5
_DEPTH_SIGMA = 0.8
# What brightness and dark lines add to the depth, in pixels, in the landscape of the watershed.
_BRIGHTNESS_WEIGHT = 2.0
_VALLEY_WEIGHT = 0.3

# The least share of the typical diameter, and the same for a nucleus that the image's edge cuts.
_SMALLEST = 0.26
_SMALLEST_CUT = 0.2
_CUT_WITHIN = 2.0
# A nucleus is on average so many times the lowest threshold.
_DIMMEST = 1.2
# It stands this many standard errors above the noise, of which smoothing leaves a sample every few voxels.
_SIGNIFICANCE = 5.0
_VOXELS_A_SAMPLE = 10
# Haze is dim, soft at the edge and, in 3D, flat: taken together, under this share of the typical nucleus.
_IN_FOCUS = 0.45

# Enlarging further adds time and no detail.
_LARGEST_ZOOM = 2.0
# A lone pixel is hot above this many times the range of all that is wider than a pixel.
_HOT = 2.0


@dataclass(frozen=True)
class BlockNuclei:
    """The nuclei of a block.

    Attributes
    ----------
    labels : (Z, Y, X) array
        Numbered from 1 without gaps.
    margin : (Z, Y, X) array
        Brightness above the threshold, which places outlines between voxels.
    sums : array
        The `moments` of each nucleus, a row each.
    brightness : float
        The level of the typical nucleus above the background.
    """

    labels: Integers
    margin: Floats
    sums: Floats
    brightness: float


def segment_block(block: Floats, noise: float, brightness: float = 0.0, spacing: float = 1.0) -> BlockNuclei:
    """Find the nuclei of a (Z, Y, X) block whose planes are `spacing` pixels apart.

    `noise` is a pixel's standard deviation, and the typical nucleus is taken to be at least `brightness`.
    """
    found = find_foreground(block, noise, brightness, spacing)
    depth = blur(depth_inside(found.mask, 3 * WORKING_DIAMETER, spacing), _DEPTH_SIGMA, spacing)
    logarithm = found.level / np.float32(_LOG_OFFSET * found.typical + found.floor / 3)
    logarithm += 1
    logarithm = blur(np.log(logarithm, out=logarithm), _VALLEY_SIGMA, spacing)
    valley = valley_strength(logarithm, spacing)
    interior = valley[:, ::2, ::2][depth[:, ::2, ::2] > _INTERIOR]
    texture = float(np.quantile(interior, _TEXTURE_QUANTILE)) if interior.size else 0.0
    valley /= _LEAST_TEXTURE + max(texture, 0)
    basins, count = watershed(
        depth + _BRIGHTNESS_WEIGHT * logarithm - _VALLEY_WEIGHT * valley, found.mask, spacing
    )
    basin_sums = moments(basins, count, found.level)
    nucleus = merge_basins(basins, basin_sums, valley, found.level, depth, ball(1, len(block), spacing))
    sums = np.zeros_like(basin_sums)
    np.add.at(sums, nucleus, basin_sums)
    labels = nucleus.astype(np.int32).take(basins)
    joined = fill_nucleoli(labels, sums, found.holes, found.level)
    kept = are_nuclei(sums, found, spacing)
    numbers = (np.cumsum(kept) * kept).astype(np.int32)
    labels[(depth < _RIM) & (found.margin < 0)] = 0
    return BlockNuclei(numbers[joined].take(labels), found.margin, sums[kept], found.typical)


def are_nuclei(sums: Floats, found: Foreground, spacing: float) -> Booleans:
    """Tell which regions of a foreground, given by their `moments`, are nuclei."""
    kept = sums[:, SIZE] > 0
    planes, *sides = found.mask.shape
    regions = sums[kept]
    size, middle = regions[:, SIZE], centres(regions)[:, 1:]
    cut = (np.minimum(middle, np.array(sides) - 1 - middle) < _CUT_WITHIN).any(axis=1)
    smallest = np.where(cut, ball(_SMALLEST_CUT, planes, spacing), ball(_SMALLEST, planes, spacing))
    above_noise = found.noise * (1 + _SIGNIFICANCE * np.sqrt(_VOXELS_A_SAMPLE / size))
    bright = regions[:, BRIGHTNESS] / size > np.maximum(_DIMMEST * found.floor, above_noise)
    kept[kept] = (size > smallest) & bright
    rimmed = kept & (sums[:, RIM] > 0)
    if rimmed.any():
        kept[rimmed] = _focus(sums[rimmed], planes > 1) > _IN_FOCUS
    return kept


def ball(share: float, planes: int, spacing: float) -> float:
    """Return the voxels of a ball of a share of the typical diameter, in planes that may not hold it all."""
    diameter = share * WORKING_DIAMETER
    return float(np.pi / 4 * diameter**2 * np.clip(2 / 3 * diameter / spacing, 1, planes))


def _focus(sums: Floats, volumetric: bool) -> Floats:
    def relative(values: Floats) -> Floats:
        usual = np.quantile(values, 0.5, weights=sums[:, BRIGHTNESS], method="inverted_cdf")
        return values / usual if usual > 0 else np.ones_like(values)

    # The geometric mean of the fall at the edge, and of that fall as a share of the region's own level.
    focus = relative(sums[:, EDGE] / sums[:, RIM] / np.sqrt(sums[:, BRIGHTNESS] / sums[:, SIZE]))
    if volumetric:
        deep, tall, wide = np.sqrt(covariances(sums).diagonal(axis1=1, axis2=2)).T
        focus *= np.sqrt(np.minimum(relative(deep / np.sqrt(tall * wide)), 1))
    return focus


def as_levels(plane: Array) -> Floats:
    """Return a plane as float32, with its lowest value wherever it has no number, and no hot pixels."""
    # A camera's own types are filtered as they are, which is quicker.
    with np.errstate(over="ignore"):
        levels = np.ascontiguousarray(plane, None if plane.dtype in (np.uint8, np.uint16) else np.float32)
    if plane.dtype.kind == "f" and not (finite := np.isfinite(levels)).all():
        levels = np.where(finite, levels, levels[finite].min() if finite.any() else np.float32(0))
    smooth = cv2.medianBlur(levels, 3)
    low, high = float(smooth.min()), float(smooth.max())
    if float(levels.max()) > (ceiling := low + _HOT * (high - low)):
        levels = np.where(levels > ceiling, smooth, levels)
    return levels.astype(np.float32, copy=False)


def working_zoom(diameter: float) -> float:
    """Return the factor that brings nuclei of a diameter to the working scale."""
    return min(WORKING_DIAMETER / diameter, _LARGEST_ZOOM)


def zoomed(plane: Floats, zoom: float) -> Floats:
    """Resample a (Y, X) plane by a factor."""
    height, width = (max(1, round(size * zoom)) for size in plane.shape)
    return resize_plane(plane, height, width)


def segment_plane(plane: Floats, diameter: float, brightness: float = 0.0) -> BlockNuclei:
    """Find the nuclei of a (Y, X) plane at the working scale."""
    zoom = working_zoom(diameter)
    return segment_block(zoomed(plane, zoom)[None], zoom * background_noise(plane), brightness)


def restore(labels: Integers, margin: Floats, out: Integers) -> None:
    """Draw (Z, Y, X) labels of the working scale into `out`, with outlines that are smooth at its size."""
    (planes, plane_weights), rows, columns = map(_neighbours, labels.shape, out.shape)
    for z, plane in enumerate(out):
        _restore(labels, margin, planes[z], plane_weights[z], *rows, *columns, plane)


def _neighbours(small: int, large: int) -> tuple[Integers, Floats]:
    """For each of `large` positions, the two of `small` around it, and their weights."""
    position = np.clip((np.arange(large) + 0.5) * small / large - 0.5, 0, small - 1)
    before = position.astype(np.intp)
    past = (position - before).astype(np.float32)
    return np.column_stack([before, np.minimum(before + 1, small - 1)]), np.column_stack([1 - past, past])


@jit
def _restore(
    labels: Integers,
    margin: Floats,
    planes: Integers,
    plane_weights: Floats,
    rows: Integers,
    row_weights: Floats,
    columns: Integers,
    column_weights: Floats,
    out: Integers,
) -> None:
    upper, lower = labels[planes[0]], labels[planes[1]]
    corners = 8 if plane_weights[1] else 4
    numbers, weights = np.zeros(corners, np.int32), np.zeros(corners, np.float32)
    # For each small column, the number that all voxels around a pixel have, or -1 if they differ.
    agreed = np.zeros(labels.shape[2], np.int32)
    for y in range(out.shape[0]):
        top, bottom = rows[y, 0], rows[y, 1]
        for left in range(len(agreed) if y == 0 or top != rows[y - 1, 0] else 0):
            right, number = min(left + 1, len(agreed) - 1), upper[top, left]
            same = number == upper[top, right] == upper[bottom, left] == upper[bottom, right]
            if same and corners == 8:
                same = number == lower[top, left] == lower[top, right] == lower[bottom, left]
                same = same and number == lower[bottom, right]
            agreed[left] = number if same else -1
        for x in range(out.shape[1]):
            if agreed[columns[x, 0]] >= 0:
                out[y, x] = agreed[columns[x, 0]]
                continue
            level = np.float32(0)
            for corner in range(corners):
                i, j, k = corner >> 2, corner >> 1 & 1, corner & 1
                numbers[corner] = labels[planes[i], rows[y, j], columns[x, k]]
                weights[corner] = plane_weights[i] * row_weights[y, j] * column_weights[x, k]
                # Filled holes and rejected specks go against the sign of their margin.
                height = abs(margin[planes[i], rows[y, j], columns[x, k]])
                level += weights[corner] * (height if numbers[corner] else -height)
            number, most = 0, np.float32(0)
            for corner in range(corners if level > 0 else 0):
                votes = np.float32(0)
                for other in range(corners):
                    votes += weights[other] * (numbers[other] == numbers[corner])
                if numbers[corner] and votes > most:
                    number, most = numbers[corner], votes
            out[y, x] = number
