import numpy as np
import pytest
from scipy import ndimage

from napari_flyqma.bleedthrough import BleedthroughSettings, Survey, dilated_background, survey
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.notes import codes
from napari_flyqma.simulation.rendering import render_disc
from napari_flyqma.simulation.settings import DiscSettings
from tests.bleedthrough.flat_disc import ROLES, corrected, flat_disc

PAPER = BleedthroughSettings(method="paper")


def test_the_papers_fit_keeps_pixels_of_zero_and_leaves_out_saturated_ones():
    labels, channels, _ = flat_disc()
    channels["GFP"] = 200 * np.random.default_rng(0).poisson((100 + 0.3 * channels["RFP"]) / 200)
    assert (channels["GFP"] == 0).mean() > 0.1
    channels["GFP"][0, 100:200] = 4095
    line = survey([(labels, channels)], ROLES, PAPER).lines["GFP"]
    assert line.coefficients[0] == pytest.approx(0.3, abs=3 * line.errors[0])
    assert line.errors[0] < 0.02
    assert line.intercept == pytest.approx(100, abs=12)


def test_the_papers_fit_draws_evenly_from_a_skewed_source():
    labels, channels, _ = flat_disc()
    channels["RFP"] = np.random.default_rng(0).exponential(300, labels.shape)
    counts = np.histogram(survey([(labels, channels)], ROLES, PAPER).lines["GFP"].points[1], 5)[0]
    assert counts.max() < 1.4 * counts.min()


def test_the_papers_method_takes_a_cytoplasmic_effect_for_bleedthrough():
    labels, channels, _ = disc = flat_disc(levels=(1, 1.5, 2), leak=0, reporter_share=0.5)
    correction = corrected(disc, method="paper")
    slope, intercept = correction.table.loc[0, ["coefficient", "intercept"]]
    # The reporter rises by 500 where the marker rises by 1600.
    assert slope == pytest.approx(500 / 1600, abs=0.05)
    gfp, rfp = (ndimage.mean(channels[name], labels, np.unique(labels)[1:]) for name in ("GFP", "RFP"))
    np.testing.assert_allclose(correction.columns("0")["GFP_corrected"], gfp - slope * rfp - intercept)


def test_the_dilation_follows_the_room_between_nuclei():
    labels = flat_disc()[0][0]
    sparse = np.where(labels % 7 == 0, labels, 0)
    margins = [
        ndimage.distance_transform_edt(each == 0)[dilated_background(each)] for each in (labels, sparse)
    ]
    assert len(margins[0]) > 0.05 * labels.size
    assert 2 < margins[0].min() < margins[1].min()


@pytest.mark.parametrize("has_nuclei", [True, False])
def test_a_control_is_fitted_whatever_its_noise_and_autofluorescence(has_nuclei):
    labels, channels, _ = flat_disc(1)
    rng = np.random.default_rng(0)
    # Autofluorescence ends at the tissue's edge, along with the marker.
    tissue = np.arange(labels.shape[2]) < 300
    marker, stain = (
        tissue * (channels[name] - 100.0) * has for name, has in (("RFP", 1), ("DAPI", has_nuclei))
    )
    light = {"RFP": marker, "DAPI": stain, "GFP": 0.2 * marker + 0.1 * stain + 150 * tissue}
    channels = {name: rng.normal(plane + 100, 150) for name, plane in light.items()}
    line = survey([(labels * tissue * has_nuclei, channels)], ROLES, control=True).lines["GFP"]
    assert line.coefficients == pytest.approx([0.2, 0.1][: 1 + has_nuclei], abs=0.02)
    assert line.intercept == pytest.approx(230 - 10 * has_nuclei, abs=25)


def test_a_control_without_marker_is_not_used():
    control = flat_disc(across=8)
    control[1]["RFP"] = np.random.default_rng(0).poisson(100, control[0].shape)
    correction = corrected(flat_disc(), control=control)
    assert correction.table["origin"].item() == "image"
    assert codes(correction.notes) == {"control-unused"}


def test_a_control_that_has_the_reporter_is_not_trusted():
    assert "leak-at-odds" in codes(corrected(flat_disc(), control=flat_disc(1, levels=(2, 2, 2))).notes)


@pytest.mark.parametrize(("gap", "empty"), [(2, False), (4, True)])
def test_a_gap_between_nuclei_is_not_beyond_the_tissue(gap, empty):
    labels, channels, _ = flat_disc()
    labels[:, : 12 * gap] = 0
    assert survey([(labels, channels)], ROLES).empty == empty


def test_a_survey_is_small_and_the_same_on_any_number_of_threads():
    disc = render_disc(DiscSettings(size=128, planes=20, diameter=12))
    frames = [(disc.labels, dict(zip(disc.stack.channels, disc.stack.data[0], strict=True)))]
    one, two = (survey(frames, ROLES, PAPER, workers=workers) for workers in (1, 2))
    assert one == two == Survey.model_validate_json(one.model_dump_json())
    assert len(one.model_dump_json()) < 100_000


def test_a_plane_that_was_skipped_is_not_the_darkest():
    labels, channels, _ = flat_disc(across=8, marker_share=0)
    stack = {name: np.concatenate([one, one * (name != "RFP")]) for name, one in channels.items()}
    assert survey([(labels[[0, 0]], stack)], ROLES) == survey([(labels, channels)], ROLES)


def test_an_unknown_source_is_named():
    with pytest.raises(InputError, match="no channel 'Cy5'"):
        survey([flat_disc(across=4)[:2]], ROLES, BleedthroughSettings(sources="Cy5"))
