"""The segmentation of Bernasek et al. (2020): smoothing, CLAHE, Otsu, distance maxima and watershed."""

import cv2
import numpy as np

from napari_flyqma.model.arrays import Floats, Integers

#: The nuclear diameter in pixels for which the recipe's lengths were chosen.
PAPER_DIAMETER = 20.0
# Fly-QMA 0.4's median, Gaussian and CLAHE, which has this many tiles a side.
_MEDIAN_RADIUS, _SMOOTHING, _CLIP_LIMIT, _TILES = 2, 2.0, 0.03, 20
# OpenCV's CLAHE is given 8 bits.
_LEVELS = 256
# Fly-QMA drops segments under 250 pixels, which is about this share of a nucleus at its magnification.
_SMALLEST_SHARE = 0.5


def segment_as_paper(plane: Floats, diameter: float, measured: float) -> Integers:
    """Label the nuclei of a (Y, X) plane; the recipe's lengths grow with `diameter`.

    Specks are dropped by their area beside that of a nucleus of the `measured` diameter.
    """
    from skimage import filters, segmentation
    from skimage.morphology import disk

    scale = diameter / PAPER_DIAMETER
    smooth = filters.median(plane, disk(min(round(_MEDIAN_RADIUS * scale), 2 * _MEDIAN_RADIUS)))
    smooth = cv2.GaussianBlur(smooth, (0, 0), _SMOOTHING * scale)
    levels = cv2.normalize(smooth, smooth, 0, _LEVELS - 1, cv2.NORM_MINMAX).astype(np.uint8)
    equalised = cv2.createCLAHE(_CLIP_LIMIT * _LEVELS, (_TILES, _TILES)).apply(levels)
    _, foreground = cv2.threshold(equalised, 0, 1, cv2.THRESH_OTSU)
    distance = cv2.distanceTransform(foreground, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    distance = cv2.GaussianBlur(distance, (0, 0), _SMOOTHING * scale)
    peaks = (distance == cv2.dilate(distance, np.ones((3, 3), np.uint8))) & (foreground > 0)
    _, seeds = cv2.connectedComponents(peaks.astype(np.uint8))
    basins = segmentation.watershed(-distance, seeds, mask=foreground)
    kept = np.bincount(basins.ravel()) >= _SMALLEST_SHARE * np.pi / 4 * measured**2
    kept[0] = False
    labels: Integers = (np.cumsum(kept) * kept).astype(np.int32)[basins]
    return labels
