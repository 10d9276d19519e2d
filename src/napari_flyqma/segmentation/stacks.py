"""Segmenting an image: size up its nuclei, choose between 3D and separate planes, and label them."""

from dataclasses import astuple, replace

import numpy as np

from napari_flyqma.model import limits
from napari_flyqma.model.arrays import Floats, Integers, LazyArray, load
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.parallel import thread_map
from napari_flyqma.model.progress import Progress, silent, within
from napari_flyqma.model.stack import NO_PIXEL_SIZE, PixelSize
from napari_flyqma.segmentation.depth import judge_depth
from napari_flyqma.segmentation.filters import blur
from napari_flyqma.segmentation.nuclei import Nuclei, chosen_planes, number_through
from napari_flyqma.segmentation.paper import PAPER_DIAMETER, segment_as_paper
from napari_flyqma.segmentation.scaling import as_levels, restore, segment_plane, working_zoom
from napari_flyqma.segmentation.settings import SegmentationSettings
from napari_flyqma.segmentation.size import Typical, find_typical
from napari_flyqma.segmentation.volumes import segment_volume

_SURVEYED_PLANES = 3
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

    Returns
    -------
    array of int32
        Of the image's shape: 0 for the background, and a number for each nucleus.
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
    """Find the nuclei in a (Z, Y, X) volume of a nuclear stain, which is read a plane at a time."""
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
    typical = _survey(volume, telling, settings.diameter, workers)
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
    if len(planes) <= _SURVEYED_PLANES:
        return list(planes)

    def contrast(z: int) -> float:
        return float(blur(as_levels(np.asarray(volume[z])[::2, ::2])[None], 1.0).std(dtype=float))

    contrasts = thread_map(contrast, planes, workers, progress, "Sizing nuclei")
    return [planes[index] for index in np.argsort(contrasts, kind="stable")[-_SURVEYED_PLANES:]]


def _survey(volume: LazyArray, planes: list[int], diameter: float | None, workers: int) -> Typical | None:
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
