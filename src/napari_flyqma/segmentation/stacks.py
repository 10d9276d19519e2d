"""Segmenting an image: size up its nuclei, choose between 3D and separate planes, and label them."""

from dataclasses import astuple, replace
from itertools import pairwise, product

import numpy as np

from napari_flyqma.model import limits
from napari_flyqma.model.arrays import Array, Floats, Integers, LazyArray, load
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.jit import jit
from napari_flyqma.model.parallel import thread_map, thread_results
from napari_flyqma.model.progress import Progress, silent, within
from napari_flyqma.model.stack import NO_PIXEL_SIZE, PixelSize
from napari_flyqma.segmentation.blocks import (
    as_levels,
    restore,
    segment_block,
    segment_plane,
    working_zoom,
    zoomed,
)
from napari_flyqma.segmentation.filters import background_noise, blur, each_plane, resize
from napari_flyqma.segmentation.nuclei import Nuclei, chosen_planes, number_through
from napari_flyqma.segmentation.paper import PAPER_DIAMETER, segment_as_paper
from napari_flyqma.segmentation.settings import SegmentationSettings
from napari_flyqma.segmentation.size import Typical, find_typical, judge_depth
from napari_flyqma.segmentation.watershed import centres

# The weights and thresholds were chosen on the images that docs/methods/segmentation.md lists.
_SIZED_PLANES = 3
# An array with so few columns, and so many planes and rows, is a picture with its channels last.
_MOST_COLOURS, _LEAST_SIDE = 4, 32
# A plane is held to this share of the stack's typical brightness, so that an empty one's haze is not nuclei.
_DIMMEST_PLANE = 0.5
# Pixels at the working scale, of which each takes about 60 bytes.
_LARGEST_UNTILED = 2**23
_DOUBTFUL_MISFIT = 0.065
_UNLIKE_NUCLEI = (
    "The outlines found are not shaped like nuclei. Look at them, and check that the nuclear channel's stain "
    "fills each nucleus; then set the nuclear diameter, or use a mask made elsewhere."
)
_IN_3D = "Neighbouring planes cut the same nuclei, so these were followed in 3D and each counts once."
_COUNTED_AGAIN = "Neighbouring planes cut the same nuclei, and the paper's method counts these in each plane."
_NO_NUCLEI = "No nuclei stand out from the noise. Check the nuclear channel, or set the nuclear diameter."

# A tile's own part, in voxels of the working scale.
_TILE = (80, 320, 320)
# A lone plane's tiles are wider, so that less is done twice in their overlaps.
_FLAT_TILE = (1, 900, 900)
# A tile may be this much longer, if that spares a row of them.
_STRETCH = 1.15
# Tiles overlap by the radius of a nucleus three and a half times as wide as is typical.
_OVERLAP = 24
# Each takes about 60 bytes while its tile is worked on, so many threads could exhaust the memory.
# No result depends on it.
_VOXELS_AT_ONCE = 36_000_000


def segment(
    image: LazyArray,
    settings: SegmentationSettings | None = None,
    *,
    pixel_size: PixelSize = NO_PIXEL_SIZE,
    workers: int = 1,
    progress: Progress = silent,
) -> Integers:
    """Label the nuclei in an image of a nuclear stain.

    Parameters
    ----------
    image : (Y, X) or (Z, Y, X) array
        Bright nuclei on a dark background, in any units.
    settings : SegmentationSettings, optional
    pixel_size : (z, y, x)
        In micrometres, None where unknown. Only the ratio of z to x is used.
    workers : int
        Threads. The result does not depend on them.
    progress : callable
        Is told the task and the share done, and cancels by raising.

    Returns
    -------
    array of int32
        Of the image's shape: 0 for the background, and a number for each nucleus.

    References
    ----------
    Bernasek et al. (2020), PLoS Comput. Biol. 16:e1007406, for the method `paper`.

    Examples
    --------
    >>> y, x = np.indices((64, 96))
    >>> image = 100 * ((np.hypot(y - 30, x - 30) < 8) | (np.hypot(y - 34, x - 66) < 8))
    >>> np.unique(segment(image)).tolist()
    [0, 1, 2]
    """
    image = image if hasattr(image, "dtype") else np.asarray(image)
    if image.ndim == 3 and image.shape[2] <= _MOST_COLOURS and min(image.shape[:2]) >= _LEAST_SIDE:
        raise InputError(
            f"An image of the shape {image.shape} has its channels last. Give the nuclear channel alone."
        )
    volume = image[None] if image.ndim == 2 else image
    nuclei = segment_stack(volume, settings, pixel_size=pixel_size, workers=workers, progress=progress)
    return nuclei.labels.reshape(image.shape)


