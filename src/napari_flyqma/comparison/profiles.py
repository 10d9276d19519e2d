"""One disc's mean levels by age, and by distance from the clones' borders."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from napari_flyqma.clones.patches import distance_to
from napari_flyqma.comparison.results import Columns
from napari_flyqma.comparison.sample import Sample
from napari_flyqma.comparison.trend import fit_trend
from napari_flyqma.model.arrays import Floats, Integers
from napari_flyqma.model.parallel import thread_map
from napari_flyqma.model.schemes import UNLABELLED

_AGE_BINS = 24
_FARTHEST_ROW = 6
# The spacing of cells is the median distance to the third nearest, among about this many.
_SPACING_SAMPLE = 300


def count_rows(
    sheets: Sequence[tuple[Integers, Floats]], genotype: Integers, workers: int = 1
) -> dict[int, Floats]:
    """For each genotype, give every cell's row from its clones' border: from -1 inside, from 1 outside."""
    found = {int(own): np.full(len(genotype), np.nan) for own in np.unique(genotype[genotype != UNLABELLED])}

    def count(sheet: tuple[Integers, Floats]) -> None:
        rows, points = sheet
        some = points[:: max(1, len(points) // _SPACING_SAMPLE)]
        spacing = np.median(KDTree(points, balanced_tree=False).query(some, [3 + 1])[0])
        if not 0 < spacing < np.inf:
            return
        here = genotype[rows]
        to_unlike = np.full(len(rows), np.nan)
        for own, signed in found.items():
            outside = (here != own) & (here != UNLABELLED)
            distance = distance_to(points[here == own], points[outside])
            signed[rows[outside]] = np.maximum(1, np.rint(distance / spacing))
            to_unlike[outside] = np.fmin(to_unlike[outside], signed[rows[outside]])
        for own, signed in found.items():
            signed[rows[here == own]] = -to_unlike[here == own]

    thread_map(count, sheets, workers)
    return found


def profile_by_age(sample: Sample, relative: Floats) -> Columns:
    """Average (N,) levels by genotype in bins of age; no rows if age is not used."""
    if not np.ptp(sample.age):
        return {}
    bins = int(np.clip(np.sqrt(len(relative)) / 2, 2, _AGE_BINS))
    youngest, oldest = np.quantile(sample.age, [0.005, 0.995])
    edges = np.linspace(youngest, oldest, bins + 1)[1:-1]
    keys, inverse, counts = np.unique(
        sample.genotype * bins + np.searchsorted(edges, sample.age), return_inverse=True, return_counts=True
    )
    return {
        "genotype": keys // bins,
        "age": np.bincount(inverse, sample.age) / counts,
        "cells": counts,
        "relative": np.bincount(inverse, relative) / counts,
    }


def profile_by_border(sample: Sample, relative: Floats, rows: dict[int, Floats], *, shares: bool) -> Columns:
    """Average (N,) levels by genotype and row from each genotype's border, free of the trend of age."""
    group = np.unique(sample.genotype, return_inverse=True)[1]
    trend = fit_trend(relative, group, sample.age, sample.layer, shares=shares)
    if trend.proportional:
        observed, expected = trend.levels, trend.profile / trend.profile.mean()
    else:
        observed, expected = trend.levels - trend.profile + trend.profile.mean(), np.ones(len(group))
    width = 2 * _FARTHEST_ROW + 1
    parts = []
    for clone, row in rows.items():
        near = np.abs(row) <= _FARTHEST_ROW
        keys, inverse, counts = np.unique(
            sample.genotype[near] * width + row[near].astype(int) + _FARTHEST_ROW,
            return_inverse=True,
            return_counts=True,
        )
        weights = np.bincount(inverse, expected[near])
        means = np.bincount(inverse, observed[near]) / np.where(weights > 0, weights, np.nan)
        parts.append((np.full(len(keys), clone), keys // width, keys % width - _FARTHEST_ROW, counts, means))
    names = ("clone_genotype", "genotype", "row", "cells", "relative")
    return dict(zip(names, map(np.concatenate, zip(*parts, strict=True)), strict=True))
