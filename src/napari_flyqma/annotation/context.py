"""The paper's spatial context: correlation length, communities and diffusion (Equations 15 to 25)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import KDTree

from napari_flyqma.annotation.results import Correlation
from napari_flyqma.annotation.settings import AnnotationSettings
from napari_flyqma.annotation.signals import (
    Tissue,
    bright_level,
    check_markers,
    make_signals,
    sample,
    split_discs,
)
from napari_flyqma.model.arrays import Floats, Integers
from napari_flyqma.model.errors import MissingExtraError
from napari_flyqma.model.graph import sheets
from napari_flyqma.model.schemes import UNLABELLED

# Pairs are a sample of cells, each with its nearest others, so that their number is bounded.
_ANCHORS = 600
_PARTNERS = 300
_BINS = 30
# A neighbourhood with more cells than this is averaged over a random part of them.
_AVERAGED = 48
# This bounds the memory; no result depends on it.
_CHUNK = 20_000
# Zero has no logarithm, so levels are raised to this share of the bright level, which is about what the
# darkest cells of the labelled layer read.
_LOWEST = 0.01
# The paper gives no attenuation factor; this is Fly-QMA 0.4's.
ATTENUATION = 0.9
# This bounds the time. The series of Equation 25 is then within 1e-4 of its sum; no result depends on more.
_DIFFUSION_STEPS = 90


def lowest_level(values: Floats) -> float:
    """Return the level to which dimmer ones are raised before the logarithm."""
    return _LOWEST * bright_level(values)


def correlate(tissue: Tissue, values: Floats) -> Correlation:
    """Measure the radial correlation of (N,) values and fit an exponential decay to it."""
    known = np.isfinite(values)
    scores = (values - values[known].mean()) / (values[known].std() or 1.0)
    distances, products = [np.empty(0)], [np.empty(0)]
    for rows, points in sheets(tissue.cells):
        rows, points = rows[known[rows]], points[known[rows]]
        if len(rows) > 1:
            anchors = sample(np.arange(len(rows)), 1 + _ANCHORS * len(rows) // int(known.sum()))
            apart, partners = KDTree(points).query(points[anchors], min(_PARTNERS, len(rows)))
            distances.append(apart[:, 1:].ravel())
            products.append((scores[rows[anchors], None] * scores[rows[partners[:, 1:]]]).ravel())
    distance, product = np.concatenate(distances), np.concatenate(products)
    if not distance.any():
        return Correlation(np.empty(0), np.empty(0), 0.0)
    reach = np.quantile(distance[distance > 0], 0.8)
    near = distance <= reach
    bins = (distance[near] / reach * (_BINS - 1)).astype(int)
    counts = np.bincount(bins)
    centres, psi = (
        np.bincount(bins, part[near])[counts > 0] / counts[counts > 0] for part in (distance, product)
    )
    lengths = reach * np.geomspace(0.01, 2, 200)
    misfit = (np.exp(-centres / lengths[:, None]) - psi) ** 2 @ np.sqrt(counts[counts > 0])
    return Correlation(centres, psi, float(lengths[misfit.argmin()]))


def radial_mean(tissue: Tissue, values: Floats, radius: float) -> Floats:
    """Average (N,) values over the other cells within `radius`, or else over the adjacent ones."""
    means = tissue.neighbour_mean(values)
    for rows, points in sheets(tissue.cells):
        sources: Integers = np.flatnonzero(np.isfinite(values[rows]))
        if len(sources) < 2:
            continue
        probes = points[sample(sources, 50)]
        crowd = np.median(KDTree(points[sources]).query_ball_point(probes, radius, return_length=True))
        sources = sample(sources, max(2, int(len(sources) * _AVERAGED / crowd)))
        tree, levels = KDTree(points[sources]), np.append(values[rows[sources]], 0.0)
        most = int(2 * min(crowd, _AVERAGED)) + 4
        for start in range(0, len(rows), _CHUNK):
            part = slice(start, start + _CHUNK)
            distances, found = tree.query(points[part], most, distance_upper_bound=radius)
            inside = np.isfinite(distances) & (distances > 0)
            counts = inside.sum(axis=1)
            mean = (levels[found] * inside).sum(axis=1) / np.maximum(counts, 1)
            means[rows[part]] = np.where(counts > 0, mean, means[rows[part]])
    return means


def edge_weights(edges: Integers, values: Floats) -> Floats:
    """Weigh (E, 2) edges by how alike the log levels at their ends are; a missing one counts as typical."""
    changes = np.abs(values[edges[:, 0]] - values[edges[:, 1]])
    known = np.isfinite(changes)
    typical = changes[known].mean() if changes[known].any() else 1.0
    weights: Floats = np.exp(-np.where(known, changes / typical, 1.0))
    return weights


def find_communities(tissue: Tissue, weights: Floats, length: float, separate_process: bool) -> Integers:
    """Number each cell's community, at the coarsest level whose communities are within `length` across."""
    arguments = (tissue.edges, weights, len(tissue.cells))
    if separate_process:
        from loky import ProcessPoolExecutor

        with ProcessPoolExecutor(1) as pool:
            levels: Integers = pool.submit(_hierarchy, *arguments).result()
    else:
        levels = _hierarchy(*arguments)
    for level in levels:
        community: Integers = np.unique(level, return_inverse=True)[1]
        offsets = [axis - community_mean(community, axis) for axis in tissue.positions.T]
        # The root mean square distance between two cells of one community.
        if np.sqrt(2 * np.square(offsets).sum(axis=0).mean()) <= length:
            break
    return community


