"""Pinned results, so that a change to the model is noticed. The other files hold it to known truths."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from napari_flyqma.clones import find_clones
from napari_flyqma.comparison import compare, find_threshold
from tests.comparison.mosaics import TROUBLES, discs_of, mosaic, troubled

PINNED = Path(__file__).with_name("reference.json")


def tables():
    rng = np.random.default_rng(0)
    for name in ("Strong smooth background", "On in 8% of cells"):
        yield TROUBLES[name](rng)
    striped = mosaic(rng, side=40)
    yield striped.assign(age=striped.x)
    plane = mosaic(rng, side=16, clone_cells=20)
    yield pd.concat(plane.assign(z=z, GFP=plane.GFP * rng.lognormal(0, 0.2, 256)) for z in range(3))
    yield plane.assign(z=rng.uniform(0, 60, 256))
    yield mosaic(rng, side=16, clone_cells=20, odds=(0.25,) * 4)
    for mean in (0.12, 0.3):
        yield plane.assign(GFP=about_zero(rng, mean))
    cells = troubled(side=32, count=20)(rng)
    yield cells.assign(GFP=cells.GFP * np.where(rng.random(1024) < 0.035, rng.lognormal(1.3, 0.8, 1024), 1))
    cells = find_clones(discs_of(troubled(count=12, sizes=(5, 14), side=16), rng, 2))
    for step in (1.2, 1.3):
        yield cells.assign(GFP=cells.GFP * np.where(cells.border & (cells.genotype == 0), step, 1))


def about_zero(rng, mean):
    noise = rng.normal(size=256)
    return noise - noise.mean() + mean


def numbers():
    columns = ["fold_change", "ci_low", "p", "fold_change_far", "p_border", "p_mann_whitney"]
    found = [compare(cells, ["GFP"]).table.iloc[0][columns].tolist() for cells in tables()]
    rng = np.random.default_rng(0)
    classes = [
        np.r_[rng.normal(100, 5, 900), rng.normal(high, wide, 100)] for high, wide in ((400, 60), (110, 5))
    ]
    return np.nan_to_num(
        [*np.ravel(found), *(find_threshold(levels, maybe_none=True) for levels in classes)], nan=-1
    )


def test_the_results_are_as_pinned():
    assert numbers() == pytest.approx(json.loads(PINNED.read_text()), rel=1e-4)


if __name__ == "__main__":
    PINNED.write_text(json.dumps([float(f"{value:.6g}") for value in numbers()]) + "\n")
