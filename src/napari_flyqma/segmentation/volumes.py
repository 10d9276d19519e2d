"""Segmenting a stack or a huge plane by tiles, so that memory is bounded and threads share the work."""

from itertools import pairwise, product

import numpy as np

from napari_flyqma.model.arrays import Array, Floats, Integers
from napari_flyqma.model.jit import jit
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
# A tile may be this much longer, if that spares a row of them.
_STRETCH = 1.15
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

    def segment_tile(core: tuple[tuple[int, int], ...]) -> tuple[Integers, Integers, Integers]:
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
        return corner, tile, np.cumsum(own) * own

    shape = np.array(volume.shape)
    counts = _count_tiles(shape * zooms / (_TILE if len(volume) > 1 else _FLAT_TILE))
    cores = list(product(*map(_cuts, volume.shape, counts)))
    largest = np.prod(np.minimum(shape / counts + 2 * overlaps, shape) * zooms)
    workers = int(np.clip(_VOXELS_AT_ONCE // largest, 1, workers))
    count = 0
    for corner, tile, numbers in thread_results(segment_tile, cores, workers, progress, "Finding nuclei"):
        count = _paste(tile, numbers, count, corner, out)


@jit
def _paste(tile: Integers, numbers: Integers, count: int, corner: Integers, out: Integers) -> int:
    """Draw a tile's nuclei that have `numbers` where `out` is free, after its `count`; return the count."""
    highest = 0
    for z in range(tile.shape[0]):
        for y in range(tile.shape[1]):
            row = out[corner[0] + z, corner[1] + y, corner[2] :]
            for x in range(tile.shape[2]):
                number = numbers[tile[z, y, x]]
                highest = max(highest, number)
                if number and not row[x]:
                    row[x] = count + number
    return count + highest


def _count_tiles(spans: Floats) -> Integers:
    """Choose the tiles along z, y and x for a volume that spans so many usual ones."""
    counts: Integers = np.ceil(spans).astype(int)
    # An odd tile would leave all cores but one idle at the end.
    if counts.prod() > 1 and counts.prod() % 2:
        axis = spans.argmax()
        counts[axis] += -1 if spans[axis] <= _STRETCH * (counts[axis] - 1) else 1
    return counts


def _cuts(size: int, count: int) -> list[tuple[int, int]]:
    return list(pairwise(np.linspace(0, size, count + 1).astype(int)))
