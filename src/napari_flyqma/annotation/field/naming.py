"""Which genotypes a fit's classes are, when it has fewer classes than the scheme."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from napari_flyqma.annotation.field.dosage import LARGE_STEP, skips_a_copy
from napari_flyqma.annotation.field.em import Fit
from napari_flyqma.annotation.results import Annotation, AnnotationModel, FieldModel
from napari_flyqma.annotation.signals import Signal
from napari_flyqma.model.arrays import Integers
from napari_flyqma.model.notes import Note
from napari_flyqma.model.schemes import UNLABELLED, make_scheme

# Log odds against a naming that is not the likeliest. One label overrules the first; the second takes three.
_UNLIKELY = 2.0
_FAR_FETCHED = 10.0
# The chance that a given label is at odds with even the right model, as on the labelled layer.
_ODD_LABEL = 0.02
# A class with less than this share of the cells, which may be debris, does not decide what the rest are.
_STRAYS = 0.03
#: Clones arise in +/− tissue. A class with this share of the cells is that tissue, since twins come to half.
HOST = 2 / 3
# A class with this spread could hide a twofold step: a quarter of its cells a copy brighter give as much.
_HIDES_A_COPY = 0.3
# Nuclei with no marker stand above their surround by less than this share of what the next class does. It is
# halfway to the half that one copy of two gives.
_EMPTY = 0.25
# The rest are judgements, for want of labelled experiments of many discs.
# How much brightness is expected to differ between discs, and a step between classes, in log units.
_BRIGHTNESS_SPREAD = 0.4
_STEP_SPREAD = 0.25
# Log odds against any brightness at all, as under other settings of the microscope.
_OTHER_SETTINGS = 3.0
# Log odds against most of a disc being of another genotype than the usual one, and against all of it.
_MOSTLY_CLONE = 1.0
_ALL_CLONE = 2.6
# Other discs settle a naming that they favour by these log odds.
_SETTLED = math.log(10)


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
    if np.isin(signal.fixed, genotypes).any() or _is_settled(fit, signal, genotypes):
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
        if named := _lost_markers(fit, signal):
            return named
    elif (fit.dosage == "floor" and fit.counts[1] >= _STRAYS * fit.counts.sum()) or _lacks_marker(
        fit, signal
    ):
        return (0, 1)
    elif fit.counts[1] < _STRAYS * fit.counts.sum():
        return (1, 2)
    elif skips_a_copy(fit.means) and not fit.is_patchy and fit.counts[0] > _STRAYS * fit.counts.sum():
        return (0, 2)
    # Clones arise in heterozygous tissue, which is most often the larger part.
    return (0, 1) if fit.counts[1] >= fit.counts[0] else (1, 2)


def _lost_markers(fit: Fit, signal: Signal) -> tuple[int, ...]:
    """Name a twin spot's two classes, if one has lost a marker: that changes more than a second copy does."""
    logs = np.log(signal.pair[signal.plotted()]) if signal.pair is not None else np.empty((0, 2))
    upper = logs[:, 0] - logs[:, 1] - math.log(fit.data.unit / 2) > fit.means.mean()
    if upper.any() and not upper.all():
        first, second = np.abs(logs[upper].mean(axis=0) - logs[~upper].mean(axis=0))
        if min(first, second) > 0.85 * LARGE_STEP:
            return (0, 2)
        if abs(first - second) > LARGE_STEP / 2:
            return (0, 1) if first > second else (1, 2)
    return ()


def _lacks_marker(fit: Fit, signal: Signal) -> bool:
    """Tell whether the dimmer class's nuclei are no brighter than their surround, while the other's are."""
    if signal.surround is None or len(signal.surround) != len(fit.belief):
        return False
    contrast = np.nan_to_num(signal.values - signal.surround)
    dim, bright = contrast @ fit.belief[:, :2] / (fit.belief[:, :2].sum(axis=0) + 1e-9)
    step = np.diff(np.sinh(fit.means))[0] * fit.data.unit
    return bool(dim < _EMPTY * bright and bright > _EMPTY * step)


