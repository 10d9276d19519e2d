"""Model selection: how many classes a disc has, whether they fit as genotypes, and which those are."""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np

from napari_flyqma.annotation.field.dosage import LARGE_STEP, SMALL_STEP, skips_a_copy
from napari_flyqma.annotation.field.em import Fit
from napari_flyqma.annotation.field.initialisation import initial_fits
from napari_flyqma.annotation.field.observations import Observations
from napari_flyqma.annotation.signals import Signal
from napari_flyqma.model.arrays import Floats
from napari_flyqma.model.notes import Note
from napari_flyqma.model.schemes import UNLABELLED, make_scheme

# After the first steps for all, each round gives: so many steps, to so many fits, of those within so much log
# likelihood a cell of the leader.
_FIRST_STEPS = 1
_ROUNDS = ((2, 20, 0.25), (6, 4, 0.15), (10, 2, 0.05), (25, 1, 0.0))
# The penalty of one, two and three classes and of a background, in units of log(cells), as in BIC.
_CLASS_PENALTY = (0.0, 1.2, 2.0)
_BACKGROUND_PENALTY = 0.5
# Any model is slightly wrong, so that with enough cells more classes always fit better by about this a cell.
_MISFIT = 0.002
# Classes can also follow patches of brightness, which gains up to this a cell. Where a dark clone shows that
# there has been recombination, its twin is given the benefit of the doubt.
_PATCH_MISFIT = 0.08
_TWIN_MISFIT = 0.03
_DARK_CLONE = 0.02
# Classes fewer spreads apart than this barely show how many they are. Recombination makes twins, so three
# are then likelier than two by this many log(cells).
_OVERLAPPING = 1.3
_LONE_TWIN = 3.5
# Separations of two classes, in spreads: below the first they blur, and above the second they are plain.
_BLURRED = 2.7
_PLAIN = 4.5
_SIGNIFICANT = 2.4
# Nothing but a marker's switching on makes cells this much brighter.
_SWITCH = math.log(10)
# Three classes on the dosage model, each with this share of the cells, are no accident.
_SIZEABLE = 0.04
# The correlation between neighbours' residuals past which brightness is patchy. A marker that is on or off
# has no dosage model to vouch for its classes, so it is held to less.
_PATCHY = {True: 0.12, False: 0.05}
# Log odds against a naming that is not the likeliest. One label overrules the first; the second takes three.
_UNLIKELY = 2.0
_FAR_FETCHED = 10.0
# The chance that a given label is at odds with even the right model.
_ODD_LABEL = 0.02
# A class with less than this share of the cells, which may be debris, does not decide what the rest are.
_STRAYS = 0.03


class Rank(NamedTuple):
    plausible: bool
    score: float


