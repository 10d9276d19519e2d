import numpy as np
import pandas as pd
import pytest

from napari_flyqma.evaluation.tracking import score_tracking
from napari_flyqma.model.errors import InputError
from napari_flyqma.tracking import parent_rows


def family(divides_after=2):
    """A mother (ids 0 to 2) whose daughters are 3 to 5 and 13 to 15, and a bystander (20 to 25)."""
    rows = [(t, t, 0, 0, t - 1) for t in range(6)] + [
        (20 + t, t, 0, 100, 19 + t if t else -1) for t in range(6)
    ]
    rows += [(10 + t, t, 0, 30, 9 + t) for t in range(3, 6)]
    table = pd.DataFrame(rows, columns=["id", "t", "y", "x", "parent"])
    return relink(table, {13: divides_after})


def relink(table, parents):
    return table.assign(
        parent=[parents.get(*pair) for pair in zip(table["id"], table["parent"], strict=True)]
    )


def expect(scores, **expected):
    assert {name: scores[name] for name in expected} == pytest.approx(expected, nan_ok=True)


def test_the_truth_scores_perfectly():
    scores = score_tracking(family(), family())
    expect(scores, mota=1, motp=0, leaf_retrieval=1, recall=1, precision=1, division_f1=1, link_errors=0)
    expect(scores, mitotic_branching_correctness=1, complete_right=np.nan)


def test_a_swap():
    scores = score_tracking(relink(family(), {15: 24, 25: 14}), family())
    expect(scores, link_errors=4, identity_switches=2, mota=1 - 2 / 15, recall=13 / 15, leaf_retrieval=1 / 5)


def test_a_missed_division():
    scores = score_tracking(relink(family(), {13: -1}), family())
    expect(scores, link_errors=1, identity_switches=1, division_f1=0, recall=1, precision=12 / 15)


@pytest.mark.parametrize(("mother", "f1"), [(1, 1), (0, 0)])
def test_a_division_may_be_one_frame_off(mother, f1):
    expect(score_tracking(family(divides_after=mother), family()), division_f1=f1)


def test_generations_count_only_in_the_strict_measure():
    truth = relink(family(), {21: 0})
    scores = score_tracking(family(), truth)
    expect(scores, mitotic_branching_correctness=1 / 2, mitotic_branching_correctness_by_generation=0)


def test_complete_tracks():
    truth = relink(family(), {21: 0})
    expect(score_tracking(truth, truth), complete_right=1)
    expect(score_tracking(relink(truth, {2: 21, 22: 1}), truth), complete_right=0)


def test_matches_by_position_when_ids_mean_other_cells():
    truth = family()
    result = truth.assign(
        id=25 - truth["id"], parent=(25 - truth["parent"]).replace(26, -1), y=3, x=truth["x"] + 4
    )
    result.loc[truth["id"] == 25, "x"] = 200
    expect(score_tracking(result, truth), motp=5, missed_detections=1, false_detections=1, mota=1 - 2 / 15)
    expect(score_tracking(result, truth, max_distance=4), missed_detections=15, motp=np.nan)


def test_rejected_detections_are_no_ghosts():
    result = pd.concat([family(), pd.DataFrame([{"id": 99, "t": 1, "y": 50, "x": 50, "parent": -1}])])
    expect(score_tracking(result, family()), false_detections=1)
    expect(score_tracking(result.assign(rejected=result["id"] == 99), family()), false_detections=0)


def test_empty_and_broken_tables():
    expect(score_tracking(family()[:0], family()), mota=0, recall=0, precision=np.nan, link_errors=13)
    with pytest.raises(InputError, match="truth has no detections"):
        score_tracking(family(), family()[:0])
    with pytest.raises(InputError, match="In the result: There is no column 'parent'"):
        score_tracking(family().drop(columns="parent"), family())


def grown(random):
    rows, living = [], [(-1, place) for place in random.uniform(0, 3000, (25, 2))]
    for t in range(25):
        cells, living = living, []
        for parent, place in cells:
            rows.append((len(rows) + 1, t, *place, parent))
            living += [
                (len(rows), place + random.normal(0, 20, 2)) for _ in range(1 + (random.random() < 0.06))
            ]
    return pd.DataFrame(rows, columns=["id", "t", "y", "x", "parent"])


