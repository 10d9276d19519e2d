import json

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from scipy.spatial.distance import cdist

from napari_flyqma.annotation import AnnotationModel
from napari_flyqma.annotation.field import method
from napari_flyqma.simulation.growth import add_fluorescence, marker_columns
from napari_flyqma.simulation.rendering import render_disc
from napari_flyqma.simulation.settings import DiscSettings
from tests.annotation.mosaics import accuracy, call, culture, marked, scatter


def noise(cells, spread):
    return np.random.default_rng(5).normal(0, spread, len(cells))


LEVELS = {
    "doubling": lambda c, g, s: 2.0**g * s,
    "zero": lambda c, g, s: g * s,
    "negative": lambda c, g, s: g * s + noise(c, 0.1),
    "floor": lambda c, g, s: g * s + 0.3 + noise(c, 0.03),
    "high floor": lambda c, g, s: g * s + 5 + noise(c, 0.05),
    "raised": lambda c, g, s: 2.0**g * s + 8,
    "gradient": lambda c, g, s: 2.0**g * s * 2 ** c["x"],
    "vignette": lambda c, g, s: (g * s + 0.05) * np.exp(-0.8 * (c["x"] ** 2 + c["y"] ** 2)),
    "saturated": lambda c, g, s: np.minimum(2.0**g * s, 3.6),
    "debris": lambda c, g, s: 2.0**g * s * np.where(np.arange(len(c)) % 300, 1, 100),
    "whole numbers": lambda c, g, s: np.rint(10 * g * s),
    "no noise": lambda c, g, s: 2.0**g,
}


@pytest.mark.parametrize("kind", LEVELS)
def test_three_genotypes_are_found_however_the_marker_reads(kind):
    cells = culture()
    assert accuracy(cells.assign(marker=LEVELS[kind](cells, cells["genotype"], scatter(cells)))) > 0.97


@pytest.mark.parametrize(
    "light",
    [
        lambda c: 1,
        lambda c: 2 ** (c["x"] / 2),
        lambda c: np.exp(-(c["x"] ** 2) - c["y"] ** 2),
        lambda c: 1 + 0.5 * np.exp(-((c["x"] / 0.2) ** 2)),
        lambda c: np.random.default_rng(0).gamma(8, 1, len(c)),
    ],
)
def test_a_disc_with_no_clones_gets_none(light):
    cells = culture()
    found = call(cells.assign(marker=scatter(cells) * light(cells)))
    assert (found.genotype == 1).all()
    assert found.notes[0].code == "no-clones"


def test_debris_does_not_turn_a_disc_mutant():
    cells = culture().assign(genotype=1)
    assert accuracy(cells.assign(marker=scatter(cells) * np.where(np.arange(len(cells)) < 8, 30, 1))) > 0.99


@pytest.mark.parametrize(("merged", "other"), [(2, (1, 2)), (0, (0, 1))])
def test_the_user_can_rename_two_levels_in_one_step(merged, other):
    cells = culture(start=2.0, recombination_rate=0.1, seed=3)
    cells = marked(cells.assign(genotype=cells["genotype"].replace(merged, 1)))
    found = call(cells)
    assert (found.genotype == cells["genotype"]).mean() > 0.97
    shifted = found.genotype + other[0] - found.genotype.min()
    stated = call(cells, genotypes=other)
    assert (stated.genotype == shifted).mean() > 0.995
    assert not stated.notes
    fixed = np.where(np.arange(len(cells)) == found.confidence.argmax(), shifted, -1)
    assert (call(cells, fixed=fixed).genotype == shifted).mean() > 0.995


def test_a_rare_twin_spot_is_found():
    cells = culture().assign(genotype=1)
    for genotype, x in ((0, -0.1), (2, 0.1)):
        cells.loc[np.hypot(cells["x"] - x, cells["y"]).nsmallest(12).index, "genotype"] = genotype
    rare = cells["genotype"] != 1
    assert (call(marked(cells)).genotype == cells["genotype"])[rare].mean() > 0.85


def test_planes_may_dim_with_depth():
    planes = [marked(culture(600, seed=z), seed=z).assign(z=z) for z in range(4)]
    cells = pd.concat(planes, ignore_index=True)
    assert accuracy(cells.assign(marker=cells["marker"] * 0.7 ** cells["z"])) > 0.96


def test_neighbours_help_in_a_volume():
    points = np.random.default_rng(0).random((2000, 3))
    genotype = np.digitize(
        np.sin(7 * points[:, 0]) + np.sin(7 * points[:, 1] + 4 * points[:, 2]), [-0.6, 0.6]
    )
    cells = marked(pd.DataFrame(points, columns=["z", "y", "x"]).assign(genotype=genotype), 0.4)
    assert accuracy(cells) > accuracy(cells, method="marginal") + 0.08


def test_units_and_row_order_do_not_matter():
    cells = marked(culture(), 0.4)
    changed = cells.assign(x=cells["x"] * 700 + 5e4, y=cells["y"] * 700, marker=cells["marker"] * 1e-7)
    found = call(cells).genotype
    assert (call(changed).genotype == found).mean() > 0.999
    assert (call(cells[::-1]).genotype[::-1] == found).mean() > 0.99


@pytest.mark.parametrize("start", [2.0, 6.0])
@pytest.mark.parametrize("ambiguity", [0.3, 0.5])
def test_confidence_is_calibrated_and_context_helps(start, ambiguity):
    cells = marked(culture(2048, start), ambiguity)
    found = call(cells)
    right = (found.genotype == cells["genotype"]).mean()
    assert found.confidence.mean() == pytest.approx(right, abs=0.03)
    assert right > (np.digitize(np.log2(cells["marker"]), [-0.5, 0.5]) == cells["genotype"]).mean() + 0.05


