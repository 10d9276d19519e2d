import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import KDTree

from napari_flyqma import InputError
from napari_flyqma.simulation.movie import grow_movie, render_movie, simulate_detections
from napari_flyqma.simulation.settings import MovieSettings
from napari_flyqma.tracking import parent_rows

SHORT = MovieSettings(frames=20, cycle=10, founders=30, size=160)


def test_twins_arise_at_division_and_the_marker_lags():
    cells = grow_movie(SHORT.replace(ambiguity=0, bleaching=0, lag=3, founders=300, size=600))
    later = cells[cells["parent"] >= 0]
    earlier = cells.loc[later["parent"]].set_index(later.index)
    changed = later[later["genotype"] != earlier["genotype"]]
    assert set(changed.groupby("parent")["genotype"].agg(lambda twins: tuple(sorted(twins)))) == {(0, 2)}
    target = 40 + 900 * later["genotype"]
    assert np.allclose(later["marker"] - target, (earlier["marker"] - target) * 0.5 ** (1 / 3))
    cycles = cells.groupby("genotype")["cycle"].median()
    assert cycles[0] / cycles[1] == pytest.approx(1.2, abs=0.1)


def test_missed_cells_are_bridged_and_false_ones_stand_alone():
    clean, noisy = (simulate_detections(SHORT.replace(miss_rate=r, false_rate=r)) for r in (0, 0.1))
    parent, false = parent_rows(noisy), noisy["genotype"] < 0
    assert (~false).sum() / len(clean) == pytest.approx(0.9, abs=0.03)
    assert (noisy["t"] - noisy["t"].to_numpy()[parent])[parent >= 0].gt(1).mean() == pytest.approx(
        0.1, abs=0.03
    )
    assert (parent[false] == -1).all()
    assert not false[parent[parent >= 0]].any()


def test_the_truth_is_that_of_the_labels_and_repeats():
    movie, again = (render_movie(SHORT.replace(frames=3)) for _ in range(2))
    assert np.array_equal(movie.stack.data, again.stack.data)
    for t, cells in movie.detections.groupby("t"):
        labels = movie.labels[t, 0]
        assert sorted(cells["label"]) == np.unique(labels)[1:].tolist()
        assert np.allclose(ndimage.center_of_mass(labels > 0, labels, cells["label"]), cells[["y", "x"]])


def test_a_tissue_that_dies_out_and_impossible_settings():
    dying = SHORT.replace(founders=1, death_rate=2, cycle=4, frames=30)
    assert render_movie(dying).detections["t"].nunique() < 30
    assert simulate_detections(dying)["t"].nunique() < 30
    with pytest.raises(InputError, match="flip-out"):
        SHORT.replace(flip_out=True)


def test_a_detections_area_is_off_by_a_twentieth():
    settings = MovieSettings(frames=4, founders=200, size=600)
    true, seen = grow_movie(settings), simulate_detections(settings)
    places = [table[["y", "x"]].assign(t=1000 * table["t"]) for table in (true, seen)]
    radius = true["radius"].to_numpy()[KDTree(places[0]).query(places[1])[1]]
    assert np.log(seen["area"] / (np.pi * radius**2)).std() == pytest.approx(0.05, rel=0.15)
