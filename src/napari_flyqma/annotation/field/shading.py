"""Shading: what makes a nucleus brighter or dimmer whatever its genotype, as terms of its log gain."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from napari_flyqma.annotation.signals import Tissue, bright_level, sample
from napari_flyqma.model.arrays import Floats, Integers

# Vignetting follows the fourth power of a cosine, so the polynomial in y and x has this degree.
_DEGREE = 4
# Light fades exponentially with depth, and further terms allow for the tissue's surfaces.
_DEPTH_DEGREE = 3
# Terms are left out until there are this many cells for each (Harrell, Regression Modeling Strategies).
_CELLS_A_TERM = 15
# The sizes of a term, in log units, among which the data choose: none, then 1% to 32% by doublings.
_SIZES = np.array([1e-4, 0.01, 0.02, 0.04, 0.08, 0.16, 0.32])
#: A slope of this standard deviation is about twofold across a disc. Real discs' DAPI has less of its own.
STEEP = 0.15
#: The first group of terms that come from the stain. No result depends on which unused number it is.
STAIN = _DEGREE + 2


@dataclass(frozen=True, eq=False)
class ShadingBasis:
    """Orthonormal polynomials of position, then measures of the stain.

    `terms` is (N, B), each with mean 0 and variance 1. `groups` (B,) numbers the sets of terms that share a
    prior: 0 for slopes in the plane, 1 for depth, then one for each higher degree and each term of the stain.
    `expected` (B,) are the weights that the stain suggests.
    """

    terms: Floats
    groups: Integers
    expected: Floats

    @classmethod
    def over(cls, cells: pd.DataFrame) -> Self:
        """Build one disc's polynomials. They do not depend on the units or the direction of x and y."""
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
        return cls(
            np.ascontiguousarray(terms[1 : len(groups) + 1].T), np.array(groups, int), np.zeros(len(groups))
        )

    def with_stain(self, tissue: Tissue, values: Floats) -> Self:
        """Add what the stain shows of how well each nucleus is seen; `values` are the marker's log levels."""
        if tissue.stain is None or not len(self.groups) or not np.isfinite(tissue.stain).any():
            return self
        logs = log_stain(tissue.stain)
        logs = np.nan_to_num(logs - np.nanmedian(logs))
        slope = (logs @ self.terms) / len(logs) * (self.groups == 0)
        slope *= max(1 - STEEP**2 / (slope @ slope + 1e-12), 0)
        logs -= self.terms @ slope
        # Grazing dims a nucleus, dense DNA brightens it, and a shadow dims its neighbours too. The marker
        # follows each to another degree.
        parts = (np.minimum(logs, 0), np.maximum(logs, 0), tissue.neighbour_mean(logs))
        terms = np.reshape([(p - p.mean()) / p.std() for p in parts if p.std() > 1e-4], (-1, len(logs))).T
        return type(self)(
            np.hstack([self.terms, terms]),
            np.append(self.groups, STAIN + np.arange(terms.shape[1])),
            np.append(slope, _regress_neighbours(values, terms, tissue.edges)),
        )

    def take(self, rows: Integers) -> Self:
        """Return the same terms at some of the cells."""
        return type(self)(self.terms[rows], self.groups, self.expected)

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


def log_stain(stain: Floats) -> Floats:
    """Return the logarithm of (N,) levels of the stain, with zeros and outliers held back."""
    logs: Floats = np.log((stain / bright_level(stain)).clip(0.05, 20))
    return logs


def _regress_neighbours(values: Floats, terms: Floats, edges: Integers) -> Floats:
    """Regress differences between neighbours by least absolute deviations, which borders do not sway."""
    # Dark cells say nothing of brightness.
    edges = edges[(values > np.nanquantile(values, 0.9) - math.log(4))[edges].all(axis=1)]
    here, there = edges[sample(np.arange(len(edges)), 20_000)].T
    design, changes = terms[here] - terms[there], values[here] - values[there]
    slopes: Floats = np.zeros(terms.shape[1])
    for _ in range(6):
        weighted = design.T / np.hypot(changes - design @ slopes, 0.05)
        slopes = np.linalg.solve(weighted @ design + 50 * np.eye(len(slopes)), weighted @ changes)
    return slopes


def _standard(values: Floats) -> Floats:
    """Scale to about -1 to 1, and hold back strays, which would bend a polynomial."""
    low, high = np.quantile(values, [0.01, 0.99])
    scaled: Floats = np.clip((2 * values - low - high) / (high - low or 1.0), -1.2, 1.2)
    return scaled
