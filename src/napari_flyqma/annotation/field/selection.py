"""Model selection: how many classes a disc has, and whether each is a step that a genotype would make."""

import math
from typing import NamedTuple

import numpy as np

from napari_flyqma.annotation.field.dosage import LARGE_STEP, SMALL_STEP
from napari_flyqma.annotation.field.em import Fit
from napari_flyqma.annotation.field.initialisation import initial_fits, patchy_fits
from napari_flyqma.annotation.field.naming import HOST, name_classes
from napari_flyqma.annotation.field.observations import Observations
from napari_flyqma.annotation.signals import Signal
from napari_flyqma.model.arrays import Floats
from napari_flyqma.model.schemes import UNLABELLED

# After one step of EM for all, each round gives: so many steps, to so many fits, of those within so much log
# likelihood a cell of the leader. This trades time against the chance of dropping the best.
_ROUNDS = ((2, 20, 0.25), (6, 4, 0.15), (10, 2, 0.05), (25, 1, 0.0))
# The penalty of one, two and three classes and of a background, in units of log(cells). As in BIC it is
# about half a unit a parameter.
_CLASS_PENALTY = (0.0, 2.0, 2.8)
_BACKGROUND_PENALTY = 0.5
# Any model is slightly wrong, so that with enough cells more classes always fit better by about this a cell.
_MISFIT = 0.002
# Classes can follow strong patches, and gained up to this a cell in simulated tissue with no clones.
_PATCH_MISFIT = 0.04
# Patches can mimic the clones of a noisy marker: on the reference cultures, to within this a cell.
_PULL_PENALTY = 0.015
# A steep slope in the marker alone can also explain a large twin spot away. It must gain this a cell, which
# was chosen on the labelled layer with and without added gradients.
_SLOPE_PENALTY = 0.025
# Classes fewer spreads apart than this barely show how many they are. Recombination makes twins, so three
# are then likelier than two by this many log(cells). Both are judgements, checked on the reference cultures.
_OVERLAPPING = 1.3
_LONE_TWIN = 3.5
# Separations of two classes, in spreads. Halving one normal class gives the first; past the second, about 1%
# of cells lie nearer the wrong class.
_BLURRED = 2.7
_PLAIN = 4.5
# The z score that chance exceeds in under 1% of tests.
_SIGNIFICANT = 2.4
# The share of a step that shows between adjacent cells: 0.8 to 0.9 in the real discs, whose light spills,
# and 0.4 to 0.7 where a simulated glow or gradient is cut in two.
_ABRUPT = 0.8
# The least correlation of class between neighbours: about 0.1 for the dim nuclei in a real disc's DAPI, and
# more than this for the smallest clones of the reference cultures.
_TOGETHER = 0.25
# Nothing but a marker's switching on makes cells this much brighter. Autofluorescence in the guts reaches 6.
_SWITCH = math.log(10)
# Three classes at the levels of the dosage model, each with this share of the cells, are no accident.
_SIZEABLE = 0.04


class Rank(NamedTuple):
    """Whether a fit's classes can be genotypes, and its penalised log likelihood."""

    plausible: bool
    score: float


