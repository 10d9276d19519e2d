"""A watershed by steepest ascent, which needs no queue, and the merging of its basins into nuclei.

Two neighbours stay apart on the sum of the evidence: a dark line between them, a neck, a union that is less
like an ellipse than they are, a difference in brightness, and each being large enough for a nucleus.
"""

from dataclasses import dataclass

import numpy as np

from napari_flyqma.model.arrays import Array, Booleans, Floats, Integers
from napari_flyqma.model.jit import jit

# The weights and thresholds were chosen on the images that docs/methods/segmentation.md lists.
#: The columns of `moments`: sums over a basin of 1, (z, y, x), their products and the brightness, then its
#: pixel sides that face the background, and the fall in brightness across them.
SIZE, FIRST, SECOND, BRIGHTNESS, RIM, EDGE = 0, slice(1, 4), slice(4, 13), 13, 14, 15

# The weights bring each kind of evidence to about 1 where it is plain to the eye.
_VALLEY_WEIGHT = 0.38  # curvature across the border, over that of the chromatin's texture
_DIP_WEIGHT = 1.5  # the share by which the border is darker than the dimmer side
_NECK_WEIGHT = 1.5  # the share by which the neck is narrower than the narrower side
_SHAPE_WEIGHT = 10.0  # the rise in `misfit`
_CONTRAST_WEIGHT = 0.5  # the log of the ratio of the two levels
_SIZE_WEIGHT = 0.9  # the log of their harmonic mean area over the typical one
_ENOUGH_EVIDENCE = 0.2


def watershed(height: Floats, mask: Booleans, spacing: float) -> tuple[Integers, int]:
    """Number each voxel of a (Z, Y, X) mask by the peak that it climbs to; return these and the count."""
    volumetric = len(mask) > 1
    margin = ((int(volumetric),) * 2, (1, 1), (1, 1))
    padded = np.pad(np.where(mask, height, np.float32(-np.inf)), margin, constant_values=-np.inf)
    moves = np.argwhere(np.ones((3 if volumetric else 1, 3, 3))) - (int(volumetric), 1, 1)
    moves = moves[np.isin(np.abs(moves).sum(axis=1), (1, 2))]
    steps = moves @ (padded[0].size, padded.shape[2], 1)
    basins = np.zeros(padded.shape, np.int32)
    count = _ascend(
        padded.ravel(),
        steps,
        (1 / np.linalg.norm(moves * (spacing, 1, 1), axis=1)).astype(np.float32),
        basins.ravel(),
    )
    return np.ascontiguousarray(basins[slice(1, -1) if volumetric else slice(None), 1:-1, 1:-1]), count


@jit
def _ascend(height: Floats, steps: Integers, closeness: Floats, basins: Integers) -> int:
    count = 0
    path = np.empty(len(height), np.int32)
    for start in range(len(height)):
        if basins[start] or height[start] == -np.inf:
            continue
        here, length = start, 0
        while basins[here] == 0:
            path[length] = here
            length += 1
            best, steepest = 0, np.float32(0)
            for move in range(len(steps)):
                slope = (height[here + steps[move]] - height[here]) * closeness[move]
                if slope > steepest:
                    best, steepest = steps[move], slope
            if best == 0:
                # Level ground drains one way, or each of its voxels would be a peak.
                for step in steps:
                    if step < best and height[here + step] == height[here]:
                        best = step
            if best == 0:
                count += 1
                basins[here] = count
            here += best
        for index in range(length):
            basins[path[index]] = basins[here]
    return count


@jit
def moments(basins: Integers, count: int, brightness: Floats) -> Floats:
    """Return a row of sums for each basin, the background's first and empty."""
    sums = np.zeros((count + 1, EDGE + 1))
    planes, height, width = basins.shape
    for z in range(planes):
        for y in range(height):
            for x in range(width):
                basin = basins[z, y, x]
                if basin:
                    position = (z, y, x)
                    sums[basin, SIZE] += 1
                    sums[basin, BRIGHTNESS] += brightness[z, y, x]
                    for row, column in ((y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)):
                        if 0 <= row < height and 0 <= column < width and basins[z, row, column] == 0:
                            sums[basin, RIM] += 1
                            sums[basin, EDGE] += brightness[z, y, x] - brightness[z, row, column]
                    for first in range(3):
                        sums[basin, 1 + first] += position[first]
                        for second in range(3):
                            sums[basin, 4 + 3 * first + second] += position[first] * position[second]
    return sums


def centres(sums: Floats) -> Floats:
    """Return the (N, 3) centres of regions from their `moments`."""
    return sums[:, FIRST] / sums[:, SIZE, None]


def covariances(sums: Floats) -> Floats:
    """Return the (N, 3, 3) covariances of the positions in regions, whose voxels count as solid cubes."""
    centre = centres(sums)
    squares = sums[:, SECOND].reshape(-1, 3, 3) / sums[:, SIZE, None, None]
    covariance: Floats = squares - centre[:, :, None] * centre[:, None] + np.eye(3) / 12
    return covariance


