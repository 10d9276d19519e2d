import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_flyqma.evaluation.tracking import score_tracking
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.progress import CancelledError
from napari_flyqma.tracking import TrackingSettings, parent_rows, track

pytestmark = pytest.mark.filterwarnings("error")
METHODS = ["auto", "paper"]


def wrong(result, truth):
    return float((result["parent"].to_numpy() != truth["parent"].to_numpy()).mean())


def check_sound(result, given_table):
    assert result.index.equals(given_table.index)
    parent = parent_rows(result)
    children = np.bincount(parent[parent >= 0], minlength=len(result))
    assert children.max() <= 2
    assert result["link_confidence"].between(0, 1).all()
    assert not (result["rejected"] & ((parent >= 0) | (children > 0))).any()
    assert not (result["died"] & (children > 0)).any()
    assert ((result["track"] == -1) == result["rejected"]).all()


@pytest.mark.parametrize("dimensions", [2, 3])
def test_recovers_lineages_through_missed_and_false_detections(simulate, dimensions):
    truth = simulate(dimensions=dimensions, miss=0.03, false=0.02)
    result = track(truth).detections
    check_sound(result, truth)
    assert wrong(result, truth) < 0.01
    assert score_tracking(result.drop(columns="rejected"), truth)["division_f1"] > 0.9
    ghosts = (truth["parent"] == -1) & ~truth["id"].isin(truth["parent"]) & truth["t"].between(1, 28)
    assert result["rejected"][ghosts].mean() > 0.85
    assert result["rejected"][~ghosts].mean() < 0.003


def test_learns_the_scales(colony):
    scales = track(colony.assign(x=colony["x"] + 4 * colony["t"])).scales
    assert scales.step == pytest.approx(1.5 * 1.177, rel=0.25)
    assert scales.drift == pytest.approx(4, rel=0.1)
    assert scales.parting == pytest.approx(12, rel=0.1)
    assert scales.division_rate == pytest.approx(np.log(2) / 20, rel=0.25)
    assert scales.miss_rate == pytest.approx(0.03, rel=0.3)


def test_units_direction_and_row_order_change_little(colony):
    plain = track(colony).detections
    x, y = colony["x"], colony["y"]
    turned = colony.assign(
        x=1e-6 * (0.8 * x + 0.6 * y) + 5, y=1e-6 * (0.8 * y - 0.6 * x), t=colony["t"] * 7.5 - 9
    )
    assert wrong(track(turned).detections, plain) < 0.003
    shuffled = colony.sample(frac=1, random_state=0)
    same = ["parent", "link_confidence"]
    pd.testing.assert_frame_equal(track(shuffled).detections.sort_index()[same], plain[same])


def test_follows_a_stage_that_jumps_further_than_the_spacing(simulate):
    truth = simulate(frames=12)
    jumps = np.random.default_rng(0).normal(0, 30, (12, 2))[truth["t"]]
    assert (
        wrong(track(truth.assign(y=truth["y"] + jumps[:, 0], x=truth["x"] + jumps[:, 1])).detections, truth)
        < 0.01
    )


def test_follows_a_swirling_tissue(simulate):
    truth = simulate(cells=200, frames=10, step=1.0)
    place = (truth["x"] - 160 + 1j * (truth["y"] - 160)).to_numpy()
    place = place * np.exp(0.04j * truth["t"].to_numpy())
    assert (
        wrong(track(truth.drop(columns="area").assign(x=place.real, y=place.imag)).detections, truth) < 0.02
    )


def test_bridges_empty_frames(simulate):
    truth = simulate(frames=12, cycle=1e9)
    result = track(truth[~truth["t"].isin([4, 5, 6, 7, 8])]).detections
    ends = truth[truth["t"] == 11].index
    assert (result.loc[ends, "lineage"].to_numpy() == result["lineage"][:64].to_numpy()).mean() > 0.95


def test_brightness_tells_fast_cells_apart_under_a_flickering_lamp(simulate):
    truth = simulate(step=7, frames=15, cycle=1e9).drop(columns="area")
    truth["GFP"] *= np.random.default_rng(0).lognormal(0, 0.4, 15)[truth["t"]]
    assert (
        wrong(track(truth, intensities=["gfp"]).detections, truth) < wrong(track(truth).detections, truth) / 3
    )


def test_confidence_is_the_chance_of_being_right(simulate):
    truth = simulate(cells=100, step=5, frames=15).drop(columns="area")
    result = track(truth).detections
    right = result["parent"] == truth["parent"]
    for low, high in [(0, 0.7), (0.7, 0.95), (0.95, 1)]:
        band = result["link_confidence"].between(low, high)
        assert band.sum() > 50
        assert right[band].mean() == pytest.approx(result["link_confidence"][band].mean(), abs=0.15)


