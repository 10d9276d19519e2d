"""The `field` method: fit each disc, share or apply a model, and read out the genotypes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from napari_flyqma.annotation.field.em import Fit, Prior
from napari_flyqma.annotation.field.observations import Observations, ShadingBasis
from napari_flyqma.annotation.field.propagation import CLASSES, PAIRS
from napari_flyqma.annotation.field.selection import disagreement, explain, name_classes, select_model
from napari_flyqma.annotation.results import Calls, Diagnostics, FieldModel
from napari_flyqma.annotation.signals import Signal, Tissue
from napari_flyqma.model.arrays import Floats, Integers
from napari_flyqma.model.notes import Note
from napari_flyqma.model.schemes import UNLABELLED

# Hypotheses are compared on at most this many cells; the winner is then refined on all of them.
_SEARCHED_CELLS = 12_000
_REFINING_STEPS = 4
_APPLYING_STEPS = 20
# Enough for the messages to settle from nothing.
_SWEEPS = 6
# How much brightness is expected to differ between discs, and a step between classes, in log units.
_BRIGHTNESS_SPREAD = 0.4
_STEP_SPREAD = 0.25
# Log odds against any brightness at all, as under other settings of the microscope.
_OTHER_SETTINGS = 3.0
# Log odds against most of a disc being of another genotype than the usual one, and against all of it.
_MOSTLY_CLONE = 1.0
_ALL_CLONE = 2.6


def call_by_field(signals: Sequence[Signal], model: FieldModel | None) -> Iterator[Calls]:
    """Label several discs with one model, which is learned from them all unless it is given."""
    data = [Observations.of(signal) for signal in signals]
    found = [
        select_model(own.patches(_SEARCHED_CELLS), signal) for own, signal in zip(data, signals, strict=True)
    ]
    pooled_notes: tuple[Note, ...] = ()
    if model is None and len(signals) > 1:
        model, pooled_notes = _pool(signals, data, [fit for fit, _ in found])
    for signal, own, (fit, scores) in zip(signals, data, found, strict=True):
        if model is None:
            genotypes = name_classes(fit, signal).genotypes
            notes = explain(fit, signal, genotypes)
        else:
            genotypes, notes = model.genotypes, pooled_notes
            if fit.size > len(genotypes):
                text = f"{signal.name} has {fit.size} levels here, but the model has {len(genotypes)}."
                notes += (Note("more-levels", text),)
            fit = from_model(model, fit, signal.usual)
            fit.improve(_APPLYING_STEPS, _SWEEPS)
        if fit.data is not own or (signal.fixed != UNLABELLED).any():
            fit = fit.moved_to(own)
            fit.genotypes = genotypes
            fit.improve(_REFINING_STEPS, _SWEEPS)
        yield _read_out(fit, signal, model or to_model(fit, genotypes), scores, notes)


def _read_out(
    fit: Fit, signal: Signal, model: FieldModel, scores: dict[int, float], notes: tuple[Note, ...]
) -> Calls:
    belief, tissue = fit.belief[:, : fit.size], signal.tissue
    informative = np.isfinite(signal.values) | np.isin(signal.fixed, model.genotypes)
    informed = tissue.neighbour_mean(informative.astype(float), own=1.0) > 0
    genotype = np.where(informed, np.array(model.genotypes)[belief.argmax(axis=1)], UNLABELLED)
    rows, values = signal.plotted(), fit.corrected()
    diagnostics = Diagnostics(
        signal.name,
        signal.bit,
        to_model(fit, model.genotypes),
        values[rows],
        tissue.neighbour_mean(values)[rows],
        genotype[rows],
        tissue.positions[rows],
        gain=np.exp(fit.data.basis.terms[rows] @ fit.shading),
        scores=scores,
    )
    return Calls(genotype, np.where(informed, belief.max(axis=1), np.nan), model, diagnostics, notes)


def _pool(
    signals: Sequence[Signal], data: Sequence[Observations], fits: Sequence[Fit]
) -> tuple[FieldModel, tuple[Note, ...]]:
    """Learn one model from several discs, each freed of the brightness and shading that its own fit shows."""
    fullest = max(range(len(fits)), key=lambda disc: (fits[disc].size, fits[disc].counts.min()))
    reference = to_model(fits[fullest], name_classes(fits[fullest], signals[fullest]).genotypes)
    levels = [_flatten(*disc, reference) for disc in zip(signals, data, fits, strict=True)]
    places = pd.concat([signal.tissue.cells.assign(disc=disc) for disc, signal in enumerate(signals)])
    pooled = replace(
        signals[0],
        tissue=Tissue(places),
        values=np.concatenate(levels),
        fixed=np.concatenate([signal.fixed for signal in signals]),
        pair=None if signals[0].pair is None else np.vstack([s.pair for s in signals if s.pair is not None]),
    )
    flat = ShadingBasis(np.empty((len(places), 0)), np.empty(0, int))
    fit = select_model(replace(Observations.of(pooled), basis=flat).patches(_SEARCHED_CELLS), pooled)[0]
    genotypes = name_classes(fit, pooled).genotypes
    return to_model(fit, genotypes), explain(fit, pooled, genotypes)


def _flatten(signal: Signal, data: Observations, fit: Fit, reference: FieldModel) -> Floats:
    """Return a disc's levels as they would be under even light, at the brightness of `reference`."""
    brightness = match_model(reference, fit, signal.usual)[1]
    levels: Floats = signal.values / (brightness * np.exp(data.basis.terms @ fit.shading))
    return levels


