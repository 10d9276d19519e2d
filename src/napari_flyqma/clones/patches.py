"""Finding clones and their border cells."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from napari_flyqma.model.arrays import Booleans, Floats, Integers
from napari_flyqma.model.columns import check_positions, numbers
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.graph import neighbour_graph, sheets
from napari_flyqma.model.parallel import thread_map
from napari_flyqma.model.schemes import MOST_GENOTYPES, UNLABELLED

#: The name of the one disc in a table that has no `disc` column.
ONLY_DISC = "disc"


def find_clones(cells: pd.DataFrame, edges: Integers | None = None, workers: int = 1) -> pd.DataFrame:
    """Group touching cells of one genotype into clones.

    Parameters
    ----------
    cells : DataFrame
        With `x`, `y` and `genotype`; optionally `disc`, `t`, `z` and `excluded`.
    edges : (E, 2) array, optional
        `neighbour_graph(cells)`, if it is at hand.
    workers : int
        Threads, which share the planes.

    Returns
    -------
    DataFrame
        The same rows with `clone` (from 1 in each disc; -1 if unlabelled or excluded), `border` (the cell
        touches one of another genotype) and `border_distance` (to the nearest such cell, in units of x).

    References
    ----------
    Bernasek et al. (2020), PLoS Comput. Biol. 16:e1007406, for border cells.

    Examples
    --------
    >>> y, x = np.indices((6, 6)).reshape(2, -1) * 10.0
    >>> cells = pd.DataFrame({"y": y, "x": x, "genotype": np.where(x < 20, 0, 1)})
    >>> find_clones(cells)["clone"].value_counts().to_dict()
    {2: 24, 1: 12}
    """
    check_positions(cells)
    genotype = counted_genotypes(cells)
    edges = neighbour_graph(cells) if edges is None else edges
    return cells.assign(
        clone=_number_clones(genotype, edges, number_discs(cells)),
        border=find_borders(genotype, edges),
        border_distance=_border_distances(cells, genotype, workers),
    )


def find_borders(genotype: Integers, edges: Integers) -> Booleans:
    """Tell which cells touch a cell of another genotype; an unlabelled neighbour makes no border."""
    first, second = genotype[edges.T]
    border = np.zeros(len(genotype), bool)
    border[edges[(first != second) & (first != UNLABELLED) & (second != UNLABELLED)]] = True
    return border


def distance_to(targets: Floats, points: Floats) -> Floats:
    """Return the distance from each of (N, D) points to the nearest target, NaN if there is none."""
    if not len(targets):
        return np.full(len(points), np.nan)
    distances: Floats = KDTree(targets, balanced_tree=False).query(points)[0]
    return distances


def index_clones(cells: pd.DataFrame) -> tuple[Integers, Integers]:
    """Number the clones of all discs from 0: return each cell's number (or -1) and a row of each clone."""
    clone = cells["clone"].to_numpy(np.int64)
    rows = np.flatnonzero(clone >= 0)
    keys = number_discs(cells)[rows] * (clone.max(initial=0) + 1) + clone[rows]
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    index = np.full(len(cells), -1)
    index[rows] = inverse
    return index, rows[first]


def with_clones(cells: pd.DataFrame) -> pd.DataFrame:
    """Return the table with its clones, finding them if it has none."""
    found = "border" in cells and "clone" in cells and pd.api.types.is_integer_dtype(cells["clone"])
    return cells if found else find_clones(cells)


def _number_clones(genotype: Integers, edges: Integers, disc: Integers) -> Integers:
    count = len(genotype)
    alike = edges[genotype[edges[:, 0]] == genotype[edges[:, 1]]]
    graph = coo_array((np.ones(len(alike), bool), tuple(alike.T)), shape=(count, count))
    rows = np.flatnonzero(genotype != UNLABELLED)
    patch = pd.factorize(connected_components(graph, directed=False)[1][rows])[0]
    clone = np.full(count, -1)
    clone[rows] = pd.Series(patch).groupby(disc[rows]).rank(method="dense").to_numpy()
    return clone


def _border_distances(cells: pd.DataFrame, genotype: Integers, workers: int) -> Floats:
    distances = np.full(len(cells), np.nan)

    def measure(sheet: tuple[Integers, Floats]) -> None:
        rows, points = sheet
        here = genotype[rows]
        labelled = here != UNLABELLED
        for own in np.unique(here[labelled]):
            inside = here == own
            distances[rows[inside]] = distance_to(points[labelled & ~inside], points[inside])

    thread_map(measure, list(sheets(cells)), workers)
    return distances


def read_genotypes(cells: pd.DataFrame, column: str = "genotype") -> Integers:
    """Read a column of genotypes, and refuse what is none.

    Parameters
    ----------
    cells : DataFrame
        N rows.
    column : str

    Returns
    -------
    (N,) int
        `UNLABELLED` (-1) where the column is empty or negative.

    Examples
    --------
    >>> read_genotypes(pd.DataFrame({"genotype": [2.0, None]})).tolist()
    [2, -1]
    """
    values = numbers(cells, column)
    values[np.isnan(values) | (values < 0)] = UNLABELLED
    if (wrong := (values != np.rint(values)) | (values >= MOST_GENOTYPES)).any():
        row = int(np.argmax(wrong))
        raise InputError(
            f"Column '{column}' has {values[row]:g} in row {row + 1}. "
            f"A genotype is a whole number from 0 to {MOST_GENOTYPES - 1}."
        )
    return values.astype(np.int64)


def read_flags(cells: pd.DataFrame, column: str, default: bool) -> Booleans:
    """Return a column of yes or no, `default` where it is empty or absent."""
    if column not in cells:
        return np.full(len(cells), default)
    values = numbers(cells, column)
    return np.where(np.isnan(values), default, values != 0)


def counted_genotypes(cells: pd.DataFrame) -> Integers:
    """Return the genotypes that clones are made of: an excluded cell has none."""
    return np.where(read_flags(cells, "excluded", False), UNLABELLED, read_genotypes(cells))


def number_discs(cells: pd.DataFrame) -> Integers:
    """Number each cell's disc from 0, in order of appearance."""
    if "disc" not in cells:
        return np.zeros(len(cells), np.int64)
    codes: Integers = pd.factorize(cells["disc"], use_na_sentinel=False)[0]
    return codes


def name_discs(cells: pd.DataFrame, rows: Integers) -> pd.DataFrame:
    """Return the `disc` of some rows, and their `condition` if the table has one."""
    names = cells[[key for key in ("disc", "condition") if key in cells]].iloc[rows].reset_index(drop=True)
    if "disc" not in names:
        names.insert(0, "disc", ONLY_DISC)
    return names
