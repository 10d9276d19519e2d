import numpy as np
import pytest
import statsmodels.api as sm
from scipy import ndimage

from napari_flyqma.bleedthrough import BleedthroughSettings, read_planes, survey
from napari_flyqma.bleedthrough.paper import dilated_background, fit_pixels, resample
from napari_flyqma.bleedthrough.regression import fit_quantile
from tests.bleedthrough.flat_disc import ROLES, flat_disc


@pytest.mark.filterwarnings("ignore:The Identity link")
@pytest.mark.parametrize("slopes", [[0.3], [0.1, 0.25]])
def test_the_glm_is_statsmodels(slopes):
    rng = np.random.default_rng(0)
    sources = rng.uniform(0, 2000, (5000, len(slopes)))
    reporter = rng.gamma(4, (150 + sources @ slopes) / 4)
    tiles = np.arange(5000) // 10
    family = sm.families.Gamma(sm.families.links.Identity())
    reference = sm.GLM(reporter, sm.add_constant(sources), family).fit(
        cov_type="cluster", cov_kwds={"groups": tiles}
    )
    ours = fit_pixels(np.column_stack([reporter, sources]), tiles)
    np.testing.assert_allclose([ours.intercept, *ours.coefficients], reference.params, rtol=1e-4)
    np.testing.assert_allclose(ours.errors, reference.bse[1:], rtol=0.05)


def test_pixels_of_zero_stay_in_the_fit():
    rng = np.random.default_rng(0)
    source = rng.uniform(0, 2000, 50_000)
    reporter = 200 * rng.poisson((100 + 0.3 * source) / 200)
    assert (reporter == 0).mean() > 0.1
    fit = fit_pixels(np.column_stack([reporter, source]), np.arange(len(source)))
    assert fit.coefficients[0] == pytest.approx(0.3, abs=0.01)
    assert fit.intercept == pytest.approx(100, abs=6)


def test_quantile_regression_is_statsmodels():
    rng = np.random.default_rng(0)
    design = sm.add_constant(rng.uniform(0, 10, 1000))
    response = design @ [5, 2] + rng.exponential(1 + design[:, 1])
    reference = sm.QuantReg(response, design).fit(0.1).params
    np.testing.assert_allclose(fit_quantile(response, design, 0.1), reference, rtol=0.01)


def test_resampling_flattens_a_skewed_source():
    source = np.random.default_rng(0).exponential(300, (50_000, 1))
    counts = np.histogram(source[resample(source)], 10)[0]
    assert counts.max() < 1.2 * counts.min()


def test_the_dilation_follows_the_room_between_nuclei():
    labels = flat_disc()[0][0]
    sparse = np.where(labels % 7 == 0, labels, 0)
    margins = [
        ndimage.distance_transform_edt(each == 0)[dilated_background(each, None)] for each in (labels, sparse)
    ]
    assert len(margins[0]) > 0.05 * labels.size
    assert 2 < margins[0].min() < margins[1].min()


def test_the_papers_method_takes_a_cytoplasmic_effect_for_bleedthrough():
    labels, channels, _ = flat_disc(effect=2, bleedthrough=0, reporter_share=0.5)
    fit = survey(read_planes([(labels, channels)], ROLES, BleedthroughSettings(method="paper"))).fits["GFP"]
    # The reporter rises by 500 where the marker rises by 1600.
    assert fit.coefficients[0] == pytest.approx(500 / 1600, abs=0.05)
