"""A signal as the field sees it: levels on a log-like scale, their graph, and a basis for shading."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from napari_flyqma.annotation.field.propagation import Links, link_cells
from napari_flyqma.annotation.signals import Signal, bright_level
from napari_flyqma.model.arrays import Floats, Integers
from napari_flyqma.model.schemes import UNLABELLED

_DEGREE = 4
_DEPTH_DEGREE = 3
# Higher degrees are left out until there are this many cells for each term.
_CELLS_A_TERM = 15
#: The sizes of shading (standard deviation of a term, in log units) among which the data choose.
_SIZES = np.array([1e-4, 0.01, 0.02, 0.04, 0.08, 0.16, 0.32])
# Below this share of the bright level the scale turns from logarithmic to linear, so zero is no special case.
_UNIT = 0.01
# The lowest or highest value is a limit of the detector if this many cells have it, among many other values.
_TIES = 3
_DISTINCT = 10
_PATCH = 250


@dataclass(frozen=True, eq=False)
class ShadingBasis:
    """Orthonormal polynomials over the cells.

    `terms` is (N, B), each with mean 0 and variance 1. `groups` (B,) numbers the sets of terms that share a
    prior: 0 for slopes in the plane, 1 for depth, then one for each higher degree.
    """

    terms: Floats
    groups: Integers

    @classmethod
    def over(cls, cells: pd.DataFrame) -> Self:
        """Build the basis for one disc. It does not depend on the units or the direction of x and y."""
        y, x, *depths = (_standard(cells[axis].to_numpy(float)) for axis in "yxzt" if axis in cells)
        powers = [(0, [y, x]), (1, [z**power for z in depths for power in range(1, _DEPTH_DEGREE + 1)])]
        highest = powers[0][1]
        for degree in range(2, _DEGREE + 1):
            highest = [highest[0] * y, *(term * x for term in highest)]
            powers.append((degree, highest))
        powers.insert(3, (_DEGREE + 1, [z * axis for z in depths for axis in (y, x)]))
        terms = np.empty((1 + sum(len(members) for _, members in powers), len(cells)))
        terms[0] = 1
        groups: list[int] = []
        for group, members in powers:
            for term in members if len(groups) + len(members) <= len(cells) / _CELLS_A_TERM else ():
                earlier = terms[: len(groups) + 1]
                rest = term - (earlier @ term / len(cells)) @ earlier
                if rest.std() > 1e-4:
                    groups.append(group)
                    terms[len(groups)] = rest / rest.std()
        return cls(np.ascontiguousarray(terms[1 : len(groups) + 1].T), np.array(groups, int))

    def take(self, rows: Integers) -> Self:
        """Return the same polynomials at some of the cells."""
        return type(self)(self.terms[rows], self.groups)

    def gram(self, weights: Floats) -> Floats:
        """Return the (B, B) weighted sums of products of the terms."""
        weighted = self.terms * np.sqrt(weights)[:, None]
        return weighted.T @ weighted

    def prior_sizes(self, estimates: Floats, variances: Floats) -> Floats:
        """Choose for each group the size that best explains its terms' noisy estimates; return it by term."""
        total = _SIZES[:, None] ** 2 + variances
        misfit = (np.log(total) + estimates**2 / total) @ (self.groups[:, None] == self.groups)
        sizes: Floats = _SIZES[misfit.argmin(axis=0)]
        return sizes


def _standard(values: Floats) -> Floats:
    """Scale to about -1 to 1, and hold back strays, which would bend a polynomial."""
    low, high = np.quantile(values, [0.01, 0.99])
    scaled: Floats = np.clip((2 * values - low - high) / (high - low or 1.0), -1.2, 1.2)
    return scaled


