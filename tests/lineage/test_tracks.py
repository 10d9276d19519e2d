import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_flyqma import lineage
from napari_flyqma.simulation.movie import grow_movie
from napari_flyqma.simulation.settings import MovieSettings
from napari_flyqma.tracking import number_tracks

pytestmark = pytest.mark.filterwarnings("error")


def forest(*cells):
    """Detections from (start, end, mother's place in the list or None, flags on its ends)."""
    rows, lasts = [], []
    for start, end, mother, flag in cells:
        for t in range(start, end + 1):
            parent = len(rows) - 1 if t > start else -1 if mother is None else lasts[mother]
            rows.append((len(rows), 2 * t, 0, 0, parent, flag == "died" and t == end, flag == "border"))
        lasts.append(len(rows) - 1)
    return pd.DataFrame(rows, columns=["id", "t", "y", "x", "parent", "died", "at_border"])


def test_fates_origins_and_cycles():
    tracks = lineage.list_tracks(
        forest(
            *[(0, 2, None, ""), (3, 12, 0, ""), (4, 6, 0, "died"), (5, 8, None, "border"), (6, 20, None, "")],
            *[(13, 13, 1, ""), (13, 17, 1, ""), (14, 20, 5, ""), (14, 20, 5, "")],
        ).sample(frac=1, random_state=0)
    ).sort_values(["start", "end"])
    assert " ".join(tracks["fate"]) == "divided divided died left alive divided lost alive alive"
    assert "".join(tracks["origin"].str[0]) == "sssimmsmm"
    assert tracks["cycle_length"].dropna().tolist() == [20, 2]
    assert tracks["implausible"].tolist() == [False] * 5 + [True] + [False] * 3
    assert tracks["generation"].tolist() == [0, 1, 1, 0, 0, 2, 2, 3, 3]
    assert tracks["birth"].iloc[2] == 6


def test_cycles_and_clones_are_the_simulator_s():
    cells = number_tracks(grow_movie(MovieSettings(frames=50, cycle=15, founders=12)))
    whole = lineage.list_tracks(cells).dropna().set_index("track")
    assert len(whole) > 30
    assert (whole["cycle_length"] - cells.groupby("track")["cycle"].first()).abs().max() < 1.3
    growth = lineage.clone_growth(cells)
    assert growth.groupby(["t", "genotype"])["cells"].sum().equals(cells.groupby(["t", "genotype"]).size())
    changes = cells["genotype"] != cells["parent"].map(cells["genotype"])
    assert growth["clone"].nunique() == changes.sum()
    assert (growth["cells"][growth["age"] == 0] == 1).all()


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(-1, 30)), min_size=1, max_size=30))
def test_any_forest_gives_sound_tables(cells):
    t = np.array([frame for frame, _ in cells])
    parent = [other if 0 <= other < len(t) and t[other] < frame else -1 for frame, other in cells]
    table = pd.DataFrame(
        {"id": range(len(t)), "t": t, "y": t % 3, "x": 0, "parent": parent, "genotype": t % 2}
    )
    tracks = lineage.list_tracks(table)
    assert tracks["detections"].sum() == len(t)
    assert (tracks["duration"] > 0).all()
    assert lineage.cycle_trend(tracks).whole <= len(tracks)
    assert (lineage.kinship_correlations(tracks)["pairs"] > 0).all()
    assert len(lineage.compare_rates(tracks)) in (0, 3)
    leaves = lineage.tree_places(tracks)[tracks["fate"] != "divided"]
    assert (np.diff(np.sort(leaves)) >= 1).all()


@pytest.mark.parametrize(("frames", "implausible"), [(4, True), (6, False)])
def test_a_cycle_under_a_quarter_of_the_usual_is_implausible(frames, implausible):
    cells = [(0, 0, None, ""), (1, 20, 0, ""), (1, frames, 0, "")]
    tracks = lineage.list_tracks(forest(*cells, *[(21, 21, 1, ""), (frames + 1, 21, 2, "")] * 2))
    assert tracks["implausible"].any() == implausible


def test_links_that_are_wrong_over_one_time_in_ten_are_in_doubt():
    assert lineage.doubtful_rows(pd.DataFrame({"link_confidence": [0.85, 0.95, 0.4]})).tolist() == [2, 0]
