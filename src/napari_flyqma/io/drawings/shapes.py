"""napari's shapes, from a layer's data or from the CSV file that napari saves."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from napari_flyqma.io.drawings.drawing import Drawing, ellipse
from napari_flyqma.io.failures import naming
from napari_flyqma.io.tables import read_table
from napari_flyqma.model import limits
from napari_flyqma.model.columns import find_column, numbers
from napari_flyqma.model.errors import InputError


def from_shape(vertices: ArrayLike, shape_type: str, name: str = "", mode: str | None = None) -> Drawing:
    """Convert one shape whose columns are (y, x), (z, y, x) or (t, z, y, x)."""
    points = np.array(vertices, float, ndmin=2)
    if points.shape[1] < 2 or not np.isfinite(points).all():
        raise InputError("A shape has a vertex with no position.")
    outline, leading = points[:, -2:], np.rint(points[:, :-2])
    if (leading != leading[:1]).any():
        raise InputError("A shape crosses planes. Draw it in the y, x view.")
    t, z = (0, 0, *leading[:1].ravel())[-2:]
    plane = (int(t), int(z)) if leading.size else None
    if shape_type == "ellipse" and len(outline) == 4:
        # An ellipse is given by the corners of its box, which may be rotated.
        outline = ellipse(outline.mean(axis=0), *np.diff(outline[:3], axis=0) / 2)
    return Drawing("line" if shape_type in ("line", "path") else "area", [outline], name, plane, True, mode)


def read(path: Path) -> list[Drawing]:
    """Read a saved Shapes layer, or a table of x and y that is one polygon, as Fiji's XY Coordinates."""
    table = read_table(path).rename(columns=str.casefold)
    with naming(path):
        if "shape-type" not in table:
            outline = np.column_stack([numbers(table, axis) for axis in "yx"])
            return [from_shape(outline, "polygon", path.stem)]
        axes = sorted(name for name in table if name.startswith("axis-"))
        vertices = np.column_stack([numbers(table, name) for name in axes])
        shapes = table.groupby(find_column(table, "index"), sort=False).indices.values()
        limits.refuse_past(len(shapes), limits.SHAPES, "shapes", "the table")
        if table["shape-type"].isna().any():
            raise InputError("A vertex has no shape-type.")
        return [from_shape(vertices[rows], table["shape-type"].iloc[rows[0]].casefold()) for rows in shapes]