def segment_stack(
    volume: LazyArray,
    settings: SegmentationSettings | None = None,
    *,
    pixel_size: PixelSize = NO_PIXEL_SIZE,
    workers: int = 1,
    progress: Progress = silent,
) -> Nuclei:
    """Find the nuclei of one frame as `segment` does, and tell how they were found.

    Parameters
    ----------
    volume : (Z, Y, X) array
        A nuclear stain, in any units. It may be lazy, and is read a plane at a time.
    settings, pixel_size, workers, progress
        As for `segment`.

    Returns
    -------
    Nuclei
        The (Z, Y, X) labels, whether they span planes, the nuclear diameter in pixels, and notes.

    Examples
    --------
    >>> y, x = np.indices((64, 96))
    >>> image = 100 * ((np.hypot(y - 30, x - 30) < 8) | (np.hypot(y - 34, x - 66) < 8))
    >>> round(segment_stack(image[None]).diameter)
    16
    """
    settings = settings or SegmentationSettings()
    if volume.ndim != 3 or 0 in volume.shape or volume.dtype.kind not in "biuf":
        raise InputError(
            f"An image to segment must be numbers along (Y, X) or (Z, Y, X), but this is {volume.dtype} "
            f"of the shape {volume.shape}."
        )
    limits.refuse_past(int(np.prod(volume.shape)), limits.FRAME_VOXELS, "voxels", "The image")
    planes = chosen_planes(settings, volume.shape[0])
    labels = np.zeros(volume.shape, np.int32)
    out = labels[planes.start : planes.stop]
    telling = _most_telling(volume, planes, workers, within(progress, 0, 0.1))
    typical = _measure_size(volume, telling, settings.diameter, workers)
    if typical is None:
        return Nuclei(labels, notes=(_NO_NUCLEI,))
    progress = within(progress, 0.1, 1)
    paper = settings.method == "paper"
    diameter = (settings.diameter or PAPER_DIAMETER) if paper else typical.diameter
    notes = [_UNLIKE_NUCLEI] if typical.misfit > _DOUBTFUL_MISFIT else []
    if len(planes) > 1 and settings.dimensions != "2d":
        depth = judge_depth(volume, planes, telling, typical.diameter, pixel_size, workers)
        if not paper and (depth.continuous or settings.dimensions == "3d"):
            pixels = load(volume, workers, planes)
            segment_volume(pixels, typical, depth.spacing, out, workers, progress)
            notes += [_IN_3D] if settings.dimensions == "auto" else []
            return Nuclei(labels, True, diameter, tuple(notes))
        if depth.continuous:
            notes.append(_COUNTED_AGAIN)

    def label_plane(z: int) -> None:
        plane = _read(volume, z)
        if not paper:
            dimmest = replace(typical, brightness=_DIMMEST_PLANE * typical.brightness)
            _label_plane(plane, dimmest, labels[z], max(1, workers // len(planes)))
        elif find_typical(plane, typical.diameter):
            labels[z] = segment_as_paper(plane, diameter, typical.diameter)

    thread_map(label_plane, planes, workers, progress, "Finding nuclei")
    number_through(out, workers)
    return Nuclei(labels, False, diameter, tuple(notes))


def _label_plane(plane: Floats, typical: Typical, out: Integers, workers: int) -> None:
    if plane.size * working_zoom(typical.diameter) ** 2 > _LARGEST_UNTILED:
        segment_volume(plane[None], typical, 1.0, out[None], workers, silent)
    else:
        found = segment_plane(plane, typical.diameter, typical.brightness)
        restore(found.labels, found.margin, out[None])


def _read(volume: LazyArray, z: int) -> Floats:
    return as_levels(np.asarray(volume[z]))


def _most_telling(volume: LazyArray, planes: range, workers: int, progress: Progress) -> list[int]:
    """The planes of highest contrast, since a stack may have nuclei in only a few."""
    if len(planes) <= _SIZED_PLANES:
        return list(planes)

    def contrast(z: int) -> float:
        return float(blur(as_levels(np.asarray(volume[z])[::2, ::2])[None], 1.0).std(dtype=float))

    contrasts = thread_map(contrast, planes, workers, progress, "Sizing nuclei")
    return [planes[index] for index in np.argsort(contrasts, kind="stable")[-_SIZED_PLANES:]]


def _measure_size(
    volume: LazyArray, planes: list[int], diameter: float | None, workers: int
) -> Typical | None:
    found = [
        each
        for each in thread_map(lambda z: find_typical(_read(volume, z), diameter), planes, workers)
        if each
    ]
    if not found:
        return None
    fullest = max(each.light for each in found)
    full = [astuple(each) for each in found if each.light >= _DIMMEST_PLANE * fullest]
    return Typical(*np.median(full, axis=0).tolist())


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
