"""Growth of a mosaic sheet from one cell, with mitotic recombination, and its cells' marker levels."""

import numpy as np
import pandas as pd

from napari_flyqma.model.arrays import Floats, Integers
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.graph import delaunay_edges
from napari_flyqma.model.jit import jit
from napari_flyqma.model.progress import Progress, silent
from napari_flyqma.model.schemes import SchemeName
from napari_flyqma.simulation.settings import CultureSettings

# A spring between unlike cells is this much longer, which keeps clones together, as in Fly-QMA 0.4.
_UNLIKE_LENGTH = 1.1
# Daughters start this far to each side of their mother, which puts them one spacing apart.
_DAUGHTER_OFFSET = 0.5
# Cells end this far from the springs' rest, and springs relax in so many sweeps, each by this share. With
# these, spacing and mixing match the Fly-QMA authors' four cultures (benchmarks/simulation.py).
_IRREGULARITY, _SWEEPS, _STIFFNESS = 0.16, 20, 0.3
#: Levels in grey values at a gain of 1, set by judgement to be like those of a real 12-bit image.
STAIN, MARKER_A_COPY, MARKER_WITHOUT_COPIES = 1500.0, 900.0, 40.0


def grow_culture(settings: CultureSettings | None = None, *, progress: Progress = silent) -> pd.DataFrame:
    """Grow a mosaic sheet from one cell, in time and memory linear in its size.

    Parameters
    ----------
    settings : CultureSettings, optional
    progress : callable
        Is told the task and the share done, and cancels by raising.

    Returns
    -------
    DataFrame
        A row a cell: `x` and `y` (neighbours are about 1 apart, the centre is 0), the true `genotype`,
        and `founder`, which numbers the recombinant daughter that it descends from (0 for none).

    References
    ----------
    Bernasek et al. (2020), PLoS Comput. Biol. 16:e1007406.

    Examples
    --------
    >>> grow_culture(CultureSettings(cells=100)).shape
    (100, 4)
    """
    settings = settings or CultureSettings()
    rng = np.random.default_rng(settings.seed)
    points: Floats = np.zeros((1, 2))
    genotype = np.array([1 if settings.counts_copies else 0])
    founder = np.zeros(1, np.int64)
    while (count := len(points)) < settings.cells:
        progress("Growing", count / settings.cells)
        dividing = min(rng.binomial(count, settings.division_rate), settings.cells - count)
        if not dividing:
            continue
        mothers = rng.choice(count, dividing, replace=False)
        points = _divide(points, mothers, rng)
        genotype, founder = np.r_[genotype, genotype[mothers]], np.r_[founder, founder[mothers]]

        # Each division sees the population that those before it left, so the window is sharp.
        daughters = count + np.arange(dividing)
        since_start = np.log2(daughters) - settings.recombination_start
        recombines = (since_start >= 0) & (since_start < settings.recombination_duration)
        recombines &= (founder[mothers] == 0) & (rng.random(dividing) < settings.recombination_rate)
        changed, genotypes = _recombine(mothers[recombines], daughters[recombines], settings, rng)
        genotype[changed] = genotypes
        founder[changed] = founder.max() + 1 + np.arange(len(changed))
        points = relax(points, genotype) + rng.normal(0, settings.mixing, points.shape)
    points = relax(points, genotype) + rng.normal(0, _IRREGULARITY, points.shape)
    points -= points.mean(axis=0)
    return pd.DataFrame({"x": points[:, 0], "y": points[:, 1], "genotype": genotype, "founder": founder})


def relax(points: Floats, genotype: Integers) -> Floats:
    """Move (N, 2) points toward the rest of the springs between Delaunay neighbours."""
    edges = delaunay_edges(points).astype(np.int64)
    lengths = np.where(genotype[edges[:, 0]] == genotype[edges[:, 1]], 1.0, _UNLIKE_LENGTH)
    return _sweep(points.copy(), edges, lengths)


