"""What is not known about a correction widens the interval, bounds the row, or is settled by a control."""

import numpy as np
import pandas as pd
import pytest

from napari_flyqma.comparison import (
    ComparisonSettings,
    combine_discs,
    compare,
    compare_conditions,
    compare_disc,
)
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.notes import codes
from napari_flyqma.model.uncertainty import Uncertainty
from tests.comparison.mosaics import discs_of, troubled

pytestmark = pytest.mark.filterwarnings("error")
REMEDY = "Image a single-stain control."
MISLEADING = ["fold_change", "ci_low", "ci_high", "p", "p_adjusted", "p_mann_whitney", "difference"]


def leaky(fold, leak, discs=4, seed=0):
    """Marked cells have a marker of 1, of which `leak` is left in the reporter."""
    quiet = troubled(noise=lambda genotype, _, rng: rng.lognormal(0, 0.1, len(genotype)), count=5, side=18)
    cells = discs_of(quiet, np.random.default_rng(seed), discs, fold)
    return cells.assign(GFP=cells.GFP + leak * cells.genotype)


def compared(cells, where=1, **doubt):
    term = cells.genotype.to_numpy(float) * where
    return compare(cells, ["GFP"], uncertainties={"GFP": [Uncertainty("leak", term, remedy=REMEDY, **doubt)]})


def test_an_open_leak_gives_bounds_and_no_number():
    result = compared(leaky(1, 0.5), most=0.7)
    row = result.table.iloc[0]
    assert row[MISLEADING].isna().all()
    assert [row.fold_change_least, row.fold_change_most] == pytest.approx([0.8, 1.5], abs=0.07)
    assert row.reason == REMEDY
    assert result.discs.fold_change.isna().all()


@pytest.mark.parametrize(("most", "given"), [(0.1, True), (0.17, False)])
def test_a_small_open_leak_widens_the_interval_and_makes_no_discovery(most, given):
    row = compared(leaky(1, 0.08), most=most).table.iloc[0]
    assert pd.notna(row.fold_change) == given
    if given:
        assert row.ci_low < 1 < 1.08 < row.ci_high
        assert row.p > 0.05


def test_a_reporter_that_is_off_keeps_its_result_under_a_small_leak():
    assert compared(leaky(0, 0.08), most=0.08).table.p[0] < 0.001
    assert compared(leaky(0, 0.16), most=0.16).table.fold_change_most[0] == pytest.approx(0.16, abs=0.04)


def test_a_background_leaves_no_effect_answered_and_bounds_a_real_one():
    for fold, answered in ((1, True), (1.5, False)):
        cells = leaky(fold, 0)
        doubt = Uncertainty("background", np.ones(len(cells)), most=0.5)
        row = compare(cells, ["GFP"], uncertainties={"GFP": [doubt]}).table.iloc[0]
        assert pd.notna(row.p) == answered
    assert row.fold_change_most == pytest.approx(2, rel=0.1)


def test_a_shared_error_does_not_average_out():
    cells = leaky(1.5, 0, discs=9)
    own, shared = (compared(cells, error=0.1, shared=both).table.iloc[0] for both in (False, True))
    assert (own.ci_high - own.ci_low) / 2 == pytest.approx(1.96 * 0.1 / 3, rel=0.2)
    assert 1.96 * 0.1 < (shared.ci_high - shared.ci_low) / 2 < 2.4 * 0.1


def test_one_unsettled_disc_does_not_withhold_the_rest():
    cells = leaky(1.5, 0)
    bad = (cells.disc == "d1").to_numpy()
    result = compared(cells.assign(GFP=cells.GFP + 2 * cells.genotype * bad), bad, most=3)
    assert (result.table.discs[0], result.table.fold_change[0]) == (3, pytest.approx(1.5, rel=0.03))
    assert codes(result.notes) == {"disc-unsettled"}


def test_an_open_leak_bounds_a_share_of_positive_cells():
    cells = leaky(1, 0.4)
    doubts = {"GFP": [Uncertainty("leak", cells.genotype.to_numpy(float), most=0.4)]}
    row = compare(
        cells, ["GFP"], ComparisonSettings(yes_no="GFP", positive_above=1.1), uncertainties=doubts
    ).table
    assert row.fold_change_least[0] < 1 < 4 < row.fold_change_most[0]


def test_a_withheld_disc_is_left_out_and_named():
    parts = [compare_disc(disc, ["GFP"]) for _, disc in leaky(1.5, 0).groupby("disc")]
    result = combine_discs(parts, ["GFP"], withheld={("d2", "GFP"): "It is blurred."})
    assert set(result.discs.disc) == set(result.levels.disc) == {"d0", "d1", "d3"}
    assert [(note.code, note.disc) for note in result.notes] == [("disc-withheld", "d2")]


def against(fold, names, control=None):
    cells = pd.concat(leaky(f, 0.5, seed=n).assign(condition=names[n]) for n, f in enumerate((fold, 1)))
    result = compared(cells, most=1.2)
    assert result.table.p.isna().all()
    return compare_conditions(result, None, None, dict(enumerate(names)), control).iloc[0]


@pytest.mark.parametrize("fold", [0.4, 1, 2.5])
def test_control_clones_settle_a_leak_that_withholds_both_rows(fold):
    row = against(fold, ["Notch", "wt_25C"])
    assert (row.condition_a, row.against_control) == ("wt_25C", True)
    assert row.ratio == pytest.approx(fold, rel=0.07)
    assert row.ci_low < fold < row.ci_high


def test_only_a_control_settles_it_and_any_name_can_be_the_control():
    row = against(2.5, ["Notch", "FRT82B"])
    assert np.isnan(row.ratio)
    assert row.ratio_least < 1 / 2.5 < row.ratio_most
    assert against(2.5, ["Notch", "FRT82B"], "frt82b").ratio == pytest.approx(2.5, rel=0.07)
    with pytest.raises(InputError, match="Notch, FRT82B"):
        against(2.5, ["Notch", "FRT82B"], "FRT40A")