def scrambled(truth, random):
    """Swap parents, invent divisions and lose detections."""
    parent, t = truth["parent"].to_numpy().copy(), truth["t"].to_numpy()
    for row in random.choice(np.flatnonzero(t > 0), 40, replace=False):
        other = random.choice(np.flatnonzero(t == t[row]))
        if random.random() < 0.5:
            parent[[row, other]] = parent[[other, row]]
        elif (parent == parent[other]).sum() == 1:
            parent[row] = parent[other]
    result = truth.assign(parent=parent, x=truth["x"] + 0.01).sample(frac=0.99, random_state=0)
    return result.assign(parent=result["parent"].where(result["parent"].isin(result["id"]), -1))


def delayed(truth, random):
    """Make some divisions a frame late."""
    parent = truth["parent"].to_numpy().copy()
    for mother in np.flatnonzero(np.bincount(parent[parent > 0]) == 2)[::5]:
        kept, lost = np.flatnonzero(parent == mother) + 1
        if (parent == kept).sum() == (parent == lost).sum() == 1:
            parent[parent == lost], parent[lost - 1] = kept, -1
    return truth.assign(parent=parent)


def broken(truth, random):
    return truth.assign(parent=truth["parent"].where(random.random(len(truth)) > 0.1, -1))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("spoil", [scrambled, delayed, broken])
def test_agrees_with_traccuracy(spoil):
    traccuracy = pytest.importorskip("traccuracy")
    import networkx
    from traccuracy.matchers import PointMatcher
    from traccuracy.metrics import BasicMetrics, DivisionMetrics, TrackOverlapMetrics

    def graph(table):
        forest, ids, parent = networkx.DiGraph(), table["id"].to_numpy(), parent_rows(table)
        forest.add_nodes_from(table.set_index("id")[["t", "y", "x"]].to_dict("index").items())
        forest.add_edges_from(zip(ids[parent[parent >= 0]].tolist(), ids[parent >= 0].tolist(), strict=True))
        return traccuracy.TrackingGraph(forest, location_keys=("y", "x"))

    random = np.random.default_rng(0)
    truth = grown(random)
    result = spoil(truth, random)
    matched = PointMatcher(threshold=1).compute_mapping(graph(truth), graph(result))
    basic = BasicMetrics().compute(matched).results
    overlap = TrackOverlapMetrics(include_division_edges=False).compute(matched).results
    _, divisions = DivisionMetrics(max_frame_buffer=1).compute(matched).results.values()
    # traccuracy 0.4 leaves late divisions out of its branching correctness, and does not count a division
    # into the wrong daughters as false. Where there are such, its counts go into the supplement's formula.
    hits = divisions["True Positive Divisions"]
    branching = hits / (divisions["Total GT Divisions"] + divisions["Total Predicted Divisions"] - hits)
    if spoil is broken:
        branching = divisions["Mitotic Branching Correctness"]
    assert basic["False Negative Edges"] > 10
    expect(
        score_tracking(result, truth, match="position", max_distance=1),
        missed_detections=basic["False Negative Nodes"],
        false_detections=basic["False Positive Nodes"],
        missed_links=basic["False Negative Edges"],
        false_links=basic["False Positive Edges"],
        target_effectiveness=overlap["target_effectiveness"],
        track_purity=overlap["track_purity"],
        division_f1=divisions["Division F1"],
        mitotic_branching_correctness=branching,
    )


@pytest.mark.parametrize(("shift", "missed"), [(19, 0), (21, 3)])
def test_a_lone_cell_is_matched_within_the_supplements_20_pixels(shift, missed):
    truth = family()[:3]
    expect(score_tracking(truth.assign(x=shift), truth, match="position"), missed_detections=missed)


def test_a_crowd_is_matched_among_each_cells_six_nearest():
    crowd = pd.DataFrame({"id": range(9), "t": 0, "y": 0, "x": 0, "parent": -1})
    scores = score_tracking(crowd.assign(x=range(1, 10)), crowd, match="position", max_distance=20)
    expect(scores, missed_detections=3, motp=3.5)
