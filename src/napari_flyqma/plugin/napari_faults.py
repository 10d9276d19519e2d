"""The faults of napari 0.10, and of vispy 0.17 that draws for it, that the plugin has to step round."""

from collections.abc import Sequence
from typing import Any

from vispy.gloo import gl
from vispy.gloo.glir import GlirProgram

from napari_flyqma.plugin.layers.channels import TAG, LayerData

# The key of `layer.metadata` that holds its own units while it has others.
_OWN_UNITS = "flyqma_units"
_post_draw = GlirProgram._post_draw


def switch_off_arrays_after_drawing() -> None:
    """Keep napari from crashing after a layer is removed.

    vispy switches on the vertex arrays that each drawing needs, and never switches them off. Once a Tracks,
    Shapes or Points layer is gone, its arrays point at freed memory, and Mesa dies in `glDrawArrays`.
    """

    def post_draw(program: Any) -> None:
        for _, location, *_ in program._attributes.values():
            gl.glDisableVertexAttribArray(location)
        _post_draw(program)

    GlirProgram._post_draw = post_draw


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