@pytest.mark.parametrize("method", METHODS)
def test_states_pick_the_mother(method):
    rows = [
        (t, y, x, 0) for t in range(12) for y in (0, 100, 200) for x in (0, 100, 200) if (y, x) != (100, 100)
    ]
    rows += [(t, 100, x, 0) for t in range(5) for x in (88, 112)] + [
        (t, 100, x, 0) for t in range(7, 12) for x in (82, 100, 118)
    ]
    for mother, born in [(88, [82, 100]), (112, [100, 118])]:
        mitosis = [(5, 100, x, 2 * (x == mother)) for x in (88, 112)] + [
            (6, 100, x, 3 * (x in born)) for x in (82, 100, 118)
        ]
        table = pd.DataFrame(rows + mitosis, columns=["t", "y", "x", "phase"])
        table[["y", "x"]] += np.random.default_rng(0).normal(0, 1.5, (len(table), 2))
        result = track(table, TrackingSettings(method=method, state="phase")).detections
        assert set(result["parent"][table["phase"] == 3]) == set(result["id"][table["phase"] == 2])


def test_a_cell_lost_inside_the_field_died(simulate):
    truth = simulate(frames=14, cycle=1e9)
    cell = np.arange(len(truth)) % 64
    kept = ~((cell == 27) & (truth["t"] > 6))
    result = track(truth[kept]).detections
    assert list(result.index[result["died"]]) == [6 * 64 + 27]


def test_a_nucleus_split_for_a_few_frames_is_no_division(simulate):
    whole = simulate(frames=70, step=0.5, cycle=1e9).drop(columns="id")
    split = whole.index[(whole.index % 64 == 27) & whole["t"].between(30, 32)]
    whole.loc[split, "area"] /= 2
    pieces = whole.loc[split].assign(x=lambda piece: piece["x"] + 5)
    whole.loc[split, "x"] -= 5
    table = pd.concat([whole, pieces], ignore_index=True)
    result = track(table).detections
    assert (result["track"].max(), result["rejected"].sum()) == (64, 3)
    assert not result["died"].any()
    assert result["link_confidence"][result["rejected"]].between(0.3, 0.7).all()  # so they come up for review
    mother = split[0] - 64
    insisted = track(table, joined=[(mother, split[0]), (mother, len(whole))]).detections
    assert insisted["generation"].max() == 1


def test_paper_method_recovers_most_links(colony):
    result = track(colony, TrackingSettings(method="paper")).detections
    check_sound(result, colony)
    assert wrong(result, colony) < 0.04


@pytest.mark.parametrize("method", METHODS)
def test_edits_hold_however_unlikely(simulate, method):
    truth = simulate(frames=10, cycle=1e9)
    joined, cut = [(64, 191), (200, 256), (200, 600), (300, 364)], [(10, 74), (400, 464)]
    result = track(truth, TrackingSettings(method=method), joined=joined, cut=cut).detections
    check_sound(result, truth)
    parent = parent_rows(result)
    assert all(parent[later] == earlier for earlier, later in joined)
    assert all(parent[later] != earlier for earlier, later in cut)
    assert (result["link_confidence"][[191, 256, 600]] == 1).all()
    assert wrong(result, truth) < 0.03


def test_time_limit_keeps_a_feasible_choice_and_says_so(simulate):
    truth = simulate(step=5, frames=10)
    hurried, full = track(truth, TrackingSettings(time_limit=1e-9)), track(truth)
    check_sound(hurried.detections, truth)
    assert wrong(hurried.detections, full.detections) < 0.05
    assert hurried.notes[0].code == "time-limit"
    assert not any(note.code == "time-limit" for note in full.notes)


def test_keeps_the_input_and_ignores_its_parents(colony):
    table = colony.assign(z=3.0, id=colony["id"] + 2**60, parent="anything").set_axis(["row"] * len(colony))
    before = table.copy()
    result = track(table).detections
    pd.testing.assert_frame_equal(table, before)
    pd.testing.assert_frame_equal(
        result.drop(columns="parent").rename(columns={"parent_input": "parent"})[table.columns], table
    )
    assert np.array_equal(parent_rows(result), parent_rows(track(colony).detections))


