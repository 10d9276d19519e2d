"""The `field` method: a hidden Markov random field on the graph of adjacent cells."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from napari_flyqma.annotation.drift import Basis
from napari_flyqma.annotation.fitting import Fit
from napari_flyqma.annotation.naming import explain, name_classes
from napari_flyqma.annotation.observations import Observations
from napari_flyqma.annotation.results import Calls, Diagnostics, FieldModel
from napari_flyqma.annotation.search import search
from napari_flyqma.annotation.signals import Signal, Tissue
from napari_flyqma.annotation.transfer import from_model, match_model, to_model
from napari_flyqma.model.arrays import Floats
from napari_flyqma.model.notes import Note
from napari_flyqma.model.schemes import UNLABELLED

# Hypotheses are compared on at most this many cells; the winner is then refined on all of them.
_SEARCHED_CELLS = 12_000
_REFINING_STEPS = 4
_ANCHORED_STEPS = 20
# Enough for the messages to settle from nothing.
_SWEEPS = 6


def call_by_field(signals: Sequence[Signal], model: FieldModel | None) -> Iterator[Calls]:
    """Label several discs with one model, which is learned from them all unless it is given."""
    data = [Observations.of(signal) for signal in signals]
    found = [search(own.patches(_SEARCHED_CELLS), signal) for own, signal in zip(data, signals, strict=True)]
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
            fit.improve(_ANCHORED_STEPS, _SWEEPS)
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
        gain=np.exp(fit.data.basis.terms[rows] @ fit.drift),
        scores=scores,
    )
    return Calls(genotype, np.where(informed, belief.max(axis=1), np.nan), model, diagnostics, notes)


def _pool(
    signals: Sequence[Signal], data: Sequence[Observations], fits: Sequence[Fit]
) -> tuple[FieldModel, tuple[Note, ...]]:
    """Learn one model from several discs, each freed of the brightness and drift that its own fit shows."""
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
    flat = Basis(np.empty((len(places), 0)), np.empty(0, int))
    fit = search(replace(Observations.of(pooled), basis=flat).patches(_SEARCHED_CELLS), pooled)[0]
    genotypes = name_classes(fit, pooled).genotypes
    return to_model(fit, genotypes), explain(fit, pooled, genotypes)


def _flatten(signal: Signal, data: Observations, fit: Fit, reference: FieldModel) -> Floats:
    """Return a disc's levels as they would be under even light, at the brightness of `reference`."""
    brightness = match_model(reference, fit, signal.usual)[1]
    levels: Floats = signal.values / (brightness * np.exp(data.basis.terms @ fit.drift))
    return levels
