"""Putting layers in a viewer and taking them out, and the base of the layers that show a study."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from napari.layers import Image, Labels, Shapes

from napari_flyqma.plugin.layers.channels import apply_transform, transform_like

if TYPE_CHECKING:
    from napari_flyqma.plugin.layers.images import ImageLayers

#: The key of `layer.metadata` that marks a layer as a view of the study, and says what it shows.
VIEW = "flyqma_view"
#: The key of a function that returns the `ViewerState`, by which the writers find the study.
STATE = "flyqma_state"


def insert_layers(viewer: Any, new: Iterable[Any]) -> None:
    """Add those of some layers that are not there: images below labels, and labels below the rest."""
    layers, selection = viewer.layers, viewer.layers.selection
    for layer in [layer for layer in new if layer not in layers]:
        if len(selection) > 1:
            selection.clear()
        below = [at for at, other in enumerate(layers) if _height(other) <= _height(layer)]
        # napari activates each new layer, which would cut short a shape that is being drawn on another.
        with selection.events.blocker_all():
            active = selection.active
            layers.insert(max(below, default=-1) + 1, layer)
            selection.active = active
        if not selection:
            selection.active = layer


def remove_layers(viewer: Any, unwanted: Iterable[Any]) -> None:
    """Take out those of some layers that are there."""
    if present := [layer for layer in unwanted if layer is not None and layer in viewer.layers]:
        with viewer.layers.batched_update():
            for layer in present:
                if isinstance(layer, Shapes):
                    layer.mode, layer.selected_data = "pan_zoom", set()
                viewer.layers.remove(layer)


def _height(layer: Any) -> int:
    return 0 if isinstance(layer, Image) else 1 if isinstance(layer, Labels) else 2


class StudyLayer:
    """Holds at most one layer. Deleting that from the viewer loses nothing, and `show` puts it back."""

    def __init__(self, images: ImageLayers) -> None:
        self.images, self.viewer, self.state = images, images.viewer, images.state
        self.layer: Any = None

    @property
    def is_shown(self) -> bool:
        return self.layer is not None and self.layer in self.viewer.layers

    def replace(self, layer: Any) -> None:
        """Hold another layer, which is not shown yet."""
        self.discard()
        layer.metadata.update({VIEW: layer.name, STATE: lambda: self.state})
        self.layer = layer
        self.place()

    def discard(self) -> None:
        layer, self.layer = self.layer, None
        remove_layers(self.viewer, [layer])

    def show(self, *, activate: bool = False) -> None:
        """Put the layer in the viewer. Unless asked to `activate` it, leave the user's tool as it is."""
        if self.layer is not None:
            insert_layers(self.viewer, [self.layer])
            if activate:
                self.layer.visible = True
                self.viewer.layers.selection.active = self.layer

    def place(self) -> None:
        """Follow the image's scale and position. A layer with more axes than the image is another disc's."""
        reference = self.images.reference
        if self.layer is not None and reference is not None and self.layer.ndim > reference.ndim:
            self.discard()
        elif self.layer is not None:
            apply_transform(self.layer, self.transform())

    def transform(self) -> dict[str, Any]:
        return transform_like(self.images.reference, self.layer.ndim)
