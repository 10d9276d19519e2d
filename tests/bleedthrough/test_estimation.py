import numpy as np
import pandas as pd
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from napari_flyqma.bleedthrough import (
    BleedthroughSettings,
    Survey,
    background_mask,
    correct,
    decide,
    read_planes,
    survey,
)
from napari_flyqma.model.errors import InputError
from napari_flyqma.segmentation import segment
from napari_flyqma.simulation.rendering import render_disc
from napari_flyqma.simulation.settings import DiscSettings
from tests.bleedthrough.flat_disc import ROLES, flat_disc

METHODS = [BleedthroughSettings(), BleedthroughSettings(method="paper")]


def fit(labels, channels, roles=ROLES, method=None):
    return decide({"disc": survey(read_planes([(labels, channels)], roles, method))}, roles, method).table


def rendered(**changes):
    disc = render_disc(DiscSettings(**changes))
    return disc, dict(zip(disc.stack.channels, disc.stack.data[0], strict=True))


def by_genotype(labels, channels, genotype):
    """Each genotype's mean reporter, measured and corrected."""
    numbers = np.arange(1, len(genotype) + 1)
    cells = pd.DataFrame({name: ndimage.mean(volume, labels, numbers) for name, volume in channels.items()})
    return correct(cells, fit(labels, channels), ROLES).groupby(np.asarray(genotype)).mean()


def share_of_difference_left(means):
    difference = means.loc[2] - means.loc[0]
    return difference["GFP_corrected"] / difference["GFP"]


@pytest.mark.parametrize("effect", [1, 2])
@pytest.mark.parametrize("truth", [0, 0.1, 0.3])
def test_coefficients_are_recovered(truth, effect):
    disc, channels = rendered(bleedthrough=truth, effect=effect, seed=5)
    for table in (fit(disc.labels, channels), fit(*flat_disc(5, bleedthrough=truth, effect=effect)[:2])):
        assert table["applied"].item()
        assert table["coefficient"].item() == pytest.approx(truth, abs=0.015)
        assert table["ci_low"].item() - 0.002 <= truth <= table["ci_high"].item() + 0.002


def test_two_sources_are_told_apart():
    disc, channels = rendered(scheme="twin-spot", bleedthrough=(0.1, 0.3))
    table = fit(disc.labels, channels, disc.roles)
    assert table["source"].tolist() == ["RFP", "CFP"]
    np.testing.assert_allclose(table["coefficient"], [0.1, 0.3], atol=0.025)
    # The twins' markers add up to a constant, so their difference is what matters, and is the better known.
    assert table["coefficient"].diff()[1] == pytest.approx(0.2, abs=0.01)


def test_two_independent_sources_are_each_recovered():
    labels, channels, _ = flat_disc()
    channels["CFP"] = flat_disc(1)[1]["RFP"]
    channels["GFP"] = channels["GFP"] + 0.1 * channels["CFP"]
    table = fit(labels, channels, ROLES.replace(marker=("RFP", "CFP")))
    np.testing.assert_allclose(table["coefficient"], [0.3, 0.1], atol=0.015)


def test_a_source_without_range_does_not_spoil_the_others():
    table = fit(*flat_disc()[:2], method=BleedthroughSettings(sources=("DAPI", "RFP")))
    assert table["applied"].tolist() == [False, True]
    assert table["coefficient"][1] == pytest.approx(0.3, abs=0.015)
    assert "no range of DAPI" in table["note"][0]


def test_uneven_light_on_autofluorescence_is_not_taken_for_cytoplasm():
    labels, channels, _ = flat_disc(effect=2, offset=200)
    light = np.linspace(0.5, 1.5, labels.shape[2])
    table = fit(labels, {name: light * volume for name, volume in channels.items()})
    assert table["coefficient"].item() == pytest.approx(0.3, abs=0.02)


def test_missed_nuclei_do_not_let_a_cytoplasmic_effect_pass_for_bleedthrough():
    labels, channels, _ = flat_disc(1, effect=2, bleedthrough=0, reporter_share=0.5)
    assert not fit(labels * (labels % 4 > 0), channels)["applied"].item()


