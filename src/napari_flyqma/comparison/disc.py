"""The part of a comparison that needs only one disc."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from napari_flyqma.clones.patches import (
    ONLY_DISC,
    counted_genotypes,
    find_borders,
    read_flags,
    read_genotypes,
)
from napari_flyqma.comparison.age import read_ages
from napari_flyqma.comparison.contrasts import contrast_groups
from napari_flyqma.comparison.profiles import count_rows, profile_by_age, profile_by_border
from napari_flyqma.comparison.readings import Reading, read_gate, read_reporter
from napari_flyqma.comparison.results import Columns, DiscComparison, Pair, ReporterResult
from napari_flyqma.comparison.sample import COMPARED, FATES, FEWEST_CELLS, Sample, filter_cells, find_layers
from napari_flyqma.comparison.settings import ComparisonSettings
from napari_flyqma.comparison.spatial import estimate_levels
from napari_flyqma.comparison.strays import cap_strays
from napari_flyqma.comparison.zones import contrast_zones, count_positives
from napari_flyqma.model.arrays import Booleans, Floats, Integers
from napari_flyqma.model.columns import check_positions, numbers
from napari_flyqma.model.graph import neighbour_graph, sheets
from napari_flyqma.model.parallel import side_by_side
from napari_flyqma.model.schemes import UNLABELLED

_PLOTTED_CELLS = 1500


def compare_disc(
    cells: pd.DataFrame,
    reporters: Sequence[str],
    settings: ComparisonSettings | None = None,
    *,
    nuclear: str | None = None,
    workers: int = 1,
) -> DiscComparison:
    """Compare genotypes within one disc, for `combine_discs`. The arguments are those of `compare`."""
    settings = settings or ComparisonSettings()
    check_positions(cells)
    genotype = read_genotypes(cells)
    results, thresholds = {}, []
    if reporters:
        counted = counted_genotypes(cells)
        if "border" in cells:
            border = read_flags(cells, "border", False)
        else:
            border = find_borders(counted, neighbour_graph(cells))
        points = np.column_stack([numbers(cells, axis) for axis in "yx"])
        planes = list(sheets(cells))
        sample = Sample(points, find_layers(planes), read_ages(cells, settings), genotype, border)
        removed = {
            "excluded": read_flags(cells, "excluded", False),
            "outside_region": ~read_flags(cells, "in_region", True),
        }
        if settings.gate:
            removed["outside_gate"], threshold = read_gate(cells, settings.gate, settings)
            thresholds.append((settings.gate, "gate", threshold))
        rows = count_rows(planes, counted, workers)
        for reporter in reporters:
            reading = read_reporter(cells, reporter, settings, nuclear)
            results[reporter] = _compare_reporter(
                sample, reading, removed, rows, settings.exclude_borders, workers
            )
            if reading.threshold is not None:
                thresholds.append((reporter, "positive", reading.threshold))
    present = tuple(np.unique(genotype[genotype != UNLABELLED]).tolist())
    condition = str(_first(cells, "condition", ""))
    return DiscComparison(_first(cells, "disc", ONLY_DISC), condition, present, results, tuple(thresholds))


def _first(cells: pd.DataFrame, column: str, default: str) -> object:
    values = cells[column].dropna() if column in cells else ()
    return next(iter(values), default)


def _compare_reporter(
    sample: Sample,
    reading: Reading,
    removed: dict[str, Booleans],
    rows: dict[int, Floats],
    exclude_borders: bool,
    workers: int,
) -> ReporterResult:
    levels, yes_no = reading.levels, reading.threshold is not None
    missing = ~np.isfinite(levels) | ~np.isfinite(sample.age)
    fate, tolerance = filter_cells(sample, {**removed, "no_value": missing}, exclude_borders)
    chosen, eligible = fate == COMPARED, fate >= FATES.index("border")

    def fit(values: Floats) -> tuple[dict[tuple[int, int], Pair], Columns, int]:
        known = chosen & np.isfinite(values)
        return _compare_pairs(sample.take(known), values[known], tolerance, yes_no)

    if (raw := reading.uncorrected) is None:
        after = before = fit(levels)
    else:
        after, before = side_by_side(lambda: fit(levels), lambda: fit(raw), workers)
    (pairs, matched, strays), uncorrected = after, before[0]
    tables = {"filters": _count_fates(sample.genotype, fate)}
    zones = {}
    if eligible.any():
        shown = chosen if chosen.any() else eligible
        usual = 1.0 if yes_no else np.abs(levels[shown]).mean() or 1.0
        whole, relative = sample.take(eligible), levels[eligible] / usual
        some = np.random.default_rng(0).permutation(np.flatnonzero(shown))[:_PLOTTED_CELLS]
        near = {clone: row[eligible] for clone, row in rows.items()}
        tables |= {
            "levels": {**matched, "relative": matched["level"] / usual} if matched else {},
            "cells": {"genotype": sample.genotype[some], "relative": levels[some] / usual},
            "age_profile": profile_by_age(whole, relative),
            "border_profile": profile_by_border(whole, relative, near, shares=yes_no),
        }
        if yes_no:
            tables["shares"] = count_positives(whole, relative)
            zones = contrast_zones(whole, relative)
    kept_borders = exclude_borders and bool(pairs) and bool(sample.border[chosen].any())
    return ReporterResult(yes_no, pairs, uncorrected, zones, kept_borders, strays, tables)


def _compare_pairs(
    sample: Sample, levels: Floats, tolerance: float, yes_no: bool
) -> tuple[dict[tuple[int, int], Pair], Columns, int]:
    """Fit all genotypes together, and contrast each pair that overlaps in age. Count the strays too."""
    genotypes, group, counts = np.unique(sample.genotype, return_inverse=True, return_counts=True)
    capped = cap_strays(levels, group, sample.age)
    fit = estimate_levels(sample, group, capped, shares=yes_no) if len(genotypes) > 1 else None
    if fit is None:
        return {}, {}, 0
    pairs = {}
    for a, b in combinations(range(len(genotypes)), 2):
        both = np.flatnonzero((group == a) | (group == b))
        both = both[sample.take(both).matched(tolerance)]
        first, second = (levels[both[group[both] == own]] for own in (a, b))
        if min(len(first), len(second)) >= FEWEST_CELLS:
            contrast = contrast_groups(fit, a, b, (int(counts[a]), int(counts[b])))
            pairs[int(genotypes[a]), int(genotypes[b])] = Pair(contrast, (first, second))
    shown = fit.levels.clip(0, 1) if yes_no else fit.levels
    return pairs, {"genotype": genotypes, "cells": counts, "level": shown}, int((capped < levels).sum())


def _count_fates(genotype: Integers, fate: Integers) -> Columns:
    genotypes, group = np.unique(genotype, return_inverse=True)
    counts = np.zeros((len(genotypes), len(FATES)), np.int64)
    np.add.at(counts, (group, fate), 1)
    return {"genotype": genotypes, "cells": counts.sum(axis=1), **dict(zip(FATES, counts.T, strict=True))}
