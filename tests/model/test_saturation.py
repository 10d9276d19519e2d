import numpy as np
import pytest

from napari_flyqma.model.saturation import find_limits

LIGHT = np.random.default_rng(0).gamma(4, 300, (200, 200)).round()


@pytest.mark.parametrize(
    ("plane", "limits"),
    [
        (LIGHT.astype(">u2"), (-np.inf, np.inf)),
        (LIGHT.clip(0, 3000).astype("u2"), (-np.inf, 3000)),
        (LIGHT.clip(400, 4095) - 400, (0, 3695)),
        ((LIGHT.clip(0, 2048) / 4096).astype("f4"), (-np.inf, 0.5)),
        ((LIGHT / 8).clip(0, 255).astype("u1"), (-np.inf, 255)),
        (np.where(LIGHT > 4000, np.nan, LIGHT.clip(0, 3000)), (-np.inf, 3000)),
        (np.r_[np.arange(50), [50] * 3], (-np.inf, np.inf)),
        (np.r_[np.arange(50), [50] * 8], (-np.inf, 50)),
        (np.full((9, 9), 7), (-np.inf, np.inf)),
        (np.full((9, 9), np.nan), (-np.inf, np.inf)),
    ],
)
def test_limits_are_found_in_any_type(plane, limits):
    assert find_limits(plane) == limits
