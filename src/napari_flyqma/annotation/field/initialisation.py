"""Where EM starts: rough guesses at the shading, and at the levels of one to three classes."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg

from napari_flyqma.annotation.field.em import MOST_PULL, Fit
from napari_flyqma.annotation.field.observations import Observations
from napari_flyqma.annotation.field.shading import STAIN, STEEP
from napari_flyqma.annotation.results import DosageModel
from napari_flyqma.model.arrays import Floats

# A second copy doubles the level.
_COPY = math.log(2)
# Shading of less than this share of the noise is within EM's reach from none.
_SLIGHT_SHADING = 0.4
# The size of slope that the first guess expects; it expects less of each higher degree.
_SLOPE = 0.1
# Cells this far apart in `Observations.order` are compared, near ones first.
_LAGS = (5, 21, 21, 85, 85, 341)
# The weight of no change in brightness against a small difference, chosen on simulated patchy markers.
_SMOOTHNESS = 0.3


def initial_fits(data: Observations, by_copies: bool, sizes: list[int]) -> list[Fit]:
    """Return unfitted hypotheses with each number of classes in `sizes`, with and without shading."""
    guessed = initial_shading(data)
    fits = list(_with_levels(data, by_copies, sizes, np.zeros_like(guessed)))
    if np.linalg.norm(guessed) > _SLIGHT_SHADING * min(data.noise, 0.2):
        fits += _with_levels(data, by_copies, sizes, guessed)
    if 1 in sizes:
        fits.insert(0, Fit(data, "free", [float(np.nanmedian(data.values))], data.basis.expected + guessed))
        fits[0].expected = _with_slope(data, guessed)
    return fits


def patchy_fits(data: Observations, by_copies: bool, sizes: list[int]) -> list[Fit]:
    """Return hypotheses in which brightness varies in patches.

    Small differences between neighbours are put down to brightness, large ones to clones, and the small ones
    are summed over the tissue: the retinex of Land and McCann (1971), J Opt Soc Am 61: 1-11.
    """
    shading = initial_shading(data)
    values = data.smooth - np.tanh(data.smooth) * (data.basis.terms @ shading)
    lit = values > np.nanquantile(values, 0.9) - 3 * _COPY
    edges = data.edges[lit[data.edges].all(axis=1)]
    signs, starts = np.tile([1.0, -1.0], len(edges)), 2 * np.arange(len(edges) + 1)
    across = sparse.csr_array((signs, edges.ravel(), starts), shape=(len(edges), len(values)))
    changes = across @ np.nan_to_num(values)
    gain: Floats = np.zeros(len(values))
    for _ in range(3):
        small = np.exp(-(((changes - across @ gain) / data.noise) ** 2) / 2)
        matrix = across.T @ sparse.diags_array(small + _SMOOTHNESS) @ across
        gain = cg(matrix + 2e-3 * sparse.eye_array(len(gain)), across.T @ (small * changes), gain, rtol=1e-2)[
            0
        ]
    gain -= gain[lit].mean()
    smooth = gain @ data.basis.terms / len(gain) * (data.basis.groups < STAIN)
    return list(_with_levels(data, by_copies, sizes, shading + smooth, gain - data.basis.terms @ smooth))


def _with_levels(
    data: Observations, by_copies: bool, sizes: list[int], shading: Floats, local: Floats | None = None
) -> Iterator[Fit]:
    """Yield a fit for each distinct guess at the levels of two or more classes."""
    gain = data.basis.terms @ shading + (0 if local is None else local)
    levels = np.sort((data.smooth - np.tanh(data.smooth) * gain)[np.isfinite(data.values)])
    for size in sorted(set(sizes) - {1}):
        seen: list[tuple[DosageModel, Floats]] = []
        for kind, guess in (_dosage_levels if by_copies else _free_levels)(levels, data.noise, size):
            means = np.maximum.accumulate(guess) + 0.01 * np.arange(size)
            alike = np.diff(means).min() / 3
            if not any(kind == tried and np.abs(other - means).max() < alike for tried, other in seen):
                seen.append((kind, means))
                fit = Fit(data, kind, means, data.basis.expected + shading)
                fit.expected = _with_slope(data, shading)
                if local is not None:
                    fit.local, fit.pull = local, MOST_PULL
                yield fit


def _with_slope(data: Observations, shading: Floats) -> Floats:
    """Return the shading to expect. A steep slope is taken as given, or EM would leave it to the patches."""
    slope = shading * (data.basis.groups <= 1)
    expected: Floats = data.basis.expected + slope * (np.linalg.norm(slope) > STEEP)
    return expected


def initial_shading(data: Observations) -> Floats:
    """Find the shading that makes most pairs of cells equal, without knowing the classes.

    A regression on position would take large clones for shading. Here pairs that differ by much count for
    nothing, and the pairs reach further as the estimate improves.
    """
    groups = data.basis.groups[data.basis.groups < STAIN]
    terms = data.basis.terms[:, : len(groups)]
    shading: Floats = np.zeros(len(groups))
    # Dark cells say nothing of brightness.
    lit = data.order[data.smooth[data.order] > np.nanquantile(data.smooth, 0.9) - 4 * _COPY]
    if not len(groups) or len(lit) < 30:
        return np.zeros(len(data.basis.groups))
    terms, values = terms[lit], data.smooth[lit]
    # Planes cut through the same clones, so their mean levels differ by shading alone.
    depth = groups == 1
    shading[depth] = (values - values.mean()) @ terms[:, depth] / len(lit)
    width = 0.8 * data.noise
    ridge = np.diag((width / np.where(groups <= 1, _SLOPE, _SLOPE / 2 / np.maximum(groups, 1) ** 1.5)) ** 2)
    for lag in (min(lag, len(lit) // 3) for lag in _LAGS):
        design, changes = terms[lag:] - terms[:-lag], values[lag:] - values[:-lag]
        for _ in range(2):
            weighted = design.T * np.exp(-(((changes - design @ shading) / width) ** 2) / 2)
            shading = np.linalg.solve(weighted @ design + ridge, weighted @ changes)
    return np.pad(shading, (0, len(data.basis.groups) - len(groups)))


def _free_levels(levels: Floats, noise: float, size: int) -> Iterator[tuple[DosageModel, list[float]]]:
    middle = float(np.median(levels))
    yield "free", _cluster(levels, size)
    if size == 3:
        step = max(middle - levels[0], levels[-1] - middle) - noise
        yield "free", [middle - step, middle, middle + step]
    elif levels[-1] - middle > 4 * noise:
        yield "free", [middle, levels[-1] - noise]


def _dosage_levels(levels: Floats, noise: float, size: int) -> Iterator[tuple[DosageModel, list[float]]]:
    low, middle, high = np.quantile(levels, [0.03, 0.5, 0.97])
    dim, bright = _cluster(levels, 2)
    floor = dim if bright - dim > 1.4 * _COPY else levels[0] + noise
    dark = bright - floor > max(1.4 * _COPY, 5 * noise)
    lit = float(np.median(levels[levels >= (floor + bright) / 2])) if dark else middle
    if size == 2:
        parted = bright - dim > 2.5 * noise
        for lower in [dim] if parted else [middle - _COPY, middle]:
            yield "doubling", [lower, max(bright, lower + _COPY) if parted else lower + _COPY]
        if not parted and levels[-1] - middle > 2.5 * _COPY:
            yield "doubling", [middle, middle + 2 * _COPY]
        if dark:
            yield "floor", [floor, lit]
        elif parted and bright - dim < 0.8 * _COPY:
            yield "raised", [dim, bright]
        return
    # Levels that trail off to one side may be those of tissue that is mostly one clone.
    lopsided = abs(high + low - 2 * middle) > (high - low) / 10 and not dark
    beside = [middle + math.copysign(_COPY, high + low - 2 * middle)] if lopsided else []
    for het in (middle, (low + high) / 2, *beside):
        yield "doubling", [het - _COPY, het, het + _COPY]
    if dark:
        for het in (lit - 0.15 * _COPY, lit - 0.8 * _COPY):
            yield "floor", [floor, het, het + _COPY]
    means = _cluster(levels, 3)
    if means[2] - means[1] < 0.8 * _COPY and means[2] - means[0] > 2.5 * noise and not dark:
        yield "floor", means
        yield "raised", means
        yield "raised", [low, (2 * low + high) / 3, high]


def _cluster(levels: Floats, size: int) -> list[float]:
    """Return the k-means centres of sorted levels, with the cuts chosen among a few dozen places."""
    sums = np.concatenate([[0], np.cumsum(levels)])
    places = np.searchsorted(levels, np.linspace(levels[0], levels[-1], 42)[1:-1])
    inner = np.stack(np.meshgrid(*[places] * (size - 1)), axis=-1).reshape(-1, size - 1)
    cuts = np.pad(np.sort(inner), ((0, 0), (1, 1)), constant_values=(0, len(levels)))
    counts, totals = np.diff(cuts), np.diff(sums[cuts])
    best = (totals**2 / np.maximum(counts, 1)).sum(axis=1).argmax()
    centres: list[float] = levels[
        ((cuts[best, :-1] + cuts[best, 1:]) // 2).clip(max=len(levels) - 1)
    ].tolist()
    return centres
