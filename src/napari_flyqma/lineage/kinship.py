"""How alike the cycle lengths of relatives are."""

import numpy as np
import pandas as pd

from napari_flyqma.lineage.cycles import is_timed, jackknife, lineage_codes
from napari_flyqma.lineage.tracks import mother_rows
from napari_flyqma.model.arrays import Floats, Integers
from napari_flyqma.tracking.numbering import NONE, count_children

#: Relatives by the generations up from a cell to the ancestor that they share, and down from there.
KINSHIPS = {
    (1, 0): "mother",
    (1, 1): "sister",
    (2, 0): "grandmother",
    (2, 1): "aunt",
    (2, 2): "1st cousin",
    (3, 0): "great-grandmother",
    (3, 1): "grandaunt",
    (3, 2): "1st cousin once removed",
    (3, 3): "2nd cousin",
    (4, 0): "2× great-grandmother",
    (4, 1): "great-grandaunt",
    (4, 2): "1st cousin twice removed",
    (4, 3): "2nd cousin once removed",
    (4, 4): "3rd cousin",
    (5, 0): "3× great-grandmother",
    (5, 1): "2× great-grandaunt",
    (5, 2): "1st cousin 3 times removed",
    (5, 3): "2nd cousin twice removed",
    (5, 4): "3rd cousin once removed",
    (5, 5): "4th cousin",
}
_COLUMNS = (
    *("kinship", "up", "down", "pairs", "lineages", "pearson", "pearson_low", "pearson_high"),
    *("spearman", "spearman_low", "spearman_high", "unit"),
)
# Fisher's interval is this quantile of the normal distribution over √(pairs − 3), so it needs 4 pairs.
_NORMAL_975, _FEWEST_PAIRS = 1.959964, 4
# The lineages that a jackknife of a correlation needs; set by judgement.
_FEWEST_LINEAGES = 5
# A guard that keeps a perfect correlation finite on Fisher's scale: no result depends on it.
_NEARLY_ONE = 1 - 1e-12


def kinship_correlations(tracks: pd.DataFrame) -> pd.DataFrame:
    """Correlate the lengths of whole cell cycles between relatives.

    Parameters
    ----------
    tracks : DataFrame
        As `list_tracks` gives them, of one movie or of several that `disc` tells apart.

    Returns
    -------
    DataFrame
        A row for each of `KINSHIPS` that occurs: its `pairs`, the `lineages` that they are in, and `pearson`
        and `spearman` with 95% intervals. Their `unit` is the lineage or, where there are too few, the pair.

    References
    ----------
    Ulicna et al. (2021), Front. Comput. Sci. 3:734559, whose supplement has these kinships.

    Examples
    --------
    >>> from napari_flyqma.lineage import list_tracks
    >>> from napari_flyqma.simulation.movie import MovieSettings, grow_movie
    >>> tracks = list_tracks(grow_movie(MovieSettings(frames=40, cycle=10, size=200)))
    >>> kinship_correlations(tracks)["kinship"].tolist()[:3]
    ['mother', 'sister', 'grandmother']
    """
    cycle, lineage = tracks["cycle_length"].to_numpy(float), lineage_codes(tracks)
    mother = mother_rows(tracks)
    mother = np.where(count_children(mother)[mother] > 2, NONE, mother)
    line: list[Integers] = [np.flatnonzero(is_timed(tracks) & np.isfinite(cycle))]
    for _ in range(max(KINSHIPS)[0]):
        line.append(np.where(line[-1] == NONE, NONE, mother[line[-1]]))
    rows = []
    for (up, down), name in KINSHIPS.items():
        cells, relatives = _pairs(line, up, down)
        if not len(cells):
            continue
        units = np.unique(lineage[cells], return_inverse=True)[1]
        pairs, lineages = len(cells) // (2 if up == down else 1), units.max() + 1
        values = pd.DataFrame({"cell": cycle[cells], "relative": cycle[relatives]})
        found = [_correlate(table.to_numpy(), units, pairs) for table in (values, values.rank())]
        unit = "lineage" if lineages >= _FEWEST_LINEAGES else "pair"
        rows.append((name, up, down, pairs, lineages, *found[0], *found[1], unit))
    return pd.DataFrame(rows, columns=_COLUMNS)


def _pairs(line: list[Integers], up: int, down: int) -> tuple[Integers, Integers]:
    """Pair the cells `line[0]`, whose ancestors are `line[1:]`. Two of one generation come in both orders."""
    sides = [
        pd.DataFrame({"ancestor": line[steps], "cell": line[0], "branch": line[steps - 1] if steps else NONE})
        for steps in (up, down)
    ]
    pairs = sides[0][line[up] != NONE].merge(sides[1], on="ancestor")
    pairs = pairs[pairs["branch_x"] != pairs["branch_y"]]
    return pairs["cell_x"].to_numpy(), pairs["cell_y"].to_numpy()


def _correlate(values: Floats, units: Integers, pairs: int) -> tuple[float, float, float]:
    """Return the correlation of (N, 2) values, with an interval on Fisher's scale."""
    if pairs < _FEWEST_PAIRS or not np.ptp(values, axis=0).all():
        return np.nan, np.nan, np.nan
    x, y = ((values - values.mean(axis=0)) / values.std(axis=0)).T
    sums = np.array([np.bincount(units, term) for term in (np.ones(len(x)), x, y, x * x, y * y, x * y)])
    total = sums.sum(axis=1, keepdims=True)
    z = float(_fisher(total)[0])
    if sums.shape[1] >= _FEWEST_LINEAGES:
        _, low, high, _ = jackknife(z, _fisher(total - sums), sums.shape[1])
    else:
        low, high = z + np.array([-1, 1]) * _NORMAL_975 / np.sqrt(pairs - 3)
    return float(np.tanh(z)), float(np.tanh(low)), float(np.tanh(high))


def _fisher(sums: Floats) -> Floats:
    count, x, y, xx, yy, xy = sums
    with np.errstate(invalid="ignore", divide="ignore"):
        r = (count * xy - x * y) / np.sqrt((count * xx - x * x) * (count * yy - y * y))
    z: Floats = np.arctanh(np.clip(r, -_NEARLY_ONE, _NEARLY_ONE))
    return z
