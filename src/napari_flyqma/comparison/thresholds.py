"""The level that separates positive cells from negative ones."""

import numpy as np

from napari_flyqma.model.arrays import DEVIATIONS_PER_MAD, Floats

# Two classes are real if their means are this many standard deviations apart.
# The halves of a single normal distribution are 2.7 apart.
_SEPARATION = 3.3
# Failing that, a positive cell stands this many standard deviations above the median.
_CLEARANCE = 4.0
_PART_OF_GAP = (0.35, 0.5)


def find_threshold(levels: Floats, *, maybe_none: bool = False) -> float:
    """Return the threshold between the two classes that Otsu's method finds in (N,) levels.

    If `maybe_none` of the cells are positive and the levels show no two classes, only outliers lie above it.
    """
    ordered = np.sort(levels[np.isfinite(levels)])
    if len(ordered) < 2 or ordered[0] == ordered[-1]:
        return float(ordered[-1]) if len(ordered) else np.nan
    # Square roots keep a few very bright cells from claiming the upper class for themselves.
    roots = np.sqrt(ordered - ordered[0])
    below = np.arange(1, len(roots))
    split = int(np.argmax(np.cumsum(roots - roots.mean())[:-1] ** 2 / (below * below[::-1]))) + 1
    low, high = roots[:split], roots[split:]
    otsu = float(ordered[split - 1 : split + 1].mean())
    gap = high.mean() - low.mean()
    if gap > _SEPARATION * np.sqrt((low.var() + high.var()) / 2):
        # Otsu's midpoint cuts into the broader class, so move to where both are equally unusual.
        part = np.clip(low.std() / (low.std() + high.std() or 1.0), *_PART_OF_GAP)
        return float(ordered[0] + (low.mean() + part * gap) ** 2)
    if not maybe_none:
        return otsu
    middle = np.median(ordered)
    return float(max(otsu, middle + _CLEARANCE * DEVIATIONS_PER_MAD * np.median(np.abs(ordered - middle))))