def _divide(points: Floats, mothers: Integers, rng: np.random.Generator) -> Floats:
    # Stretching the sheet to its new area leaves the springs only local work.
    points = points * np.sqrt(1 + len(mothers) / len(points))
    angle = rng.uniform(0, 2 * np.pi, len(mothers))
    step = _DAUGHTER_OFFSET * np.column_stack([np.cos(angle), np.sin(angle)])
    daughters = points[mothers] + step
    points[mothers] -= step
    return np.vstack([points, daughters])


def _recombine(
    mothers: Integers, daughters: Integers, settings: CultureSettings, rng: np.random.Generator
) -> tuple[Integers, Integers]:
    """Return the cells whose genotype changes in these divisions, and their new genotypes."""
    if settings.scheme == "binary":
        return daughters, np.ones(len(daughters), np.int64)
    if settings.scheme == "multicolor":
        return daughters, rng.integers(1, settings.genotypes, len(daughters))
    return np.r_[mothers, daughters], np.repeat([0, 2], len(mothers))


@jit
def _sweep(points: Floats, edges: Integers, lengths: Floats) -> Floats:
    for _ in range(_SWEEPS):
        for edge in range(len(edges)):
            first, second = edges[edge, 0], edges[edge, 1]
            dx, dy = points[second, 0] - points[first, 0], points[second, 1] - points[first, 1]
            pull = 0.5 * _STIFFNESS * (1 - lengths[edge] / (np.sqrt(dx * dx + dy * dy) + 1e-9))
            points[first, 0] += pull * dx
            points[first, 1] += pull * dy
            points[second, 0] -= pull * dx
            points[second, 1] -= pull * dy
    return points


def marker_columns(scheme: SchemeName = "dosage", colors: int = 3) -> list[str]:
    """Name the columns that `add_fluorescence` adds: `marker`, or `marker_1`, `marker_2`, ..."""
    if scheme in ("dosage", "binary"):
        return ["marker"]
    return [f"marker_{number + 1}" for number in range(2 if scheme == "twin-spot" else colors)]


def marker_copies(genotype: Integers, scheme: SchemeName = "dosage", colors: int = 3) -> Integers:
    """Return the (N, markers) copies that each cell has. A marker that is on or off has 2 or 0."""
    if scheme == "dosage":
        return genotype[:, None]
    if scheme == "twin-spot":
        return np.column_stack([genotype, 2 - genotype])
    copies: Integers = 2 * (genotype[:, None] >> np.arange(1 if scheme == "binary" else colors) & 1)
    return copies


def add_fluorescence(
    culture: pd.DataFrame,
    ambiguity: float = 0.3,
    seed: int = 0,
    scheme: SchemeName = "dosage",
    colors: int = 3,
) -> pd.DataFrame:
    """Draw each cell's marker levels from a lognormal whose median is 0.5, 1 or 2 for 0, 1 or 2 copies.

    Parameters
    ----------
    culture : DataFrame
        With `genotype`.
    ambiguity : float
        The σ of the level's natural logarithm.
    seed : int
    scheme, colors
        The kind of mosaic, and the number of markers if it is multicolor.

    Returns
    -------
    DataFrame
        The culture with the columns of `marker_columns`.

    References
    ----------
    Bernasek et al. (2020), PLoS Comput. Biol. 16:e1007406, equations 28 and 29.

    Examples
    --------
    >>> add_fluorescence(pd.DataFrame({"genotype": [0, 1, 2]}), ambiguity=0)["marker"].round(2).tolist()
    [0.5, 1.0, 2.0]
    """
    if not 0 <= ambiguity < np.inf:
        raise InputError(f"The ambiguity cannot be {ambiguity}: it must be 0 or more.")
    copies = marker_copies(culture["genotype"].to_numpy(np.int64), scheme, colors)
    levels = np.random.default_rng(seed).lognormal(np.log(2) * (copies - 1), ambiguity)
    return culture.assign(**dict(zip(marker_columns(scheme, colors), levels.T, strict=True)))
