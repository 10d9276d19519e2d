"""Regions painted in a mask image."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import shapely

from napari_flyqma.io.drawings.drawing import Drawing
from napari_flyqma.io.masks import fit_mask, read_mask
from napari_flyqma.model import limits
from napari_flyqma.model.arrays import Booleans, Floats
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.stack import Stack


def read(path: Path, stack: Stack | None) -> Iterator[Drawing]:
    """Outline the pixels that are not 0. A mask of one plane holds for all."""
    mask = read_mask(path)
    single = mask.shape[:2] == (1, 1)
    if stack is not None and not (single and mask.shape[2:] == stack.data.shape[3:]):
        mask = fit_mask(mask, stack, path)
    if not mask.any():
        raise InputError(f"{path} is blank, so it marks no region.")
    return (
        Drawing("area", _outlines(mask[t, z] > 0, path), path.stem, None if single else (t, z), pinned=True)
        for t, z in np.ndindex(mask.shape[:2])
        if mask[t, z].any()
    )


def _outlines(inside: Booleans, path: Path) -> list[Floats]:
    from skimage.measure import find_contours

    padded = np.pad(inside, 1)
    edges = sum(int(np.count_nonzero(np.diff(padded, axis=axis))) for axis in (0, 1))
    # Speckle, such as a photograph given by mistake, is refused before it is traced.
    limits.refuse_past(edges, limits.VERTICES, "pixels of outline", path)
    contours = (shapely.LineString(contour - 1) for contour in find_contours(padded, 0.5))
    return [shapely.get_coordinates(contour.simplify(0)) for contour in contours]