def community_mean(community: Integers, values: Floats) -> Floats:
    """Give each cell the mean of its community's known values."""
    known = np.isfinite(values)
    sums = np.bincount(community, np.where(known, values, 0.0))
    means: Floats = (sums / np.maximum(np.bincount(community, known), 1))[community]
    return means


def diffuse(posterior: Floats, edges: Integers, weights: Floats) -> Floats:
    """Solve Equation 25 for (N, K) probabilities, with W scaled so that the series converges."""
    count = len(posterior)
    matrix = sparse.coo_array((weights, tuple(edges.T)), shape=(count, count))
    matrix = (matrix + matrix.T).tocsr()
    matrix = sparse.diags_array(ATTENUATION / np.maximum(matrix.sum(axis=1), 1e-300)) @ matrix
    source = diffused = (1 - ATTENUATION) * posterior
    for _ in range(_DIFFUSION_STEPS):
        diffused = matrix @ diffused + source
    return diffused


def _hierarchy(edges: Integers, weights: Floats, count: int) -> Integers:
    """Return (levels, N) module numbers, coarsest first. A cell with no edge is a module of its own."""
    try:
        from infomap import Infomap
    except ImportError:
        raise MissingExtraError("The paper's annotation method", "paper") from None

    alone = -1 - np.arange(count)
    if not len(edges):
        return alone[None]
    # By itself it starts a thread a core in every worker, for the same answer.
    network = Infomap("--silent --seed 1 --flow-model undirected --num-threads 1")
    network.add_links(np.column_stack([edges, np.maximum(weights, 1e-12)]))
    modules = network.run().multilevel_modules()
    paths = np.array(list(modules.values())).T
    levels = np.tile(alone, (len(paths), 1))
    levels[:, list(modules)] = paths
    return levels


@dataclass(frozen=True, eq=False)
class GraphOverlay:
    """(E, 2) row numbers of adjacent cells, (E,) weights from 0 to 1, and (N,) communities from 0 or None."""

    edges: Integers
    weights: Floats
    community: Integers | None


def graph_overlay(
    cells: pd.DataFrame,
    markers: Sequence[str],
    settings: AnnotationSettings | None = None,
    *,
    communities: bool = False,
    separate_process: bool = False,
) -> GraphOverlay:
    """Return the neighbour graph, weighted by how alike the first signal is at the ends of each edge.

    Parameters
    ----------
    cells, markers, settings, separate_process
        As for `annotate`.
    communities : bool
        Add the communities that the paper's method averages within. This needs the `paper` extra.

    Returns
    -------
    GraphOverlay
        What the paper's S4 Fig draws over the image.

    Examples
    --------
    >>> cells = pd.DataFrame({"y": [0, 0, 9], "x": [0, 10, 5], "RFP": [100, 100, 400]})
    >>> sorted(graph_overlay(cells, ["RFP"]).weights.round(2).tolist())
    [0.22, 0.22, 1.0]
    """
    settings = settings or AnnotationSettings()
    check_markers(cells, markers, settings)
    edges: list[Integers] = [np.empty((0, 2), np.int64)]
    weights: list[Floats] = [np.empty(0)]
    community, used = np.zeros(len(cells), np.int64), 0
    for rows, tissue in split_discs(cells).values():
        unknown = np.full(len(rows), UNLABELLED)
        values = make_signals(tissue, cells.iloc[rows], unknown, markers, settings)[0].values
        logs = np.log(np.maximum(values, lowest_level(values)))
        edges.append(rows[tissue.edges])
        weights.append(edge_weights(tissue.edges, logs))
        if communities:
            length = correlate(tissue, logs).length if np.isfinite(logs).any() else 0.0
            community[rows] = used + find_communities(tissue, weights[-1], length, separate_process)
            used = int(community[rows].max()) + 1
    return GraphOverlay(np.concatenate(edges), np.concatenate(weights), community if communities else None)
