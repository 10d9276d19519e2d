"""A hidden Markov model on lineage trees. A cell's state is its genotype, expression and level of marker.

Expression is how much marker this cell makes from each copy, and its daughters partly inherit it. The level
relaxes toward what genotype and expression call for, as old protein dilutes. Levels are `asinh(level)`, on a
grid, and tracks are cut into blocks of a few frames.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from napari_flyqma.lineage.tracks import usual_length
from napari_flyqma.model.arrays import Booleans, Floats, Integers
from napari_flyqma.tracking.numbering import NONE, find_roots, parent_rows

# These were set by judgement on our simulated movies (benchmarks/lineage.py), and on no real marker.
# The chance that a block is not its parent's continuation at all, as after a wrong link.
_WRONG_LINK = 1e-3
# The share of cells that are first seen while their marker is still changing.
_UNSETTLED = 0.15
# In standard deviations: the steps of expression, and the wandering of a level about what its step calls for.
_EXPRESSIONS, _WANDER = np.linspace(-2.4, 2.4, 5), 0.4
# The correlation of a cell's expression from one block to the next.
_STEADINESS = 0.97


@dataclass(frozen=True)
class Blocks:
    """B stretches of tracks, each after its parent.

    Attributes
    ----------
    rows, block : (N,) int
        The detections that they hold, and each one's block.
    parent, sister : (B,) int
        -1 for none. Only the first blocks of two daughters are sisters.
    levels : list of slice
        The blocks at each depth in their trees, the roots first.
    frames : int
        The usual number of detections in a block.
    """

    rows: Integers
    block: Integers
    parent: Integers
    sister: Integers
    levels: list[slice]
    frames: int

    def __len__(self) -> int:
        return len(self.parent)

    def average(self, values: Floats) -> tuple[Floats, Floats]:
        """Return each block's median of values given for all detections (NaN if none), and their number."""
        groups = pd.Series(values[self.rows]).groupby(self.block)
        return groups.median().to_numpy(), groups.count().to_numpy(float)


@dataclass(frozen=True)
class MarkerModel:
    """K genotypes, dimmest first, E steps of expression, and a (G,) `grid` of levels.

    Attributes
    ----------
    means, spreads : (K,) float
        Where each genotype's level settles, and its standard deviation between cells.
    decay : float
        The share of its distance from there that a level keeps from one block to the next.
    heritability : float
        The correlation of a daughter's expression with her mother's.
    onward : (K, K) float
        The chance of a block's genotype given its parent's, within one cell.
    division : (K, K, K) float
        The chance of two daughters' genotypes given their mother's.
    """

    grid: Floats
    means: Floats
    spreads: Floats
    decay: float
    heritability: float
    onward: Floats
    division: Floats

    def founders(self) -> Floats:
        """The (K, E, G) chance of each state with no past."""
        settled = self._levels(self._targets, _WANDER * self.spreads[:, None])
        levels = (1 - _UNSETTLED) * settled + _UNSETTLED * settled.mean(axis=(0, 1))
        chance: Floats = levels * _gaussian(_EXPRESSIONS, np.zeros(1), np.ones(1)).T / len(self.means)
        return chance

    def steps(self) -> Floats:
        """The (K, E, G, G) chance of each next level, given genotype, expression and the level before."""
        target = np.sinh(self._targets)[..., None]
        expected = np.arcsinh(target + (np.sinh(self.grid) - target) * self.decay)
        return self._levels(expected, _WANDER * self.spreads[:, None, None] * np.sqrt(1 - self.decay**2))

    def expressions(self, born: Booleans) -> Floats:
        """The (N, 1, E, E) chance of each block's expression given its parent's."""
        likeness = np.array([_STEADINESS, self.heritability])[:, None]
        # A narrow Gaussian on so coarse a grid would never leave its step.
        both = _gaussian(_EXPRESSIONS, likeness * _EXPRESSIONS, np.hypot(np.sqrt(1 - likeness**2), _WANDER))
        return both[born.astype(int), None]

    @property
    def _targets(self) -> Floats:
        return self.means[:, None] + self.spreads[:, None] * _EXPRESSIONS

    def _levels(self, centres: Floats, widths: Floats) -> Floats:
        return _gaussian(self.grid, centres, np.hypot(widths, (self.grid[1] - self.grid[0]) / 2))


def log_likelihood(model: MarkerModel, blocks: Blocks, evidence: Floats) -> float:
    """Score a model by the (B, K or 1, 1, G) likelihood of each block's own observations."""
    return _upward(model, blocks, evidence)[2]


