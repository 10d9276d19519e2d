"""A few very bright cells must not make a discovery."""

import numpy as np
import pytest

from napari_flyqma.comparison import compare
from napari_flyqma.comparison.filters import cap_outliers
from napari_flyqma.model.notes import codes
from tests.comparison.mosaics import lattice, mosaic


def test_a_speck_of_debris_leaves_the_fold_change_and_is_reported():
    cells = mosaic(np.random.default_rng(0), fold=1.5)
    clean = compare(cells, ["GFP"])
    specked = compare(cells.assign(GFP=cells.GFP * np.where(cells.index % 220 == 7, 1000, 1)), ["GFP"])
    assert specked.table["fold_change"][0] == pytest.approx(clean.table["fold_change"][0], rel=0.15)
    assert "outliers" in codes(specked.notes)
    assert "outliers" not in codes(clean.notes)


def test_a_bright_clone_and_a_bright_stripe_have_no_strays():
    rng = np.random.default_rng(0)
    age, genotype = np.linspace(0, 1, 2000), np.zeros(2000, int)
    genotype[rng.choice(2000, 8, replace=False)] = 1
    levels = rng.lognormal(0, 0.2, 2000)
    for bright in (genotype == 1, np.abs(age - 0.5) < 0.01):
        raised = levels * np.where(bright, 50, 1)
        assert np.array_equal(cap_outliers(raised, genotype), raised)


def test_a_reporter_with_a_long_tail_gives_no_wild_ratios():
    rng = np.random.default_rng(1)
    cells = lattice(24, rng)
    cells = cells.assign(genotype=(cells.y > cells.y.median()).astype(int), border=False)
    draws = [rng.lognormal(0, 0.3, len(cells)) * (rng.random(len(cells)) < 0.1) for _ in range(40)]
    assert sum(compare(cells.assign(GFP=draw), ["GFP"]).table["p"][0] < 0.05 for draw in draws) <= 4


@pytest.mark.parametrize(("bright", "capped"), [(8, 8), (14, 0)])
def test_bright_cells_that_are_over_a_twentieth_of_a_genotype_are_a_cell_type(bright, capped):
    levels, genotype = np.where(np.arange(4000) < bright, 20.0, 1.0), (np.arange(4000) < 200).astype(int)
    assert (cap_outliers(levels, genotype) < levels).sum() == capped
