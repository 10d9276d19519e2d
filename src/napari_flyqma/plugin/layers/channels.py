"""An image as layers: one a channel, named, coloured and scaled."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np

from napari_flyqma.model.stack import Stack
from napari_flyqma.plugin.layers.placement import AXIS_LABELS, kept_axes, squeezed

if TYPE_CHECKING:
    from napari_flyqma.study.viewing.opened import Opened

#: The key of `layer.metadata` that holds a `Tag`.
TAG = "flyqma"
LayerData = tuple[Any, dict[str, Any], str]

_DYES = {
    "dapi|hoechst": "blue",
    "gfp|488|fitc": "green",
    "rfp|cherry|tomato": "red",
    "cfp": "cyan",
    "yfp": "yellow",
}
_COLORS = ("blue", "green", "red", "gray", "cyan", "magenta", "yellow")
# Brighter pixels than this percentile are few, and would leave the rest dark.
_BRIGHTEST = 99.9
_SAMPLED_SIDE = 512
_limits: WeakKeyDictionary[Stack, list[tuple[float, float]]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Tag:
    """Which image a layer shows, and which channel; None for all. A `borrowed` layer is the user's own."""

    image: Opened
    channel: int | None
    borrowed: bool = False


def frame_shape(stack: Stack) -> tuple[int, ...]:
    """Return (T, Z, Y, X)."""
    return stack.data.shape[0], *stack.data.shape[2:]


def stack_settings(stack: Stack) -> dict[str, Any]:
    """Return what any layer of a stack's pixels needs."""
    axes = kept_axes(frame_shape(stack))
    depth, height, width = stack.pixel_size
    sizes = (None, depth or width, height or width, width)
    return {
        "scale": tuple(sizes[axis] or 1.0 for axis in axes),
        "units": tuple("µm" if sizes[axis] else "pixel" for axis in axes),
        "axis_labels": tuple(AXIS_LABELS[axis] for axis in axes),
        # napari's cache joins every dask computation in the process, and fails if two threads use it.
        "cache": False,
    }


def channel_layers(image: Opened, *, visible: bool = True) -> list[LayerData]:
    """Describe an image's layers, reading only the plane that napari starts on, or none if not `visible`."""
    stack = image.stack
    assert stack
    limits = contrast_limits(stack) if visible else [(0.0, stack.saturation or 255.0)] * len(stack.channels)
    return [
        (
            squeezed(stack.data[:, index]),
            {
                "name": name,
                "colormap": color,
                "contrast_limits": limits[index],
                "blending": "additive",
                "visible": visible,
                "rgb": False,
                "metadata": {TAG: Tag(image, index)},
                **stack_settings(stack),
            },
            "image",
        )
        for index, (name, color) in enumerate(zip(image.channels, _colors(stack), strict=True))
    ]


def warm_up(image: Opened) -> Opened:
    """Read in a worker what `channel_layers` will need."""
    if image.stack:
        contrast_limits(image.stack)
    return image


def contrast_limits(stack: Stack) -> list[tuple[float, float]]:
    if stack not in _limits:
        t, z = ((length - 1) // 2 for length in frame_shape(stack)[:2])
        _limits[stack] = [_range(plane) for plane in np.asarray(stack.data[t, :, z])]
    return _limits[stack]


def _range(plane: Any) -> tuple[float, float]:
    step = max(1, min(plane.shape) // _SAMPLED_SIDE)
    sample = plane[::step, ::step].astype(float)
    sample = sample[np.isfinite(sample)]
    low, high = np.percentile(sample, [0, _BRIGHTEST]) if sample.size else (0, 1)
    return float(low), float(high if high > low else low + 1)


def _colors(stack: Stack) -> list[str]:
    """Take the file's colours or else the dyes'; channels that this leaves alike get others."""
    if len(stack.channels) == 1:
        return ["gray"]
    chosen = [
        stated or next((color for dye, color in _DYES.items() if re.search(dye, name, re.IGNORECASE)), None)
        for name, stated in zip(stack.channels, stack.colors or [None] * len(stack.channels), strict=True)
    ]
    chosen = [color if chosen.count(color) == 1 and color != "#000000" else None for color in chosen]
    spare = [color for color in _COLORS if color not in chosen] or list(_COLORS)
    return [color or spare[chosen[:index].count(None) % len(spare)] for index, color in enumerate(chosen)]
