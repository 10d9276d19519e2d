import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from napari_flyqma.clones import find_clones
from napari_flyqma.comparison import (
    ComparisonSettings,
    combine_discs,
    compare,
    compare_conditions,
    compare_disc,
)
from napari_flyqma.comparison.filters import FATES
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.notes import codes
from napari_flyqma.model.uncertainty import Uncertainty
from tests.comparison.mosaics import experiment, lattice, made_up_clones, mosaic, stripe

pytestmark = pytest.mark.filterwarnings("error")
NUMBERS = ["fold_change", "ci_low", "ci_high", "p"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def headline(cells, reporter="GFP", nuclear=None, **options):
    """The row for genotype 1 over genotype 0."""
    return compare(cells, [reporter], ComparisonSettings(**options), nuclear=nuclear).table.iloc[0]


def test_a_twofold_effect_on_a_stripe(rng):
    result = compare(experiment(rng, 6, fold=2, patchiness=0.05), ["GFP"])
    assert result.table.fold_change.tolist() == pytest.approx([2, 1, 0.5], rel=0.05)
    assert (result.table.p_adjusted < 0.001).tolist() == [True, False, True]
    assert set(result.table.test) == {"across discs"}
    assert result.notes == ()


def test_genotypes_of_different_ages_are_compared_at_the_same_age(rng):
    cells = lattice(40, rng)
    older = cells.x > 200 + 150 * np.sin(cells.y / 60)
    cells = cells.assign(genotype=older.astype(int), GFP=stripe(cells.x / 800) * rng.lognormal(0, 0.1, 1600))
    assert headline(cells).fold_change == pytest.approx(1, abs=0.05)
    assert cells.GFP[older].mean() > 1.5 * cells.GFP[~older].mean()
    turned = cells.assign(x=cells.y, y=cells.x)
    assert headline(turned, age="y").fold_change == pytest.approx(1, abs=0.05)
    assert headline(turned.assign(age=turned.y / 50)).fold_change == pytest.approx(1, abs=0.05)


def test_made_up_clones_on_the_real_layer(data, rng):
    layer = pd.read_csv(data / "labelled-layer" / "cells.csv").query("450 < x < 1100")
    null, planted = [], []
    for _ in range(40):
        cells = layer.assign(genotype=made_up_clones(layer[["y", "x"]].to_numpy(), rng, odds=(0.5, 0.5)))
        null.append(headline(cells))
        planted.append(headline(cells.assign(GFP=cells.GFP * (1 + cells.genotype / 2))))
    null, planted = pd.DataFrame(null), pd.DataFrame(planted)
    assert (null.p < 0.05).mean() <= 0.1 < 0.25 < (null.p_mann_whitney < 0.05).mean()
    assert (planted.p < 0.05).mean() > 0.6


def test_discs_that_disagree_give_no_discovery(rng):
    discs = [mosaic(rng, fold).assign(disc=n) for n, fold in enumerate([3, 0.5, 2.5, 0.7])]
    row = headline(pd.concat(discs))
    assert row.p > 0.3
    assert row.discs == 4


def test_planes_are_no_replicates_and_may_differ_in_brightness(rng):
    plane = mosaic(rng, 1.3)
    one = headline(plane)
    three = headline(pd.concat([plane.assign(z=z, GFP=plane.GFP / (1 + z)) for z in range(3)]))
    assert (three.discs, three.test) == (1, "within discs")
    assert three.fold_change == pytest.approx(one.fold_change, rel=0.03)
    assert np.log(three.ci_high / three.ci_low) > 0.9 * np.log(one.ci_high / one.ci_low)


def test_a_genotype_that_lies_deeper_is_not_dimmer_for_it(rng):
    cells = pd.DataFrame(rng.uniform(0, 100, (4000, 3)), columns=["z", "y", "x"])
    cells["genotype"] = (cells.z > 50 + 45 * np.sin(cells.y / 12)).astype(int)
    cells["GFP"] = np.exp(-cells.z / 100) * rng.lognormal(0, 0.1, len(cells))
    assert headline(cells).fold_change == pytest.approx(1, abs=0.04)


def test_units_and_row_order_change_nothing(rng):
    cells = mosaic(rng, 1.5)
    changed = cells.assign(x=cells.x * 1e-6 + 3, y=cells.y * 1e-6, GFP=cells.GFP * 1e9).sample(
        frac=1, random_state=0
    )
    assert headline(changed)[NUMBERS].tolist() == pytest.approx(headline(cells)[NUMBERS].tolist(), rel=1e-3)


def test_levels_below_zero_are_kept(rng):
    cells = experiment(rng, 8, fold=2, patchiness=0)
    cells["GFP_corrected"] = cells.GFP + rng.normal(0, 0.4, len(cells))
    cells["GFP"] += 1
    result = compare(cells, ["GFP"])
    assert (cells.GFP_corrected < 0).mean() > 0.1
    assert result.filters.no_value.sum() == 0
    assert result.table.fold_change[0] == pytest.approx(2, rel=0.1)
    raw = headline(cells.drop(columns="GFP_corrected")).fold_change
    assert result.table.fold_change_uncorrected[0] == pytest.approx(raw, rel=0.2)  # weighted to bright places


@pytest.mark.parametrize("discs", [1, 4])
def test_a_clone_with_no_reporter_is_found(rng, discs):
    cells = experiment(rng, discs, fold=0)
    result = compare(cells.assign(GFP=cells.GFP + rng.normal(-0.02, 0.05, len(cells))), ["GFP"])
    assert 0 == result.table.ci_low[0] <= result.table.fold_change[0] < result.table.ci_high[0] < 0.1
    assert result.table.p[0] < 0.01


def test_levels_that_are_all_negative_give_a_difference_and_a_reason(rng):
    cells = experiment(rng, 4)
    row = headline(cells.assign(GFP=rng.normal(-5, 1, len(cells)) + (cells.genotype == 1)))
    assert np.isnan(row.fold_change)
    assert "zero" in row.reason
    assert row.difference == pytest.approx(1, abs=0.2)
    assert row.p < 0.01


def test_border_cells_are_left_out_unless_there_are_no_others(rng):
    cells = find_clones(mosaic(rng, patchiness=0))
    cells.loc[cells.border & (cells.genotype == 1), "GFP"] *= 4
    assert headline(cells.drop(columns="border"), exclude_borders=True).fold_change == pytest.approx(
        1, abs=0.12
    )
    assert headline(cells, exclude_borders=False).fold_change > 1.5
    marked = rng.random(len(cells)) < 0.04
    singles = lattice(30, rng).assign(genotype=marked, GFP=rng.lognormal(0, 0.1, len(cells)) * (1 + marked))
    result = compare(singles, ["GFP"], ComparisonSettings(age="none"))
    assert result.table.fold_change[0] == pytest.approx(2, rel=0.05)
    assert result.table.cells_b[0] == marked.sum()


def test_every_cell_is_accounted_for(rng):
    cells = mosaic(rng).assign(in_region=lambda c: c.y > 100, excluded=False)
    cells.loc[500:504, "excluded"] = True
    cells.loc[600:606, "GFP"] = np.nan
    cells.loc[700:702, "genotype"] = -1
    result = compare(cells, ["GFP"])
    taken = result.filters[list(FATES)].sum()
    assert taken.sum() == len(cells)
    assert taken[["unlabelled", "excluded", "no_value"]].tolist() == [3, 5, 7]
    assert taken.outside_region == (~cells.in_region).sum()
    assert result.table.cells_a[0] == result.filters.set_index("genotype").compared[0]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda c: c.assign(genotype=0), "No cell has genotype 1"),
        (lambda c: c.assign(in_region=c.genotype != 1), "outside the region"),
        (lambda c: c.assign(GFP=np.nan), "no value"),
        (lambda c: c.assign(genotype=c.x > 300, age=(c.x > 300) * 1e4 + c.x), "at their age"),
        (lambda c: c.assign(disc=c.genotype), "No disc has both"),
        (lambda c: c[:0], "No cell has"),
    ],
)
def test_an_empty_group_gives_a_reason(rng, change, words):
    row = headline(change(mosaic(rng)))
    assert np.isnan(row.p)
    assert words in row.reason


