"""Choosing cells to check: by doubt, by clone and by a drawn line."""

from collections.abc import Collection

import numpy as np
import pandas as pd
import shapely

from napari_flyqma.model.arrays import Booleans, Floats, Integers
from napari_flyqma.study.discs.disc import Cell


def as_cells(table: pd.DataFrame) -> list[Cell]:
    """Return the (t, label) of each row."""
    return list(zip(table["t"].tolist(), table["label"].tolist(), strict=True))


def review_order(cells: pd.DataFrame, *, blind: bool = False) -> Integers:
    """Return the (N, 2) t and label of the cells in the region, then the rest, each from the least sure.

    A `blind` order is random, since a cell's place in the queue would hint at its automatic label.
    """
    if blind:
        rank = np.random.default_rng(0).permutation(len(cells)).astype(float)
    else:
        rank = np.nan_to_num(cells["confidence"].to_numpy(float), nan=-1)
    keys: Integers = cells[["t", "label"]].to_numpy()
    return keys[np.lexsort((rank, ~cells["in_region"].to_numpy()))]


def whole_clones(cells: pd.DataFrame, rows: Collection[int] | Integers) -> list[Cell]:
    """Return the cells of some rows, with all others of their clones."""
    clones = cells["clone"].to_numpy()
    chosen = np.isin(clones, clones[list(rows)]) & (clones > 0)
    chosen[list(rows)] = True
    return as_cells(cells[chosen])


def inside_outline(points: Floats, outline: Floats) -> Booleans:
    """Tell which of (N, 2) points a line of (M, 2) points surrounds, once its ends are joined."""
    if len(outline) < 3:
        return np.zeros(len(points), bool)
    area = shapely.make_valid(shapely.Polygon(outline), method="structure", keep_collapsed=False)
    inside: Booleans = shapely.intersects_xy(area, *points.T)
    return inside


def filled(path: Floats) -> Floats:
    """Return points a voxel apart along a path, since a quick mouse leaps over nuclei."""
    along = np.r_[0, np.cumsum(np.linalg.norm(np.diff(path, axis=0), axis=1))]
    steps = np.linspace(0, along[-1], int(along[-1]) + 1)
    return np.column_stack([np.interp(steps, along, axis) for axis in path.T])


def simplified(path: Floats, slack: float) -> Floats:
    """Return the few of (N, 4) voxels in one plane that keep within `slack` of the line through all."""
    line = shapely.simplify(shapely.LineString(path[:, 2:]), slack, preserve_topology=False)
    kept = shapely.get_coordinates(line)
    return np.column_stack([np.tile(path[0, :2], (len(kept), 1)), kept])
