"""Regions and the furrow, to and from Fiji, QuPath, napari and mask images."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from numpy.typing import ArrayLike

from napari_flyqma.io import fiji_rois, shapes
from napari_flyqma.io.files import AnyPath, existing, naming, reading, replacing
from napari_flyqma.io.images import is_image
from napari_flyqma.io.shapes import Drawing
from napari_flyqma.io.tables import TABLE_SUFFIXES
from napari_flyqma.model import limits
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.regions import Furrow, Plane, Region
from napari_flyqma.model.schemes import Scheme
from napari_flyqma.model.stack import Stack

_FIJI = (".roi", ".zip")
_GEOJSON = (".geojson", ".json")
#: The kinds of file that are both read and written.
REGION_SUFFIXES = (*_FIJI, *_GEOJSON)

_EXCLUDING = re.compile(r"exclude", re.IGNORECASE)
# No image reaches this far, and geometry much further out overflows.
_FURTHEST = 1e9
_SIDES_AT_ONCE = 16


def read_regions(path: AnyPath, stack: Stack | None = None) -> tuple[Region, ...]:
    """Read the closed shapes of a file. One whose name starts with `exclude` excludes its cells.

    Fiji and QuPath note the plane on show with every shape, so shapes that all lie on one plane hold for all.
    With `stack`, planes are fitted to its axes, and a mask image must have its size.
    """
    drawings = _read(path, stack)
    areas = [drawing for drawing in drawings if drawing.kind == "area"]
    if len({area.plane for area in areas if not area.pinned}) == 1:
        areas = [area if area.pinned else replace(area, plane=None) for area in areas]
    with naming(path):
        if stack is not None:
            areas = [replace(area, plane=plane) for area in areas for plane in _fit_planes(area, stack)]
            limits.refuse_past(len(areas), limits.SHAPES, "shapes", "on all its planes")
        for area in areas:
            _check_crossings(area)
        if regions := _regions(areas):
            return regions
    held = "only open lines or points, which enclose no region" if len(areas) < len(drawings) else "no region"
    raise InputError(f"{path} holds {held}. Draw a polygon, a rectangle, an oval or a freehand area.")


def read_furrow(path: AnyPath) -> Furrow:
    """Read the one open line of a file, and the point that marks its posterior side.

    With no point, posterior is to the right of the line, or below it if it runs more across than down.
    """
    drawings = _read(path, None)
    lines = [drawing for drawing in drawings if drawing.kind == "line"]
    points = [point for drawing in drawings if drawing.kind == "point" for point in drawing.outlines[0]]
    if len(lines) != 1 or len(lines[0].outlines[0]) < 2:
        raise InputError(
            f"{path} holds {len(lines)} open lines. The furrow is one line, straight or segmented."
        )
    curve = lines[0].outlines[0]
    limits.refuse_past(len(curve), limits.FURROW_VERTICES, "vertices in a furrow", path)
    down, across = np.ptp(curve, axis=0)
    axis = int(down >= across)
    # A step past the curve's furthest vertex is on that side however the curve bends.
    beyond = curve[curve[:, axis].argmax()] + np.eye(2)[axis] * max(down, across) / 10
    posterior = points[0] if points else beyond
    with naming(path):
        return Furrow.parse({"curve": curve.tolist(), "posterior": posterior.tolist(), "band": lines[0].band})


def regions_from_shapes(
    data: Sequence[ArrayLike], shape_types: Sequence[str], names: Sequence[str] = ()
) -> tuple[Region, ...]:
    """Convert the closed shapes of a napari Shapes layer, in pixels; lines and paths are passed over.

    Vertices of (y, x) hold for all planes, and those of (z, y, x) or (t, z, y, x) for their own.
    """
    name = dict(enumerate(names))
    drawings = (
        shapes.from_shape(vertices, str(shape_type), name.get(number, ""))
        for number, (vertices, shape_type) in enumerate(zip(data, shape_types, strict=True))
    )
    return _regions([drawing for drawing in drawings if drawing.kind == "area"])


def write_regions(path: AnyPath, regions: Sequence[Region], furrow: Furrow | None = None) -> None:
    """Write regions, and the furrow with its posterior point, for Fiji (.zip, .roi) or QuPath (.geojson)."""
    suffix = Path(path).suffix.lower()
    if suffix not in REGION_SUFFIXES:
        raise InputError(f"{path}: regions are saved as .zip or .roi for Fiji, or as .geojson for QuPath.")
    drawings = [
        Drawing("area", [np.array(outline) for outline in r.outlines], r.name, r.plane, True, r.mode)
        for r in regions
    ]
    if furrow is not None:
        drawings.append(Drawing("line", [np.array(furrow.curve)], "furrow", band=furrow.band))
        drawings.append(Drawing("point", [np.array([furrow.posterior])], "posterior"))
    with replacing(path) as temporary:
        (fiji_rois.write if suffix in _FIJI else shapes.write_geojson)(temporary, drawings)


def write_furrow(path: AnyPath, furrow: Furrow) -> None:
    """Write the furrow alone. From GeoJSON it comes back exactly, with its band."""
    write_regions(path, (), furrow)


def clone_regions(outlines: pd.DataFrame, scheme: Scheme) -> tuple[Region, ...]:
    """Make a region of each row of one disc's `clones.outline_clones`, named for its clone and genotype."""
    regions: list[Region] = []
    for clone in outlines.itertuples():
        rings = shapely.get_rings(shapely.get_parts(clone.outline))
        points = [shapely.get_coordinates(ring)[:-1, ::-1] for ring in rings]
        # A clone in 3D is projected, and has no plane.
        plane = None if pd.isna(clone.z) else (int(clone.t), round(clone.z))
        regions += _regions(
            [Drawing("area", points, f"clone {clone.clone} {scheme.label(clone.genotype)}", plane)]
        )
    return tuple(regions)


