"""The Regions layer, which shows the regions that hold on the plane in view."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from napari_flyqma.io.regions import regions_from_shapes
from napari_flyqma.model.arrays import Floats
from napari_flyqma.model.regions import Plane, Point, Region
from napari_flyqma.plugin.layers.drawn import Drawn
from napari_flyqma.plugin.layers.images import ImageLayers
from napari_flyqma.plugin.session import Session

_COLORS = {"include": "white", "exclude": "#ff5c5c"}
# With no image behind it, a white line would be lost on the light theme.
_COLORS_ALONE = _COLORS | {"include": "#8c8c8c"}


class _Ring(NamedTuple):
    """One shape: the region that it belongs to, its exact outline, and its vertices as napari rounds them."""

    region: int
    outline: tuple[Point, ...]
    vertices: Floats


class RegionLayer(Drawn):
    name = "Regions"

    def __init__(
        self, viewer: Any, session: Session, images: ImageLayers, plane: Callable[[], Plane]
    ) -> None:
        super().__init__(viewer, session, images)
        self._plane = plane
        self._rings: list[_Ring] = []
        self.mode: Literal["include", "exclude"] = "include"

    @property
    def regions(self) -> tuple[Region, ...]:
        return self.session.disc.selection.regions if self.session.disc else ()

    @property
    def _colors(self) -> dict[str, str]:
        return _COLORS_ALONE if self._images.reference is None else _COLORS

    def draw(self, mode: Literal["include", "exclude"], tool: str) -> None:
        """Let the user draw a region that includes or excludes, with one of napari's tools."""
        self.use_tool(tool)
        self.mode = mode
        self.session.turns.later(
            lambda: setattr(self.layer, "current_edge_color", self._colors[mode]), urgent=True
        )

    def add(self, outline: Floats) -> None:
        """Make a region of (N, 2) points that the mouse went through, unless they surround nothing."""
        mode, self.mode = self.mode, "include"
        if drawn := _area(outline, "polygon"):
            region = Region(outlines=(drawn,), name=_unused_name(self.regions), mode=mode)
            self.session.edit(lambda study, disc: study.set_regions([*self.regions, region], disc=disc))

    def wanted(self) -> tuple[object, ...]:
        return self._describe(self.regions)

    def write(self) -> None:
        owners = [
            (index, outline)
            for index in self._visible(self.regions)
            for outline in self.regions[index].outlines
        ]
        self.set_shapes([(np.array(outline), "polygon") for _, outline in owners])
        self._label(owners, self.regions)

    def save(self) -> None:
        regions, layer = list(self.regions), self.layer
        outlines: dict[int, list[tuple[Point, ...]]] = {index: [] for index in self._visible(self.regions)}
        owners, seen = [], set()
        for number, vertices, kind in zip(layer.features["ring"], layer.data, layer.shape_type, strict=True):
            # napari gives a new or pasted shape the features of another.
            ring = self._rings[int(number)] if 0 <= number < len(self._rings) and number not in seen else None
            seen.add(number)
            outline = (
                ring.outline if ring and np.array_equal(ring.vertices, vertices) else _area(vertices, kind)
            )
            if not outline:
                continue
            if not ring:
                regions.append(Region(outlines=(outline,), name=_unused_name(regions), mode=self.mode))
            owners.append((ring.region if ring else len(regions) - 1, outline))
            outlines.setdefault(owners[-1][0], []).append(outline)
        kept = [index for index in range(len(regions)) if outlines.get(index, True)]
        saved = tuple(regions[i].replace(outlines=outlines[i]) if i in outlines else regions[i] for i in kept)
        is_new, are_areas = len(regions) > len(self.regions), len(owners) == layer.nshapes
        # The layer shows this already, and writing it again would drop the user's selection.
        self.written = self._describe(saved) if are_areas else None
        self.session.edit(lambda study, disc: study.set_regions(saved, disc=disc))
        if are_areas:
            with self.writing():
                self._label([(kept.index(index), outline) for index, outline in owners], saved)
        self.rewrite()
        if is_new and layer.mode.startswith("add_"):
            self.mode, layer.mode = "include", "pan_zoom"

    def _describe(self, regions: tuple[Region, ...]) -> tuple[object, ...]:
        disc = self.session.disc
        return (disc.id, regions, self._visible(regions)) if disc else ()

    def _visible(self, regions: tuple[Region, ...]) -> list[int]:
        return [
            index
            for index, region in enumerate(regions)
            if region.plane is None or region.plane == self._plane()
        ]

    def _label(self, owners: list[tuple[int, tuple[Point, ...]]], regions: tuple[Region, ...]) -> None:
        layer = self.layer
        self._rings = [_Ring(*owner, data.copy()) for owner, data in zip(owners, layer.data, strict=True)]
        if owners:
            layer.features = {
                "name": [regions[index].name for index, _ in owners],
                "ring": range(len(owners)),
            }
            layer.feature_defaults = {"name": "", "ring": -1}
            layer.edge_color = [self._colors[regions[index].mode] for index, _ in owners]


def _area(vertices: Floats, kind: str) -> tuple[Point, ...] | None:
    """Return the outline of one of napari's shapes, if it has an area."""
    areas = (region for region in regions_from_shapes([vertices], [kind]) if region.geometry().area)
    return next((region.outlines[0] for region in areas), None)


def _unused_name(regions: Sequence[Region]) -> str:
    taken = {region.name for region in regions}
    return next(name for number in range(1, len(taken) + 2) if (name := f"region {number}") not in taken)
