"""Cells' developmental age in an eye disc, and a first guess at the furrow that it is counted from."""

import numpy as np
import pandas as pd

from napari_flyqma.clones.patches import read_genotypes
from napari_flyqma.comparison.filters import age_along_axis, read_levels
from napari_flyqma.comparison.settings import ComparisonSettings
from napari_flyqma.model.arrays import Floats, Integers
from napari_flyqma.model.columns import check_positions, numbers
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.regions import Furrow

# These shape only the guess, which the user adjusts and accepts: no result depends on them.
_FEWEST_CELLS, _MOST_CELLS, _VERTICES = 30, 3000, 7
_ANGLES = np.radians(np.arange(0, 180, 5))
# Steps in the stripe's tilt and bend, in standard deviations of position; no result depends on them.
_SEARCH_STEPS, _SHARPEST_BEND = (0.16, 0.08, 0.04, 0.02, 0.01), 0.5
# The share of the variance that a stripe must explain, and the share of its height by which the anterior
# is the dimmer side. Chosen by eye on the labelled layer; no result depends on them.
_WEAKEST_STRIPE, _CLEARLY_DIMMER = 0.15, 0.15


def add_age(cells: pd.DataFrame, settings: ComparisonSettings, furrow: Furrow | None = None) -> pd.DataFrame:
    """Give each cell of one disc its age.

    Parameters
    ----------
    cells : DataFrame
        With `x` and `y`.
    settings : ComparisonSettings
    furrow : Furrow, optional

    Returns
    -------
    DataFrame
        The same rows with `age`, in pixels: the signed distance from the furrow, x, y, or NaN for none.

    Examples
    --------
    >>> cells = pd.DataFrame({"y": [5, 5], "x": [10, 50]})
    >>> furrow = Furrow(curve=((0, 30), (100, 30)), posterior=(0, 90))
    >>> add_age(cells, ComparisonSettings(), furrow)["age"].tolist()
    [-20.0, 20.0]
    """
    if settings.age == "auto" and furrow is not None:
        return cells.assign(age=furrow.distance(np.column_stack([numbers(cells, axis) for axis in "yx"])))
    return cells.assign(age=age_along_axis(cells, settings))


def describe_age(settings: ComparisonSettings, has_furrow: bool) -> str:
    """Say in a sentence what stands for age.

    Examples
    --------
    >>> describe_age(ComparisonSettings(age="x"), has_furrow=False)
    'Cells are compared with their neighbours, at like age. Position along x stands for age.'
    """
    if settings.age == "none" or (settings.age == "auto" and not has_furrow):
        return "Cells are compared with their neighbours, and nothing stands for age."
    age = "The distance from the furrow" if settings.age == "auto" else f"Position along {settings.age}"
    return f"Cells are compared with their neighbours, at like age. {age} stands for age."


def guess_furrow(cells: pd.DataFrame, reporter: str) -> Furrow:
    """Guess one disc's furrow, for the user to adjust.

    The stripe is the parabola, at any angle, whose distance best predicts the reporter. The furrow is put
    where the reporter has risen halfway on the dimmer side, which is taken for the anterior. If neither
    side is dimmer, the anterior is on the left.

    Parameters
    ----------
    cells : DataFrame
        With `x`, `y` and the reporter; optionally `genotype`.
    reporter : str

    Returns
    -------
    Furrow

    Raises
    ------
    InputError
        If the reporter shows no stripe.

    Examples
    --------
    >>> y, x = np.divmod(np.arange(900), 30)
    >>> furrow = guess_furrow(pd.DataFrame({"y": y, "x": x, "GFP": 1 + 4 * (x >= 15)}), "GFP")
    >>> np.sign(furrow.distance(np.array([[15, 12], [15, 17]]))).tolist()
    [-1.0, 1.0]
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
    stripe = np.interp(distance, *_profile(distance, levels)[:2])
    effect = np.bincount(group, (levels - stripe) * stripe) / np.bincount(group, stripe**2).clip(min=1e-12)
    even: Floats = levels - effect[group] * stripe
    return even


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
