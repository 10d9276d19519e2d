"""Drawn regions and the furrow, in the pixel coordinates of the cell table."""

from collections.abc import Sequence
from functools import reduce
from typing import Annotated, Literal, Self, TypeAlias

import numpy as np
import pandas as pd
import shapely
from pydantic import Field, model_validator

from napari_flyqma.model.arrays import Booleans, Floats
from napari_flyqma.model.settings import Frozen

#: (y, x), with a pixel's centre at whole numbers, as in napari.
Point: TypeAlias = tuple[float, float]
#: (t, z)
Plane: TypeAlias = tuple[int, int]


class Region(Frozen):
    """A closed area whose cells are included or excluded.

    Attributes
    ----------
    outlines : list of (K, 2) points
        Each a closed line of (y, x) pixels. A point is inside if an odd number of them surround it, so an
        inner outline is a hole.
    name : str
    mode : {"include", "exclude"}
    plane : (t, z) or None
        None for all planes.

    Examples
    --------
    >>> corner = Region(outlines=[[(0, 0), (0, 10), (10, 0)]])
    >>> corner.contains(pd.DataFrame({"y": [2, 8], "x": [2, 8]})).tolist()
    [True, False]
    """

    outlines: Annotated[tuple[Annotated[tuple[Point, ...], Field(min_length=3)], ...], Field(min_length=1)]
    name: str = "region"
    mode: Literal["include", "exclude"] = "include"
    plane: Plane | None = None

    def geometry(self) -> shapely.Geometry:
        """Return the area as a valid shapely geometry, in (x, y) order."""
        polygons = (shapely.Polygon(np.array(outline)[:, ::-1]) for outline in self.outlines)
        valid = (shapely.make_valid(p, method="structure", keep_collapsed=False) for p in polygons)
        return reduce(shapely.symmetric_difference, valid)

    def contains(self, cells: pd.DataFrame) -> Booleans:
        """Tell which cells have their centre in the area, on its plane."""
        inside: Booleans = shapely.intersects_xy(
            self.geometry(), cells["x"].to_numpy(), cells["y"].to_numpy()
        )
        return inside if self.plane is None else inside & on_plane(cells, self.plane)


class Furrow(Frozen):
    """The morphogenetic furrow. Distances from it are positive on its posterior side.

    Attributes
    ----------
    curve : (K, 2) points
        As (y, x) pixels. Its ends run on straight.
    posterior : (y, x)
        Any point on its posterior side.
    band : (least, most) or None
        A range of distances from the curve, in pixels, to which the region is cut.

    Examples
    --------
    >>> furrow = Furrow(curve=[(0, 50), (100, 50)], posterior=(0, 90))
    >>> furrow.distance(np.array([[30, 60], [30, 45]])).tolist()
    [10.0, -5.0]
    """

    curve: Annotated[tuple[Point, ...], Field(min_length=2)]
    posterior: Point
    band: tuple[float, float] | None = None

    @model_validator(mode="after")
    def _has_two_sides(self) -> Self:
        if len(set(self.curve)) < 2:
            raise ValueError("The furrow needs two different points.")
        if _signed_distance(self.curve, np.array([self.posterior]))[0] == 0:
            raise ValueError("The mark for the posterior side lies on the furrow itself.")
        if self.band and self.band[0] >= self.band[1]:
            raise ValueError("The band must start before it ends.")
        return self

    def distance(self, points: Floats) -> Floats:
        """Return the distance of (N, 2) points (y, x) from the curve, positive on the posterior side."""
        distances = _signed_distance(self.curve, np.vstack([self.posterior, points]))
        signed: Floats = distances[1:] * np.sign(distances[0])
        return signed


class Selection(Frozen):
    """All that is drawn on one disc to choose which of its cells are compared."""

    regions: tuple[Region, ...] = ()
    furrow: Furrow | None = None
    excluded_planes: tuple[Plane, ...] = ()

    def contains(self, cells: pd.DataFrame) -> Booleans:
        """Tell which cells are in an including region, if there is any, and in nothing that excludes."""
        including = [region.contains(cells) for region in self.regions if region.mode == "include"]
        inside: Booleans = np.any(including, axis=0) if including else np.ones(len(cells), bool)
        for region in self.regions:
            if region.mode == "exclude":
                inside &= ~region.contains(cells)
        for plane in self.excluded_planes:
            inside &= ~on_plane(cells, plane)
        if self.furrow and self.furrow.band:
            distance = self.furrow.distance(cells[["y", "x"]].to_numpy(float))
            inside &= (distance >= self.furrow.band[0]) & (distance <= self.furrow.band[1])
        return inside


def on_plane(cells: pd.DataFrame, plane: Plane) -> Booleans:
    """Tell which cells have their centre nearest to a plane."""
    t, z = (np.rint(cells[axis].to_numpy(float)) if axis in cells else np.zeros(len(cells)) for axis in "tz")
    on: Booleans = (t == plane[0]) & (z == plane[1])
    return on


def _signed_distance(curve: Sequence[Point], points: Floats) -> Floats:
    """Distance from a curve whose ends run on straight, positive on one side and negative on the other."""
    vertices = np.array(curve, float)
    vertices = vertices[np.r_[True, np.diff(vertices, axis=0).any(axis=1)]]
    steps = np.diff(vertices, axis=0)
    lengths = np.hypot(*steps.T)
    tangents = steps / lengths[:, None]
    normals = tangents[:, ::-1] * (1, -1)
    # Beside a sharp corner only the sum of its two normals tells the sides apart.
    corners = np.vstack([normals[:1], normals[:-1] + normals[1:], normals[-1:]])
    nearest = np.full(len(points), np.inf)
    signed = np.zeros(len(points))
    for index, (start, tangent, length) in enumerate(zip(vertices, tangents, lengths, strict=False)):
        along = (points - start) @ tangent
        offset = points - start - np.clip(along, 0, length)[:, None] * tangent
        distance = np.hypot(*offset.T)
        normal = np.where(
            (along <= 0)[:, None],
            corners[index],
            np.where((along >= length)[:, None], corners[index + 1], normals[index]),
        )
        across = (offset * normal).sum(axis=1)
        past_end = ((along < 0) & (index == 0)) | ((along > length) & (index == len(steps) - 1))
        closer = distance < nearest
        nearest[closer] = distance[closer]
        signed[closer] = np.where(past_end, across, np.sign(across) * distance)[closer]
    return signed
