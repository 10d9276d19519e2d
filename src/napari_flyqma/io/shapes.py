"""A drawn shape, whichever program drew it; and shapes in napari's layers, mask images and GeoJSON."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import shapely
from numpy.typing import ArrayLike

from napari_flyqma.io.files import naming, read_text
from napari_flyqma.io.masks import fit_mask, read_mask
from napari_flyqma.io.tables import read_table
from napari_flyqma.model import limits
from napari_flyqma.model.arrays import Booleans, Floats
from napari_flyqma.model.columns import find_column, numbers
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.regions import Plane, Region
from napari_flyqma.model.stack import Stack

#: Fiji and QuPath put whole numbers at a pixel's corner, and we at its centre.
CORNER = 0.5
# With this many sides a polygon is within 0.1 pixel of a circle 2,000 pixels across.
_ELLIPSE_SIDES = 256


@dataclass(frozen=True)
class Drawing:
    """An area (whose inner outlines are holes), a line or a point, as (N, 2) arrays of y, x.

    `pinned` tells that `plane` is meant, and not merely where the image stood while it was drawn.
    `mode` is a region's and `band` a furrow's, where the file was written by us.
    `open_axis` is that of `plane` along which Fiji gives no position, which to Fiji means all.
    """

    kind: Literal["area", "line", "point"]
    outlines: list[Floats]
    name: str = ""
    plane: Plane | None = None
    pinned: bool = False
    mode: str | None = None
    band: tuple[float, float] | None = None
    open_axis: int | None = None


def ellipse(centre: Floats, first: Floats, second: Floats) -> Floats:
    """Return the outline of an ellipse, given its centre and two semi-axes as vectors."""
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_SIDES, endpoint=False)[:, None]
    outline: Floats = centre + np.cos(angles) * first + np.sin(angles) * second
    return outline


def from_shape(vertices: ArrayLike, shape_type: str, name: str = "") -> Drawing:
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
    return Drawing("line" if shape_type in ("line", "path") else "area", [outline], name, plane, True)


def read_shapes_table(path: Path) -> list[Drawing]:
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


def read_painted(path: Path, stack: Stack | None) -> Iterator[Drawing]:
    """Outline the pixels that are not 0. A mask of one plane holds for all."""
    mask = read_mask(path)
    single = mask.shape[:2] == (1, 1)
    if stack is not None and not (single and mask.shape[2:] == stack.data.shape[3:]):
        mask = fit_mask(mask, stack, path)
    if not mask.any():
        raise InputError(f"{path} is blank, so it marks no region.")
    return (
        Drawing("area", _outlines(mask[t, z] > 0, path), path.stem, None if single else (t, z), pinned=True)
        for t, z in np.ndindex(mask.shape[:2])
        if mask[t, z].any()
    )


def _outlines(inside: Booleans, path: Path) -> list[Floats]:
    from skimage.measure import find_contours

    padded = np.pad(inside, 1)
    edges = sum(int(np.count_nonzero(np.diff(padded, axis=axis))) for axis in (0, 1))
    # Speckle, such as a photograph given by mistake, is refused before it is traced.
    limits.refuse_past(edges, limits.VERTICES, "pixels of outline", path)
    contours = (shapely.LineString(contour - 1) for contour in find_contours(padded, 0.5))
    return [shapely.get_coordinates(contour.simplify(0)) for contour in contours]


def read_geojson(path: Path) -> Iterator[Drawing]:
    """Read GeoJSON, as from QuPath: a collection, a list of features, one feature or a bare geometry."""
    content = json.loads(read_text(path, limits.DOCUMENT_BYTES))
    features = content if isinstance(content, list) else content.get("features", [content])
    # An export of all objects has the cells too, inside the annotations that are meant.
    features = [feature for feature in features if _is_annotation(feature)] or features
    limits.refuse_past(len(features), limits.SHAPES, "shapes", path)
    return (drawing for feature in features for drawing in _drawings(feature))


def write_geojson(path: Path, drawings: Sequence[Drawing]) -> None:
    """Write a collection of QuPath annotations."""
    collection = {"type": "FeatureCollection", "features": [_feature(drawing) for drawing in drawings]}
    path.write_text(json.dumps(collection), encoding="utf-8")


def _is_annotation(feature: dict[str, Any]) -> bool:
    """QuPath has told it in three ways: since 0.4, in 0.3, and in 0.2."""
    properties = feature.get("properties") or {}
    kind = properties.get("objectType") or properties.get("object_type")
    return kind == "annotation" or feature.get("id") == "PathAnnotationObject"


def _drawings(feature: dict[str, Any]) -> Iterator[Drawing]:
    geometry = feature.get("geometry", feature)
    if geometry is None:
        return
    properties = feature.get("properties") or {}
    classification = properties.get("classification")
    if isinstance(classification, dict):
        classification = classification.get("name")
    name = str(properties.get("name") or classification or "")
    metadata = properties.get("metadata") or {}
    mode, band = metadata.get("flyqma_mode"), json.loads(metadata.get("flyqma_band", "null"))
    stated = geometry.get("plane", {})
    # QuPath leaves out the first plane; in our own files no plane means all.
    plane = None if mode and not stated else (int(stated.get("t", 0)), int(stated.get("z", 0)))
    pinned = mode is not None
    mode = mode or ("exclude" if classification == "Ignore*" else None)
    for part in geometry.get("geometries", [geometry]):
        kind = part["type"].removeprefix("Multi")
        pieces = part["coordinates"] if part["type"].startswith("Multi") else [part["coordinates"]]
        if kind == "Polygon":
            rings = [_points(ring) for polygon in pieces for ring in polygon]
            yield Drawing("area", rings, name, plane, pinned, mode)
        else:
            for points in map(_points, pieces):
                exact = np.array(json.loads(metadata.get("flyqma_points", "[]")), float)
                unmoved = exact.shape == points.shape and np.allclose(exact, points, rtol=0, atol=1e-6)
                yield Drawing(
                    "point" if kind == "Point" else "line", [exact if unmoved else points], name, band=band
                )


def _points(coordinates: Any) -> Floats:
    points: Floats = np.array(coordinates, float, ndmin=2)[:, [1, 0]] - CORNER
    return points


def _feature(drawing: Drawing) -> dict[str, Any]:
    if drawing.kind == "area":
        shape = Region.parse({"outlines": [outline.tolist() for outline in drawing.outlines]}).geometry()
    else:
        points = drawing.outlines[0][:, ::-1]
        shape = shapely.LineString(points) if drawing.kind == "line" else shapely.Point(points[0])
    geometry = dict(shapely.transform(shape, lambda points: points + CORNER).__geo_interface__)
    if drawing.plane is not None:
        geometry["plane"] = {"c": -1, "z": drawing.plane[1], "t": drawing.plane[0]}
    properties: dict[str, Any] = {"objectType": "annotation", "name": drawing.name}
    if drawing.mode:
        properties["metadata"] = {"flyqma_mode": drawing.mode}
    elif drawing.kind != "area":
        # The shift by half a pixel rounds the last digit, and a run must repeat exactly from a saved furrow.
        exact = json.dumps(drawing.outlines[0].tolist())
        properties["metadata"] = {"flyqma_points": exact, "flyqma_band": json.dumps(drawing.band)}
    return {"type": "Feature", "geometry": geometry, "properties": properties}
