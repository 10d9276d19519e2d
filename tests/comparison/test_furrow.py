import numpy as np
import pandas as pd
import pytest

from napari_flyqma.comparison import ComparisonSettings, add_age, describe_age, guess_furrow
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.regions import Furrow
from tests.comparison.mosaics import SPACING, lattice, stripe


@pytest.mark.parametrize("degrees", [0, 37, 90, 200, 300])
def test_a_curved_furrow_is_found_at_any_angle(degrees):
    rng = np.random.default_rng(degrees)
    cells = lattice(40, rng)
    behind = cells.x - 240 - (cells.y - 350) ** 2 / 1500
    turned = (cells.x + 1j * cells.y).to_numpy() * np.exp(1j * np.radians(degrees))
    cells = cells.assign(
        x=turned.real, y=turned.imag, GFP=stripe(0.3 + behind / 800) * rng.lognormal(0, 0.3, 1600)
    )
    age = add_age(cells, ComparisonSettings(), guess_furrow(cells, "GFP")).age
    assert np.abs(age - behind)[behind.abs() < 100].mean() < SPACING


def test_no_furrow_is_guessed_from_noise():
    rng = np.random.default_rng(0)
    with pytest.raises(InputError, match="no stripe"):
        guess_furrow(lattice(20, rng).assign(GFP=rng.lognormal(size=400)), "GFP")


def test_what_stands_for_age():
    cells = lattice(5, np.random.default_rng(0))
    furrow = Furrow(curve=((0, 30), (100, 30)), posterior=(0, 0))
    assert np.allclose(add_age(cells, ComparisonSettings(), furrow).age, 30 - cells.x)
    assert add_age(cells, ComparisonSettings(), None).age.isna().all()
    assert add_age(cells, ComparisonSettings(age="y"), furrow).age.equals(cells.y)
    assert add_age(cells, ComparisonSettings(age="none"), furrow).age.isna().all()
    assert "along x" in describe_age(ComparisonSettings(age="x"), has_furrow=False)


def test_the_real_layers_furrow_runs_where_its_reporter_rises(data):
    cells = pd.read_csv(data / "labelled-layer" / "cells.csv")
    for mirrored in (cells, cells.assign(x=-cells.x)):
        age = add_age(mirrored, ComparisonSettings(), guess_furrow(mirrored, "GFP")).age
        assert (age[cells.x < 350] < 0).all()
        assert (age[cells.x > 800] > 0).all()
