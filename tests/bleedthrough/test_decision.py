import numpy as np
import pandas as pd
import pytest

from napari_flyqma.bleedthrough import BleedthroughSettings, correct, decide, read_planes, survey
from napari_flyqma.model.errors import InputError
from tests.bleedthrough.flat_disc import ROLES, flat_disc

CELLS = pd.DataFrame({"GFP": [100.0, 500.0], "RFP": [1000.0, 0.0]})


def surveyed(roles=ROLES, **changes):
    return survey(read_planes([flat_disc(**changes)[:2]], roles))


def typed(*coefficients):
    return BleedthroughSettings(method="typed", coefficient=coefficients)


def test_a_disc_without_a_fit_borrows_the_slope_but_keeps_its_own_offset():
    surveys = {"a": surveyed(), "nuclear marker": surveyed(marker_share=0, offset=1000), "table": None}
    correction = decide(surveys, ROLES)
    table = correction.table.set_index("disc")
    assert table["origin"].tolist() == ["image", "borrowed", "borrowed"]
    assert table["applied"].all()
    np.testing.assert_allclose(table["coefficient"], 0.3, atol=0.01)
    np.testing.assert_allclose(table["intercept"], [70, 700, 70], atol=8)
    assert any("nuclear marker" in note and "other discs" in note for note in correction.notes)


@pytest.mark.parametrize(("doubtful", "origin"), [(1, "borrowed"), (5, "none")])
def test_one_disc_does_not_settle_what_many_leave_in_doubt(doubtful, origin):
    mimic = surveyed(effect=2, bleedthrough=0, reporter_share=0.5, across=18)
    surveys = {"sound": surveyed(across=18)} | dict.fromkeys("abcde"[:doubtful], mimic)
    assert decide(surveys, ROLES).table["origin"].tolist() == ["image", *[origin] * doubtful]


@pytest.mark.parametrize("has_nuclei", [True, False])
def test_a_control_settles_what_the_image_cannot(has_nuclei):
    labels, channels, _ = flat_disc(1)
    rng = np.random.default_rng(0)
    # Autofluorescence ends at the tissue's edge, along with the marker.
    tissue = np.arange(labels.shape[2]) < 300
    marker = tissue * (channels["RFP"] - 100.0)
    channels |= {
        "RFP": rng.normal(marker + 100, 60),
        "GFP": rng.normal(0.2 * marker + 150 * tissue + 100, 60),
    }
    control = survey(read_planes([(labels * tissue * has_nuclei, channels)], ROLES))
    mimic = surveyed(effect=2, bleedthrough=0.2, reporter_share=0.5)
    row = decide({"disc": mimic}, ROLES, control=control).table.iloc[0]
    assert (row["origin"], row["applied"]) == ("control", True)
    assert row["coefficient"] == pytest.approx(0.2, abs=0.015)
    assert row["intercept"] == pytest.approx(80, abs=20)


def test_a_control_without_marker_is_not_used():
    labels, channels, _ = flat_disc(across=8)
    channels["RFP"] = np.random.default_rng(0).poisson(100, labels.shape)
    correction = decide({"disc": surveyed()}, ROLES, control=survey(read_planes([(labels, channels)], ROLES)))
    assert correction.table["origin"].item() == "image"
    assert "control shows too little" in correction.notes[0]


def test_a_typed_coefficient_needs_no_image_and_may_leave_negative_levels():
    before = CELLS.copy()
    cells = correct(CELLS, decide({"table": None}, ROLES, typed(0.25)).table, ROLES)
    assert cells["GFP_corrected"].tolist() == [-150, 500]
    pd.testing.assert_frame_equal(CELLS, before)


def test_typed_coefficients_must_match_the_sources():
    with pytest.raises(InputError, match="one for each of its sources"):
        decide({"table": None}, ROLES, typed(0.1, 0.2))
    with pytest.raises(InputError, match="needs a coefficient"):
        BleedthroughSettings.parse({"method": "typed"})


@pytest.mark.parametrize("settings", [BleedthroughSettings(), BleedthroughSettings(method="none")])
def test_nothing_applied_leaves_the_measured_level(settings):
    cells = correct(CELLS, decide({"table": None}, ROLES, settings).table, ROLES)
    assert cells["GFP_corrected"].equals(CELLS["GFP"])


@pytest.mark.parametrize("role", ["marker", "reporter"])
def test_a_study_without_marker_or_reporter_has_no_coefficients(role):
    roles = ROLES.replace(**{role: ()})
    correction = decide({"disc": surveyed(roles, across=4)}, roles)
    assert correction.table.empty
    assert ("GFP_corrected" in correct(CELLS, correction.table, roles)) == (role == "marker")


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"RFP_nuclear": 200}, 0),
        ({"GFP_nuclear": 1, "RFP_ring": 40}, 80),
        ({"GFP_nuclear": 1, "RFP_nuclear": 9}, -400),
    ],
)
def test_the_source_is_taken_from_where_the_reporter_was_measured(columns, expected):
    cells = correct(CELLS.assign(**columns), decide({"table": None}, ROLES, typed(0.5)).table, ROLES)
    assert cells["GFP_corrected"][0] == expected
