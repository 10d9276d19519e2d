import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

from napari_flyqma.model.errors import InputError
from napari_flyqma.model.graph import neighbour_graph
from napari_flyqma.simulation.growth import add_fluorescence, grow_culture, marker_columns
from napari_flyqma.simulation.settings import CultureSettings

GENOTYPES = {"dosage": 3, "binary": 2, "twin-spot": 3, "multicolor": 8}


def grow(**settings):
    return grow_culture(CultureSettings(**settings))


def mixing(cells):
    first, second = cells["genotype"].to_numpy()[neighbour_graph(cells).T]
    return np.mean(first != second)


@given(st.integers(1, 80), st.sampled_from(list(GENOTYPES)), st.floats(0, 6), st.integers(0, 99))
def test_any_culture_has_its_size_and_one_genotype_a_founder(cells, scheme, start, seed):
    culture = grow(cells=cells, scheme=scheme, recombination_start=start, seed=seed)
    assert len(culture) == cells
    assert np.isfinite(culture[["x", "y"]].to_numpy()).all()
    assert set(culture["genotype"]) <= set(range(GENOTYPES[scheme]))
    assert (culture.groupby("founder")["genotype"].nunique() == 1).all()


def test_the_seed_settles_the_culture():
    pd.testing.assert_frame_equal(grow(cells=200, seed=1), grow(cells=200, seed=1))
    assert not grow(cells=200, seed=1).equals(grow(cells=200, seed=2))


@pytest.mark.parametrize("none", [{"recombination_rate": 0}, {"recombination_start": 9}])
def test_no_recombination_gives_no_clones(none):
    assert set(grow(cells=400, **none)["genotype"]) == {1}


def test_twin_spots_are_born_in_pairs_at_the_expected_rate():
    culture = grow(cells=6000, recombination_start=8, recombination_duration=4)
    founders = culture.query("founder > 0").groupby("genotype")["founder"].nunique()
    assert founders[0] == founders[2]
    # A division adds a heterozygote with chance 0.8 and removes one with 0.2, so their share falls as N^-0.4.
    assert (culture["genotype"] == 1).mean() == pytest.approx(16**-0.4, abs=0.05)


def test_density_is_even():
    points = grow(cells=3000)[["x", "y"]].to_numpy()
    inner = points[np.hypot(*points.T) < 18]
    counts = KDTree(points).query_ball_point(inner, 4, return_length=True)
    assert counts.std() < 0.1 * counts.mean()


@pytest.mark.parametrize("start", [2, 4, 6])
def test_neighbours_mix_as_in_the_authors_cultures(data, start):
    theirs = pd.read_csv(data / "cultures" / f"start{start}.csv").rename(columns={"dosage": "genotype"})
    ours = [mixing(grow(cells=len(theirs), recombination_start=start, seed=seed)) for seed in range(4)]
    assert np.mean(ours) == pytest.approx(mixing(theirs), rel=0.15)


@pytest.mark.parametrize(
    ("scheme", "medians"),
    [
        ("dosage", [[0.5], [1], [2]]),
        ("binary", [[0.5], [2]]),
        ("twin-spot", [[0.5, 2], [1, 1], [2, 0.5]]),
        ("multicolor", [[0.5, 0.5], [2, 0.5], [0.5, 2], [2, 2]]),
    ],
)
def test_fluorescence_is_lognormal_about_each_genotypes_level(scheme, medians):
    culture = pd.DataFrame({"genotype": np.repeat(np.arange(len(medians)), 4000)})
    cells = add_fluorescence(culture, 0.3, scheme=scheme, colors=2)
    logs = np.log(cells[marker_columns(scheme, 2)]).groupby(cells["genotype"])
    np.testing.assert_allclose(logs.mean(), np.log(medians), atol=0.02)
    np.testing.assert_allclose(logs.std(), 0.3, atol=0.015)
    assert list(culture.columns) == ["genotype"]


def test_negative_ambiguity_is_refused():
    with pytest.raises(InputError, match="ambiguity"):
        add_fluorescence(grow(cells=4), -1)