def select_model(data: Observations, signal: Signal) -> tuple[Fit, dict[int, float]]:
    """Return the best plausible fit, and a score like BIC for each number of classes."""
    given = np.intersect1d(signal.fixed[signal.fixed != UNLABELLED], signal.possible)
    fewest = len(signal.present) or max(len(given), 1)
    sizes = list(
        range(fewest, max(fewest, min(len(signal.possible), int(np.isfinite(data.values).sum()) // 2)) + 1)
    )
    best, scores = _compare_fits(data, signal, sizes, patchy=False)
    if best.size > 1 and best.dosage != "floor" and is_patchy(best, signal.scheme == "dosage"):
        return _compare_fits(data, signal, sizes, patchy=True)
    return best, scores


def _penalty(fit: Fit, cells: int, by_copies: bool) -> float:
    """Return the log likelihood that a fit must gain over one with a single class."""
    if fit.size == 1:
        return 0.0
    fixed = _CLASS_PENALTY[fit.size - 1] + _BACKGROUND_PENALTY * (fit.dosage in ("floor", "raised"))
    if fit.dosage == "floor":
        misfit = _TWIN_MISFIT if fit.counts[0] > _DARK_CLONE * cells else _PATCH_MISFIT
        patches = misfit * 2 * fit.pull * (fit.size == 3)
    else:
        patches = _PATCH_MISFIT * fit.patchy
    penalty = fixed * math.log(cells + 1) + cells * (_MISFIT + patches)
    if fit.size == 2 and by_copies and fit.means[1] - fit.means[0] < _OVERLAPPING * fit.spreads.mean():
        penalty += _LONE_TWIN * math.log(cells + 1)
    return penalty


def _compare_fits(
    data: Observations, signal: Signal, sizes: list[int], patchy: bool
) -> tuple[Fit, dict[int, float]]:
    by_copies, cells = signal.scheme == "dosage", int(np.isfinite(data.values).sum())

    def advance(fit: Fit, steps: int) -> Rank:
        fit.patchy = patchy
        fit.improve(steps)
        plausible = fit.size == sizes[0] or fits_as_genotypes(fit, by_copies)
        return Rank(plausible, fit.score - _penalty(fit, cells, by_copies) - name_classes(fit, signal).cost)

    ranks = {fit: advance(fit, _FIRST_STEPS) for fit in initial_fits(data, by_copies, sizes)}
    for number, (steps, places, margin) in enumerate(_ROUNDS):
        leader = max(ranks.values()).score
        # A fit may yet become plausible in the early rounds.
        running = [
            fit
            for fit in sorted(ranks, key=lambda fit: -ranks[fit].score)
            if ranks[fit].score >= leader - margin * cells and (ranks[fit].plausible or number < 2)
        ]
        for fit in running[:places] + [fit for fit in running[places:] if fit.size == 1]:
            ranks[fit] = advance(fit, steps)
    ranked = sorted(ranks, key=ranks.__getitem__)
    scores = {fit.size: float(-2 * ranks[fit].score) for fit in ranked if ranks[fit].plausible}
    return ranked[-1], dict(sorted(scores.items()))


def fits_as_genotypes(fit: Fit, by_copies: bool) -> bool:
    """Tell whether every class has cells, and stands apart from the next in level or in place."""
    if fit.size == 1:
        return True
    if fit.counts.min() < 0.9:
        return False
    values = fit.corrected()
    return all(_is_step(fit, values, lower, by_copies) for lower in range(fit.size - 1))


def is_patchy(fit: Fit, by_copies: bool) -> bool:
    """Tell whether neighbours are more alike than their classes and the shading explain."""
    correlation, score = fit.data.autocorrelation(fit.corrected() - fit.belief[:, : fit.size] @ fit.means)
    return correlation > _PATCHY[by_copies] and score > 1.5


def _is_step(fit: Fit, values: Floats, lower: int, by_copies: bool) -> bool:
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
    # Scattered cells at half the level may just be out of focus.
    plain = separation > _PLAIN and fit.tails >= 15 and (from_floor or not by_copies)
    if plain or (step > _SWITCH and not by_copies) or _has_valley(values, means):
        return True
    # Few +/− beside many +/+ are more likely the dim edge of tissue that is all +/−.
    if by_copies and lower == 1 and fit.counts[1] < _SIZEABLE * fit.counts[2]:
        return False
    if fit.patchy and not by_copies:
        return False
    if fit.size == 3 and fit.dosage == "doubling" and fit.counts.min() > _SIZEABLE * fit.counts.sum():
        return True
    # What is left is a clone only if the cells on each side of the step lie together.
    side = np.tanh((values - means[0] - step * spreads[0] / spreads.sum()) / spreads.mean())
    if fit.dosage == "floor" and not from_floor:
        side[fit.belief[:, 0] > 0.5] = np.nan
    return fit.data.autocorrelation(side)[1] > _SIGNIFICANT


def _has_valley(values: Floats, means: Floats) -> bool:
    """Tell whether somewhere between two means there are clearly fewer cells than at either."""
    width = (means[1] - means[0]) / 6
    counts = np.histogram(values, 8, (means[0] - width, means[1] + width))[0]
    low, *inside, high = counts[:-1] + counts[1:]
    peak, between = min(low, high), min(inside)
    return bool(between == 0 or peak - between > _SIGNIFICANT * math.sqrt(peak + between))


class Naming(NamedTuple):
    """The classes' genotypes, and the log odds against them."""

    genotypes: tuple[int, ...]
    cost: float


def name_classes(fit: Fit, signal: Signal) -> Naming:
    """Choose the genotypes that the levels suggest, unless the user's labels say otherwise."""
    likeliest = _likeliest(fit, signal)
    against = _FAR_FETCHED if fit.size == 1 else _UNLIKELY
    options = [
        Naming(option, against * (option != likeliest) + disagreement(fit, option))
        for option in combinations(signal.possible, fit.size)
    ]
    return min(options, key=lambda option: option.cost)


def disagreement(fit: Fit, genotypes: tuple[int, ...]) -> float:
    """Return minus the log probability of the given labels, if the classes are `genotypes`."""
    rows = np.flatnonzero(fit.data.fixed != UNLABELLED)
    agreeing = (fit.belief[rows, : fit.size] * (fit.data.fixed[rows, None] == genotypes)).sum(axis=1)
    return float(-np.log(_ODD_LABEL + (1 - _ODD_LABEL) * agreeing).sum())


def explain(fit: Fit, signal: Signal, genotypes: tuple[int, ...]) -> tuple[Note, ...]:
    """Say what was assumed in naming the classes, and how to change it."""
    if fit.size == len(signal.possible):
        return ()
    if signal.scheme == "multicolor":
        state = ("off", "on")[genotypes[0]]
        return (
            Note("one-level", f"{signal.name} has one level, so it is taken to be {state} in all cells."),
        )
    markers = signal.name.split(" / ", 1) if signal.scheme == "twin-spot" else [signal.name]
    names = [make_scheme(signal.scheme, markers).label(genotype) for genotype in genotypes]
    if fit.size == 1:
        text = (
            f"{signal.name} shows no clones, so all cells are called {names[0]}. "
            "If there are clones, set the genotypes present."
        )
        return (Note("no-clones", text),)
    if np.isin(signal.fixed, genotypes).any():
        return ()
    others = " or ".join(f"{a}, {b}" for a, b in combinations(signal.possible, 2) if (a, b) != genotypes)
    text = (
        f"{signal.name} has two levels, which cannot settle which two genotypes they are. They are taken to "
        f"be {names[0]} and {names[1]}; if not, set the genotypes present to {others}."
    )
    return (Note("two-levels", text),)


def _likeliest(fit: Fit, signal: Signal) -> tuple[int, ...]:
    if fit.size == 1:
        absent = signal.pair is None and math.sinh(fit.means[0]) < 1
        return (signal.possible[0] if absent else signal.usual,)
    if fit.size == len(signal.possible):
        return signal.possible
    if signal.pair is not None:
        # A marker that one class has lost changes more than one that goes from one copy to two.
        logs = np.log(signal.pair[signal.plotted()])
        ratio = logs[:, 0] - logs[:, 1] - math.log(fit.data.unit / 2)
        upper = ratio > fit.means.mean()
        if upper.any() and not upper.all():
            first, second = np.abs(logs[upper].mean(axis=0) - logs[~upper].mean(axis=0))
            if min(first, second) > 0.85 * LARGE_STEP:
                return (0, 2)
            if abs(first - second) > LARGE_STEP / 2:
                return (0, 1) if first > second else (1, 2)
    elif fit.counts[1] < _STRAYS * fit.counts.sum():
        return (1, 2)
    elif fit.dosage == "floor":
        return (0, 1)
    elif skips_a_copy(fit.means) and not fit.patchy and fit.counts[0] > _STRAYS * fit.counts.sum():
        return (0, 2)
    # Clones arise in heterozygous tissue, which is most often the larger part.
    return (0, 1) if fit.counts[1] >= fit.counts[0] else (1, 2)
