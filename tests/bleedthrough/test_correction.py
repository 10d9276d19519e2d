import numpy as np
import pandas as pd
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_flyqma.annotation import annotate
from napari_flyqma.bleedthrough import BleedthroughSettings, Levels, correct, describe_channels
from napari_flyqma.bleedthrough.background import Estimate
from napari_flyqma.bleedthrough.leaks import pool
from napari_flyqma.measurement import measure
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.notes import codes
from napari_flyqma.segmentation import segment
from napari_flyqma.simulation.rendering import render_disc
from napari_flyqma.simulation.settings import DiscSettings
from tests.bleedthrough.flat_disc import ROLES, corrected, flat_disc, fold_changes

RECESSIVE, ADDITIVE, BINARY = (
    {"levels": (1, 2, 2)},
    {"levels": (1, 1.5, 2)},
    {"levels": (1, 2), "copies": (0, 2)},
)
CELLS = pd.DataFrame({"y": 0, "x": [0, 9], "GFP": [100.0, 500.0], "RFP": [1000.0, 0.0]})


def in_table(cells=CELLS, **options):
    images = {"table": Levels.of(cells, np.array([2, 0]), None)}
    return correct(images, ROLES, BleedthroughSettings(**options)).columns("table")["GFP_corrected"].tolist()


@pytest.mark.parametrize("effect", [RECESSIVE, ADDITIVE, BINARY, {"levels": (2, 1, 1)}])
@pytest.mark.parametrize("leak", [0, 0.3])
def test_the_leak_is_recovered_beside_any_effect(leak, effect):
    row = corrected(flat_disc(leak=leak, **effect)).table.iloc[0]
    assert (row["applied"], row["origin"]) == (True, "image")
    assert row["coefficient"] == pytest.approx(leak, abs=0.015)
    assert row["ci_low"] <= leak <= row["ci_high"] < row["ci_low"] + 0.1
    assert row["intercept"] == pytest.approx(100 - 100 * leak, abs=15)


@pytest.mark.parametrize(
    "trouble",
    [
        {"offset": 3000},
        {"glow": 800},
        {"reporter_share": 0.2, "marker_share": 0.8},
        {"reporter_share": 0.7, "marker_share": 0.2, "glow": 200},
        {"reporter_share": 0.5, "leak": 0},
        {"marker_share": 0, "leak": 0},
        {"marker_share": 1},
        {"mixed": True, "reporter_share": 0.2, "marker_share": 0.8},
        {"limits": (0, 1350)},
    ],
    ids=str,
)
def test_a_twofold_effect_comes_out_twofold(trouble):
    assert fold_changes(flat_disc(1, **RECESSIVE, **trouble)) == pytest.approx([2, 2, 2], rel=0.12)


@pytest.mark.parametrize(
    ("drawn", "truth", "remedy"),
    [
        ({"marker_share": 0}, 1, {"method": "typed", "coefficient": 0.3}),
        ({"marker_share": 0, "leak": 0, **ADDITIVE}, 2, {"method": "none"}),
        ({"reporter_share": 0.5, "leak": 0, **BINARY}, 2, {"method": "none"}),
        ({"reporter_share": 0.5, "leak": 0, "mixed": True, **ADDITIVE}, 2, {"method": "none"}),
        ({"reporter_share": 1, "glow": 1, "offset": 400, **RECESSIVE}, 2, {"background": 400}),
        ({"stain": (2, 1, 1), "stain_leak": 0.15}, 1, {"control": True}),
        ({"marker_share": 0, **BINARY}, 2, {"control": True}),
        ({"reporter_share": 1, "offset": 400, **RECESSIVE}, 2, {"control": True}),
    ],
    ids=str,
)
def test_what_images_cannot_settle_is_bounded_until_the_user_does(drawn, truth, remedy):
    disc = flat_disc(2, **drawn)
    _, least, most = fold_changes(disc)
    assert least / 1.05 < truth < most * 1.05
    assert most / least > 1.25
    if "control" in remedy:
        remedy = {"control": flat_disc(3, **drawn | {"levels": (0, 0, 0)})}
    assert fold_changes(disc, **remedy) == pytest.approx([truth] * 3, rel=0.1)


@pytest.mark.parametrize(("share", "applied"), [(0.25, True), (0.5, False)])
def test_a_marker_with_little_more_cytoplasm_than_the_reporter_is_left_open(share, applied):
    disc = render_disc(DiscSettings(effect=2, bleedthrough=0, cytoplasmic_reporter=share))
    channels = dict(zip(disc.stack.channels, disc.stack.data[0], strict=True))
    assert corrected((disc.labels, channels, disc.cells["genotype"])).table["applied"].item() == applied


def test_a_reporter_that_leaves_the_nucleus_is_no_leak():
    row = corrected(flat_disc(leak=0, levels=(1, 1, 1), reporter_share=(0, 0.3, 0.3))).table.iloc[0]
    assert row["coefficient"] == 0
    assert row["ci_high"] < 0.1