@dataclass(frozen=True)
class _Borders:
    """For each pair of touching regions: the faces in contact, two sums over these, and the deepest one."""

    first: Integers
    second: Integers
    faces: Array
    valley: Array
    level: Array
    depth: Floats

    def between(self, region: Integers) -> "_Borders":
        """Return the borders that are left, one a pair, once each end belongs to `region[end]`."""
        first, second = region[self.first], region[self.second]
        apart = first != second
        keys = np.minimum(first, second) * len(region) + np.maximum(first, second)
        pairs, pair = np.unique(keys[apart], return_inverse=True)
        first, second = np.divmod(pairs, len(region))
        faces, valley, level = (
            np.bincount(pair, each[apart]) for each in (self.faces, self.valley, self.level)
        )
        return _Borders(
            first,
            second,
            faces,
            valley,
            level,
            _highest(pair.astype(np.int32), self.depth[apart], len(pairs)),
        )


def merge_basins(
    basins: Integers, sums: Floats, valley: Floats, level: Floats, depth: Floats, size: float
) -> Integers:
    """Return the nucleus that each basin belongs to, by the number of one of its basins.

    Parameters
    ----------
    basins, valley, level, depth : (Z, Y, X) arrays
        The watershed, the strength of dark lines, the brightness, and the distance from the background.
    sums : array
        The basins' `moments`.
    size : float
        The voxels of a typical nucleus.
    """
    dimensions = 2 if len(basins) == 1 else 3
    nucleus = np.arange(len(sums))
    borders = _find_borders(basins, valley, level, depth).between(nucleus)
    sums = sums.copy()
    radius = _highest(basins.ravel(), depth.ravel(), len(sums))
    while len(borders.first):
        evidence = _evidence(borders, sums, radius, size, dimensions)
        joined = _weakest_of_both(borders, evidence, len(sums)) & (evidence < _ENOUGH_EVIDENCE)
        if not joined.any():
            break
        kept, gone = borders.first[joined], borders.second[joined]
        sums[kept] += sums[gone]
        radius[kept] = np.maximum(radius[kept], radius[gone])
        region = np.arange(len(sums))
        region[gone] = kept
        nucleus, borders = region[nucleus], borders.between(region)
    return nucleus


def misfit(sums: Floats, dimensions: int) -> Floats:
    """Return how unlike an ellipsoid each region is: the log of its moments' ellipsoid's size over its own.

    That is 0 for any ellipsoid, however long or turned, and more for every other shape.
    """
    spread = covariances(sums)[:, -dimensions:, -dimensions:]
    unit = 4 * np.pi if dimensions == 2 else 4 / 3 * np.pi * 5**1.5
    excess: Floats = np.log(unit * np.sqrt(np.linalg.det(spread)) / sums[:, SIZE])
    return excess


def _evidence(borders: _Borders, sums: Floats, radius: Floats, size: float, dimensions: int) -> Floats:
    first, second = sums[borders.first], sums[borders.second]
    sizes = np.array([first[:, SIZE], second[:, SIZE]])
    apart = np.average([misfit(first, dimensions), misfit(second, dimensions)], axis=0, weights=sizes)
    narrower = np.minimum(radius[borders.first], radius[borders.second])
    levels = np.maximum(np.array([first[:, BRIGHTNESS], second[:, BRIGHTNESS]]) / sizes, 1e-30)
    evidence: Floats = (
        _VALLEY_WEIGHT * borders.valley / borders.faces
        + _DIP_WEIGHT * (1 - np.minimum(borders.level / borders.faces / levels.min(axis=0), 2))
        + _NECK_WEIGHT * (1 - borders.depth / np.maximum(narrower, 0.5))
        + _SHAPE_WEIGHT * (misfit(first + second, dimensions) - apart)
        + _CONTRAST_WEIGHT * np.abs(np.log(levels[0] / levels[1]))
        + _SIZE_WEIGHT * np.log(2 / (size / sizes).sum(axis=0)) * 2 / dimensions
    )
    return evidence


def _weakest_of_both(borders: _Borders, evidence: Floats, regions: int) -> Array:
    rank = np.empty(len(evidence), np.intp)
    rank[np.argsort(evidence, kind="stable")] = np.arange(len(evidence))
    weakest = np.full(regions, len(evidence))
    np.minimum.at(weakest, borders.first, rank)
    np.minimum.at(weakest, borders.second, rank)
    both: Array = (weakest[borders.first] == rank) & (weakest[borders.second] == rank)
    return both


def _find_borders(basins: Integers, valley: Floats, level: Floats, depth: Floats) -> _Borders:
    inside = basins > 0
    near, far = [], []
    for axis, step in enumerate((basins[0].size, basins.shape[2], 1)):
        before, after = ((slice(None),) * axis + (part,) for part in (slice(-1), slice(1, None)))
        touching = np.zeros(basins.shape, bool)
        touching[before] = (basins[before] != basins[after]) & inside[before] & inside[after]
        near.append(np.flatnonzero(touching))
        far.append(near[-1] + step)
    sides = np.array([np.concatenate(near), np.concatenate(far)])
    first, second = basins.ravel()[sides]
    strength, deepest = valley.ravel()[sides].mean(axis=0), depth.ravel()[sides].max(axis=0)
    return _Borders(first, second, np.ones(len(first)), strength, level.ravel()[sides].mean(axis=0), deepest)


@jit
def _highest(group: Integers, values: Floats, groups: int) -> Floats:
    highest = np.zeros(groups, values.dtype)
    for index in range(len(group)):
        highest[group[index]] = max(highest[group[index]], values[index])
    return highest