def _is_settled(fit: Fit, signal: Signal, genotypes: tuple[int, ...]) -> bool:
    """Tell whether a disc's own levels leave only one naming of its two classes."""
    if signal.pair is not None:
        return _lost_markers(fit, signal) == genotypes
    if 1 not in genotypes:
        return False
    host = genotypes.index(1)
    if fit.counts[host] < HOST * fit.counts.sum():
        return False
    if math.hypot(fit.spreads[host], fit.pull * fit.local.std()) > _HIDES_A_COPY:
        return False
    # A few dimmer cells are −/− only if they are dark; at half the level they may be +/− within a twin spot.
    dark = fit.means[1] - fit.means[0] > LARGE_STEP or _lacks_marker(fit, signal)
    return bool(dark) == (genotypes == (0, 1))


def match_levels(
    model: FieldModel, own: FieldModel, usual: int
) -> dict[tuple[int, ...], tuple[float, float]]:
    """Pair a disc's largest classes with a model's in every way.

    Returns, by the genotypes that its classes then have (-1 for one left over), the log odds against the
    pairing and how bright it makes the disc.
    """
    classes = np.sort(np.argsort(own.shares)[-len(model.genotypes) :])
    levels = np.sinh(own.means)[classes] * own.unit
    options = {}
    for places in combinations(range(len(model.genotypes)), len(classes)):
        means = np.array(model.means)[list(places)]
        brightness = math.hypot(levels[-1], own.unit) / (math.cosh(means[-1]) * model.unit)
        misses = (np.arcsinh(levels / (model.unit * brightness)) - means) / _STEP_SPREAD
        genotypes = np.full(len(own.means), UNLABELLED)
        genotypes[classes] = np.array(model.genotypes)[list(places)]
        cost = 1.5 * np.log1p(misses**2 / 2).sum()
        cost += min((math.log(brightness) / _BRIGHTNESS_SPREAD) ** 2 / 2, _OTHER_SETTINGS)
        if genotypes[np.argmax(own.shares)] != usual:
            cost += _ALL_CLONE if len(own.means) == 1 else _MOSTLY_CLONE
        options[tuple(genotypes.tolist())] = (float(cost), brightness)
    return options


def settle_names(
    found: Annotation, disc: str, rows: Integers, others: Sequence[AnnotationModel]
) -> Annotation:
    """Name a disc's two levels by those of discs that have all three genotypes.

    Parameters
    ----------
    found : Annotation
    disc : str
        The disc's name in `found`.
    rows : (M,) ints
        Its rows there.
    others : sequence of AnnotationModel
        The models of the experiment's discs.

    Returns
    -------
    Annotation
        With the disc's genotypes renamed and its note `two-levels` gone, if the others favour one naming by
        ten to one. Otherwise `found` itself.

    Examples
    --------
    >>> import pandas as pd
    >>> from napari_flyqma.annotation import annotate
    >>> y, x = np.indices((10, 30)).reshape(2, -1)
    >>> noise = np.random.default_rng(0).lognormal(0, 0.1, 300)
    >>> three, two = (
    ...     annotate(pd.DataFrame({"y": y, "x": x, "RFP": (20 + 500 * copies) * noise}), ["RFP"])
    ...     for copies in (x // 10, 2 * (x // 15))
    ... )
    >>> settle_names(two, "", np.arange(300), [three.models[""]]).models[""].signals[0].genotypes
    (0, 2)
    """
    notes = tuple(note for note in found.notes if note.code != "two-levels" or note.disc not in (None, disc))
    if len(notes) == len(found.notes) or not isinstance(own := found.models[disc].signals[0], FieldModel):
        return found
    full = [m for other in others for m in other.signals if isinstance(m, FieldModel) and len(m.means) == 3]
    matches = [match_levels(model, own, 1) for model in full]
    if not matches:
        return found
    (least, names), (next_least, _), _ = sorted(
        (np.median([match[names][0] for match in matches]), names) for names in matches[0]
    )
    if next_least - least < _SETTLED:
        return found
    renamed = np.full(4, UNLABELLED)
    renamed[list(own.genotypes)] = names
    genotype, (shown,) = found.genotype.copy(), found.diagnostics[disc]
    genotype[rows] = renamed[genotype[rows]]
    own = own.replace(genotypes=names)
    return Annotation(
        genotype,
        found.confidence,
        found.models | {disc: found.models[disc].replace(signals=(own,))},
        found.diagnostics | {disc: (replace(shown, model=own, genotype=renamed[shown.genotype]),)},
        notes,
    )
