"""Restoring the light that a detector's limits cut off, by censored regression (Tobin 1958).

Within one cell a channel rises from the cytoplasm into the nucleus as the stain does. A line is fitted to its
pixels against the stain's, in which a clipped pixel counts only as lying beyond the limit. Each clipped pixel
then takes the value that is expected of it, given the line and that it was clipped.
"""

import math

import numpy as np

from napari_flyqma.measurement.zones import CORE, RIM, SURROUND, Zones
from napari_flyqma.model.arrays import Array, Floats, Integers
from napari_flyqma.model.jit import jit

# Newton's method takes 4 to 8 steps. It goes on only where the line is free to rise without end.
_MOST_STEPS = 12
# With under this share of a zone clipped, its mean is 0.2% too low on average in the real disc.
_FEW = 0.03
# With fewer of a cell's pixels unclipped the line is a guess: in guts clipped on purpose it ran wild.
_LEAST_SEEN = 0.1
# It is followed up to this many times the range seen. In rendered discs 2 fell short, and no limit overshot.
_FURTHEST = 4.0


def restore_clipped(
    zones: Zones, image: Array, stain: Array | None, limits: tuple[float, float], sums: Floats
) -> Floats:
    """Return the (zone, N) light that clipping took from each cell; `sums` is `zones.sum_levels`.

    Without a `stain`, the line is a step at the nucleus's outline.
    """
    _, pixels, high, low = sums
    # A few pixels at 0 may have caught no photon, and are right. Most of a surround there is a black level.
    floored = 2 * low[SURROUND] > pixels[SURROUND]
    clipped = floored | (high > _FEW * pixels)[[CORE, SURROUND]].any(axis=0)
    added = np.zeros((len(clipped), 4))
    if clipped.any():
        guide = (zones.zone <= RIM).astype(np.uint16) if stain is None else stain
        sizes = np.where(clipped, pixels.sum(axis=0), 0).astype(np.int64)
        floors = np.where(floored, limits[0], -np.inf)
        _restore(zones.owner, zones.zone, image, guide, sizes, floors, limits[1], added)
    return added.T


@jit
def _restore(
    owner: Integers,
    zone: Integers,
    image: Array,
    guide: Array,
    sizes: Integers,
    floors: Floats,
    ceiling: float,
    added: Floats,
) -> None:
    starts = np.cumsum(sizes) - sizes
    ends = starts.copy()
    levels, guides, zones = np.empty(sizes.sum()), np.empty(sizes.sum()), np.empty(sizes.sum(), np.uint8)
    for y in range(owner.shape[0]):
        for x in range(owner.shape[1]):
            row = owner[y, x]
            if row >= 0 and sizes[row] and np.isfinite(image[y, x]) and np.isfinite(guide[y, x]):
                levels[ends[row]], guides[ends[row]], zones[ends[row]] = image[y, x], guide[y, x], zone[y, x]
                ends[row] += 1
    for row in np.flatnonzero(ends > starts):
        own = slice(starts[row], ends[row])
        for pixel, light in enumerate(expected_excess(levels[own], guides[own], floors[row], ceiling)):
            added[row, zones[starts[row] + pixel]] += light


@jit
def expected_excess(levels: Floats, guide: Floats, floor: float, ceiling: float) -> Floats:
    """Return by how much each of one cell's pixels is expected to lie beyond its limit; 0 if unclipped.

    The likelihood is concave in (intercept, slope, 1) / scatter, which suits Newton's method (Olsen 1978).
    """
    excess = np.zeros(len(levels))
    side = (levels >= ceiling).astype(np.float64) - (levels <= floor)
    seen, unit = np.sum(side == 0), levels.std()
    if seen <= max(3, _LEAST_SEEN * len(levels)) or unit == 0:
        return excess
    y, x = (levels - levels.mean()) / unit, (guide - guide.mean()) / (guide.std() or 1.0)
    precision = 1 / np.sqrt(max(1 - np.mean(x * y) ** 2, 1e-6))
    line = np.array([0.0, np.mean(x * y) * precision, precision])
    for _ in range(_MOST_STEPS):
        gradient, curvature = np.zeros(3), 1e-6 * np.eye(3)
        gradient[2], curvature[2, 2] = seen / line[2], seen / line[2] ** 2
        for pixel in range(len(y)):
            above = line[0] + line[1] * x[pixel] - line[2] * y[pixel]
            pull, weight = -above, 1.0
            if side[pixel]:
                beyond = side[pixel] * above
                mills = _inverse_mills(beyond)
                pull, weight = side[pixel] * mills, mills * (beyond + mills)
                excess[pixel] = side[pixel] * (beyond + mills) * unit / line[2]
            terms = (1.0, x[pixel], -y[pixel])
            for i in range(3):
                gradient[i] += pull * terms[i]
                for j in range(3):
                    curvature[i, j] += weight * terms[i] * terms[j]
        step = np.linalg.solve(curvature, gradient)
        if np.sum(step * gradient) < 1e-2:  # the line is within a tenth of its standard error of the top
            break
        line += step * min(1.0, line[2] / (2 * abs(step[2])))  # the scatter stays positive
    furthest = _FURTHEST * (levels.max() - levels.min())
    return np.clip(excess, -furthest, furthest)


@jit
def _inverse_mills(z: float) -> float:
    """Return the normal density at z over the probability below z."""
    if z < -25:  # both underflow
        return -z - 1 / z
    return math.sqrt(2 / math.pi) * math.exp(-z * z / 2) / math.erfc(-z / math.sqrt(2))