def test_one_frame_links_nothing(colony):
    tracking = track(colony[colony["t"] == 0])
    assert (tracking.detections["parent"] == -1).all()
    assert tracking.detections["track"].is_unique
    assert tracking.notes[0].code == "one-frame"


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("cells", [1, 2, 5])
@pytest.mark.parametrize("frames", [3, 20])
@pytest.mark.parametrize("speed", [0, 3])
def test_a_few_cells_in_a_row_keep_their_tracks(method, cells, frames, speed):
    table = pd.DataFrame(
        [(t, 5, 30 * cell + speed * t, cell) for t in range(frames) for cell in range(cells)],
        columns=["t", "y", "x", "cell"],
    )
    result = track(table, TrackingSettings(method=method)).detections
    assert list(result["track"]) == list(table["cell"] + 1)


def test_a_crowd_that_appears_around_one_cell_is_not_paired_up():
    table = pd.DataFrame(np.random.default_rng(0).random((3000, 2)), columns=["y", "x"])
    table["t"] = np.minimum(table.index, 1)
    check_sound(track(table).detections, table)


values = st.sampled_from([0.0, 1.0, 1.5, 2.0, 40.0, -1e7, 1e-9])
measures = st.sampled_from([0.0, -3.0, 5.0, 6.0, 1e30, np.nan, np.inf])


@pytest.mark.parametrize("method", METHODS)
@given(st.lists(st.tuples(values, values, values, values, measures, measures), min_size=1, max_size=40))
def test_any_table_gives_a_sound_result(method, rows):
    table = pd.DataFrame(rows, columns=["t", "z", "y", "x", "area", "GFP"])
    check_sound(track(table, TrackingSettings(method=method), intensities=["GFP"]).detections, table)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"id": [1, 2, 2, 3]}, {}, "id 2 is used again in row 3"),
        ({"id": [1, -1, 2, 3]}, {}, "row 2"),
        ({"id": [1, 1.5, 2, 3]}, {}, "whole numbers"),
        ({"x": [1, np.nan, 2, 3]}, {}, "'x' has no position in row 2"),
        ({"z": [1, np.nan, 2, 3]}, {}, "'z' has no position in row 2"),
        ({"t": [0, 0, "late", 1]}, {}, "no number"),
        ({"disc": list("aabb")}, {}, "several movies"),
        ({}, {"intensities": ["RFP"]}, "no column 'RFP'"),
        ({"s": [0, 1, 7, 2]}, {"settings": TrackingSettings(state="s")}, "'7', which is no cell state"),
        ({}, {"joined": [(2, 0)]}, "later frame"),
        ({}, {"joined": [(0, 2), (1, 2)]}, "two earlier"),
        ({}, {"joined": [(0, 2)], "cut": [(0, 2)]}, "both joined and cut"),
        ({}, {"cut": [(0, 4)]}, "row numbers"),
    ],
)
def test_bad_input_is_named(changes, options, message):
    table = pd.DataFrame({"t": [0, 0, 1, 1], "y": 0, "x": [0, 9, 0, 9]}).assign(**changes)
    with pytest.raises(InputError, match=message):
        track(table, **options)


def test_no_detections_is_an_error():
    with pytest.raises(InputError, match="no detections"):
        track(pd.DataFrame(columns=["t", "y", "x"]))


def test_progress_rises_and_can_cancel(colony):
    fractions = []
    track(colony, progress=lambda task, fraction: fractions.append(fraction))
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1

    def cancel(task, fraction):
        raise CancelledError

    with pytest.raises(CancelledError):
        track(colony, progress=cancel)


@pytest.mark.parametrize(
    ("name", "peer_errors", "peer_f1"),
    [("ecoli_noisy", 184, 0.356), ("celegans3d_noisy", 246, 0.737), ("epidermis1", 389, 0.693)],
)
def test_beats_the_tuned_peers_on_published_lineages(data, name, peer_errors, peer_f1):
    truth = pd.read_csv(data / "lineages" / f"{name}.csv")
    scores = score_tracking(track(truth).detections, truth)
    assert scores["link_errors"] <= peer_errors
    assert scores["division_f1"] >= peer_f1


@pytest.mark.parametrize(("step", "warned"), [(4, False), (9, True)])
def test_cells_that_move_a_third_of_their_spacing_are_warned_of(simulate, step, warned):
    notes = track(simulate(cells=100, frames=6, step=step, cycle=1e9)).notes
    assert ("fast-cells" in [note.code for note in notes]) == warned


def test_the_links_that_are_wrong_over_one_time_in_ten_are_counted(colony):
    found = track(colony)
    (note,) = (note for note in found.notes if note.code == "doubtful-links")
    assert f" {(found.detections['link_confidence'] < 0.9).sum()} of " in note.text
