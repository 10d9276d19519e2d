"""The paper's weighted graph, its Infomap communities, and diffusion over it (Equations 21 to 25)."""

import numpy as np
from scipy import sparse

from napari_flyqma.annotation.signals import Tissue
from napari_flyqma.model.arrays import Floats, Integers
from napari_flyqma.model.errors import MissingExtraError

# The paper gives no attenuation factor; this is Fly-QMA 0.4's.
ATTENUATION = 0.9
# Enough for the series of Equation 25 to converge to 1e-4.
_DIFFUSION_STEPS = 90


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
