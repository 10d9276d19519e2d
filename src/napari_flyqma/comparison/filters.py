"""Which cells are compared, and the values that are read from them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import pandas as pd

from napari_flyqma.comparison.settings import ComparisonSettings
from napari_flyqma.model.arrays import DEVIATIONS_PER_MAD, Booleans, Floats, Integers
from napari_flyqma.model.columns import corrected, find_column, numbers
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.schemes import UNLABELLED
from napari_flyqma.model.uncertainty import Uncertainty

#: What becomes of a cell, in the order in which the filters act.
FATES = (
    *("unlabelled", "excluded", "outside_region", "outside_gate", "no_value"),
    *("border", "unmatched_age", "too_few", "compared"),
)
COMPARED = FATES.index("compared")
#: A genotype or zone needs this many cells in a disc: the fewest whose scatter says anything.
FEWEST_CELLS = 3
#: A genotype's inner cells can stand for it from this many on, where their mean is twice as sure as a cell.
FEWEST_INNER = 5
#: An outlier has over this many times the level of the bright cells. At a log-normal spread of 0.5, wider
#: than the labelled layer's, that is 4.5 standard deviations.
TIMES_BRIGHTER = 3
# The bright cells are these shares of the disc and of a genotype. More outliers than that are a cell type:
# 2% of the nuclei of the MARCM guts have Prospero.
_OF_DISC, _OF_GENOTYPE = 0.01, 0.05
# Two classes are real if their means are this many standard deviations apart.
# The halves of a single normal distribution are 2.7 apart.
_SEPARATION = 3.3
# Failing that, a positive cell stands this many standard deviations above the median: 1 in 30,000 by chance.
_CLEARANCE = 4.0
# Otsu's threshold is halfway between the classes. A narrow lower class may draw it to this share.
_PART_OF_GAP = (0.35, 0.5)


@dataclass(frozen=True, eq=False)
class Sample:
    """Cells of one disc, as arrays with a row a cell.

    Attributes
    ----------
    points : (N, 3) floats
        Positions (z, y, x) in units of x; z is 0 unless the cells were segmented in 3D.
    image, sheet : (N,) integers
        The field of view, and the plane or volume within which cells are neighbours.
    age, size, stain : (N,) floats
        The age, and the logarithms of the area and of the nuclear stain; all 0 where they are not used.
    genotype, other : (N,) integers
        A cell's own genotype, and that of the nearest cell of another.
    row : (N,) integers
        How many cells away that one is: 1 for a border cell.
    clone : (N,) integers
        The clone that it is in, or for the surrounding tissue the nearest.
    doubt : (N,) floats
        The probability that it has the other genotype.
    distances : (N, G) floats
        Its row from the border of each genotype: from -1 inside, from 1 outside, NaN if there is none.
    """

    points: Floats
    image: Integers
    sheet: Integers
    age: Floats
    size: Floats
    stain: Floats
    genotype: Integers
    other: Integers
    row: Integers
    clone: Integers
    doubt: Floats
    distances: Floats

    def take(self, rows: Booleans | Integers) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))


@dataclass(frozen=True, eq=False)
class Response:
    """A reporter's (N,) `levels`, which are 0 or 1 if it has a `threshold`."""

    levels: Floats
    uncorrected: Floats
    threshold: float | None
    uncertainties: Sequence[Uncertainty]


def filter_cells(sample: Sample, removed: dict[str, Booleans], exclude_borders: bool) -> Integers:
    """Return each cell's fate, as an index into `FATES`. `removed` has the first filters' cells, by fate."""
    fate = np.full(len(sample.age), COMPARED)

    def remove(name: str, cells: Booleans) -> None:
        fate[cells & (fate == COMPARED)] = FATES.index(name)

    def left_of_its_genotype(among: Booleans) -> Integers:
        classes = sample.genotype - UNLABELLED
        return np.bincount(classes[among & (fate == COMPARED)], minlength=classes.max(initial=0) + 1)[classes]

    remove("unlabelled", sample.genotype == UNLABELLED)
    for name, cells in removed.items():
        remove(name, cells)
    if exclude_borders:
        remove("border", (sample.row == 1) & (left_of_its_genotype(sample.row > 1) >= FEWEST_INNER))
    remove("unmatched_age", ~match_ages(sample, fate == COMPARED))
    remove("too_few", left_of_its_genotype(fate == COMPARED) < FEWEST_CELLS)
    return fate


def match_ages(sample: Sample, among: Booleans) -> Booleans:
    """Tell which of some cells have one of another genotype in their sheet, within about a row of age."""
    matched, known = np.zeros(len(among), bool), sample.age[np.isfinite(sample.age)]
    if not among.any():
        return matched
    # A square of N cells has √N rows.
    tolerance = np.ptp(known) / np.sqrt(np.bincount(sample.sheet).max())
    order = np.flatnonzero(among)[np.lexsort((sample.age[among], sample.sheet[among]))]
    ages, sheet, genotype = sample.age[order], sample.sheet[order], sample.genotype[order]
    # In order of age, the nearest unlike cells lie just before and just after a run of like ones.
    starts = np.flatnonzero(np.diff(genotype, prepend=-1))
    stops = np.r_[starts, len(ages)][1:]
    for beside in (starts - 1, stops):
        other = np.repeat(beside, stops - starts).clip(0, len(ages) - 1)
        near = np.abs(ages[other] - ages) <= tolerance
        matched[order] |= near & (sheet[other] == sheet) & (genotype[other] != genotype)
    return matched


