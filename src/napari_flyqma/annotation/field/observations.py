"""A signal as the field sees it: levels on a log-like scale, their graph, and a basis for shading."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import KDTree

from napari_flyqma.annotation.field.propagation import Links, link_cells
from napari_flyqma.annotation.field.shading import ShadingBasis
from napari_flyqma.annotation.signals import Signal, bright_level, local_noise
from napari_flyqma.model.arrays import Floats, Integers
from napari_flyqma.model.schemes import UNLABELLED

# Below this share of the bright level the scale turns from logarithmic to linear, so zero is no special case.
# The darkest cells of the labelled layer read about this much.
_UNIT = 0.01
# The lowest or highest value is a limit of the detector if this many cells have it, among many other values.
_TIES = 3
_DISTINCT = 10
# Cells in a patch of a sample: several clones' worth in the reference cultures.
_PATCH = 250


@dataclass(frozen=True, eq=False)
class Observations:
    """What a field is fitted to.

    Attributes
    ----------
    values : (N,) floats
        `asinh(level / unit)`; NaN where missing.
    smooth : (N,) floats
        The same, less the shading that the stain suggests, averaged with neighbours that are alike.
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
        basis = ShadingBasis.over(tissue.cells).with_stain(tissue, values)
        evened = values - np.tanh(values) * (basis.terms @ basis.expected)
        noise = local_noise(evened, tissue.edges)
        smooth = _denoise(evened, tissue.edges, noise)
        order = KDTree(tissue.positions, leafsize=4).indices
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
    def nearby(self) -> sparse.csr_array:
        """(N, N) weights of the other cells: the number of paths of one or two edges that lead to each."""
        count = len(self.values)
        # Hundreds of cells at one point are no neighbourhood, and their paths would fill the memory.
        edges = self.edges[(np.diff(self.links.starts) < 100)[self.edges].all(axis=1)].astype(np.int32)
        near = sparse.csr_array((np.ones(len(edges)), tuple(edges.T)), shape=(count, count))
        near = near + near.T
        paths = near + near @ near
        return paths - sparse.diags_array(paths.diagonal())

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
