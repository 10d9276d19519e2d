"""GeoJSON, as QuPath reads and writes it."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from napari_flyqma.io.shapes import CORNER, Drawing
from napari_flyqma.io.text import read_text
from napari_flyqma.model import limits
from napari_flyqma.model.arrays import Floats
from napari_flyqma.model.regions import Region


def read(path: Path) -> Iterator[Drawing]:
    """Read a collection, a list of features, one feature or a bare geometry."""
    content = json.loads(read_text(path, limits.DOCUMENT_BYTES))
    features = content if isinstance(content, list) else content.get("features", [content])
    # An export of all objects has the cells too, inside the annotations that are meant.
    features = [feature for feature in features if _is_annotation(feature)] or features
    limits.refuse_past(len(features), limits.SHAPES, "shapes", path)
    return (drawing for feature in features for drawing in _drawings(feature))


def write(path: Path, drawings: Sequence[Drawing]) -> None:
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
