"""A characterisation test: it shows that a result has changed, and the others whether it is right."""

import numpy as np
from scipy import ndimage

from napari_flyqma.measurement import MeasurementSettings, measure
from napari_flyqma.measurement.clipping import expected_excess


def test_levels(pinned):
    rng = np.random.default_rng(0)
    y, x = np.indices((150, 480))
    labels = (np.hypot(y % 24 - 12, x % 24 - 12) <= 7) * (x < 336) * (1 + y // 24 * 14 + x // 24)
    labels[np.hypot(y - 75, x - 410) < 45] = 999
    stain = ndimage.gaussian_filter(1000.0 * (labels > 0), 1.5)
    brightness = np.geomspace(0.5, 9, 140).reshape(7, 20)[y // 24, x // 24]
    channels = {"D": rng.normal(stain, 50), "R": rng.normal(brightness * (250 + stain), 80).clip(max=1100)}
    frame = labels[None], {name: one[None] for name, one in channels.items()}
    cells = measure(*frame, stain="D")
    numbers = {**cells.filter(like="_").mean(), "large": cells["D_surround"].iloc[-1]}
    for size in (None, 0.01, 0.1, 1):
        rings = measure(
            *frame, settings=MeasurementSettings(ring="D"), pixel_size=(None, size, size), plain=True
        )
        numbers[f"ring {size}"] = rings["D"].mean()
    # A ceiling that grazes some nuclei, and a cell whose line is free to rise.
    grazed = {name: one.clip(max=1095) for name, one in frame[1].items()}
    numbers["grazed"] = measure(frame[0], grazed)["D_restored"].mean()
    for step in (3, 30):
        guide = np.r_[rng.normal(size=50), np.full(50, step)]
        levels = np.r_[guide[:50] + rng.normal(0, 0.01 * step, 50), np.full(50, 2.9)]
        numbers[f"free {step}"] = expected_excess(levels, guide, -np.inf, 2.9).mean()
        numbers[f"far {step}"] = expected_excess(levels, guide + 50 * (levels == 2.9), -np.inf, 2.9).mean()
    pinned(numbers, rel=1e-7)
