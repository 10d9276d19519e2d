"""Which layer shows which channel of an image, and having layers show those of another."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from napari_flyqma.plugin.layers.channels import TAG, channel_layers, frame_shape
from napari_flyqma.plugin.layers.placement import kept_axes
from napari_flyqma.plugin.turns import Steps

if TYPE_CHECKING:
    from napari_flyqma.study.viewing.opened import Opened


def by_channel(layers: list[Any], image: Opened) -> dict[int, Any]:
    """Number an image's layers by their tags, their files or else their order."""

    def number(layer: Any) -> int:
        tag = layer.metadata.get(TAG)
        if tag and tag.channel is not None and len(tag.image.channels) > 1:
            return int(tag.channel)
        if tag and len(image.paths) > 1 and tag.image.paths[0] in image.paths:
            return image.paths.index(tag.image.paths[0])
        return layers.index(layer)

    return {number(layer): layer for layer in layers}


def are_channels(layers: list[Any], image: Opened) -> bool:
    """Tell whether an image's layers are one for each of its channels."""
    if not image.stack or (image.axes and image.arrays and not image.axes.endswith("YX")):
        return False
    shape = _layer_shape(image)
    return len(by_channel(layers, image)) == len(image.channels) and all(
        layer.data.shape == shape for layer in layers
    )


def is_channel_of(layer: Any, image: Opened) -> bool:
    tag = layer.metadata.get(TAG)
    return bool(tag and tag.image is image and tag.channel is not None)


def can_show(layers: list[Any], image: Opened) -> bool:
    """Tell whether another disc's layers have the axes and the names for an image's channels."""
    found = [(layer.ndim, layer.metadata[TAG].image.channels) for layer in layers]
    return bool(image.stack) and found == [(len(_layer_shape(image)), image.channels)] * len(image.channels)


def refill(layers: list[Any], image: Opened) -> Steps:
    """Put an image's channels in layers that `can_show` it, which is far quicker than adding new ones."""
    channels = channel_layers(image)
    pairs = [(layer, *channels[layer.metadata[TAG].channel][:2]) for layer in layers]
    for layer, data, settings in pairs:
        layer.data = data
        layer.metadata.update(settings["metadata"])
        layer.contrast_limits = settings["contrast_limits"]
        yield
    for layer, _, settings in pairs:  # in one step, or their units might clash
        if not np.array_equal(layer.scale, settings["scale"]):
            layer.scale = settings["scale"]
        layer.units = settings["units"]


def _layer_shape(image: Opened) -> tuple[int, ...]:
    assert image.stack
    shape = frame_shape(image.stack)
    return tuple(shape[axis] for axis in kept_axes(shape))