def select_model(data: Observations, signal: Signal) -> tuple[Fit, dict[int, float]]:
    """Return the best plausible fit, and a score like BIC for each number of classes."""
    given = np.intersect1d(signal.fixed[signal.fixed != UNLABELLED], signal.possible)
    fewest = len(signal.present) or max(len(given), 1)
    most = max(fewest, min(len(signal.possible), int(np.isfinite(data.values).sum()) // 2))
    sizes, by_copies = list(range(fewest, most + 1)), signal.scheme == "dosage"
    ranks = _compare_fits(initial_fits(data, by_copies, sizes), signal, fewest)
    best = max(ranks, key=ranks.__getitem__)
    if most > 1 and best.is_patchy:
        ranks |= _compare_fits(patchy_fits(data, by_copies, sizes), signal, fewest)
    ranked = sorted(ranks, key=ranks.__getitem__)
    scores = {fit.size: float(-2 * ranks[fit].score) for fit in ranked if ranks[fit].plausible}
    return ranked[-1], dict(sorted(scores.items()))


def _compare_fits(fits: list[Fit], signal: Signal, fewest: int) -> dict[Fit, Rank]:
    """Improve the fits in rounds, and give the later rounds to the best."""
    by_copies, cells = signal.scheme == "dosage", int(np.isfinite(fits[0].data.values).sum())

    def advance(fit: Fit, steps: int) -> Rank:
        fit.improve(steps)
        plausible = fit.size == fewest or _has_steps(fit, by_copies)
        return Rank(plausible, fit.score - _penalty(fit, cells, by_copies) - name_classes(fit, signal).cost)

    ranks = {fit: advance(fit, 1) for fit in fits}
    for number, (steps, places, margin) in enumerate(_ROUNDS):
        leader = max(ranks.values()).score
        # A fit may yet become plausible in the early rounds. Tissue with no clones always gets its turn.
        running = [
            fit
            for fit in sorted(fits, key=lambda fit: -ranks[fit].score)
            if fit.size > 1
            and ranks[fit].score >= leader - margin * cells
            and (ranks[fit].plausible or number < 2)
        ]
        for fit in running[:places] + [fit for fit in fits if fit.size == 1]:
            ranks[fit] = advance(fit, steps)
    return ranks


def _penalty(fit: Fit, cells: int, by_copies: bool) -> float:
    """Return the log likelihood that a fit must gain over a single class of even brightness."""
    units = _CLASS_PENALTY[fit.size - 1] + _BACKGROUND_PENALTY * (fit.dosage in ("floor", "raised"))
    if fit.size == 2 and by_copies and fit.means[1] - fit.means[0] < _OVERLAPPING * fit.spreads.mean():
        units += _LONE_TWIN
    # Nor does it leave most of the tissue of one twin's genotype.
    if fit.size == 3 and fit.counts[[0, 2]].max() > HOST * cells:
        units += _LONE_TWIN
    misfit = _MISFIT * (fit.size > 1) + _PULL_PENALTY * fit.pull
    if (fit.expected != fit.data.basis.expected).any():
        misfit += _SLOPE_PENALTY
    # Three classes under two spreads apart have one peak, and could not gain that much if they were true.
    resolved = fit.size == 2 or (fit.size == 3 and np.diff(fit.means).min() > 2 * fit.spreads.mean())
    if resolved and fit.is_patchy and not _has_dark_clone(fit):
        misfit += _PATCH_MISFIT
    return units * math.log(cells + 1) + misfit * cells


def _has_dark_clone(fit: Fit) -> bool:
    """Tell whether the dimmest class is too dark for any patch of brightness to explain."""
    return bool(fit.means[1] - fit.means[0] > LARGE_STEP)


def _has_steps(fit: Fit, by_copies: bool) -> bool:
    """Tell whether every class has cells, and steps up from the one below as a genotype would."""
    if fit.counts.min() < 0.9:
        return False
    values = fit.corrected()
    return all(_stands_apart(fit, values, lower, by_copies) for lower in range(fit.size - 1)) and _is_abrupt(
        fit
    )


def _is_abrupt(fit: Fit) -> bool:
    """Tell whether the first step is made between adjacent cells, and not over a slope."""
    edges, values = fit.data.edges, fit.corrected(patches=False)
    here, there = fit.belief.argmax(axis=1)[edges].T
    changes = ((values[edges[:, 1]] - values[edges[:, 0]]) * (there - here))[here + there == 1]
    changes = changes[np.isfinite(changes)]
    least = min(_ABRUPT * (fit.means[1] - fit.means[0]), math.log(2))
    return not len(changes) or bool(np.median(changes) >= least)


def _stands_apart(fit: Fit, values: Floats, lower: int, by_copies: bool) -> bool:
    """Tell whether a class and the next differ as dosage would, and are apart in level or in place."""
    means, spreads = fit.means[lower : lower + 2], fit.spreads[lower : lower + 2]
    step = means[1] - means[0]
    separation = step / spreads.mean()
    from_floor = fit.dosage == "floor" and lower == 0
    if by_copies and fit.size == 3 and step > LARGE_STEP and not from_floor:
        return False
    if (
        step < (LARGE_STEP if from_floor else SMALL_STEP) or fit.dosage == "raised"
    ) and separation < _BLURRED:
        return False
    if not by_copies and fit.size == 2:
        if step > max(min(_SWITCH, _PLAIN * math.hypot(spreads.mean(), fit.gain().std())), math.log(2)):
            return True
        # No dosage vouches for a lesser step, and autofluorescence makes such: in patches, or in most cells.
        if fit.is_patchy or (fit.counts[1] > HOST * fit.counts.sum() and step > SMALL_STEP * 2):
            return False
    # Scattered cells at half the level may just be out of focus.
    plain = separation > _PLAIN and fit.tails >= 15 and (from_floor or (not by_copies and fit.size == 3))
    if plain or _has_valley(values, means):
        return True
    if fit.size == 2 and step < SMALL_STEP:
        return False
    # Few +/− beside many +/+ are more likely the dim edge of tissue that is all +/−.
    if by_copies and lower == 1 and fit.counts[1] < _SIZEABLE * fit.counts[2]:
        return False
    if fit.size == 3 and fit.dosage == "doubling" and fit.counts.min() > _SIZEABLE * fit.counts.sum():
        return True
    # What is left is a clone only if the cells on each side of the step lie together.
    side = np.tanh((values - means[0] - step * spreads[0] / spreads.sum()) / spreads.mean())
    if fit.dosage == "floor" and not from_floor:
        side[fit.belief[:, 0] > 0.5] = np.nan
    correlation, score = fit.data.autocorrelation(side)
    if _has_dark_clone(fit):
        # A dark clone has a twin, which may be a single cell.
        return score > _SIGNIFICANT or (lower == 1 and separation > _BLURRED and fit.tails >= 15)
    # With no dark clone to vouch for them, they must do so plainly, since grazed nuclei gather a little too.
    # Noise hides all but the share of the variance that lies between the classes.
    between = fit.counts[lower : lower + 2].prod() / fit.counts[lower : lower + 2].sum() ** 2 * separation**2
    return score > _SIGNIFICANT and correlation > _TOGETHER * between / (1 + between)


def _has_valley(values: Floats, means: Floats) -> bool:
    """Tell whether somewhere between two means there are clearly fewer cells than at either."""
    width = (means[1] - means[0]) / 6
    counts = np.histogram(values, 8, (means[0] - width, means[1] + width))[0]
    low, *inside, high = counts[:-1] + counts[1:]
    peak, between = min(low, high), min(inside)
    return bool((between == 0 and peak >= 3) or peak - between > _SIGNIFICANT * math.sqrt(peak + between))
