"""A characterisation test: it shows that a result has changed, and the others whether it is right."""

import numpy as np
from scipy import ndimage

from napari_flyqma.measurement import MeasurementSettings, measure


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
    pinned(numbers, rel=1e-7)
