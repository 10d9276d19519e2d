import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from napari_flyqma.bleedthrough import Levels, correct
from napari_flyqma.model.roles import Roles
from napari_flyqma.model.schemes import make_scheme
from napari_flyqma.plots.bleedthrough import draw_before_after, draw_fit
from tests.bleedthrough.flat_disc import ROLES, corrected, flat_disc


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.mark.parametrize("method", ["auto", "paper", "control"])
def test_the_line_is_the_one_that_was_used_on_its_own_points(ax, method):
    disc, control = flat_disc(across=14), flat_disc(across=14, levels=(0, 0, 0))
    for _, channels, _ in (disc, control):
        channels["$x_$"] = channels.pop("RFP")
    options = {"control": control} if method == "control" else {"method": method}
    correction = corrected(disc, roles=Roles(marker="$x_$", reporter="GFP"), **options)
    draw_fit(ax, correction.reporters["0"]["GFP"], correction.table, "GFP")
    ax.figure.draw_without_rendering()
    (slope, intercept), line = (np.polyfit(*each.get_data(), 1) for each in ax.lines)
    assert line[0] == pytest.approx(correction.table["coefficient"].item())
    assert (slope, intercept) == (pytest.approx(line[0], abs=0.02), pytest.approx(line[1], abs=10))


def test_an_open_leak_is_drawn_as_its_range(ax):
    correction = corrected(flat_disc(across=14, marker_share=0))
    draw_fit(ax, correction.reporters["0"]["GFP"], correction.table, "GFP")
    slopes = [np.polyfit(*line.get_data(), 1)[0] for line in ax.lines[1:]]
    assert slopes == pytest.approx(correction.table.loc[0, ["ci_low", "ci_high"]].tolist())


def test_a_disc_without_an_image_says_so(ax):
    correction = correct({"table": Levels.of(pd.DataFrame({"GFP": [1]}), np.zeros(1), None)}, ROLES)
    draw_fit(ax, correction.reporters["table"]["GFP"], correction.table, "GFP")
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
