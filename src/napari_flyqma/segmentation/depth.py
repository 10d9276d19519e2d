"""Whether neighbouring planes cut the same nuclei, and how far apart they lie."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_flyqma.model.arrays import Floats, LazyArray
from napari_flyqma.model.parallel import thread_map
from napari_flyqma.model.stack import PixelSize
from napari_flyqma.segmentation.filters import blur
from napari_flyqma.segmentation.foreground import WORKING_DIAMETER
from napari_flyqma.segmentation.scaling import as_levels, working_zoom, zoomed
from napari_flyqma.segmentation.size import WINDOW, busiest_window

# Detail between these σ is that of nuclei: finer is noise, and coarser is the tissue's shape.
_BAND = (1.5, 4.0)
# Planes of unrelated nuclei correlate by about 0, and planes half a nucleus apart by over this.
_SAME_NUCLEI = 0.3
# Light spreads farther along the axis than sideways, so planes look nearer than they are.
_AXIAL_BLUR = 1.8
# A file's spacing is trusted within this factor of the measured one.
_TRUSTED = 2.0
_WIDEST = WORKING_DIAMETER / 2


@dataclass(frozen=True)
class Depth:
    """Whether planes cut the same nuclei, and their spacing in pixels of the working scale."""

    continuous: bool
    spacing: float


def judge_depth(
    volume: LazyArray,
    planes: range,
    telling: Sequence[int],
    diameter: float,
    pixel_size: PixelSize,
    workers: int = 1,
) -> Depth:
    """Compare the `telling` planes of a (Z, Y, X) volume, which have nuclei, with others among `planes`.

    The spacing follows from the sideways shift that changes the picture as much as going to the next plane,
    so a file needs no calibration.
    """
    zoom = working_zoom(diameter)
    window = busiest_window(as_levels(np.asarray(volume[telling[-1]])), round(WINDOW / zoom))

    def detail(z: int) -> Floats:
        plane = zoomed(as_levels(np.asarray(volume[z])[window]), zoom)[None]
        band: Floats = (blur(plane, _BAND[0]) - blur(plane, _BAND[1]))[0].astype(float)
        return band

    uppers = sorted({upper for z in telling for upper in (z - 1, z) if upper in planes[:-1]})
    needed = sorted({*telling, *uppers, *(z + 1 for z in uppers)})
    details = dict(zip(needed, thread_map(detail, needed, workers), strict=True))
    likeness = [_correlation(details[z], details[z + 1]) for z in uppers]
    shift = _matching_shift([details[z] for z in telling], float(np.median(likeness)))
    # No microscope steps finer than its pixels.
    spacing = max(_AXIAL_BLUR * shift, zoom)
    step, _, width = pixel_size
    if step and width:
        spacing = float(np.clip(zoom * step / width, spacing / _TRUSTED, spacing * _TRUSTED))
    return Depth(max(likeness) > _SAME_NUCLEI, min(spacing, _WIDEST))


def _matching_shift(planes: Sequence[Floats], correlation: float) -> float:
    """The shift, in pixels, after which planes correlate so much with themselves."""
    shifts = np.arange(_WIDEST + 1, dtype=int)
    sides = [side for plane in planes for side in (plane, plane.T)]
    sideways = [
        np.mean([_correlation(side[shift:], side[:-shift]) for side in sides]) for shift in shifts[1:]
    ]
    # The change grows in proportion to a small shift.
    changes = np.sqrt(np.maximum(1 - np.array([1, *sideways, correlation]), 0))
    return float(np.interp(changes[-1], np.maximum.accumulate(changes[:-1]), shifts))


def _correlation(first: Floats, second: Floats) -> float:
    scale = np.sqrt(np.square(first).sum() * np.square(second).sum())
    return float((first * second).sum() / scale) if scale else 0.0