def test_nuclei_without_reporter_bound_an_open_leak():
    row = corrected(flat_disc(marker_share=0, leak=0.05, expressing=0.5, offset=0, **BINARY)).table.iloc[0]
    assert not row["applied"]
    assert 0.05 <= row["ci_high"] < 0.07


def test_light_that_is_only_between_nuclei_is_not_taken_from_them():
    labels, channels, genotype = flat_disc(expressing=0.5, **RECESSIVE)
    channels["GFP"] = channels["GFP"] + 150 * (labels == 0)
    levels = corrected((labels, channels, genotype)).reporters["0"]["GFP"].levels
    assert np.quantile(levels, 0.25) == pytest.approx(0, abs=25)


@pytest.mark.parametrize("limits", [(330, 65535), (0, 700)])
def test_light_that_is_lost_to_clipping_widens_the_bounds(limits):
    _, least, most = fold_changes(flat_disc(leak=0, limits=limits, **RECESSIVE), method="none")
    assert most / least > 1.2


@pytest.mark.parametrize(("drawn", "typed"), [({}, 0.6), ({}, 0), ({"marker_share": 0}, 30)])
def test_a_typed_leak_that_the_image_contradicts_is_not_trusted(drawn, typed):
    disc = flat_disc(**drawn)
    assert codes(corrected(disc, method="typed", coefficient=typed).notes) == {"leak-at-odds"}
    one = corrected(disc, method="typed", coefficient=typed).reporters["0"]["GFP"].uncertainties[0]
    assert typed + one.least - 0.02 < 0.3 < typed + one.most + 0.02


def test_a_reporter_in_a_ring_has_the_nucleus_for_its_background():
    disc = flat_disc(in_nuclei=0, reporter_share=1, glow=400, **RECESSIVE)
    assert fold_changes(disc, ring="GFP") == pytest.approx([2, 2, 2], rel=0.12)


def test_images_share_a_leak_unless_their_settings_differ():
    no_clones = flat_disc(2, copies=(1,))
    table = corrected(flat_disc(0), flat_disc(1, leak=0.6), no_clones).table
    assert table["origin"].tolist() == ["image", "image", "borrowed"]
    np.testing.assert_allclose(table["coefficient"][:2], [0.3, 0.6], atol=0.02)
    alike = corrected(*(flat_disc(seed, glow=800, across=14) for seed in range(4))).table
    alone = corrected(flat_disc(0, glow=800, across=14)).table
    assert (alike["ci_high"] - alike["ci_low"])[0] < 0.8 * (alone["ci_high"] - alone["ci_low"])[0]


def test_pooling_is_statsmodels_random_effects():
    from statsmodels.stats.meta_analysis import combine_effects

    values, errors = np.array([0.1, 0.3, 0.22, 0.5]), np.array([0.05, 0.02, 0.1, 0.04])
    reference = combine_effects(values, errors**2, method_re="dl")
    mean, error = pool(dict(zip("abcd", map(Estimate, values, errors), strict=True)), {"new": None})["new"]
    assert mean == pytest.approx(reference.mean_effect_re, abs=error / 16)
    assert error == pytest.approx(np.sqrt(reference.var_eff_w_re + reference.tau2), rel=0.07)


def test_several_markers_and_reporters():
    labels, channels, genotype = flat_disc()
    _, second, other = flat_disc(1)
    channels |= {"CFP": second["RFP"], "YFP": channels["GFP"]}
    channels["GFP"] = channels["GFP"] + 0.1 * channels["CFP"]
    roles = ROLES.replace(marker=("RFP", "CFP"), reporter=("GFP", "YFP"))
    table = corrected((labels, channels, 3 * genotype + other), roles=roles).table
    np.testing.assert_allclose(table["coefficient"], [0.3, 0.1, 0.3, 0], atol=0.02)


@pytest.mark.parametrize(("second", "apart"), [((2, 1.27, 0), False), ((2, 1.65, 0), True)])
def test_markers_whose_sum_hardly_steps_are_not_fitted_apart(second, apart):
    labels, channels, genotype = flat_disc(leak=0.1)
    channels["CFP"] = flat_disc(copies=second)[1]["RFP"]
    channels["GFP"] = channels["GFP"] + 0.3 * channels["CFP"]
    table = corrected((labels, channels, genotype), roles=ROLES.replace(marker=("RFP", "CFP"))).table
    assert (table["coefficient"].tolist() == pytest.approx([0.1, 0.3], abs=0.04)) == apart


def test_twin_spots_show_the_difference_of_their_leaks_and_bound_the_sum():
    disc = render_disc(DiscSettings(scheme="twin-spot", bleedthrough=(0.1, 0.3), size=384))
    channels = dict(zip(disc.stack.channels, disc.stack.data[0], strict=True))
    correction = corrected((disc.labels, channels, disc.cells["genotype"]), roles=disc.roles)
    first, second = correction.table["coefficient"]
    assert second - first == pytest.approx(0.2, abs=0.02)
    assert (
        first
        + max(one.most for one in correction.reporters["0"]["GFP"].uncertainties if "marker" in one.code)
        > 0.1
    )


