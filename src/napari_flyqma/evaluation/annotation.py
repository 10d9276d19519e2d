"""How well genotypes agree with a known truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from napari_flyqma.clones import find_clones, read_genotypes
from napari_flyqma.model.arrays import Booleans, Floats, Integers
from napari_flyqma.model.columns import check_positions, find_column, numbers
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.graph import is_volume
from napari_flyqma.model.schemes import UNLABELLED

#: Where labels are looked for when no column is named, in order. `genotype` may hold manual changes.
RESULT_COLUMNS = ("genotype_auto", "genotype", "dosage")
TRUTH_COLUMNS = ("truth", "dosage", "human", "genotype", "genotype_manual")
# The bins of the reliability table, finer near 1, where most cells are; set by judgement.
_CONFIDENCE_BINS = np.array([0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])


@dataclass(frozen=True, eq=False)
class AnnotationScore:
    """`metrics` by name (see `score_labels`), `confusion_matrix`'s table and `reliability`'s."""

    metrics: dict[str, float]
    confusion: pd.DataFrame
    reliability: pd.DataFrame


def score_labels(
    genotype: Integers,
    truth: Integers,
    *,
    confidence: Floats | None = None,
    border: Booleans | None = None,
    given: Booleans | None = None,
) -> AnnotationScore:
    """Compare genotypes with the truth, over the cells that have a truth and were not given to the fit.

    Parameters
    ----------
    genotype, truth : (N,) int
        -1 for none.
    confidence : (N,) float, optional
        The probability of each genotype. Adds its mean to the metrics, and fills the reliability table.
    border : (N,) bool, optional
        Adds `interior_cells` and `interior_accuracy`, of the cells off the clones' borders.
    given : (N,) bool, optional
        The cells whose truth the fit was told.

    Returns
    -------
    AnnotationScore
        The metrics are `cells`; `unlabelled`, those without a label, which count as one copy off; `accuracy`;
        `error`, the mean of |label − truth|; and `balanced_error`, its mean over the true classes. A mean of
        none is NaN.

    References
    ----------
    Bernasek et al. (2020), PLoS Comput. Biol. 16:e1007406, for the mean absolute error.

    Examples
    --------
    >>> score_labels(np.array([0, 1, 2, 2]), np.array([0, 1, 2, 0])).metrics["error"]
    0.5
    """
    counted = (truth != UNLABELLED) & (True if given is None else ~given)
    genotype, truth = genotype[counted], truth[counted]
    right = genotype == truth
    errors = np.where(genotype == UNLABELLED, 1, np.abs(genotype.astype(int) - truth))
    metrics = {
        "cells": len(truth),
        "unlabelled": int((genotype == UNLABELLED).sum()),
        "accuracy": _mean(right),
        "error": _mean(errors),
        "balanced_error": _mean(np.array([errors[truth == one].mean() for one in np.unique(truth)])),
    }
    if border is not None:
        interior = right[~border[counted]]
        metrics |= {"interior_cells": len(interior), "interior_accuracy": _mean(interior)}
    sure = np.full(len(truth), np.nan) if confidence is None else confidence[counted]
    if confidence is not None:
        metrics["confidence"] = _mean(sure[np.isfinite(sure)])
    return AnnotationScore(metrics, confusion_matrix(genotype, truth), reliability(sure, right))


def confusion_matrix(genotype: Integers, truth: Integers) -> pd.DataFrame:
    """Count cells by label (rows; -1 if any has none) and by true genotype (columns)."""
    classes, codes = np.unique(np.concatenate([genotype, truth]), return_inverse=True)
    size = len(classes)
    counts = np.bincount(codes[: len(truth)] * size + codes[len(truth) :], minlength=size**2).reshape(
        size, size
    )
    table = pd.DataFrame(counts, pd.Index(classes, name="genotype"), pd.Index(classes, name="truth"))
    return table.drop(columns=UNLABELLED, errors="ignore")


def reliability(confidence: Floats, right: Booleans) -> pd.DataFrame:
    """Bin cells by confidence; a row has a bin's mean `confidence`, its `accuracy` and its `cells`."""
    known = np.isfinite(confidence)
    bins = np.digitize(confidence[known], _CONFIDENCE_BINS)
    cells = np.bincount(bins)
    used = cells > 0
    sure, correct = (np.bincount(bins, values[known])[used] / cells[used] for values in (confidence, right))
    return pd.DataFrame({"confidence": sure, "accuracy": correct, "cells": cells[used]})


def score_agreement(cells: pd.DataFrame) -> AnnotationScore:
    """Score `genotype_auto` against `genotype_manual`, never counting a label that the fit was given."""
    return _score_rows(cells, "genotype_auto", read_genotypes(cells, "genotype_manual"))


def score_annotation(
    result: pd.DataFrame,
    truth: pd.DataFrame,
    *,
    result_column: str | None = None,
    truth_column: str | None = None,
    match: Literal["auto", "id", "position"] = "auto",
    max_distance: float | None = None,
) -> AnnotationScore:
    """Score any tool's table of labels against a table of true ones.

    Parameters
    ----------
    result, truth : DataFrame
        A row a cell. Rows of `result` that `genotype_given` flags are not counted.
    result_column, truth_column : str, optional
        The labels; by default the first of `RESULT_COLUMNS` and of `TRUTH_COLUMNS` that is there.
    match : {"auto", "id", "position"}
        Pair rows by `id` or `label`, or as mutually nearest cells of a plane. `auto` uses positions, since
        two segmentations number their cells differently, unless they pair less than half of the rows.
    max_distance : float, optional
        How far apart paired cells may be; by default half the distance between neighbours.

    Returns
    -------
    AnnotationScore
        Its metrics also have `unmatched`, the labelled cells of `truth` with no partner.

    Examples
    --------
    >>> truth = pd.DataFrame({"id": [1, 2], "genotype": [0, 2]})
    >>> score_annotation(truth.assign(genotype=0), truth).metrics["accuracy"]
    0.5
    """
    column = _label_column(result, result_column, RESULT_COLUMNS, "result")
    labels = read_genotypes(truth, _label_column(truth, truth_column, TRUTH_COLUMNS, "truth"))
    rows, partners = match_cells(result, truth, match, max_distance)
    paired = np.full(len(result), UNLABELLED)
    paired[rows] = labels[partners]
    if (paired == UNLABELLED).all():
        raise InputError("No cell of the result pairs with a labelled cell of the truth.")
    score = _score_rows(result, column, paired)
    unmatched = int((labels != UNLABELLED).sum() - (paired != UNLABELLED).sum())
    return AnnotationScore(score.metrics | {"unmatched": unmatched}, score.confusion, score.reliability)