def test_only_a_cell_with_no_value_and_no_informed_neighbour_goes_unlabelled():
    cells = marked(culture())
    hole, lone = np.hypot(cells["x"], cells["y"]) < 0.25, np.arange(len(cells)) % 20 == 0
    found = call(cells.assign(marker=cells["marker"].mask(hole | lone)))
    unlabelled = found.genotype == -1
    assert unlabelled.any()
    assert hole[unlabelled].all()
    assert np.isnan(found.confidence[unlabelled]).all()
    assert (found.genotype == cells["genotype"])[lone & ~hole].mean() > 0.7


def test_a_few_fixed_labels_mend_a_doubtful_clone():
    cells = marked(culture(start=2.0, recombination_rate=0.1, seed=3), 0.3)
    truth = cells["genotype"].to_numpy()
    centre = cells[truth == 1].iloc[
        cdist(cells[truth == 1][["y", "x"]], cells[truth != 1][["y", "x"]]).min(1).argmax()
    ]
    clone = np.hypot(cells["x"] - centre["x"], cells["y"] - centre["y"]).to_numpy().argsort()[:16]
    cells.loc[clone, "marker"] = 1.5
    fixed = np.full(len(cells), -1)
    fixed[clone[::4]] = 2
    before, after = call(cells).genotype, call(cells, fixed=fixed).genotype
    assert (before[clone] == 2).sum() < 4
    assert (after[clone] == 2).sum() > 10
    assert (np.delete(after, clone) == np.delete(before, clone)).mean() > 0.99


def test_a_shared_model_allows_each_disc_its_brightness():
    discs = [marked(culture(600, seed=seed), seed=seed) for seed in (1, 2)]
    discs += [marked(culture(600).assign(genotype=1)), marked(culture(600).nsmallest(25, "x"))]
    gains = {"a": 1, "b": 7, "c": 2, "d": 1}
    cells = pd.concat(
        [d.assign(disc=name, marker=d["marker"] * gains[name]) for d, name in zip(discs, gains, strict=True)]
    )
    found = call(cells, shared=True)
    assert (cells["genotype"] == found.genotype).groupby(cells["disc"]).mean().min() > 0.9
    assert found.models["a"] == found.models["c"]


@pytest.mark.parametrize("kind", ["doubling", "floor", "zero"])
def test_a_saved_model_applies_to_a_brighter_disc(kind):
    old, new = culture(), culture(seed=2)
    model = call(old.assign(marker=LEVELS[kind](old, old["genotype"], scatter(old)))).models[""]
    model = AnnotationModel.parse(json.loads(model.model_dump_json()))
    for genotype in (new["genotype"], np.maximum(new["genotype"], 1), np.ones(len(new), int)):
        cells = new.assign(genotype=genotype, marker=30 * LEVELS[kind](new, genotype, scatter(new, seed=1)))
        if cells["genotype"].mode()[0] == 1 or cells["genotype"].nunique() == 3:
            assert accuracy(cells, model=model) > 0.97


def test_a_model_saved_with_the_older_name_of_its_dosage_model_loads():
    model = call(marked(culture())).models[""]
    older = model.model_dump_json().replace('"dosage":"doubling"', '"ladder":"doubling"')
    assert "ladder" in older
    assert AnnotationModel.parse(json.loads(older)) == model


def test_a_search_on_patches_labels_all_cells(monkeypatch):
    monkeypatch.setattr(method, "_SEARCHED_CELLS", 1500)
    cells = marked(culture(6000, 5.0))
    assert accuracy(cells.assign(marker=cells["marker"] * 2 ** (cells["y"] / 2))) > 0.97


@pytest.mark.parametrize("scheme", ["binary", "twin-spot", "multicolor"])
@pytest.mark.parametrize("dark", [False, True])
def test_every_scheme_is_annotated(scheme, dark):
    markers = marker_columns(scheme)
    cells = add_fluorescence(culture(scheme=scheme), 0.25, scheme=scheme)
    if dark:
        cells[markers] *= np.where(add_fluorescence(cells, 0, scheme=scheme)[markers] < 0.6, 0.05, 1)
    cells[markers[0]] *= 100 * 2 ** (cells["x"] / 2)
    assert accuracy(cells, markers=markers, scheme=scheme) > 0.97


@pytest.mark.parametrize("present", [(0, 1), (1, 2), (0, 2)])
def test_a_lost_marker_names_two_classes_of_a_twin_spot(present):
    cells = culture()
    genotype = np.where(cells["x"] > 0.3, *present)
    first, second = genotype * scatter(cells) + 0.03, (2 - genotype) * scatter(cells, seed=1) + 0.03
    assert (
        accuracy(cells.assign(genotype=genotype, a=first, b=second), markers=["a", "b"], scheme="twin-spot")
        > 0.99
    )


@pytest.mark.parametrize("share", [0, 0.003, 0.05])
def test_marked_cells_may_be_single(share):
    cells = culture()
    genotype = (np.random.default_rng(0).random(len(cells)) < share).astype(int)
    assert (
        accuracy(cells.assign(genotype=genotype, marker=8.0**genotype * scatter(cells)), scheme="binary") == 1
    )


def test_a_rendered_disc_is_annotated_from_its_pixels():
    disc = render_disc(DiscSettings(size=384, uneven_light=0.5))
    levels = ndimage.mean(np.asarray(disc.stack.volume("RFP")), disc.labels, disc.cells["label"])
    assert accuracy(disc.cells.assign(marker=levels)) > 0.97


def test_cells_that_all_lie_at_one_point_are_labelled_by_level():
    cells = marked(culture(6000, 5.0), 0.1).assign(x=0, y=0)
    assert accuracy(cells) > 0.99
