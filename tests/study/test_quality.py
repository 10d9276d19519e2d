import numpy as np
import pandas as pd
import pytest

import napari_flyqma as fq
from napari_flyqma.model.notes import codes
from napari_flyqma.model.roles import Roles
from napari_flyqma.study.results.flags import find_outliers, flag_cells, flag_discs

SOUND = {"genotype": [0, 1] * 50, "genotype_manual": np.nan, "confidence": 0.99, "excluded": False}
SOUND |= {"in_region": True, "GFP_saturated": 0.0, "other_saturated": 1.0}


@pytest.mark.parametrize(
    ("changes", "kinds"),
    [
        ({}, []),
        ({"GFP_saturated": [0.3] * 10 + [0] * 90}, ["saturation"]),
        ({"confidence": [0.5] * 30 + [1] * 70}, ["doubtful-labels"]),
        ({"confidence": 0.5, "genotype_manual": 1}, []),
        ({"genotype": [-1] * 10 + [1] * 90}, ["unlabelled-cells", "no-clones"]),
        ({"in_region": False}, ["empty-region"]),
        ({"genotype": [0, 1]}, ["few-nuclei"]),
    ],
)
def test_each_fault_raises_its_own_flag(changes, kinds):
    flags = flag_cells(pd.DataFrame(SOUND | changes), Roles(reporter="GFP"))
    assert [flag.code for flag in flags] == kinds


def test_ordinary_scatter_seldom_makes_an_outlier():
    rng = np.random.default_rng(0)
    flagged = [len(find_outliers(pd.Series(rng.lognormal(0, 0.2, 5)))) for _ in range(200)]
    assert sum(flagged) / 1000 < 0.03
    assert find_outliers(pd.Series([1, 1, 9, np.nan, 0, np.inf])).empty


def test_a_disc_stands_out_only_among_its_own_condition(discs, tmp_path):
    truth = pd.read_csv(discs / "disc1_truth.csv")
    effects = {"a": 1, "b": 1.1, "c": 0.9, "d": 1, "odd": 4, "mutant": 4}
    noise = np.random.default_rng(0).lognormal(0, 0.1, len(truth))
    tables = [
        truth[["x", "y", "marker"]].assign(disc=name, level=noise * effect ** (truth["genotype"] == 2))
        for name, effect in effects.items()
    ]
    pd.concat(tables).to_csv(tmp_path / "cells.csv", index=False)
    options = {"marker": "marker", "reporter": "level", "report": False}
    with fq.run(tmp_path / "cells.csv", out=tmp_path / "study", **options) as study:
        study.update_disc("mutant", condition="mutant")
        flags = flag_discs(study.results)
    assert [name for name, own in flags.items() if "outlier" in codes(own)] == ["odd"]
