import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.duration.survfunc import SurvfuncRight
from statsmodels.stats.multitest import multipletests

from napari_flyqma import lineage
from napari_flyqma.lineage.cycles import fit_cycles, is_timed
from napari_flyqma.simulation.movie import grow_movie
from napari_flyqma.simulation.settings import MovieSettings
from tests.lineage.forests import grow_tracks

pytestmark = pytest.mark.filterwarnings("error")


def test_censored_cycles_agree_with_scipy_and_statsmodels():
    tracks = grow_tracks(0)
    timed = tracks[is_timed(tracks)]
    data = stats.CensoredData.right_censored(timed["duration"], timed["cycle_length"].isna())
    assert lineage.cycle_trend(tracks).median == pytest.approx(stats.lognorm.fit(data, floc=0)[2], rel=1e-3)
    ages, undivided = lineage.undivided_share(tracks)
    assert undivided[np.isin(ages, timed["cycle_length"])] == pytest.approx(
        SurvfuncRight(timed["duration"], timed["cycle_length"].notna()).surv_prob
    )


def test_one_step_stands_for_a_fit_without_each_lineage():
    tracks = grow_tracks(1, founders=12)
    timed = tracks[is_timed(tracks)]
    design, units = np.column_stack([np.ones(len(timed)), timed["genotype"]]), timed["lineage"].to_numpy()
    refits = [fit_cycles(timed[units != u], design[units != u], units[units != u])[0] for u in range(1, 13)]
    assert fit_cycles(timed, design, units).without == pytest.approx(np.array(refits), abs=0.004)


@pytest.mark.parametrize("drift", [0, 0.004])
def test_the_end_of_the_movie_is_no_trend(drift):
    tracks = grow_tracks(2, founders=150, family=0, spread=0.3, drift=drift)
    slope, whole = lineage.cycle_trend(tracks).slope, tracks.dropna()
    assert slope.low < drift < slope.high < drift + 0.002
    assert np.polyfit(whole["birth"], np.log(whole["cycle_length"]), 1)[0] < drift - 0.002


def test_lineages_as_replicates_keep_false_alarms_rare():
    p = np.array(
        [lineage.compare_rates(grow_tracks(seed, founders=16, length=60))["p"][:2] for seed in range(80)]
    )
    assert ((p < 0.05).mean(axis=0) <= 0.075).all()


def test_a_longer_cycle_is_recovered_with_the_movie_as_the_unit():
    found = []
    for first in range(0, 160, 4):
        tracks = pd.concat(
            grow_tracks(first + k, founders=12, length=65, effect=1.2).assign(disc=k) for k in range(4)
        )
        cycle, division, death = lineage.compare_rates(tracks).itertuples()
        found.append((cycle.ratio, cycle.ci_low < 1.2 < cycle.ci_high))
    assert np.mean(found, axis=0) == pytest.approx([1.2, 0.95], abs=0.05)
    assert (cycle.unit, cycle.units_a) == ("movie", 4)
    assert division.value_b == pytest.approx(1 / 24, rel=0.12)
    assert np.isnan(death.ratio)
    assert "Too few" in death.reason


def test_young_clones_do_not_seem_slow_and_deaths_are_counted():
    settings = MovieSettings(
        cycle=12, frames=36, founders=300, size=1200, cycle_effect=1, death_rate=0.1, death_effect=3
    )
    cells = grow_movie(settings).assign(died=True, at_border=False)
    rates = lineage.compare_rates(lineage.list_tracks(cells)).query("genotype_a == 0 and genotype_b == 1")
    cycle, division, death = rates.itertuples()
    assert (cycle.ratio, division.ratio) == pytest.approx((1, 1), abs=0.06)
    assert death.ci_low < 1 / 3 < death.ci_high < 0.6
    assert death.value_b == pytest.approx(0.1 / 12, rel=0.25)


def test_kinship_agrees_with_a_walk_through_the_trees():
    tracks = grow_tracks(3, founders=6, length=95)
    mother, whole = dict(zip(tracks["track"], tracks["parent_track"], strict=True)), tracks.dropna()
    lines = {}
    for track in whole["track"]:
        lines[track] = [track]
        while mother[lines[track][-1]] > 0:
            lines[track].append(mother[lines[track][-1]])
    pairs, cycle = {}, whole.set_index("track")["cycle_length"].to_dict()
    for a, one in lines.items():
        for b, other in lines.items():
            if a != b and one[-1] == other[-1]:
                shared = next(track for track in one if track in other)
                pairs.setdefault((one.index(shared), other.index(shared)), []).append((cycle[a], cycle[b]))
    table = lineage.kinship_correlations(tracks).query("pairs >= 4")
    assert {"mother", "sister", "aunt", "1st cousin", "2nd cousin"} <= set(table["kinship"])
    for row in table.itertuples():
        x, y = np.transpose(pairs[row.up, row.down])
        assert row.pairs * (2 if row.up == row.down else 1) == len(x)
        assert row.pearson == pytest.approx(stats.pearsonr(x, y)[0])
        assert row.spearman == pytest.approx(stats.spearmanr(x, y)[0])


def test_kinship_intervals_hold_the_truth():
    rows = [
        lineage.kinship_correlations(grow_tracks(seed, family=0.1, spread=0.1, length=70)).iloc[1]
        for seed in range(20)
    ]
    # Fast lineages have more cells, which leaves the spread between lineages, and so the truth, near 0.5.
    assert np.mean([row["pearson_low"] < 0.5 < row["pearson_high"] for row in rows]) >= 0.85


def test_equal_cycles_and_no_cycles_give_no_error():
    equal = grow_tracks(0, founders=4, family=0, spread=0)
    assert lineage.cycle_trend(equal).median == pytest.approx(20, rel=0.01)
    assert lineage.compare_rates(equal)["ratio"][0] == pytest.approx(1, rel=0.01)
    none = grow_tracks(0, length=1)
    assert np.isnan(lineage.cycle_trend(none).median)
    assert lineage.kinship_correlations(none).empty
    assert lineage.compare_rates(none)["ratio"].isna().all()


def sisters(pairs):
    """Lineages of a founder and two daughters whose cycles are whole."""
    tracks = grow_tracks(0, founders=pairs, length=200, spread=0.05).query("generation < 2")
    return tracks.assign(genotype=0)


def test_too_few_cycles_give_no_median_trend_or_correlation():
    whole = sisters(4).query("generation == 1")
    assert [np.isnan(lineage.cycle_trend(whole[:count]).median) for count in (2, 3)] == [True, False]
    assert [np.isnan(lineage.cycle_trend(whole[:count]).slope.value) for count in (7, 8)] == [True, False]
    assert [lineage.kinship_correlations(sisters(pairs))["pearson"].isna().all() for pairs in (3, 4)] == [
        True,
        False,
    ]


def test_p_is_adjusted_as_statsmodels_does():
    tracks = grow_tracks(4, effect=1.1).assign(genotype=lambda t: t["lineage"] % 4)
    for _, rows in lineage.compare_rates(tracks).dropna(subset="p").groupby("measure"):
        assert len(rows) == 6
        assert rows["p_adjusted"].to_numpy() == pytest.approx(multipletests(rows["p"], method="holm")[1])