@pytest.mark.parametrize("planes", [slice(0, 3), slice(0, 1), slice(1, 2), slice(2, 3)])
def test_the_real_disc_is_corrected(data, planes):
    image = tifffile.imread(data / "eye-disc" / "disc.tif")[planes]
    labels = np.stack([segment(plane) for plane in image[:, 0]])
    table = fit(labels, dict(zip(["DAPI", "GFP", "RFP"], image.swapaxes(0, 1), strict=True)))
    assert table["applied"].item()
    assert 0.22 <= table["coefficient"].item() <= 0.32


@pytest.mark.parametrize("offset", [0, 3000])
@pytest.mark.parametrize("share", [0, 0.2])
@pytest.mark.parametrize("bleedthrough", [0, 0.3])
def test_a_twofold_effect_comes_out_twofold(bleedthrough, share, offset):
    disc = flat_disc(1, effect=2, bleedthrough=bleedthrough, reporter_share=share, offset=offset + 100)
    means = by_genotype(*disc)["GFP_corrected"]
    assert means[2] / means[0] == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize("follows_cells", [("GFP", "RFP"), ("RFP",), ()])
@pytest.mark.parametrize("share", [0.2, 0.5])
def test_a_cytoplasmic_effect_survives(share, follows_cells):
    disc = flat_disc(effect=2, bleedthrough=0, reporter_share=share, follows_cells=follows_cells)
    assert share_of_difference_left(by_genotype(*disc)) >= 0.8


@pytest.mark.parametrize("share", [0.2, 0.5])
def test_a_cytoplasmic_effect_survives_in_a_rendered_disc(share):
    disc, channels = rendered(effect=2, bleedthrough=0, cytoplasmic_reporter=share)
    assert share_of_difference_left(by_genotype(disc.labels, channels, disc.cells["genotype"])) >= 0.8


@pytest.mark.parametrize("marker_share", [0.3, 0.6, 1])
@pytest.mark.parametrize(("seed", "share", "offset"), [(0, 0.2, 100), (2, 0.5, 100), (0, 0.5, 0)])
def test_an_effect_survives_in_cytoplasm_that_follows_only_the_genotype(seed, share, offset, marker_share):
    shares = {"reporter_share": share, "marker_share": marker_share}
    disc = flat_disc(seed, effect=2, bleedthrough=0, follows_cells=(), offset=offset, across=18, **shares)
    assert share_of_difference_left(by_genotype(*disc)) >= 0.95


@pytest.mark.parametrize("share", [0.2, 0.5])
def test_cells_that_are_bright_in_every_channel_are_no_evidence_of_bleedthrough(share):
    cells = {"shared_brightness": 0.1, "ambiguity": 0.08, "follows_cells": ()}
    disc = flat_disc(effect=2, bleedthrough=0, reporter_share=share, across=18, **cells)
    assert share_of_difference_left(by_genotype(*disc)) >= 0.95


@pytest.mark.parametrize("offset", [100, 1000])
@pytest.mark.parametrize("effect", [1, 2])
@pytest.mark.parametrize("truth", [0.1, 0.3])
def test_bleedthrough_is_found_in_cytoplasm_that_follows_only_the_genotype(truth, effect, offset):
    disc = flat_disc(bleedthrough=truth, effect=effect, follows_cells=(), offset=offset, across=18)
    row = fit(*disc[:2]).iloc[0]
    assert row["applied"]
    assert row["coefficient"] == pytest.approx(truth, abs=0.015)


def test_an_effect_that_mimics_bleedthrough_asks_for_a_control():
    labels, channels, _ = flat_disc(effect=2, bleedthrough=0, reporter_share=0.5, marker_share=0.5)
    row = fit(labels, channels).iloc[0]
    assert not row["applied"]
    assert "cannot tell" in row["note"]
    assert "single-stain control" in row["note"]


