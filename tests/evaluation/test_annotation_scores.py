import numpy as np
import pandas as pd
import pytest

import napari_flyqma as fq
from napari_flyqma.evaluation.annotation import score_agreement, score_annotation, score_labels
from napari_flyqma.model.errors import InputError


@pytest.fixture
def truth():
    y, x = np.indices((10, 10)).reshape(2, -1)
    return pd.DataFrame({"id": np.arange(100), "y": y, "x": x, "dosage": 2 * (x >= 5)})


def test_metrics_match_a_count_by_hand():
    score = score_labels(np.array([0, 2, 1, 1, -1, 2, 0]), np.array([0, 0, 1, 1, 1, 1, -1]))
    expected = {"cells": 6, "unlabelled": 1, "accuracy": 0.5, "error": 4 / 6, "balanced_error": 0.75}
    assert score.metrics == pytest.approx(expected)
    assert score.confusion.to_numpy().tolist() == [[0, 1, 0], [1, 0, 0], [0, 2, 0], [1, 1, 0]]


def test_reliability_shows_overconfidence():
    rng = np.random.default_rng(0)
    confidence = rng.uniform(0.5, 1, 50_000)
    right = rng.random(50_000) < confidence - 0.1
    table = score_labels(right.astype(int), np.ones(50_000, int), confidence=confidence).reliability
    np.testing.assert_allclose(table["confidence"] - table["accuracy"], 0.1, atol=0.025)


def test_agreement_leaves_out_given_labels_and_can_leave_out_borders(truth):
    cells = truth.assign(genotype_auto=2 * (truth["x"] >= 6), genotype_manual=truth["dosage"].astype("Int64"))
    cells.loc[cells["y"] > 5, "genotype_manual"] = pd.NA
    metrics = score_agreement(cells.assign(genotype_given=cells["y"] == 0)).metrics
    assert (metrics["cells"], metrics["accuracy"]) == (50, 0.9)
    assert (metrics["interior_cells"], metrics["interior_accuracy"]) == (40, 1)
    assert np.isnan(score_agreement(cells.assign(genotype_given=True)).metrics["accuracy"])


@pytest.mark.parametrize(
    "change",
    [
        lambda cells: cells.drop(columns=["x", "y"]),
        lambda cells: cells.assign(x=cells["x"] + 0.2, id=np.arange(len(cells))),
        lambda cells: cells.assign(x=cells["x"] * 50 + 900, id=cells["id"].astype(float)),
    ],
)
def test_rows_are_paired_by_id_or_by_position(truth, change):
    result = change(truth.rename(columns={"dosage": "genotype"}).sample(90, random_state=0))
    metrics = score_annotation(result, truth).metrics
    assert (metrics["cells"], metrics["unmatched"], metrics["accuracy"]) == (90, 10, 1)


def test_discs_are_paired_apart(truth):
    both = pd.concat([truth.assign(disc="a"), truth.assign(disc="b", dosage=1)])
    assert score_annotation(both[::-1], both).metrics["accuracy"] == 1


def test_tables_that_cannot_be_paired_are_refused(truth):
    with pytest.raises(InputError, match="need the columns"):
        score_annotation(truth[["dosage"]], truth)
    with pytest.raises(InputError, match="Name the column"):
        score_annotation(truth.drop(columns="dosage"), truth)
    with pytest.raises(InputError, match="does not tell the cells apart"):
        score_annotation(truth.assign(id=1), truth, match="id")
    with pytest.raises(InputError, match="No cell"):
        score_annotation(truth.assign(x=truth["x"] + 99), truth, match="position")


@pytest.mark.parametrize("option", ["kind", "match"])
def test_a_misspelt_choice_is_refused(truth, option):
    with pytest.raises(InputError, match="'tracks'"):
        fq.score(truth, truth, **{option: "tracks"})


def test_reliability_is_finest_among_the_surest_cells():
    confidence = np.array([0.2, 0.4, 0.55, 0.81, 0.89, 0.96, 0.995])
    table = score_labels(np.array([1, 0, 0, 1, 0, 0, 0]), np.zeros(7, int), confidence=confidence).reliability
    assert table["cells"].tolist() == [2, 1, 2, 1, 1]
    assert table["accuracy"].tolist() == [0.5, 1, 0.5, 1, 1]
