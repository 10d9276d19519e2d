import numpy as np
import pytest
from scipy.stats import median_abs_deviation

from napari_flyqma.model.arrays import DEVIATIONS_PER_MAD


def test_the_median_deviation_is_scaled_as_scipy_does():
    values = np.arange(9.0)
    scaled = DEVIATIONS_PER_MAD * median_abs_deviation(values)
    assert scaled == pytest.approx(median_abs_deviation(values, scale="normal"), rel=1e-5)
