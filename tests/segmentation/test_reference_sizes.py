"""Characterisation tests of sizing and splitting: results are pinned, so no constant moves unnoticed."""

import numpy as np
from scipy import ndimage

from napari_flyqma.segmentation import split_nucleus
from napari_flyqma.segmentation.size import _blob_diameter, find_typical, judge_depth


def blobs(shape, width, seed=0):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), width)
    return (field / field.std()).astype(np.float32)


def discs(size, radii, pitch):
    """Discs on a grid, with the radii in turn."""
    y, x = np.indices((size, size))
    radius = np.take(radii, y // pitch * 3 + x // pitch, mode="wrap")
    return (np.hypot(y % pitch - pitch / 2, x % pitch - pitch / 2) < radius).astype(np.float32)


def test_sizes_are_as_they_were(pinned):
    planes = {
        "mixed": discs(400, [4, 5, 7, 9, 12], 28) + 0.1 * blobs((400, 400), 0),
        "chromatin": discs(256, [48], 128) * (blobs((256, 256), 3) > -0.2),
        "tiny": discs(64, [2.3], 8),
        "photons": discs(64, [1.2], 8),
        **{f"grains {k}": discs(192, [20 * k], 48 * k) * (blobs((192, 192), 2) > -1 / k) for k in (1, 2, 4)},
        "specks": discs(64, [1.6], 8),
        "fills a fifth": discs(64, [16], 64),
        "fills a third": discs(64, [21], 64),
        **{f"clumps {width}": np.maximum(blobs((128, 128), width), 0) for width in (2, 4, 7)},
    }
    found = {name: find_typical(plane) for name, plane in planes.items()}
    pinned({name: typical.diameter if typical else 0 for name, typical in found.items()}, rel=1e-3)


def test_first_guesses_are_as_they_were(pinned):
    faint = {f"faint {k}": discs(96, [6], 24) * 1.2**-k + blobs((96, 96), 0) for k in range(10)}
    grainy = {f"grainy {k}": discs(96, [20], 96) + 1.4**-k * blobs((96, 96), 1) for k in range(8)}
    small = {f"small {size}": discs(size, [size / 4], size) for size in (20, 40)}
    pinned({name: _blob_diameter(plane) or 0 for name, plane in (faint | grainy | small).items()}, rel=1e-3)


def test_depths_are_as_they_were(pinned):
    values = {}
    for likeness in (0.3, 0.5, 0.9):
        upper = blobs((96, 96), 3)
        volume = np.array([upper, likeness * upper + np.sqrt(1 - likeness**2) * blobs((96, 96), 3, 1)]) + 10
        for step in (None, 0.1):
            depth = judge_depth(volume, range(2), [0], 14, (step, 1, 1))
            values |= {f"{likeness} {step}": depth.spacing, f"{likeness} continuous": depth.continuous}
    pinned(values, rel=1e-3)


def test_splits_are_as_they_were(pinned):
    values = {}
    for seed in range(8):
        y, x = np.indices((48, 48)) - 24
        patches, _ = ndimage.label(np.hypot(y, x / 1.3) + 3 * blobs((48, 48), 4, seed) < 14)
        values[f"lump {seed}"] = (split_nucleus(patches == patches[24, 24]) == 1).sum()
    for column in (2, 3):  # crumbs of 1.5% and 2.3%
        values[f"cut {column}"] = split_nucleus(np.ones((4, 130), bool), [[0, column], [3, column]]).max()
    pinned(values, rel=1e-3)
