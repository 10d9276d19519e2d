"""Filters on a (Z, Y, X) block. Lengths are pixels, and `spacing` is the pixels between its planes."""

from collections.abc import Callable

import cv2
import numpy as np

from napari_flyqma.model.arrays import Array, Booleans, Floats

# The weights and thresholds were chosen on the images that docs/methods/segmentation.md lists.
_SECOND_DIFFERENCE = np.array([1, -2, 1], np.float32) / np.float32(6**0.5)
_PATCH = 8
_SAMPLED_ROWS = 256


def blur(block: Floats, sigma: float, spacing: float = 1.0) -> Floats:
    """Smooth with a Gaussian."""
    across, down = (
        cv2.getGaussianKernel(2 * round(2.5 * width) + 1, width, cv2.CV_32F)
        for width in (sigma, sigma / spacing)
    )
    border = cv2.BORDER_REFLECT
    block = each_plane(block, lambda plane: cv2.sepFilter2D(plane, -1, across, across, borderType=border))
    return _along_z(block, lambda rows, kernel: cv2.filter2D(rows, -1, kernel, borderType=border), down)


def dilate(block: Floats, radius: int, spacing: float) -> Floats:
    """Take the highest value within a box."""
    return _in_box(cv2.dilate, block, radius, spacing)


def erode(block: Floats, radius: int, spacing: float) -> Floats:
    """Take the lowest value within a box."""
    return _in_box(cv2.erode, block, radius, spacing)


def resize(block: Floats, shape: tuple[int, ...]) -> Floats:
    """Resample to another shape."""
    depth, height, width = shape
    if block.shape[1:] != (height, width):
        block = each_plane(block, lambda plane: resize_plane(plane, height, width))
    if len(block) != depth:
        block = resize_plane(block.reshape(len(block), -1), depth, height * width).reshape(shape)
    return block


def resize_plane(plane: Floats, height: int, width: int) -> Array:
    """Resample a (Y, X) plane, averaging where it shrinks."""
    # Interpolation alone is much quicker, and misses few pixels down to half the size.
    averaging = 2 * height <= plane.shape[0] or 2 * width <= plane.shape[1]
    return cv2.resize(plane, (width, height), interpolation=cv2.INTER_AREA if averaging else cv2.INTER_LINEAR)


def depth_inside(mask: Booleans, deepest: float, spacing: float) -> Floats:
    """Return each voxel's distance from the nearest one outside the mask, up to `deepest`.

    In 3D it is averaged with the distance within the plane, or a thin nucleus would be equally deep all over.
    """
    flat = each_plane(mask.view(np.uint8), lambda plane: cv2.distanceTransform(plane, cv2.DIST_L2, 5))
    np.minimum(flat, deepest, out=flat)
    if len(mask) == 1:
        return flat
    squared = np.square(flat)
    in_plane = squared.copy()
    for step in range(1, len(mask)):
        # The edge lies midway between two planes, and in a plane half a pixel short of the first one outside.
        across = np.float32(((step - 0.5) * spacing + 0.5) ** 2)
        if across >= squared.max():
            break
        np.minimum(squared[step:], in_plane[:-step] + across, out=squared[step:])
        np.minimum(squared[:-step], in_plane[step:] + across, out=squared[:-step])
    depth: Floats = (np.sqrt(squared, out=squared) + flat) / 2
    return depth


def valley_strength(block: Floats, spacing: float) -> Floats:
    """Return the highest curvature in any direction: positive along dark lines, negative on bright blobs."""
    strength = each_plane(block, highest_curvature)
    if len(block) > 2:
        down = (block[2:] + block[:-2] - 2 * block[1:-1]) / spacing**2
        np.maximum(strength[1:-1], down, out=strength[1:-1])
    return strength


def highest_curvature(plane: Floats) -> Floats:
    """Return the larger eigenvalue of a (Y, X) plane's Hessian."""
    derivatives: list[Array] = [
        cv2.Sobel(plane, -1, dx, dy, ksize=1, scale=scale, borderType=cv2.BORDER_REPLICATE)
        for dx, dy, scale in ((2, 0, 0.5), (0, 2, 0.5), (1, 1, 0.25))
    ]
    xx, yy, xy = derivatives
    curvature: Floats = xx + yy
    xx -= yy
    curvature += cv2.magnitude(xx, xy, yy)
    return curvature


def each_plane(block: Array, function: Callable[[Array], Array]) -> Array:
    """Apply a function to each (Y, X) plane."""
    return function(block[0])[None] if len(block) == 1 else np.stack([function(plane) for plane in block])


def _in_box(operation: Callable[[Array, Array], Array], block: Floats, radius: int, spacing: float) -> Floats:
    box = np.ones((2 * radius + 1,) * 2, np.uint8)
    column = np.ones((2 * round(radius / spacing) + 1, 1), np.uint8)
    return _along_z(each_plane(block, lambda plane: operation(plane, box)), operation, column)


def _along_z(block: Floats, operation: Callable[[Array, Array], Array], kernel: Array) -> Floats:
    if len(block) == 1 or len(kernel) == 1:
        return block
    return operation(block.reshape(len(block), -1), kernel).reshape(block.shape)


def grain(plane: Floats) -> Array:
    """Return what is left of a (Y, X) plane without its slopes and straight edges (Immerkær 1996).

    Noise keeps its standard deviation.
    """
    return cv2.sepFilter2D(plane, -1, _SECOND_DIFFERENCE, _SECOND_DIFFERENCE, borderType=cv2.BORDER_REFLECT)


def background_noise(plane: Floats) -> float:
    """Return the standard deviation of the noise in the darker half of a (Y, X) plane."""
    height, width = (size // _PATCH for size in plane.shape)
    if not height or not width:
        return float(grain(plane).std())
    bands = plane[: height * _PATCH, : width * _PATCH].reshape(height, _PATCH, -1)
    strips = np.ascontiguousarray(bands[:: max(1, len(plane) // _SAMPLED_ROWS)]).reshape(-1, width * _PATCH)
    level, detail = (image.reshape(-1, _PATCH, width, _PATCH)[:, 1:-1] for image in (strips, grain(strips)))
    level, variance = level.mean(axis=(1, 3)), np.square(detail, dtype=float).mean(axis=(1, 3))
    return float(np.sqrt(np.median(variance[level <= np.median(level)])))
