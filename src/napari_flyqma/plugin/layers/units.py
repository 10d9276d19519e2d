"""napari warns as soon as it has layers both in pixels and in micrometres, if only for a moment."""

from collections.abc import Sequence
from typing import Any

from napari_flyqma.plugin.layers.channels import TAG, LayerData

# The key of `layer.metadata` that holds its own units while it has others.
_OWN_UNITS = "flyqma_units"


def lend_units(layers: list[LayerData], units: Sequence[Any] | None) -> list[LayerData]:
    """Give a new image the units of the layers that it is about to replace, until `restore_units`."""
    return [
        (data, _lent(settings, units) if units and TAG in settings.get("metadata", ()) else settings, kind)
        for data, settings, kind in layers
    ]


def restore_units(layer: Any) -> None:
    if units := layer.metadata.pop(_OWN_UNITS, None):
        layer.units = units


def _lent(settings: dict[str, Any], units: Sequence[Any]) -> dict[str, Any]:
    own = settings["units"]
    lent = (*own[: -len(units)], *units[-len(own) :])
    return settings | {"units": lent, "metadata": settings["metadata"] | {_OWN_UNITS: own}}