def to_model(fit: Fit, genotypes: tuple[int, ...]) -> FieldModel:
    """Keep what does not depend on where the cells are."""
    coupling = np.zeros((CLASSES, CLASSES))
    coupling[PAIRS] = fit.field[CLASSES:]
    values = {
        "means": fit.means,
        "spreads": fit.spreads,
        "shares": fit.belief[:, : fit.size].mean(axis=0).clip(0, 1),
        "bias": fit.field[: fit.size],
        "coupling": (coupling + coupling.T)[: fit.size, : fit.size],
    }
    scalars = {"unit": fit.data.unit, "tails": fit.tails, "spill": fit.spill, "pull": fit.pull}
    arrays = {name: array.tolist() for name, array in values.items()}
    return FieldModel.parse({"genotypes": genotypes, "dosage": fit.dosage, **scalars, **arrays})


def from_model(model: FieldModel, own: Fit, usual: int) -> Fit:
    """Set a model at the brightness and shading that `own`, a fit to the new disc alone, shows."""
    classes, brightness = match_model(model, own, usual)
    levels, unit = np.sinh(model.means) * model.unit * brightness, own.data.unit
    means = np.arcsinh(levels / unit)
    fit = Fit(own.data, model.dosage, means, own.shading)
    if len(classes) == len(means):
        fit.means = own.means[classes]
    fit.spreads = np.array(model.spreads) * np.hypot(levels, model.unit * brightness) / np.hypot(levels, unit)
    coupling = np.pad(model.coupling, (0, CLASSES - fit.size))
    fit.field = np.concatenate([np.pad(model.bias, (0, CLASSES - fit.size)), coupling[PAIRS]])
    fit.tails, fit.spill, fit.pull, fit.patchy = model.tails, model.spill, model.pull, model.pull > 0
    fit.prior = Prior(np.diff(means), fit.spreads, fit.field)
    return fit


def match_model(model: FieldModel, own: Fit, usual: int) -> tuple[Integers, float]:
    """Pair a disc's largest classes with a model's; return them, and how bright that makes the disc."""
    classes = np.sort(np.argsort(own.counts)[-len(model.genotypes) :])
    levels = np.sinh(own.means[classes]) * own.data.unit
    options = []
    for places in combinations(range(len(model.genotypes)), len(classes)):
        means = np.array(model.means)[list(places)]
        brightness = math.hypot(levels[-1], own.data.unit) / (math.cosh(means[-1]) * model.unit)
        misses = (np.arcsinh(levels / (model.unit * brightness)) - means) / _STEP_SPREAD
        genotypes = np.full(own.size, -1)
        genotypes[classes] = np.array(model.genotypes)[list(places)]
        cost = 1.5 * np.log1p(misses**2 / 2).sum() + disagreement(own, tuple(genotypes))
        cost += min((math.log(brightness) / _BRIGHTNESS_SPREAD) ** 2 / 2, _OTHER_SETTINGS)
        if genotypes[own.counts.argmax()] != usual:
            cost += _ALL_CLONE if own.size == 1 else _MOSTLY_CLONE
        options.append((cost, brightness))
    return classes, min(options)[1]
