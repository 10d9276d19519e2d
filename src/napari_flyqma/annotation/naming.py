"""Which genotypes a fit's classes are, when it has fewer classes than the scheme."""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np

from napari_flyqma.annotation.fitting import Fit
from napari_flyqma.annotation.ladders import LARGE_STEP, skips_a_copy
from napari_flyqma.annotation.signals import Signal
from napari_flyqma.model.notes import Note
from napari_flyqma.model.schemes import UNLABELLED, make_scheme

# Log odds against a naming that is not the likeliest. One label overrules the first; the second takes three.
_UNLIKELY = 2.0
_FAR_FETCHED = 10.0
# The chance that a given label is at odds with even the right model.
_ODD_LABEL = 0.02
# A class with less than this share of the cells, which may be debris, does not decide what the rest are.
_STRAYS = 0.03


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
    elif fit.ladder == "floor":
        return (0, 1)
    elif skips_a_copy(fit.means) and not fit.patchy and fit.counts[0] > _STRAYS * fit.counts.sum():
        return (0, 2)
    # Clones arise in heterozygous tissue, which is most often the larger part.
    return (0, 1) if fit.counts[1] >= fit.counts[0] else (1, 2)