def _read(path: AnyPath, stack: Stack | None) -> list[Drawing]:
    file = existing(path, folder_allowed=is_image(path))
    suffix = file.suffix.lower()
    with reading(path):
        if suffix in _FIJI:
            found: Iterable[Drawing] = fiji_rois.read(file)
        elif suffix in _GEOJSON:
            found = shapes.read_geojson(file)
        elif suffix in TABLE_SUFFIXES:
            found = shapes.read_shapes_table(file)
        elif is_image(file):
            found = shapes.read_painted(file, stack)
        else:
            raise InputError(f"{path} is not a Fiji ROI, GeoJSON, napari's shapes as CSV, or a mask image.")
        drawings, vertices = [], 0
        for drawing in found:
            drawings.append(drawing)
            vertices += sum(map(len, drawing.outlines))
            limits.refuse_past(len(drawings), limits.SHAPES, "shapes", path)
            limits.refuse_past(vertices, limits.VERTICES, "vertices", path)
            if not all((np.abs(outline) < _FURTHEST).all() for outline in drawing.outlines):
                raise InputError(f"{path} has a vertex with no position, or far outside any image.")
    return drawings


def _check_crossings(area: Drawing) -> None:
    """Refuse a scribble, such as a table of cells taken for a polygon, whose area takes hours to find."""
    for outline in area.outlines:
        if len(outline) <= _SIDES_AT_ONCE or shapely.LinearRing(outline).is_simple:
            continue
        sides = shapely.linestrings(np.stack([outline, np.roll(outline, 1, axis=0)], axis=1))
        tree, twice = shapely.STRtree(sides), 0
        for start in range(0, len(sides), _SIDES_AT_ONCE):
            twice += tree.query(sides[start : start + _SIDES_AT_ONCE], predicate="crosses").shape[1]
            if twice > 2 * limits.CROSSINGS:
                raise InputError(
                    f"an outline crosses itself more often than the limit of {limits.CROSSINGS:,}. "
                    "A region's vertices go round it in order."
                )


def _regions(areas: Sequence[Drawing]) -> tuple[Region, ...]:
    regions: list[Region] = []
    for area in areas:
        limits.refuse_past(len(area.outlines), limits.OUTLINES, "outlines", "One region")
        if outlines := [outline.tolist() for outline in area.outlines if len(outline) > 2]:
            mode = area.mode or ("exclude" if _EXCLUDING.match(area.name) else "include")
            values = {"outlines": outlines, "name": area.name or "region", "mode": mode, "plane": area.plane}
            regions.append(Region.parse(values))
    return tuple(regions)


def _fit_planes(area: Drawing, stack: Stack) -> Sequence[Plane | None]:
    """Find a shape's planes in an image that may call depth what the drawing's program called time."""
    frames, channels, depth = stack.data.shape[:3]
    plane = area.plane
    # Outside a hyperstack, Fiji counts the channels as planes.
    if plane is None or (frames == depth == 1 and not area.pinned and plane < (0, channels)):
        return [None]
    for t, z in (plane, plane[::-1]) if 1 in (frames, depth) else (plane,):
        if 0 <= t < frames and 0 <= z < depth:
            if area.open_axis is None or 1 in (frames, depth):
                return [(t, z)]
            return [(t, n) for n in range(depth)] if area.open_axis else [(n, z) for n in range(frames)]
    raise InputError(
        f"a region lies on frame {plane[0] + 1}, plane {plane[1] + 1}, but {stack.name} has "
        f"{frames} × {depth} frames and planes."
    )