def age_along_axis(cells: pd.DataFrame, settings: ComparisonSettings) -> Floats:
    """Return the position along the axis that the settings name for age; NaN if they name none."""
    return numbers(cells, settings.age) if settings.age in ("x", "y") else np.full(len(cells), np.nan)


def read_levels(cells: pd.DataFrame, channel: str) -> Floats:
    """Return a channel's levels, corrected for bleedthrough if the table has that."""
    name = corrected(channel if corrected(channel) in cells else find_column(cells, channel))
    return numbers(cells, name if name in cells else channel)


def read_gate(cells: pd.DataFrame, channel: str, settings: ComparisonSettings) -> tuple[Booleans, float]:
    """Return which cells the gate takes out, and its threshold."""
    levels = read_levels(cells, channel)
    threshold = find_threshold(levels) if settings.gate_threshold is None else settings.gate_threshold
    return ~(levels > threshold if settings.gate_keeps == "above" else levels <= threshold), threshold


def read_reporter(
    cells: pd.DataFrame,
    reporter: str,
    settings: ComparisonSettings,
    nuclear: str | None,
    uncertainties: Sequence[Uncertainty],
) -> Response:
    """Read a reporter. One that the table gives as 0 or 1 is a yes-or-no reporter without being named."""
    levels, raw = read_levels(cells, reporter), numbers(cells, reporter)
    known = levels[np.isfinite(levels)]
    if len(known) and np.isin(known, (0, 1)).all():
        return Response(levels, levels, 0.5, ())
    if settings.normalize:
        if nuclear is None:
            raise InputError("Dividing by the nuclear stain needs its channel. Say which one is nuclear.")
        stain = numbers(cells, nuclear)
        stain[stain <= 0] = np.nan
        levels, raw = levels / stain, raw / stain
        uncertainties = [replace(doubt, term=doubt.term / stain) for doubt in uncertainties]
    if find_column(cells, reporter) not in [find_column(cells, name) for name in settings.yes_no]:
        return Response(levels, raw, None, uncertainties)

    def call(values: Floats) -> tuple[Floats, float]:
        typed = settings.positive_above
        threshold = find_threshold(values, maybe_none=True) if typed is None else typed
        return np.where(np.isfinite(values), values > threshold, np.nan), threshold

    def in_calls(doubt: Uncertainty) -> Uncertainty:
        """Restate a term by the cells that change sides over its range."""
        low, high = doubt.least - doubt.error, doubt.most + doubt.error
        before, after = (call(levels - d * doubt.term)[0] for d in (low, high))
        return replace(doubt, term=(before - after) / (high - low or 1.0))

    positive, threshold = call(levels)
    return Response(positive, call(raw)[0], threshold, [in_calls(doubt) for doubt in uncertainties])


def cap_outliers(levels: Floats, genotype: Integers) -> Floats:
    """Lower the (N,) levels of cells so bright, as under debris, that they would settle a mean alone."""

    def bright(sizes: Floats, share: float) -> float:
        rank = min(max(int(share * len(sizes)), FEWEST_CELLS), len(sizes))
        return float(np.partition(sizes, -rank)[-rank]) if rank else 0.0

    usual, caps = bright(np.abs(levels), _OF_DISC), np.full(len(levels), np.inf)
    for own in np.unique(genotype) if usual else ():
        caps[genotype == own] = max(bright(np.abs(levels[genotype == own]), _OF_GENOTYPE), usual)
    return np.where(levels > TIMES_BRIGHTER * caps, caps, levels)


def find_threshold(levels: Floats, *, maybe_none: bool = False) -> float:
    """Return the threshold between the two classes that Otsu's method finds in a channel.

    Parameters
    ----------
    levels : (N,) floats
    maybe_none : bool
        Perhaps no cell is positive. If the levels show no two classes, only outliers then lie above it.

    References
    ----------
    Otsu (1979), IEEE Transactions on Systems, Man, and Cybernetics 9, 62-66.

    Examples
    --------
    >>> levels = np.array([10, 12, 11, 13, 95, 110])
    >>> int((levels > find_threshold(levels)).sum())
    2
    """
    ordered = np.sort(levels[np.isfinite(levels)])
    if len(ordered) < 2 or ordered[0] == ordered[-1]:
        return float(ordered[-1]) if len(ordered) else np.nan
    # Square roots keep a few very bright cells from claiming the upper class for themselves.
    roots = np.sqrt(ordered - ordered[0])
    below = np.arange(1, len(roots))
    split = int(np.argmax(np.cumsum(roots - roots.mean())[:-1] ** 2 / (below * below[::-1]))) + 1
    low, high = roots[:split], roots[split:]
    otsu = float(ordered[split - 1 : split + 1].mean())
    gap = high.mean() - low.mean()
    if gap > _SEPARATION * np.sqrt((low.var() + high.var()) / 2):
        # Otsu's midpoint cuts into the broader class, so move to where both are equally unusual.
        part = np.clip(low.std() / (low.std() + high.std() or 1.0), *_PART_OF_GAP)
        return float(ordered[0] + (low.mean() + part * gap) ** 2)
    if not maybe_none:
        return otsu
    middle = np.median(ordered)
    return float(max(otsu, middle + _CLEARANCE * DEVIATIONS_PER_MAD * np.median(np.abs(ordered - middle))))
