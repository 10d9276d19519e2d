import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from napari_flyqma.bleedthrough import BleedthroughSettings, decide, read_planes, survey
from napari_flyqma.model.roles import Roles
from napari_flyqma.model.schemes import make_scheme
from napari_flyqma.plots.bleedthrough import draw_background, draw_before_after
from tests.bleedthrough.flat_disc import ROLES, flat_disc


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.mark.parametrize("method", ["auto", "paper"])
def test_the_line_is_the_one_that_was_applied(ax, method):
    labels, channels, _ = flat_disc(across=14)
    channels["$x_$"] = channels.pop("RFP")
    roles, settings = Roles(marker="$x_$", reporter="GFP"), BleedthroughSettings(method=method)
    found = survey(read_planes([(labels, channels)], roles, settings))
    table = decide({"disc": found}, roles, settings).table
    draw_background(ax, found, table, "GFP")
    ax.figure.draw_without_rendering()
    _, background, line = ax.lines
    expected = table.loc[0, ["coefficient", "intercept"]].astype(float)
    np.testing.assert_allclose(np.polyfit(*line.get_data(), 1), expected)
    assert np.polyfit(*background.get_data(), 1)[0] == pytest.approx(0.3, abs=0.03)


def test_a_disc_without_an_image_says_so(ax):
    draw_background(ax, None, decide({"table": None}, ROLES).table, "GFP")
    assert "no image" in ax.texts[0].get_text()


def test_boxes_stand_at_each_genotypes_medians(ax):
    cells = pd.DataFrame(
        {"genotype": [0, 2, -1], "GFP": [5.0, 9.0, 99.0], "GFP_corrected": [-1.0, 2.0, 99.0]}
    )
    draw_before_after(ax, cells, "GFP", make_scheme())
    assert {line.get_ydata()[0] for line in ax.lines} == {5, 9, -1, 2}
    assert [label.get_text() for label in ax.get_xticklabels()] == ["−/−", "+/+"]


def test_no_cells_says_so(ax):
    draw_before_after(ax, pd.DataFrame(), "GFP", make_scheme())
    assert "no genotypes" in ax.texts[0].get_text()
