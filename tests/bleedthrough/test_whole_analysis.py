"""The paper's control experiment, and a real effect, from rendered images to the comparison."""

import pandas as pd
import pytest

from napari_flyqma.annotation import annotate
from napari_flyqma.bleedthrough import correct, decide, read_planes, survey
from napari_flyqma.comparison import ComparisonSettings, add_age, compare
from napari_flyqma.measurement import MeasurementSettings, measure
from napari_flyqma.segmentation import segment
from napari_flyqma.simulation.rendering import render_disc
from napari_flyqma.simulation.settings import DiscSettings


def analyse(effect, seed):
    disc = render_disc(DiscSettings(effect=effect, seed=seed))
    labels = segment(disc.stack.plane("DAPI"))[None]
    channels = {name: disc.stack.volume(name) for name in disc.stack.channels}
    cells = measure(labels, channels, volumetric=False, settings=MeasurementSettings())
    coefficients = decide({"disc": survey(read_planes([(labels, channels)], disc.roles))}, disc.roles).table
    cells = correct(cells, coefficients, disc.roles).assign(genotype=annotate(cells, ["RFP"]).genotype)
    return add_age(cells, ComparisonSettings(), disc.furrow).assign(disc=f"disc {seed}")


@pytest.mark.parametrize("effect", [1, 2])
def test_only_the_true_effect_is_left(effect):
    cells = pd.concat([analyse(effect, seed) for seed in range(4)], ignore_index=True)
    row = compare(cells, ["GFP"]).table.query("genotype_a == 0 and genotype_b == 2").iloc[0]
    assert row["p_mann_whitney_uncorrected"] < 1e-5
    assert row["fold_change_uncorrected"] > 1.2 * effect
    assert row["fold_change"] == pytest.approx(effect, rel=0.05)
    assert (row["p"] < 0.05) == (effect != 1)
