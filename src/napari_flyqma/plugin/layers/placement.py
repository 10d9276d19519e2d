"""How a study's (t, z, y, x) arrays lie in napari's layers, which leave out axes of length 1."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from napari_flyqma.model.arrays import Floats
from napari_flyqma.model.stack import PixelSize

AXIS_LABELS = ("t", "z", "y", "x")


def kept_axes(shape: Sequence[int]) -> list[int]:
    """Return which axes of a (T, Z, Y, X) shape a layer has."""
    return [axis for axis, length in enumerate(shape) if length > 1 or axis >= 2]


def squeezed(array: Any) -> Any:
    """Return a view of a (T, Z, Y, X) array with a layer's axes."""
    axes = kept_axes(array.shape)
    return array[tuple(slice(None) if axis in axes else 0 for axis in range(4))]


def to_voxel(layer: Any, shape: Sequence[int], position: Sequence[float]) -> Floats:
    """Return the (t, z, y, x) in a layer's array of a position in the viewer."""
    voxel = np.zeros(4)
    voxel[kept_axes(shape)] = layer.world_to_data(position)
    return voxel


def shown_plane(viewer: Any, layer: Any, shape: Sequence[int]) -> tuple[int, int]:
    """Return the (t, z) that the sliders are on."""
    t, z = np.clip(np.rint(to_voxel(layer, shape, viewer.dims.point)[:2]), 0, np.array(shape[:2]) - 1)
    return int(t), int(z)


def shows_planes(viewer: Any) -> bool:
    """Tell whether the canvas shows y and x, in either order, and not a side view or a volume."""
    return set(viewer.dims.displayed) == {viewer.dims.ndim - 2, viewer.dims.ndim - 1}


def transform_like(reference: Any, ndim: int) -> dict[str, Any]:
    """Return the settings that lay a layer over the last `ndim` axes of another; plain ones for None."""
    if reference is None:
        plain = {"scale": np.ones(ndim), "translate": np.zeros(ndim), "units": ("pixel",) * ndim}
        return plain | {"rotate": np.eye(ndim), "affine": np.eye(ndim + 1)}
    return {
        "scale": reference.scale[-ndim:],
        "translate": reference.translate[-ndim:],
        "units": reference.units[-ndim:],
        "rotate": reference.rotate[-ndim:, -ndim:],
        "affine": reference.affine.affine_matrix[-ndim - 1 :, -ndim - 1 :],
    }


def apply_transform(layer: Any, transform: dict[str, Any]) -> None:
    """Set only what differs, since each change makes napari slice the layer again."""
    present = transform_like(layer, layer.ndim)
    for name, value in transform.items():
        if not np.array_equal(present[name], value):
            setattr(layer, name, value)


def pixel_size(scale: Sequence[float], units: Sequence[Any]) -> PixelSize:
    """Return a layer's pixel size. A scale counts as one only if its unit is a length."""
    sizes = [
        abs(float((step * unit).to("micrometer").magnitude))
        if unit.is_compatible_with("micrometer")
        else None
        for step, unit in zip(scale, units, strict=True)
    ]
    depth, height, width = [None, *sizes][-3:]
    return depth, height, width