def genotype_posterior(model: MarkerModel, blocks: Blocks, evidence: Floats) -> Floats:
    """Return the (B, K) probability of each block's genotype, given its whole tree."""
    below, sent, _ = _upward(model, blocks, evidence)
    founders, steps = model.founders(), model.steps()
    above = np.empty_like(below)
    above[blocks.levels[0]] = founders
    for level in blocks.levels[1:]:
        parent, sister = blocks.parent[level], blocks.sister[level]
        mother, born = above[parent] * evidence[parent], sister != NONE
        start = np.einsum("naeg,ab->nbeg", mother, model.onward)
        start[born] = _pair(model.division.swapaxes(0, 1), mother[born], sent[sister[born]])
        start = model.expressions(born).swapaxes(2, 3) @ (start / start.sum(axis=(1, 2, 3), keepdims=True))
        above[level] = (1 - _WRONG_LINK) * _advance(start, steps) + _WRONG_LINK * founders
    chances: Floats = np.einsum("nkeg,nkeg->nk", above, below)
    chances /= chances.sum(axis=1, keepdims=True)
    return chances


def _upward(model: MarkerModel, blocks: Blocks, evidence: Floats) -> tuple[Floats, Floats, float]:
    """The likelihood of each block's subtree: by its state, and by its genotype and its parent's state."""
    founders, back = model.founders(), np.ascontiguousarray(model.steps().swapaxes(2, 3))
    below = np.broadcast_to(evidence, (len(blocks), *founders.shape)).copy()
    sent, total = np.empty_like(below), 0.0
    for level in blocks.levels[::-1]:
        unrelated = below[level].reshape(-1, founders.size) @ founders.ravel()
        total += float(np.log(unrelated).sum())
        if level.start == 0:
            break
        own, sister = np.arange(level.start, level.stop), blocks.sister[level]
        mixing = model.expressions(sister != NONE) * ((1 - _WRONG_LINK) / unrelated)[:, None, None, None]
        sent[level] = mixing @ _advance(below[level], back) + _WRONG_LINK
        alone, elder = own[sister == NONE], own[sister > own]
        below[blocks.parent[alone]] *= np.einsum("ab,nbeg->naeg", model.onward, sent[alone])
        below[blocks.parent[elder]] *= _pair(model.division, sent[elder], sent[elder + 1])
    return below, sent, total


def _advance(states: Floats, steps: Floats) -> Floats:
    """Multiply (N, K, E, G) states by (K, E, G, G) steps."""
    return (states.transpose(1, 2, 0, 3) @ steps).transpose(2, 0, 1, 3)


def _pair(division: Floats, first: Floats, second: Floats) -> Floats:
    """Sum over the genotypes of two of a division's three cells, which are the last axes of `division`."""
    both = (first[:, :, None] * second[:, None]).reshape(
        len(first), division[0].size, np.prod(first.shape[2:])
    )
    return (division.reshape(len(division), -1) @ both).reshape(first.shape)


def _gaussian(points: Floats, centres: Floats, widths: Floats) -> Floats:
    density: Floats = np.exp(-0.5 * ((points - centres[..., None]) / widths[..., None]) ** 2) + 1e-12
    density /= density.sum(axis=-1, keepdims=True)
    return density


def block_frames(detections: pd.DataFrame, blocks: int) -> int:
    """Return how many detections to put in a block, so that a usual track has some number of `blocks`."""
    lengths = np.bincount(detections["track"].to_numpy() + 1)[2:]
    return max(1, round(usual_length(lengths.astype(float)) / blocks))


def cut_blocks(detections: pd.DataFrame, rows: Integers, frames: int) -> Blocks:
    """Cut the tracks of some rows, which are whole lineages, into blocks of about `frames` detections."""
    rows = rows[np.lexsort((detections["t"].to_numpy()[rows], detections["track"].to_numpy()[rows]))]
    chosen = detections[["id", "t", "parent", "track"]].iloc[rows]
    _, starts, own, lengths = np.unique(
        chosen["track"], return_index=True, return_inverse=True, return_counts=True
    )
    parts = np.maximum(1, np.rint(lengths / frames).astype(int))
    block = (np.cumsum(parts) - parts)[own] + (np.arange(len(rows)) - starts[own]) * parts[own] // lengths[
        own
    ]
    parent = np.append(block, NONE)[parent_rows(chosen)[np.unique(block, return_index=True)[1]]]

    depth = find_roots(parent, 1)[1]
    order = np.lexsort((parent, depth))
    renumbered = np.append(np.argsort(order), NONE)
    parent = renumbered[parent[order]]
    sister = np.full(len(parent), NONE)
    twos = np.bincount(parent + 1)[parent + 1] == 2
    elder = np.flatnonzero(twos & (parent != NONE))[::2]
    sister[elder], sister[elder + 1] = elder + 1, elder
    stops = np.cumsum(np.bincount(depth)).tolist()
    levels = [slice(start, stop) for start, stop in zip([0, *stops], stops, strict=False)]
    return Blocks(rows, renumbered[block], parent, sister, levels, frames)
