import numpy as np
import pandas as pd
import pytest

from napari_flyqma.model.schemes import make_scheme
from napari_flyqma.plots import annotation as plots
from napari_flyqma.plots.benchmark import draw_context_gain, draw_scores
from napari_flyqma.plots.export import make_figure, rgb_pixels
from tests.annotation.mosaics import call, culture, marked

SCHEME = make_scheme(names=["_$mutant$"])


def drawn(draw, *arguments):
    figure = make_figure(lambda ax: draw(ax, *arguments))
    rgb_pixels(figure, 40)
    return figure.axes[0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", ["field", "marginal"])
@pytest.mark.parametrize("count", [1, 300])
def test_the_models_plots_show_every_cell(method, count):
    found = call(marked(culture(300)).head(count), method=method)
    (diagnostics,) = found.diagnostics[""]
    levels = drawn(plots.draw_levels, diagnostics, SCHEME)
    assert levels.patches[-1].get_data().values.sum() == count
    assert (
        sum(len(line.get_xdata()) for line in drawn(plots.draw_mixture, diagnostics, SCHEME).lines) == count
    )
    assert len(drawn(plots.draw_selection, diagnostics).lines[0].get_xdata()) == len(diagnostics.scores)
    assert bool(drawn(plots.draw_shading, diagnostics).collections) == (method == "field")
    assert bool(drawn(plots.draw_correlation, diagnostics).lines) == (method != "field" and count > 1)


def test_the_grid_has_large_clones_right_and_high_ambiguity_on_top():
    rows = [
        (method, start, 100 / (1 + start), ambiguity, factor * ambiguity * (1 + start))
        for method, factor in (("field", 1), ("marginal", 4))
        for start in (0, 1)
        for ambiguity in (0.1, 0.3)
    ]
    scores = pd.DataFrame(rows, columns=["method", "start", "clone_size", "ambiguity", "error"])
    np.testing.assert_allclose(
        drawn(draw_scores, scores, "field").images[0].get_array(), [[0.2, 0.1], [0.6, 0.3]]
    )
    np.testing.assert_allclose(drawn(draw_context_gain, scores, "field").images[0].get_array(), 2, atol=0.01)
    assert "not run" in drawn(draw_scores, scores, "paper").texts[0].get_text()
