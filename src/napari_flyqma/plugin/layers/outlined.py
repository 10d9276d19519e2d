"""What the Nuclei and Genotypes layers share: they lie over the image, and have the outlines' shape."""

from typing import Any

import numpy as np
from napari.layers import Labels

from napari_flyqma.model.arrays import Array
from napari_flyqma.plugin.computing import Outlines
from napari_flyqma.plugin.layers import listed
from napari_flyqma.plugin.layers.images import ImageLayers
from napari_flyqma.plugin.layers.owned import Owned
from napari_flyqma.plugin.layers.placement import apply_transform, kept_axes, squeezed, transform_like
from napari_flyqma.plugin.session import Session
from napari_flyqma.plugin.turns import Steps
from napari_flyqma.study.storage.labels import Voxels


class Outlined(Owned):
    def __init__(self, viewer: Any, session: Session, images: ImageLayers) -> None:
        super().__init__(viewer, session)
        self._images = images
        self.outlines: Outlines | None = None
        self._visible_again: bool | None = None

    def set_visible(self, visible: bool) -> None:
        if self._visible_again is not None:
            self._visible_again = visible
        elif self.layer is not None and self.layer.visible != visible:
            self.layer.visible = visible

    def suspend(self) -> None:
        """Hide it until the next outlines come, which is far quicker than removing it."""
        self.outlines = None
        if self.layer is not None and self._visible_again is None:
            visible = self.layer.visible
            self.set_visible(False)
            self._visible_again, self.layer.mode = visible, "pan_zoom"

    def resume(self) -> Steps:
        """Undo `suspend`, if the outlines are still the session's."""
        if self.outlines and (visible := self._visible_again) is not None:
            self._visible_again = None
            self.set_visible(visible)
            yield

    def place(self) -> None:
        """Follow the image's scale and position."""
        if self.outlines and self.layer is not None and (transform := self._transform()):
            apply_transform(self.layer, transform)

    def patch_voxels(self, voxels: Voxels, values: Array) -> None:
        assert self.outlines
        self.patch(tuple(voxels[axis] for axis in kept_axes(self.outlines.array.shape)), values)

    def display(self, array: Array) -> Steps:
        """Put a (T, Z, Y, X) array in the layer without copying it, and the layer in the viewer."""
        data = squeezed(array)
        if self.layer is not None and self.layer.ndim == data.ndim:
            with self.layer.events.data.blocker(self.on_data):
                self.layer.data = data
            self.place()
        else:
            before, self.layer = self.layer, None
            self.replace(self.make(data, self._transform() or {}))
            yield from listed.remove(self.viewer, [before])
        yield
        yield from self.show()

    def make(self, data: Array, transform: dict[str, Any]) -> Labels:
        raise NotImplementedError

    def on_data(self) -> None:
        """Respond to a new array that a script or another plugin gave the layer."""

    def _transform(self) -> dict[str, Any] | None:
        assert self.outlines
        axes, reference, grid = (
            kept_axes(self.outlines.array.shape),
            self._images.reference,
            self.outlines.grid,
        )
        if reference is not None and reference.ndim != len(axes):
            return None  # it still shows the disc before
        transform = transform_like(reference, len(axes))
        transform["translate"] = transform["translate"] + transform["scale"] * np.take(grid.origin, axes)
        transform["scale"] = transform["scale"] * np.take(grid.step, axes)
        return transform
