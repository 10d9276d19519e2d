"""Characterisation tests: seeded runs whose results are pinned, so that no constant moves unnoticed."""

import numpy as np
import pytest

from napari_flyqma.segmentation import SegmentationSettings, segment_stack
from napari_flyqma.simulation.rendering import render_disc
from napari_flyqma.simulation.settings import DiscSettings

IMAGES = {
    "plane": ({"size": 320}, 200),
    "paper": ({"size": 320, "diameter": 20}, 200),
    "noisy": ({"size": 192, "diameter": 9, "uneven_light": 0.9}, 500),
    "stack": ({"size": 112, "planes": 14, "dimensions": "3d"}, 200),
}


@pytest.mark.parametrize("name", IMAGES)
def test_the_nuclei_are_as_they_were(name, pinned):
    changes, noise = IMAGES[name]
    stain = render_disc(DiscSettings(noise=0, **changes)).stack.volume("DAPI")
    stain = stain + np.random.default_rng(0).normal(0, noise, stain.shape)
    found = segment_stack(stain, SegmentationSettings(**{"method": "paper"} if name == "paper" else {}))
    sizes = np.bincount(found.labels.ravel())[1:]
    values = {"nuclei": len(sizes), "area": sizes.sum(), "spread": sizes.std(), "diameter": found.diameter}
    pinned(values | {"notes": len(found.notes)}, rel=1e-3)