def test_the_pooled_test_is_scipys(rng):
    cells = experiment(rng, 2, side=15)
    expected = stats.mannwhitneyu(*(cells.GFP[cells.genotype == g] for g in (0, 1))).pvalue
    assert headline(cells, age="none", exclude_borders=False).p_mann_whitney == pytest.approx(expected)


def test_conditions_are_never_pooled_even_if_their_discs_share_names(rng):
    cells = pd.concat([experiment(rng, 4, fold=f).assign(condition=c) for c, f in (("wt", 1), ("mut", 2))])
    rows = compare(cells, ["GFP"]).table.query("genotype_b == 1")
    assert rows.condition.tolist() == ["wt", "mut"]
    assert rows.discs.tolist() == [4, 4]
    assert rows.fold_change.tolist() == pytest.approx([1, 2], rel=0.12)


def test_discs_can_be_compared_apart_and_may_lack_a_genotype(rng):
    cells = experiment(rng, 4, side=20, clone_cells=25).query("disc != 'd0' or genotype != 2")
    parts = [pickle.loads(pickle.dumps(compare_disc(disc, ["GFP"]))) for _, disc in cells.groupby("disc")]
    table = combine_discs(parts, ["GFP"]).table
    pd.testing.assert_frame_equal(table, compare(cells, ["GFP"]).table)
    assert table.discs.tolist() == [4, 3, 3]
    assert combine_discs([], ["GFP"]).table.columns.equals(table.columns)


