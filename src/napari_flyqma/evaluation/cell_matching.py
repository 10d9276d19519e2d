"""Which cell of a result is which cell of the truth."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from napari_flyqma.model.arrays import Integers
from napari_flyqma.model.columns import check_positions, numbers
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.graph import is_volume


def match_cells(
    result: pd.DataFrame, truth: pd.DataFrame, match: str, max_distance: float | None
) -> tuple[Integers, Integers]:
    """Return the rows of `result` that have a partner, and their partners' rows in `truth`."""
    if match not in ("auto", "id", "position"):
        raise InputError(f"Cells are matched by 'id' or 'position', not by '{match}'.")
    shared = set(result.columns) & set(truth.columns)
    volumetric = "z" in shared and (is_volume(result) or is_volume(truth))
    # A lone disc goes by different names in different tools.
    keys = [
        key
        for key in ("disc", "t", *(() if volumetric else ("z",)))
        if key in shared and max(result[key].nunique(), truth[key].nunique()) > 1
    ]
    options = []
    if match != "id" and {"x", "y"} <= shared:
        options.append(
            _pair_by_position(result, truth, keys, list("zyx" if volumetric else "yx"), max_distance)
        )
    name = next((name for name in ("id", "label") if name in shared), None)
    # Positions in other units, or from another origin, pair few cells.
    if (
        match != "position"
        and name
        and not (options and 2 * len(options[0][0]) >= min(len(result), len(truth)))
    ):
        options.append(_pair_by_id(result, truth, [*keys, name]))
    if not options:
        wanted = {"id": "id or label", "position": "x and y"}.get(match, "x and y, or id, or label")
        raise InputError(f"To pair their cells, both tables need the columns {wanted}.")
    return max(options, key=lambda option: len(option[0]))


def _pair_by_id(result: pd.DataFrame, truth: pd.DataFrame, keys: list[str]) -> tuple[Integers, Integers]:
    sides = [_keys(table, keys).assign(row=np.arange(len(table))) for table in (result, truth)]
    for side, role in zip(sides, ("result", "truth"), strict=True):
        if side.duplicated(keys).any():
            raise InputError(
                f"In the {role}, {keys[-1]} does not tell the cells apart. Pair them by position."
            )
    pairs = sides[0].merge(sides[1], on=keys)
    return pairs["row_x"].to_numpy(), pairs["row_y"].to_numpy()


def _pair_by_position(
    result: pd.DataFrame, truth: pd.DataFrame, keys: list[str], axes: list[str], max_distance: float | None
) -> tuple[Integers, Integers]:
    points, groups = [], []
    for table in (result, truth):
        check_positions(table, axes)
        points.append(np.column_stack([numbers(table, axis) for axis in axes]))
        groups.append(_keys(table, keys).assign(whole=0).groupby([*keys, "whole"]).indices)
    pairs = [np.empty((2, 0), np.int64)]
    for key in (key for key in groups[0] if key in groups[1]):
        rows, others = groups[0][key], groups[1][key]
        found, true = KDTree(points[0][rows]), KDTree(points[1][others])
        denser = max(found, true, key=lambda tree: tree.n)
        limit = np.median(denser.query(denser.data, 2)[0][:, 1]) / 2 if max_distance is None else max_distance
        distance, nearest = true.query(found.data)
        mutual = (found.query(true.data)[1][nearest] == np.arange(len(rows))) & (distance <= limit)
        pairs.append(np.array([rows[mutual], others[nearest[mutual]]]))
    rows, partners = np.hstack(pairs)
    return rows, partners


def _keys(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Write keys as text, in which 3 and 3.0 are the same."""
    texts = {key: table[key].astype(str).str.removesuffix(".0").to_numpy() for key in keys}
    return pd.DataFrame(texts, index=range(len(table)))
