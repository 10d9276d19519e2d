"""The images that a viewer's layers make up, whoever opened them."""

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from napari.layers import Image, Points

from napari_flyqma.model.errors import InputError
from napari_flyqma.plugin.layers.channels import TAG, Tag
from napari_flyqma.plugin.layers.owned import VIEW
from napari_flyqma.plugin.layers.placement import pixel_size
from napari_flyqma.study.viewing.opened import Opened, open_arrays, open_files

_USUAL_AXES = {2: "YX", 3: "ZYX", 4: "TZYX", 5: "TCZYX"}


class Group(NamedTuple):
    image: Opened
    layers: list[Any]


class Finder:
    """Lone channels of one size count as one image. The same layers always give the same `Opened`."""

    def __init__(self) -> None:
        self._known: dict[tuple[object, ...], Opened | None] = {}

    def find(self, layers: Sequence[Any]) -> list[Group]:
        """Return the images, from the bottom of the layer list up."""
        known, self._known = self._known, {}

        def once(make: Any, members: list[Any]) -> Opened | None:
            key = (make, *((layer.unique_id, layer.name, id(layer.data)) for layer in members))
            self._known[key] = known[key] if key in known else make(members)
            return self._known[key]

        groups: dict[object, list[tuple[Any, Opened | None]]] = {}
        for layer in layers:
            tag = tag_of(layer)
            if tag or (isinstance(layer, Image) and VIEW not in layer.metadata and layer.ndim in _USUAL_AXES):
                image = tag.image if tag else once(_from_file, [layer])
                groups.setdefault(("lone", _pixels(layer).shape) if _is_lone(image) else image, []).append(
                    (layer, image)
                )
        found = []
        for members in groups.values():
            own, images = [layer for layer, _ in members], {image for _, image in members}
            image = next(iter(images)) if len(images) == 1 and None not in images else once(_joined, own)
            found += [Group(image, own)] if image else []
        return found


def tag_of(layer: Any) -> Tag | None:
    tag = layer.metadata.get(TAG) if isinstance(layer, Image | Points) else None
    return tag if isinstance(tag, Tag) else None


def _is_lone(image: Opened | None) -> bool:
    if image is None:
        return True
    return bool(image.stack and len(image.channels) == 1 and not image.series and not image.study)


def _pixels(layer: Any) -> Any:
    return layer.data[0] if layer.multiscale else layer.data


def _from_file(layers: list[Any]) -> Opened | None:
    """Read the file that another reader opened, since that knows its axes, channels and pixel size."""
    with suppress(InputError):
        if layers[0].source.path:
            image = open_files([Path(layers[0].source.path)])
            # A layer of another size is a crop, or a stack of several files.
            if image.stack and math.prod(image.stack.data.shape) == math.prod(_pixels(layers[0]).shape):
                return image
    return None


def _joined(layers: list[Any]) -> Opened | None:
    images = [tag.image if (tag := tag_of(layer)) else _from_file([layer]) for layer in layers]
    paths = [image.paths[0] for image in images if image and image.paths]
    with suppress(InputError):
        if len(set(paths)) == len(layers):
            return open_files(paths)
        first = layers[0]
        arrays = [(layer.name, _pixels(layer)[..., :3] if layer.rgb else _pixels(layer)) for layer in layers]
        axes = _USUAL_AXES[first.ndim] + "C" * first.rgb
        return open_arrays(
            arrays,
            first.name if len(layers) == 1 else "image",
            axes,
            None,
            pixel_size(first.scale, first.units),
        )
    return None
