"""Layers that show how a step came to its result. They go as soon as that result is outdated."""

from collections.abc import Callable
from typing import Any

import numpy as np
from napari.layers import Labels, Vectors
from napari.utils.colormaps import CyclicLabelColormap

from napari_flyqma.model.arrays import Array
from napari_flyqma.model.regions import Plane
from napari_flyqma.plugin.layers.images import ImageLayers
from napari_flyqma.plugin.layers.owned import Owned
from napari_flyqma.plugin.layers.placement import transform_like
from napari_flyqma.plugin.session import Session
from napari_flyqma.plugin.worker import Job

Maker = Callable[[Plane], Callable[[Job], Any]]


class Workings(Owned):
    """One flat layer at a time, made again for each plane and each new result while it is asked for."""

    def __init__(
        self, viewer: Any, session: Session, images: ImageLayers, plane: Callable[[], Plane]
    ) -> None:
        super().__init__(viewer, session)
        self._images, self._plane = images, plane
        self.kind: str | None = None
        self._make: Maker | None = None
        self._made_for: object = None

    def ask(self, kind: str | None, make: Maker | None = None) -> None:
        """Show one kind, or None. For a plane, `make` gives the work that makes its layer."""
        self.kind, self._make, self._made_for = kind, make, None
        self.sync()

    def sync(self) -> None:
        results = self.session.results
        wanted = (results.key, self._plane()) if self._make and results and not self.session.blind else ()
        if wanted != self._made_for:
            self._made_for = wanted
            self.session.worker.cancel("layers")
            self.discard()
            if wanted and self._make:
                self.session.worker.start("layers", self._make(self._plane()), self.put)

    def mask(self, pixels: Array, name: str) -> Labels:
        colormap = CyclicLabelColormap(colors=["transparent", "white"])
        return self.labels(pixels.astype(np.uint8), name, colormap=colormap, opacity=0.55)

    def labels(self, labels: Array, name: str, **settings: Any) -> Labels:
        transform = transform_like(self._images.reference, 2)
        if outlines := self.session.outlines:
            transform["translate"] = transform["translate"] + transform["scale"] * outlines.grid.origin[2:]
            transform["scale"] = transform["scale"] * outlines.grid.step[2:]
        layer = Labels(labels, name=name, **transform, **settings)
        layer.editable = False
        return layer

    def edges(self, ends: Array, weights: Array, name: str) -> Vectors:
        """Draw (E, 2, 2) pairs of y, x, brighter for a greater weight."""
        lines = np.stack([ends[:, 0], ends[:, 1] - ends[:, 0]], axis=1)
        colors = np.column_stack([np.ones((len(lines), 3)), 0.15 + 0.85 * weights]) if len(lines) else "white"
        width = float(np.median(np.hypot(*lines[:, 1].T))) / 10 if len(lines) else 1.0
        transform = transform_like(self._images.reference, 2)
        return Vectors(
            lines, name=name, edge_color=colors, edge_width=width, vector_style="line", **transform
        )