def _score_rows(cells: pd.DataFrame, column: str, truth: Integers) -> AnnotationScore:
    genotype = read_genotypes(cells, column)
    border = None
    if {"x", "y"} <= set(cells.columns) and len(cells):
        places = cells.filter(["disc", "t", "z", "y", "x", "volume", "at_edge", "z_um", "x_um"])
        border = find_clones(places.assign(genotype=genotype))["border"].to_numpy(bool)
    # Confidence speaks of the automatic label alone.
    confidence = (
        numbers(cells, "confidence") if "confidence" in cells and column in RESULT_COLUMNS[:2] else None
    )
    given = numbers(cells, "genotype_given") > 0 if "genotype_given" in cells else None
    return score_labels(genotype, truth, confidence=confidence, border=border, given=given)


def _label_column(table: pd.DataFrame, named: str | None, usual: Sequence[str], role: str) -> str:
    if named:
        return find_column(table, named)
    spelled = {str(column).strip().casefold(): str(column) for column in table.columns}
    for name in usual:
        if name in spelled:
            return spelled[name]
    raise InputError(f"The {role} has no column called {', '.join(usual)}. Name the column of its labels.")


def _mean(values: Floats | Integers | Booleans) -> float:
    return float(values.mean()) if len(values) else np.nan


def match_cells(
    result: pd.DataFrame, truth: pd.DataFrame, match: str, max_distance: float | None
) -> tuple[Integers, Integers]:
    """Return the rows of `result` that have a partner, and their partners' rows in `truth`."""
    if match not in ("auto", "id", "position"):
        raise InputError(f"Cells are matched by 'id' or 'position', not by '{match}'.")
    shared = set(result.columns) & set(truth.columns)
    volumetric = "z" in shared and (is_volume(result) or is_volume(truth))
    # A lone disc goes by different names in different tools.
    keys = [
        key
        for key in ("disc", "t", *(() if volumetric else ("z",)))
        if key in shared and max(result[key].nunique(), truth[key].nunique()) > 1
    ]
    options = []
    if match != "id" and {"x", "y"} <= shared:
        options.append(
            _pair_by_position(result, truth, keys, list("zyx" if volumetric else "yx"), max_distance)
        )
    name = next((name for name in ("id", "label") if name in shared), None)
    # Positions in other units, or from another origin, pair few cells.
    if (
        match != "position"
        and name
        and not (options and 2 * len(options[0][0]) >= min(len(result), len(truth)))
    ):
        options.append(_pair_by_id(result, truth, [*keys, name]))
    if not options:
        wanted = {"id": "id or label", "position": "x and y"}.get(match, "x and y, or id, or label")
        raise InputError(f"To pair their cells, both tables need the columns {wanted}.")
    return max(options, key=lambda option: len(option[0]))


def _pair_by_id(result: pd.DataFrame, truth: pd.DataFrame, keys: list[str]) -> tuple[Integers, Integers]:
    sides = [_keys(table, keys).assign(row=np.arange(len(table))) for table in (result, truth)]
    for side, role in zip(sides, ("result", "truth"), strict=True):
        if side.duplicated(keys).any():
            raise InputError(
                f"In the {role}, {keys[-1]} does not tell the cells apart. Pair them by position."
            )
    pairs = sides[0].merge(sides[1], on=keys)
    return pairs["row_x"].to_numpy(), pairs["row_y"].to_numpy()


def _pair_by_position(
    result: pd.DataFrame, truth: pd.DataFrame, keys: list[str], axes: list[str], max_distance: float | None
) -> tuple[Integers, Integers]:
    points, groups = [], []
    for table in (result, truth):
        check_positions(table, axes)
        points.append(np.column_stack([numbers(table, axis) for axis in axes]))
        groups.append(_keys(table, keys).assign(whole=0).groupby([*keys, "whole"]).indices)
    pairs = [np.empty((2, 0), np.int64)]
    for key in (key for key in groups[0] if key in groups[1]):
        rows, others = groups[0][key], groups[1][key]
        found, true = KDTree(points[0][rows]), KDTree(points[1][others])
        denser = max(found, true, key=lambda tree: tree.n)
        limit = np.median(denser.query(denser.data, 2)[0][:, 1]) / 2 if max_distance is None else max_distance
        distance, nearest = true.query(found.data)
        mutual = (found.query(true.data)[1][nearest] == np.arange(len(rows))) & (distance <= limit)
        pairs.append(np.array([rows[mutual], others[nearest[mutual]]]))
    rows, partners = np.hstack(pairs)
    return rows, partners


def _keys(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Write keys as text, in which 3 and 3.0 are the same."""
    texts = {key: table[key].astype(str).str.removesuffix(".0").to_numpy() for key in keys}
    return pd.DataFrame(texts, index=range(len(table)))