@pytest.mark.parametrize("added", [0, 0.2])
@pytest.mark.parametrize(("offset", "ceiling"), [(0, 9999), (700, 2900)])
def test_the_real_disc(data, added, offset, ceiling):
    dapi, gfp, rfp = tifffile.imread(data / "eye-disc" / "disc.tif").swapaxes(0, 1)
    labels = np.stack([segment(plane) for plane in dapi])
    labels += (labels > 0) * 1000 * np.arange(3, dtype=labels.dtype)[:, None, None]
    channels = {"DAPI": dapi, "GFP": np.minimum(gfp + added * rfp + offset, ceiling), "RFP": rfp}
    cells, genotype = measure(labels, channels, stain="DAPI"), np.full(labels.max(), 2)
    genotype[cells["label"] - 1] = annotate(cells, ["RFP"]).genotype
    row = corrected((labels, channels, genotype)).table.iloc[0]
    assert row["applied"]
    # 0.26 is the slope of the lower edge of this disc's nuclei.
    assert row["coefficient"] == pytest.approx(0.26 + added, abs=0.06)


@settings(max_examples=5)
@given(st.floats(1e-6, 1e4), st.floats(1e-6, 1e4))
def test_units_do_not_matter(reporter_unit, marker_unit):
    labels, channels, genotype = disc = flat_disc(across=14, **RECESSIVE)
    scaled = channels | {"GFP": channels["GFP"] * reporter_unit, "RFP": channels["RFP"] * marker_unit}
    assert fold_changes((labels, scaled, genotype)) == pytest.approx(fold_changes(disc), rel=0.01)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", ["auto", "paper"])
@pytest.mark.parametrize("channel", ["DAPI", "GFP", "RFP"])
@pytest.mark.parametrize("value", [0, 7, np.nan, np.inf])
def test_a_blank_channel_fits_no_leak_of_it(value, channel, method):
    labels, channels, genotype = flat_disc(across=10)
    channels[channel] = np.full(labels.shape, value, np.float32)
    correction = corrected((labels, channels, genotype), method=method)
    one = correction.reporters["0"]["GFP"]
    assert np.isfinite(one.levels).all() == (channel != "GFP" or np.isfinite(value))
    assert all(np.isfinite([*each.term, each.error, each.most]).all() for each in one.uncertainties)
    assert correction.table["coefficient"].item() == pytest.approx(0, abs=0.05 + 0.3 * (channel == "DAPI"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", ["auto", "paper"])
@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (300, 2), (20, 20), (40, 60)])
def test_a_tiny_image_keeps_its_cells(shape, method):
    labels, channels, genotype = flat_disc()
    crop = np.s_[:, 9 : 9 + shape[0], 9 : 9 + shape[1]]
    correction = corrected(
        (labels[crop], {name: one[crop] for name, one in channels.items()}, genotype), method=method
    )
    assert np.isfinite(correction.reporters["0"]["GFP"].levels).sum() == np.count_nonzero(
        np.unique(labels[crop])
    )


@pytest.mark.parametrize("role", ["marker", "reporter", "nuclear"])
def test_any_role_may_be_missing(role):
    correction = corrected(flat_disc(leak=0, offset=900, across=12), roles=ROLES.replace(**{role: None}))
    assert correction.table.empty == (role != "nuclear")
    medians = [np.median(values) for values in correction.columns("0").values()][:2]
    assert medians == pytest.approx([500, 900] * (role != "reporter"), rel=0.1)


def test_a_table_takes_only_a_given_leak_and_may_go_below_zero():
    assert in_table(method="typed", coefficient=0.25) == [-150, 500]
    assert in_table() == in_table(method="none") == [100, 500]
    assert in_table(CELLS.assign(GFP_corrected=[1, 2])) == [1, 2]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"RFP_nuclear": 200}, 0),
        ({"GFP_nuclear": 1, "RFP_ring": 40}, 80),
        ({"GFP_nuclear": 1, "RFP_nuclear": 9}, -400),
    ],
)
def test_the_source_is_taken_from_where_the_reporter_was_measured(columns, expected):
    assert in_table(CELLS.assign(**columns), method="typed", coefficient=0.5)[0] == expected


def test_typed_coefficients_must_match_the_sources():
    with pytest.raises(InputError, match="one for each of its sources"):
        in_table(method="typed", coefficient=(0.1, 0.2))
    with pytest.raises(InputError, match="needs a coefficient"):
        BleedthroughSettings.parse({"method": "typed"})


def test_channels_are_described():
    labels, channels, _ = disc = flat_disc(offset=200, limits=(0, 1700))
    correction = corrected(disc)
    cells = measure(labels, channels, stain="DAPI").assign(**correction.columns("0"))
    table = describe_channels(cells, correction.table, ROLES).set_index("role")
    clipped = [np.mean(channels[name][labels > 0] == 1700) for name in table["channel"]]
    np.testing.assert_allclose(table["clipped"], clipped, atol=0.01)
    assert table.loc["reporter", "leak"] == pytest.approx(0.3, abs=0.02)
    assert table.loc["nuclear", "background"] == pytest.approx(200, abs=20)
