"""Segmenting a stack or a huge plane by tiles, so that memory is bounded and threads share the work."""

from itertools import pairwise, product

import numpy as np

from napari_flyqma.model.arrays import Array, Integers
from napari_flyqma.model.parallel import thread_results
from napari_flyqma.model.progress import Progress
from napari_flyqma.segmentation.basins import centres
from napari_flyqma.segmentation.blocks import segment_block
from napari_flyqma.segmentation.filters import each_plane, resize
from napari_flyqma.segmentation.noise import background_noise
from napari_flyqma.segmentation.scaling import as_levels, restore, working_zoom, zoomed
from napari_flyqma.segmentation.size import Typical

# A tile's own part, in voxels of the working scale.
_TILE = (80, 320, 320)
# A lone plane's tiles are wider, so that less is done twice in their overlaps.
_FLAT_TILE = (1, 900, 900)
# Tiles overlap by the radius of a nucleus three and a half times as wide as is typical.
_OVERLAP = 24
# Each takes about 60 bytes while its tile is worked on, so many threads could exhaust the memory.
_VOXELS_AT_ONCE = 36_000_000


def segment_volume(
    volume: Array, typical: Typical, spacing: float, out: Integers, workers: int, progress: Progress
) -> None:
    """Label the nuclei of a (Z, Y, X) volume, whose planes lie `spacing` working pixels apart, into `out`.

    Each nucleus is drawn whole by the tile that has its centre.
    """
    zoom = working_zoom(typical.diameter)
    zooms = np.array([min(spacing, 1), zoom, zoom])
    overlaps = np.ceil(_OVERLAP / np.array([spacing, zoom, zoom])).astype(int)

    def segment_tile(core: tuple[tuple[int, int], ...]) -> tuple[tuple[slice, ...], Integers]:
        start, stop = np.transpose(core)
        corner = np.maximum(start - overlaps, 0)
        box = tuple(map(slice, corner, stop + overlaps))
        pixels = volume[box]
        block = each_plane(pixels, lambda plane: zoomed(as_levels(plane), zoom))
        block = resize(block, (max(min(len(block), 2), round(len(block) * zooms[0])), *block.shape[1:]))
        noise = zoom * background_noise(as_levels(pixels[len(pixels) // 2])) * zooms[0] ** 0.5
        found = segment_block(block, noise, typical.brightness, max(spacing, 1))
        middles = (centres(found.sums) + 0.5) * pixels.shape / block.shape + corner
        tile = np.zeros(pixels.shape, np.int32)
        restore(found.labels, found.margin, tile)
        own = np.r_[False, ((middles >= start) & (middles < stop)).all(axis=1)]
        return box, (np.cumsum(own) * own).astype(np.min_scalar_type(own.sum()))[tile]

    side = _TILE if len(volume) > 1 else _FLAT_TILE
    cores = list(product(*map(_cuts, volume.shape, side / zooms)))
    largest = np.prod(np.minimum(side + 2 * overlaps * zooms, volume.shape * zooms))
    workers = int(np.clip(_VOXELS_AT_ONCE // largest, 1, workers))
    count = 0
    for box, tile in thread_results(segment_tile, cores, workers, progress, "Finding nuclei"):
        np.add(tile, np.int32(count), out=out[box], where=(tile > 0) & (out[box] == 0))
        count += int(tile.max())


def _cuts(size: int, longest: float) -> list[tuple[int, int]]:
    return list(pairwise(np.linspace(0, size, int(np.ceil(size / longest)) + 1).astype(int)))
