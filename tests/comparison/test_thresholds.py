import numpy as np
import pytest

from napari_flyqma.comparison import find_threshold


@pytest.mark.parametrize("share", [0, 0.005, 0.05, 0.4, 0.8])
def test_positive_cells_are_found_however_rare(share):
    rng = np.random.default_rng(0)
    positive = rng.random(2000) < share
    levels = np.where(positive, rng.lognormal(6.2, 0.35, 2000), rng.lognormal(4.6, 0.2, 2000))
    called = levels > find_threshold(levels, maybe_none=True)
    assert (called != positive).mean() < 0.01
    assert (called & positive).sum() >= 0.95 * positive.sum()


def test_two_classes_that_almost_touch_are_told_apart():
    positive = np.arange(2000) < 900
    levels = np.random.default_rng(0).normal(100, 10, 2000) + 50 * positive
    assert ((levels > find_threshold(levels, maybe_none=True)) != positive).mean() < 0.03
