"""Characterisation tests: seeded runs whose results are pinned, so that no constant moves unnoticed."""

import numpy as np
import pandas as pd

from napari_flyqma.clones import measure_clones
from napari_flyqma.model.schemes import make_scheme


def test_a_ragged_tissue_with_strays_is_measured_as_it_was(pinned):
    random = np.random.default_rng(0)
    y, x = np.hstack([random.normal(0, 30, (2, 300)), random.uniform(-400, 400, (2, 10))])
    cells = pd.DataFrame(
        {"y": y, "x": x, "genotype": np.digitize(np.sin(x / 15) + np.sin(y / 15), [-0.3, 0.3])}
    )
    clones = measure_clones(cells, [], make_scheme("dosage"))
    pinned(
        clones[["area", "perimeter", "circularity", "elongation", "at_edge", "twin"]].sum().to_dict(),
        rel=1e-7,
    )
