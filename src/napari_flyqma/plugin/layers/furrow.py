"""The Furrow layer: a curve, and a ring on its posterior side."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from napari_flyqma.model.errors import InputError
from napari_flyqma.model.regions import Furrow
from napari_flyqma.plugin.layers.drawn import Drawn
from napari_flyqma.plugin.layers.images import ImageLayers
from napari_flyqma.plugin.session import Session

# The ring's radius and its first distance from the curve, as shares of the disc's width.
_RING, _ASIDE = 0.015, 0.1
_BOX = np.array([(-1, -1), (-1, 1), (1, 1), (1, -1)])


class FurrowLayer(Drawn):
    """`drawn` is called when the user has drawn a new curve, whose posterior side is still to be marked."""

    name = "Furrow"
    color = "#ffe14d"

    def __init__(self, viewer: Any, session: Session, images: ImageLayers, drawn: Callable[[], None]) -> None:
        super().__init__(viewer, session, images)
        self._drawn = drawn
        self._shapes: list[Any] = []

    @property
    def furrow(self) -> Furrow | None:
        return self.session.disc.selection.furrow if self.session.disc else None

    def mark_posterior(self, position: Sequence[float]) -> None:
        """Take a position in the viewer for the posterior side."""
        if not self.furrow:
            raise InputError("Draw the furrow first.")
        self._make()
        y, x = self.layer.world_to_data(position).tolist()
        self.set(self.furrow.replace(posterior=(y, x)))

    def set(self, furrow: Furrow | None) -> None:
        self.session.edit(lambda study, disc: study.set_furrow(furrow, disc=disc))

    def wanted(self) -> tuple[object, ...]:
        return (self.session.disc.id, self.furrow) if self.session.disc else ()

    def write(self) -> None:
        furrow = self.furrow
        ring = _BOX * self.extent * _RING
        self.set_shapes(
            [(np.array(furrow.curve), "path"), (furrow.posterior + ring, "ellipse")] if furrow else []
        )
        if furrow:
            self.layer.features = {"name": ["", "posterior"], "ring": [0, 1]}
            self.layer.feature_defaults = {"name": "", "ring": -1}
        self._shapes = [vertices.copy() for vertices in self.layer.data]

    def save(self) -> None:
        layer, before = self.layer, self.furrow
        if len(layer.data) == len(self._shapes) and all(map(np.array_equal, layer.data, self._shapes)):
            return
        shapes = list(zip(layer.data, layer.shape_type, strict=True))
        curves = [vertices for vertices, kind in shapes if kind in ("path", "line")]
        rings = [vertices for vertices, kind in shapes if kind == "ellipse"]
        is_new = len(curves) > bool(before)
        furrow = None
        if curves:
            curve = np.array(curves[-1], float)
            posterior = rings[0].mean(axis=0) if rings and not is_new else self._aside(curve)
            furrow = Furrow.parse(
                {"curve": curve.tolist(), "posterior": posterior.tolist(), "band": before and before.band}
            )
        selected, self.written = set(layer.selected_data), None
        self.set(furrow)
        self.rewrite()
        if is_new:
            layer.mode = "pan_zoom"
            self._drawn()
        elif furrow:
            layer.selected_data = selected & {0, 1}

    def _aside(self, curve: Any) -> Any:
        """Return a point to the right of a curve, or below one that runs across, until the user marks one."""
        down, across = np.ptp(curve, axis=0)
        axis = int(down >= across)
        return curve[curve[:, axis].argmax()] + np.eye(2)[axis] * self.extent * _ASIDE
