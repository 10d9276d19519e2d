"""Diagnostic layers, which show how a step came to its result. They go as soon as that is outdated."""

from collections.abc import Callable
from typing import Any

import numpy as np
from napari.layers import Labels, Layer
from napari.utils.colormaps import CyclicLabelColormap

from napari_flyqma.model.arrays import Array
from napari_flyqma.model.regions import Plane
from napari_flyqma.plugin.layers.base import StudyLayer
from napari_flyqma.plugin.layers.channels import LayerData, on_grid
from napari_flyqma.study.results.mosaic import ImageResults

#: Describes the flat layer for a disc's results and a (t, z), or None if it has none. It runs in a worker.
Describe = Callable[[ImageResults, Plane], LayerData | None]


class DiagnosticLayer(StudyLayer):
    """One flat layer at a time, made again for each plane and each new result while it is asked for."""

    kind: str | None = None
    _describe: Describe | None = None
    _made_for: object = ()

    def ask(self, kind: str | None, describe: Describe | None = None) -> None:
        """Show the kind of layer that has this name, or None."""
        if kind != self.kind:
            self.kind, self._describe = kind, describe
            self.state.worker.send(self.state.changed.emit)

    def sync(self, plane: Plane) -> None:
        results, describe, name = self.state.results, self._describe, self.kind or ""
        wanted = (name, results.key, plane) if describe and results and not self.state.blind else ()
        if wanted != self._made_for:
            self._made_for = wanted
            self.state.worker.cancel("layers")
            self.discard()
            if wanted and describe and results:
                self.state.worker.start(
                    "layers",
                    lambda _: describe(results, plane),
                    lambda new: self.put(name, new) if new else None,
                )

    def put(self, name: str, described: LayerData) -> None:
        data, settings, kind = described
        self.replace(Layer.create(data, {"name": name, **settings}, kind))
        self.layer.editable = False
        self.show()

    def transform(self) -> dict[str, Any]:
        outlines, plain = self.state.outlines, super().transform()
        return on_grid(plain, outlines.grid, [2, 3]) if outlines and isinstance(self.layer, Labels) else plain


def mask_layer(mask: Array) -> LayerData:
    """Shade the pixels of a (Y, X) mask."""
    colormap = CyclicLabelColormap(colors=["transparent", "white"])
    return mask.astype(np.uint8), {"colormap": colormap, "opacity": 0.55}, "labels"


def edge_layer(ends: Array, weights: Array) -> LayerData:
    """Draw (E, 2, 2) pairs of y, x, brighter for a greater weight."""
    lines = np.stack([ends[:, 0], ends[:, 1] - ends[:, 0]], axis=1)
    colors = np.column_stack([np.ones((len(lines), 3)), 0.15 + 0.85 * weights]) if len(lines) else "white"
    width = float(np.median(np.hypot(*lines[:, 1].T))) / 10 if len(lines) else 1.0
    return lines, {"edge_color": colors, "edge_width": width, "vector_style": "line"}, "vectors"