def test_a_gate_picks_one_cell_type(rng):
    cells = mosaic(rng, side=40, patchiness=0, noise=0.1)
    special = rng.random(len(cells)) < 0.3
    cells["Pros"] = rng.lognormal(0, 0.2, len(cells)) * (1 + 5 * special)
    cells.loc[special & (cells.genotype == 1), "GFP"] *= 2
    assert headline(cells, gate="pros", age="x").fold_change == pytest.approx(2, rel=0.07)
    below = headline(cells, gate="Pros", gate_threshold=2.5, gate_keeps="below")
    assert below.fold_change == pytest.approx(1, rel=0.07)


def test_dividing_by_the_stain(rng):
    cells = mosaic(rng, 2, patchiness=0, noise=0.1).assign(DAPI=lambda c: 1.0 + (c.genotype == 1))
    assert headline(cells, nuclear="DAPI", normalize=True).fold_change == pytest.approx(1, rel=0.05)
    with pytest.raises(InputError, match="nuclear"):
        headline(cells, normalize=True)


def test_death_at_the_borders_of_one_genotype(rng):
    cells = find_clones(experiment(rng, 6))
    dying = rng.random(len(cells)) < np.where(cells.border & (cells.genotype == 0), 0.3, 0.1)
    cells["Dcp1"] = rng.normal(100, 10, len(cells)) + 400 * dying
    result = compare(cells, ["Dcp1"], ComparisonSettings(yes_no="Dcp1"))
    assert result.shares.positive.sum() == dying.sum()
    own = result.zones.query("genotype_a == genotype_b")
    assert own.fold_change.tolist() == pytest.approx([3, 1, 1], rel=0.3)
    assert (own.p_adjusted < 0.05).tolist() == [True, False, False]
    given_as_flags = compare(cells.assign(Dcp1=dying), ["Dcp1"])
    pd.testing.assert_frame_equal(given_as_flags.zones, result.zones)


def test_a_disc_with_no_positive_cell_gets_none(rng):
    cells = mosaic(rng).assign(PH3=rng.normal(100, 10, 900))
    assert compare(cells, ["PH3"], ComparisonSettings(yes_no="PH3")).shares.positive.sum() < 15


