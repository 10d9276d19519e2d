import numpy as np
import pandas as pd
import pytest
import tifffile
from skimage.measure import regionprops_table

from napari_flyqma.measurement import measure
from napari_flyqma.segmentation import segment
from tests.annotation.mosaics import call


def errors(data, method, ambiguities):
    cultures = [pd.read_csv(path) for path in sorted((data / "cultures").glob("*.csv"))]
    ours = [
        (call(c, [f"marker_{s}"], method=method).genotype - c["dosage"])
        for c in cultures
        for s in ambiguities
    ]
    theirs = [c[f"flyqma_{s}"] - c["dosage"] for c in cultures for s in ambiguities]
    return [np.mean([one.abs().mean() for one in side]) for side in (ours, theirs)]


def test_field_has_half_of_flyqmas_error(data):
    ours, theirs = errors(data, "field", range(10, 70, 10))
    assert ours <= 0.09 < theirs / 2


def test_paper_is_as_accurate_as_flyqma(data):
    pytest.importorskip("infomap")
    ours, theirs = errors(data, "paper", (20, 40, 60))
    assert ours < theirs


def test_field_agrees_with_the_labelled_layer(data):
    cells = pd.read_csv(data / "labelled-layer" / "cells.csv")
    found, labelled = call(cells, ["RFP"]), cells["human"].notna()
    agreement = (found.genotype == cells["human"])[labelled].mean()
    assert agreement >= 0.96
    assert found.confidence[labelled].mean() == pytest.approx(agreement, abs=0.03)


def test_binary_matches_the_calls_on_the_guts(data):
    for mask in sorted((data / "marcm-gut").glob("*_mask.ome.tif")):
        image = tifffile.imread(str(mask).replace("_mask", "")).squeeze()
        measured = regionprops_table(
            tifffile.imread(mask).squeeze(), image[1], ("centroid", "intensity_mean")
        )
        cells = pd.DataFrame(measured).set_axis(["y", "x", "marker"], axis=1)
        assert (call(cells, scheme="binary").genotype == (cells["marker"] > 1000)).mean() > 0.95
        assert not call(cells[cells["marker"] < 500], scheme="binary").genotype.any()


def measured(path, marker):
    image = tifffile.imread(path).squeeze()
    channels = {"DAPI": image[None, 0], "marker": image[None, marker]}
    return measure(segment(channels["DAPI"]), channels, stain="DAPI")


def test_guts_with_no_clones_get_none(data):
    crops = [measured(path, 1) for path in (data / "tissue" / "gut-no-clones").glob("*.tif")]
    assert len(crops) == 25
    assert sum((call(cells, scheme="binary", nuclear="DAPI").genotype == 1).any() for cells in crops) <= 1


@pytest.mark.parametrize("name", ["whole", "closer"])
def test_a_real_disc_has_clones_in_its_marker_and_none_in_its_stain(data, name):
    cells = measured(data / "tissue" / "eye-disc-whole" / f"{name}.ome.tif", 2)
    assert min(np.mean(call(cells, nuclear="DAPI").genotype == genotype) for genotype in range(3)) > 0.2
    cells["copy"] = cells["DAPI"] * np.random.default_rng(0).lognormal(0, 0.1, len(cells))
    for nuclear in ("DAPI", None):
        assert np.mean(call(cells, ["copy"], nuclear=nuclear).genotype != 1) <= 0.03
