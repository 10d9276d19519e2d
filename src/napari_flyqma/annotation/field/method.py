"""The `field` method: fit each disc, share or apply a model, and read out the genotypes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from napari_flyqma.annotation.field.debris import find_debris
from napari_flyqma.annotation.field.em import Fit, Prior
from napari_flyqma.annotation.field.naming import disagreement, explain, match_levels, name_classes
from napari_flyqma.annotation.field.observations import Observations
from napari_flyqma.annotation.field.propagation import CLASSES, PAIRS
from napari_flyqma.annotation.field.selection import select_model
from napari_flyqma.annotation.field.shading import ShadingBasis
from napari_flyqma.annotation.field.stain import may_hide_a_step, relative_to_genotype
from napari_flyqma.annotation.results import Calls, Diagnostics, FieldModel
from napari_flyqma.annotation.signals import Signal, Tissue
from napari_flyqma.model.arrays import Booleans, Floats
from napari_flyqma.model.notes import Note
from napari_flyqma.model.schemes import UNLABELLED

# Hypotheses are compared on at most this many cells; the winner is then refined on all of them.
_SEARCHED_CELLS = 12_000
_REFINING_STEPS = 4
_APPLYING_STEPS = 20
# Enough for the messages to settle from nothing.
_SWEEPS = 6


def call_by_field(signals: Sequence[Signal], model: FieldModel | None) -> Iterator[Calls]:
    """Label several discs with one model, which is learned from them all unless it is given."""
    specks = [find_debris(signal) for signal in signals]
    signals = [replace(s, values=np.where(d, np.nan, s.values)) for s, d in zip(signals, specks, strict=True)]
    data, found = zip(*map(_fit_disc, signals), strict=True)
    pooled_notes: tuple[Note, ...] = ()
    if model is None and len(signals) > 1:
        model, pooled_notes = _pool(signals, data, [fit for fit, _ in found])
    for signal, own, debris, (fit, scores) in zip(signals, data, specks, found, strict=True):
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
        yield _read_out(fit, signal, debris, model or to_model(fit, genotypes), scores, notes)


def _fit_disc(signal: Signal) -> tuple[Observations, tuple[Fit, dict[int, float]]]:
    """Select a disc's model; and again with the stain taken relative to each genotype's, if these differ."""

    def select(signal: Signal) -> tuple[Observations, tuple[Fit, dict[int, float]]]:
        data = Observations.of(signal)
        return data, select_model(data.patches(_SEARCHED_CELLS), signal)

    first = select(signal)
    if not may_hide_a_step(first[1][0], signal):
        return first
    data, (fit, _) = select(replace(signal, tissue=replace(signal.tissue, stain=None)))
    if fit.size < len(signal.possible):
        return first
    if fit.data is not data:
        fit = fit.moved_to(data)
        fit.improve(_REFINING_STEPS, _SWEEPS)
    relative = relative_to_genotype(signal, fit)
    return first if relative is signal else select(relative)


def _read_out(
    fit: Fit,
    signal: Signal,
    debris: Booleans,
    model: FieldModel,
    scores: dict[int, float],
    notes: tuple[Note, ...],
) -> Calls:
    belief, tissue = fit.belief[:, : fit.size], signal.tissue
    informative = np.isfinite(signal.values) | np.isin(signal.fixed, model.genotypes)
    informed = (tissue.neighbour_mean(informative.astype(float), own=1.0) > 0) & ~debris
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
        gain=np.exp(fit.gain()[rows]),
        scores=scores,
    )
    return Calls(genotype, np.where(informed, belief.max(axis=1), np.nan), model, diagnostics, debris, notes)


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
        surround=None,
    )
    flat = ShadingBasis(np.empty((len(places), 0)), np.empty(0, int), np.empty(0))
    fit = select_model(replace(Observations.of(pooled), basis=flat).patches(_SEARCHED_CELLS), pooled)[0]
    genotypes = name_classes(fit, pooled).genotypes
    return to_model(fit, genotypes), explain(fit, pooled, genotypes)


def _flatten(signal: Signal, data: Observations, fit: Fit, reference: FieldModel) -> Floats:
    """Return a disc's levels as they would be under even light, at the brightness of `reference`."""
    brightness = _match(reference, fit, signal.usual)[1]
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
    genotypes, brightness = _match(model, own, usual)
    levels, unit = np.sinh(model.means) * model.unit * brightness, own.data.unit
    means = np.arcsinh(levels / unit)
    fit = Fit(own.data, model.dosage, means, own.shading)
    if own.size >= fit.size:
        fit.means = own.means[np.array(genotypes) != UNLABELLED]
    fit.spreads = np.array(model.spreads) * np.hypot(levels, model.unit * brightness) / np.hypot(levels, unit)
    coupling = np.pad(model.coupling, (0, CLASSES - fit.size))
    fit.field = np.concatenate([np.pad(model.bias, (0, CLASSES - fit.size)), coupling[PAIRS]])
    fit.tails, fit.spill, fit.pull, fit.local = model.tails, model.spill, model.pull, own.local
    fit.expected = own.expected
    fit.prior = Prior(np.diff(means), fit.spreads, fit.field)
    return fit


def _match(model: FieldModel, own: Fit, usual: int) -> tuple[tuple[int, ...], float]:
    """Return the genotypes that a model and the user's labels give a disc's classes, and its brightness."""
    options = match_levels(model, to_model(own, tuple(range(own.size))), usual)
    best = min(options, key=lambda genotypes: options[genotypes][0] + disagreement(own, genotypes))
    return best, options[best][1]