def test_the_border_profile_shows_an_effect_on_neighbours(rng):
    cells = find_clones(mosaic(rng, side=50, clone_cells=200, noise=0.05, patchiness=0, odds=(0.4, 0.6)))
    cells.loc[cells.border & (cells.genotype == 1), "GFP"] *= 2
    profile = compare(cells, ["GFP"]).border_profile.query("clone_genotype == 0").set_index("row").relative
    assert profile[1] / profile[-1] == pytest.approx(2, rel=0.1)
    assert profile[3] / profile[-3] == pytest.approx(1, rel=0.15)


cell = st.tuples(
    st.integers(0, 5), st.integers(0, 5), st.integers(-1, 2), st.sampled_from([0, 1, -2, 7.5, np.nan, np.inf])
)


@given(st.lists(cell, max_size=60), st.booleans(), st.sampled_from(["auto", "none"]))
def test_any_small_table_gives_a_p_or_a_reason(rows, yes_no, age):
    cells = pd.DataFrame(rows, columns=["y", "x", "genotype", "GFP"], dtype=float)
    table = compare(cells, ["GFP"], ComparisonSettings(age=age, yes_no=("GFP",) * yes_no)).table
    assert (table.p.between(0, 1) | (table.reason != "")).all()
    assert (table.fold_change.notna() | (table.reason != "")).all()


@pytest.mark.parametrize("level", [0.0, 1.0, 3.0, -3.0])
def test_a_constant_reporter_shows_no_effect(rng, level):
    assert headline(experiment(rng, 3, side=15).assign(GFP=level)).p > 0.9


def test_a_blank_disc_is_left_out_and_named(rng):
    cells = experiment(rng, 4, fold=2, side=20, clone_cells=25)
    result = compare(cells.assign(GFP=cells.GFP * (cells.disc != "d0")), ["GFP"])
    assert result.table.discs[0] == 3
    assert result.shares.empty
    assert codes(result.notes) == {"no-signal"}


@pytest.mark.parametrize(("marked", "compared"), [(2, 0), (3, 3), (12, 12), (19, 7)])
def test_a_small_clone_needs_three_cells_and_keeps_its_border_if_it_has_little_else(rng, marked, compared):
    cells = lattice(11, rng, jitter=0.02).assign(GFP=rng.lognormal(0, 0.1, 121))
    cells["genotype"] = np.hypot(cells.y - cells.y[60], cells.x - cells.x[60] - 1).rank() <= marked
    assert headline(cells, exclude_borders=True).cells_b == compared


@pytest.mark.parametrize(("mean", "has_ratio"), [(0.14, False), (0.3, True)])
def test_levels_that_scatter_about_zero_have_no_ratio(rng, mean, has_ratio):
    cells = mosaic(rng).assign(GFP=rng.normal(size=900))
    row = headline(cells.assign(GFP=cells.GFP - cells.groupby("genotype").GFP.transform("mean") + mean))
    assert pd.notna(row.fold_change) == has_ratio


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.integers(4, 60), st.sampled_from([0, 0.2, 5]), st.booleans())
def test_any_small_experiment_gives_a_ratio_against_the_control_or_a_reason(seed, count, level, yes_no):
    rng = np.random.default_rng(seed)
    columns = {"y": 6, "x": 6, "z": 2, "genotype": 3, "area": 4, "DAPI": 3, "disc": 2, "condition": 2}
    cells = pd.DataFrame({name: rng.integers(0, most, 4 * count) for name, most in columns.items()})
    cells = cells.assign(GFP=rng.normal(level, 1, len(cells)), confidence=rng.random(len(cells)))
    cells["condition"] = np.array(["wt", "mutant"])[cells.condition]
    doubts = {"GFP": [Uncertainty("leak", cells.genotype.to_numpy(float), 0.1, 0, level, shared=True)]}
    options = ComparisonSettings(yes_no=("GFP",) * yes_no)
    result = compare(cells, ["GFP"], options, nuclear="DAPI", uncertainties=doubts)
    for table in (result.table, compare_conditions(result, None, None, {0: "wt", 1: "mutant"})):
        assert (table.p.between(0, 1) | (table.reason != "")).all()