def test_nuclei_without_reporter_bound_the_slope():
    labels, channels, _ = flat_disc(bleedthrough=0.2)
    silent = (labels > 0) & (labels % 2 == 0)
    channels["GFP"] = np.where(silent, 80 + 0.2 * channels["RFP"], channels["GFP"])
    # Autofluorescence that follows the marker in the cytoplasm alone steepens the background's slope.
    channels["GFP"] += 0.1 * (channels["RFP"] - 100.0) * (labels == 0)
    assert fit(labels, channels)["coefficient"].item() == pytest.approx(0.2, abs=0.03)


@pytest.mark.parametrize("method", METHODS)
def test_saturated_pixels_are_left_out_and_counted(method):
    labels, channels, _ = flat_disc()
    channels["GFP"][0, 100:200] = 4095
    row = fit(labels, channels, method=method).iloc[0]
    assert row["saturated_pixels"] == 100 * labels.shape[2]
    assert row["coefficient"] == pytest.approx(0.3, abs=0.015)
    mask = background_mask(labels[0], {name: volume[0] for name, volume in channels.items()}, ROLES, method)
    assert mask.sum() == row["pixels"]
    assert not mask[100:200].any()
    assert not labels[0][mask].any()


@pytest.mark.parametrize("method", METHODS)
def test_images_that_cannot_be_fitted_say_why(method):
    labels, channels, _ = flat_disc(marker_share=0)
    everywhere = ndimage.grey_dilation(labels, size=(1, 25, 25))
    no_clones, plain = rendered(size=256, recombination_rate=0)
    for frame, reason in [
        ((everywhere, channels), "too few nuclei with background"),
        ((np.zeros_like(labels), channels), "too few nuclei with background"),
        ((labels, channels), "no range of marker"),
        ((no_clones.labels, plain), "no range of marker"),
    ]:
        row = fit(*frame, method=method).iloc[0]
        assert not row["applied"]
        assert reason in row["note"]


@settings(max_examples=6)
@given(st.floats(1e-6, 1e4), st.floats(1e-6, 1e4))
def test_units_do_not_matter(reporter_unit, marker_unit):
    labels, channels, _ = flat_disc(across=14)
    scaled = channels | {"GFP": channels["GFP"] * reporter_unit, "RFP": channels["RFP"] * marker_unit}
    before, after = fit(labels, channels).iloc[0], fit(labels, scaled).iloc[0]
    assert after["coefficient"] * marker_unit / reporter_unit == pytest.approx(
        before["coefficient"], rel=1e-3
    )
    assert after["intercept"] / reporter_unit == pytest.approx(before["intercept"], rel=1e-2)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("channel", ["DAPI", "GFP", "RFP"])
@pytest.mark.parametrize("value", [0, 7, np.nan, np.inf])
def test_a_blank_channel_leaves_the_cells_finite(value, channel, method):
    labels, channels, _ = flat_disc(across=10)
    channels[channel] = np.full(labels.shape, value, np.float32)
    cells = correct(pd.DataFrame({"GFP": [1.0], "RFP": [1.0]}), fit(labels, channels, method=method), ROLES)
    assert np.isfinite(cells["GFP_corrected"]).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (300, 2), (20, 20), (40, 60)])
def test_a_tiny_image_is_not_fitted(shape, method):
    labels, channels, _ = flat_disc()
    crop = np.s_[:, 9 : 9 + shape[0], 9 : 9 + shape[1]]
    table = fit(labels[crop], {name: volume[crop] for name, volume in channels.items()}, method=method)
    assert not table["applied"].any()


def test_a_survey_is_small_and_the_same_on_any_number_of_threads():
    disc, channels = rendered(size=256, planes=12, diameter=12)
    one, two = (survey(read_planes([(disc.labels, channels)], ROLES, workers=workers)) for workers in (1, 2))
    assert one == two == Survey.model_validate_json(one.model_dump_json())
    assert len(one.model_dump_json()) < 300_000


def test_an_unknown_source_is_named():
    labels, channels, _ = flat_disc(across=4)
    with pytest.raises(InputError, match="no channel 'Cy5'"):
        survey(read_planes([(labels, channels)], ROLES, BleedthroughSettings(sources="Cy5")))
