"""Putting layers in a viewer's list and taking them out, which are napari's slowest calls."""

from collections.abc import Iterable
from typing import Any

from napari.layers import Image, Layer, Shapes

from napari_flyqma.plugin.layers.channels import LayerData
from napari_flyqma.plugin.turns import Steps


def create(viewer: Any, described: Iterable[LayerData]) -> Steps:
    """Make layers and insert them. No worker may make the first: its units set up pint, which has no lock."""
    for description in described:
        layer = Layer.create(*description)
        yield
        yield from insert(viewer, layer)


def insert(viewer: Any, layer: Any) -> Steps:
    """Put a layer on top or, if it is an image, on top of the images. The active layer stays active."""
    layers, selection = viewer.layers, viewer.layers.selection
    if layer in layers:
        return
    if len(selection) > 1:
        selection.clear()
    below = [
        at for at, other in enumerate(layers) if isinstance(other, Image) or not isinstance(layer, Image)
    ]
    # napari activates each new layer. Unblocked, it would show its controls, and then the others again.
    with selection.events.blocker_all():
        active = selection.active
        layers.insert(max(below, default=-1) + 1, layer)
        selection.active = active
    yield
    if not selection and layer in layers:
        selection.active = layer
        yield


def remove(viewer: Any, unwanted: Iterable[Any]) -> Steps:
    """Take out those of some layers that are there."""
    layers = viewer.layers
    if not (present := [layer for layer in unwanted if layer is not None and layer in layers]):
        return
    with layers.batched_update():  # or napari collects all garbage after each
        for layer in present:
            if layer in layers:
                if isinstance(layer, Shapes):
                    layer.mode, layer.selected_data = "pan_zoom", set()
                layers.remove(layer)
                yield
    yield
