"""The faults of napari 0.10 that the plugin has to step round."""

from collections.abc import Sequence
from typing import Any

from napari._vispy.canvas import VispyCanvas

from napari_flyqma.plugin.layers.channels import TAG, LayerData

# The key of `layer.metadata` that holds its own units while it has others.
_OWN_UNITS = "flyqma_units"
_clean_up = VispyCanvas._clean_and_update_scenegraph


def clean_up_in_own_context() -> None:
    """Keep napari from crashing in `glDrawArrays` after a layer is removed, whoever removes it.

    napari frees the layer's shaders in whichever OpenGL context is current, which after a paint is the
    window's and not the canvas's. Mesa then unbinds the shader that the canvas is still drawing with.
    """

    def clean_up(canvas: Any) -> None:
        canvas.native.makeCurrent()
        _clean_up(canvas)

    VispyCanvas._clean_and_update_scenegraph = clean_up


def set_data(layer: Any, data: Any) -> None:
    """Give a layer another array. Of a hidden layer napari keeps the old extent, even once it is shown."""
    layer._clear_extent()
    layer.data = data


def lend_units(layers: list[LayerData], units: Sequence[Any] | None) -> list[LayerData]:
    """Give a new image the units of the layers that it is about to replace, until `restore_units`.

    napari warns as soon as it has layers both in pixels and in micrometres, if only for a moment.
    """
    for _, settings, _ in layers:
        if units and TAG in settings.get("metadata", ()):
            settings["metadata"][_OWN_UNITS] = own = settings["units"]
            settings["units"] = (*own[: -len(units)], *units[-len(own) :])
    return layers


def restore_units(layer: Any) -> None:
    if units := layer.metadata.pop(_OWN_UNITS, None):
        layer.units = units