@dataclass(frozen=True, eq=False)
class Observations:
    """What a field is fitted to.

    Attributes
    ----------
    values : (N,) floats
        `asinh(level / unit)`; NaN where missing.
    smooth : (N,) floats
        The same, averaged with those of neighbours that are alike.
    around : (N,) floats
        The mean level of a cell's neighbours, in units.
    noise : float
        A first estimate of the spread within a class.
    order : (N,) ints
        The cells in an order whose runs are compact in y and x.
    clipped : (N,) ints
        -1 or 1 where the true level may lie below or above the value.
    fixed : (N,) ints
        Genotypes that the user gave.
    """

    unit: float
    values: Floats
    smooth: Floats
    around: Floats
    noise: float
    order: Integers
    clipped: Integers
    fixed: Integers
    edges: Integers
    links: Links
    basis: ShadingBasis

    @classmethod
    def of(cls, signal: Signal) -> Self:
        """Put a signal on the field's scale."""
        ratio = signal.pair is not None
        unit = _UNIT * float(np.nanmin(signal.values)) if ratio else _natural_unit(signal.values)
        values = np.arcsinh(signal.values / unit).clip(-30, 30)
        clipped = np.zeros(len(values), np.int8)
        distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
        for side, end in ((-1, 0), (1, -1)):
            if len(distinct) >= _DISTINCT and counts[end] >= _TIES:
                clipped[values == distinct[end]] = side
        tissue = signal.tissue
        links = link_cells(tissue.edges, len(values))
        noise = _local_spread(values, tissue.edges)
        smooth = _denoise(values, tissue.edges, noise)
        order = KDTree(tissue.positions, leafsize=4).indices
        basis = ShadingBasis.over(tissue.cells)
        around = np.nan_to_num(
            tissue.neighbour_mean(np.sinh(np.minimum(values, np.nanquantile(values, 0.99))))
        )
        return cls(
            unit, values, smooth, around, noise, order, clipped, signal.fixed, tissue.edges, links, basis
        )

    @cached_property
    def around_scaled(self) -> Floats:
        """`around`, on the scale of `values`."""
        return np.arcsinh(self.around)

    @cached_property
    def measured(self) -> Integers:
        """The cells whose value is neither missing nor clipped."""
        return np.flatnonzero(np.isfinite(self.values) & (self.clipped == 0))

    @cached_property
    def extent(self) -> float:
        """The range of the values, without outliers."""
        return float(np.ptp(np.quantile(self.values[np.isfinite(self.values)], [0.01, 0.99])))

    def autocorrelation(self, values: Floats) -> tuple[float, float]:
        """Return the correlation of (N,) values between neighbours, and its z score; NaNs are left out."""
        known = np.isfinite(values)
        centred = np.where(known, values - values[known].sum() / max(known.sum(), 1), np.nan)
        products = centred[self.edges[:, 0]] * centred[self.edges[:, 1]]
        products = products[np.isfinite(products)]
        if not products @ products:
            return 0.0, 0.0
        return products.mean() / centred[known].var(), products.sum() / np.sqrt(products @ products)

    def patches(self, most: int) -> Self:
        """Keep about `most` cells, in patches spread over the tissue; rare classes are among them."""
        if len(self.values) <= most:
            return self
        patch = np.empty(len(self.values), int)
        # Halving at the median leaves equal runs of the tree's order compact.
        count = 2 ** int(np.log2(len(patch) / _PATCH))
        patch[self.order] = np.arange(len(patch)) * count // len(patch)
        wanted = most * count // len(patch)
        known = np.flatnonzero(np.isfinite(self.values))
        ranked = known[np.argsort(self.smooth[known])]
        telling = (ranked[:10], ranked[-10:], np.flatnonzero(self.fixed != UNLABELLED))
        chosen = [np.linspace(0, count - 1, wanted).astype(int)]
        chosen += [pd.unique(patch[rows])[: 1 + wanted // 10] for rows in telling]
        kept = np.isin(patch, np.concatenate(chosen))
        rows = np.flatnonzero(kept)
        renumbered = np.cumsum(kept) - 1
        edges, order = (
            renumbered[self.edges[kept[self.edges].all(axis=1)]],
            renumbered[self.order[kept[self.order]]],
        )
        parts = (
            self.values[rows],
            self.smooth[rows],
            self.around[rows],
            self.noise,
            order,
            self.clipped[rows],
            self.fixed[rows],
        )
        return type(self)(self.unit, *parts, edges, link_cells(edges, len(rows)), self.basis.take(rows))


def _natural_unit(levels: Floats) -> float:
    """Choose the level below which differences count, not ratios. Negative levels show the noise at zero."""
    negative = -levels[levels < 0]
    noise = float(np.median(negative)) if len(negative) >= max(_TIES, 0.005 * len(levels)) else 0.0
    bright = bright_level(levels)
    return max(_UNIT * bright, min(3 * noise, bright))


def _local_spread(values: Floats, edges: Integers) -> float:
    """Estimate the noise from differences between neighbours, most of which are of one class."""
    changes = np.abs(values[edges[:, 0]] - values[edges[:, 1]])
    changes = changes[changes > 0]
    return float(np.median(changes)) if len(changes) else 0.2


def _denoise(values: Floats, edges: Integers, noise: float) -> Floats:
    """Apply a bilateral filter, which averages within clones and keeps their borders."""
    here, there = edges[np.isfinite(values)[edges].all(axis=1)].T.copy()
    count = len(values)
    for width in (1.5 * noise, 0.8 * noise):
        changes = values[there] - values[here]
        weights = np.exp(-((changes / width) ** 2) / 2)
        pulls = np.bincount(here, weights * changes, count) - np.bincount(there, weights * changes, count)
        values = values + pulls / (1 + np.bincount(here, weights, count) + np.bincount(there, weights, count))
    return values
