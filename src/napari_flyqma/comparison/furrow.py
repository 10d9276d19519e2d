"""A first guess at the furrow, from the stripe of reporter behind it."""

import numpy as np
import pandas as pd

from napari_flyqma.clones.patches import read_genotypes
from napari_flyqma.comparison.readings import read_levels
from napari_flyqma.comparison.trend import fit_trend
from napari_flyqma.model.arrays import Floats, Integers
from napari_flyqma.model.columns import check_positions, numbers
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.regions import Furrow

_FEWEST_CELLS, _MOST_CELLS = 30, 3000
_ANGLES = np.radians(np.arange(0, 180, 5))
# The share of the reporter's variance that a stripe must explain, beyond what chance gives.
_WEAKEST_STRIPE = 0.15
# Steps of the search for the stripe's tilt and bend, in standard deviations of position.
_SEARCH_STEPS = (0.16, 0.08, 0.04, 0.02, 0.01)
_SHARPEST_BEND = 0.5
# One side is the anterior if it is dimmer than the other by this share of the stripe's height.
_CLEARLY_DIMMER = 0.15
# Dividing by a smaller effect would magnify a clone's noise.
_DIMMEST_CLONE = 0.2
_VERTICES = 7


def guess_furrow(cells: pd.DataFrame, reporter: str) -> Furrow:
    """Guess one disc's furrow, for the user to adjust.

    The stripe is the parabola, at any angle, whose distance best predicts the reporter. The furrow is put
    where the reporter has risen halfway on the dimmer side, which is taken for the anterior. If neither
    side is dimmer, the anterior is on the left, as it is when x stands for age.

    Raises
    ------
    InputError
        If the reporter shows no stripe.
    """
    check_positions(cells)
    levels = read_levels(cells, reporter)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(np.isfinite(levels)))[:_MOST_CELLS]
    points = np.column_stack([numbers(cells, axis)[rows] for axis in "yx"])
    no_stripe = InputError(f"{reporter} shows no stripe to guess the furrow from. Draw the furrow instead.")
    if len(rows) < _FEWEST_CELLS or not np.ptp(points, axis=0).all():
        raise no_stripe
    levels = levels[rows].clip(*np.quantile(levels[rows], [0.01, 0.99]))
    if not np.ptp(levels):
        raise no_stripe
    centre, scale = points.mean(axis=0), np.sqrt(points.var(axis=0).mean())
    points = (points - centre) / scale
    angle, bend, explained = _find_stripe(points, levels)
    if "genotype" in cells:
        levels = _without_clones(levels, read_genotypes(cells)[rows], _distance(points, angle, bend))
        angle, bend, explained = _find_stripe(points, levels)
    if explained < _WEAKEST_STRIPE:
        raise no_stripe
    distance, along = _distance(points, angle, bend), points @ _rotation(angle)[1]
    rightwards = 1 if np.cos(angle) >= 0 else -1
    offset, posterior = _find_rise(*_profile(distance, levels)[:2], rightwards)
    beside = along[np.argsort(np.abs(distance - offset))[: max(_FEWEST_CELLS, len(rows) // 5)]]
    steps = np.linspace(beside.min(), beside.max(), _VERTICES)
    curve = np.column_stack([offset + bend * steps**2, steps])
    mark = curve[_VERTICES // 2] + (posterior / 2, 0)
    *vertices, marked = (np.vstack([curve, mark]) @ _rotation(angle) * scale + centre).tolist()
    return Furrow.parse({"curve": vertices, "posterior": marked})


def _rotation(angle: float) -> Floats:
    return np.array([[np.sin(angle), np.cos(angle)], [np.cos(angle), -np.sin(angle)]])


def _distance(points: Floats, angle: float, bend: float) -> Floats:
    across, along = _rotation(angle) @ points.T
    distance: Floats = across - bend * along**2
    return distance


def _without_clones(levels: Floats, genotype: Integers, distance: Floats) -> Floats:
    """Take out the genotypes' effect, which would pull the stripe towards bright clones."""
    group = np.unique(genotype, return_inverse=True)[1]
    trend = fit_trend(levels, group, distance, np.zeros_like(group), shares=False)
    if trend.proportional and trend.effect.min() > _DIMMEST_CLONE:
        return levels / trend.effect[group]
    return levels


def _profile(distance: Floats, levels: Floats) -> tuple[Floats, Floats, float]:
    """Return mean distances and levels in equally full bins, and the variance they explain."""
    count = len(levels)
    bins = int(np.sqrt(count) / 1.5)
    order, which = np.argsort(distance), np.arange(count) * bins // count
    sizes = np.bincount(which)
    centres, means = (np.bincount(which, values[order]) / sizes for values in (distance, levels))
    between = sizes @ (means - levels.mean()) ** 2 / (levels.var() or np.inf)
    return centres, means, float((between - bins) / (count - bins))


def _find_stripe(points: Floats, levels: Floats) -> tuple[float, float, float]:
    def explained(shape: tuple[float, float]) -> float:
        return _profile(_distance(points, *shape), levels)[2]

    best = max(((angle, bend) for angle in _ANGLES for bend in (-0.2, 0.0, 0.2)), key=explained)
    for step in np.repeat(_SEARCH_STEPS, 2):
        moves = (0, -step, step)
        nearby = [(best[0] + tilt, best[1] + bend) for tilt in moves for bend in moves]
        best = max((shape for shape in nearby if abs(shape[1]) <= _SHARPEST_BEND), key=explained)
    return *best, explained(best)


def _find_rise(centres: Floats, means: Floats, rightwards: int) -> tuple[float, int]:
    """Return where the profile is halfway up on its anterior side, and the sign of the other direction."""
    peak = int(np.argmax(np.convolve(np.pad(means, 1, "edge"), [1, 2, 1], "valid")))
    sides = {1: slice(peak, None, -1), -1: slice(peak, None)}
    before, after = (np.quantile(means[side], 0.2) for side in sides.values())
    lopsided = abs(after - before) > _CLEARLY_DIMMER * np.ptp(means)
    posterior = int(np.sign(after - before)) if lopsided else rightwards
    centres, means = centres[sides[posterior]], means[sides[posterior]]
    half = (means[0] + means.min()) / 2
    below = int(np.argmax(means <= half))
    crossing = [below, max(below - 1, 0)]
    return float(np.interp(half, means[crossing], centres[crossing])), posterior
