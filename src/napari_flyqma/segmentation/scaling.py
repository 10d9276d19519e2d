"""To the working scale and back."""

import cv2
import numpy as np

from napari_flyqma.model.arrays import Array, Floats, Integers
from napari_flyqma.model.jit import jit
from napari_flyqma.segmentation.blocks import BlockNuclei, segment_block
from napari_flyqma.segmentation.filters import resize_plane
from napari_flyqma.segmentation.foreground import WORKING_DIAMETER
from napari_flyqma.segmentation.noise import background_noise

# Enlarging further adds time and no detail.
_LARGEST_ZOOM = 2.0
# A lone pixel is hot above this many times the range of all that is wider than a pixel.
_HOT = 2.0


def as_levels(plane: Array) -> Floats:
    """Return a plane as float32, with its lowest value wherever it has no number, and no hot pixels."""
    # A camera's own types are filtered as they are, which is quicker.
    with np.errstate(over="ignore"):
        levels = np.ascontiguousarray(plane, None if plane.dtype in (np.uint8, np.uint16) else np.float32)
    if plane.dtype.kind == "f" and not (finite := np.isfinite(levels)).all():
        levels = np.where(finite, levels, levels[finite].min() if finite.any() else np.float32(0))
    smooth = cv2.medianBlur(levels, 3)
    low, high = float(smooth.min()), float(smooth.max())
    if float(levels.max()) > (ceiling := low + _HOT * (high - low)):
        levels = np.where(levels > ceiling, smooth, levels)
    return levels.astype(np.float32, copy=False)


def working_zoom(diameter: float) -> float:
    """Return the factor that brings nuclei of a diameter to the working scale."""
    return min(WORKING_DIAMETER / diameter, _LARGEST_ZOOM)


def zoomed(plane: Floats, zoom: float) -> Floats:
    """Resample a (Y, X) plane by a factor."""
    height, width = (max(1, round(size * zoom)) for size in plane.shape)
    return resize_plane(plane, height, width)


def segment_plane(plane: Floats, diameter: float, brightness: float = 0.0) -> BlockNuclei:
    """Find the nuclei of a (Y, X) plane at the working scale."""
    zoom = working_zoom(diameter)
    return segment_block(zoomed(plane, zoom)[None], zoom * background_noise(plane), brightness)


def restore(labels: Integers, margin: Floats, out: Integers) -> None:
    """Draw (Z, Y, X) labels of the working scale into `out`, with outlines that are smooth at its size."""
    (planes, plane_weights), rows, columns = map(_neighbours, labels.shape, out.shape)
    for z, plane in enumerate(out):
        _restore(labels, margin, planes[z], plane_weights[z], *rows, *columns, plane)


def _neighbours(small: int, large: int) -> tuple[Integers, Floats]:
    """For each of `large` positions, the two of `small` around it, and their weights."""
    position = np.clip((np.arange(large) + 0.5) * small / large - 0.5, 0, small - 1)
    before = position.astype(np.intp)
    past = (position - before).astype(np.float32)
    return np.column_stack([before, np.minimum(before + 1, small - 1)]), np.column_stack([1 - past, past])


@jit
def _restore(
    labels: Integers,
    margin: Floats,
    planes: Integers,
    plane_weights: Floats,
    rows: Integers,
    row_weights: Floats,
    columns: Integers,
    column_weights: Floats,
    out: Integers,
) -> None:
    upper, lower = labels[planes[0]], labels[planes[1]]
    corners = 8 if plane_weights[1] else 4
    numbers, weights = np.zeros(corners, np.int32), np.zeros(corners, np.float32)
    # For each small column, the number that all voxels around a pixel have, or -1 if they differ.
    agreed = np.zeros(labels.shape[2], np.int32)
    for y in range(out.shape[0]):
        top, bottom = rows[y, 0], rows[y, 1]
        for left in range(len(agreed) if y == 0 or top != rows[y - 1, 0] else 0):
            right, number = min(left + 1, len(agreed) - 1), upper[top, left]
            same = number == upper[top, right] == upper[bottom, left] == upper[bottom, right]
            if same and corners == 8:
                same = number == lower[top, left] == lower[top, right] == lower[bottom, left]
                same = same and number == lower[bottom, right]
            agreed[left] = number if same else -1
        for x in range(out.shape[1]):
            if agreed[columns[x, 0]] >= 0:
                out[y, x] = agreed[columns[x, 0]]
                continue
            level = np.float32(0)
            for corner in range(corners):
                i, j, k = corner >> 2, corner >> 1 & 1, corner & 1
                numbers[corner] = labels[planes[i], rows[y, j], columns[x, k]]
                weights[corner] = plane_weights[i] * row_weights[y, j] * column_weights[x, k]
                # Filled holes and rejected specks go against the sign of their margin.
                height = abs(margin[planes[i], rows[y, j], columns[x, k]])
                level += weights[corner] * (height if numbers[corner] else -height)
            number, most = 0, np.float32(0)
            for corner in range(corners if level > 0 else 0):
                votes = np.float32(0)
                for other in range(corners):
                    votes += weights[other] * (numbers[other] == numbers[corner])
                if numbers[corner] and votes > most:
                    number, most = numbers[corner], votes
            out[y, x] = number
