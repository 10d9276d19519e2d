"""The annotator of Bernasek et al. (2020): its mixture, and its marginal classifier."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import softmax

from napari_flyqma.annotation.context import (
    community_mean,
    correlate,
    diffuse,
    edge_weights,
    find_communities,
    lowest_level,
    radial_mean,
)
from napari_flyqma.annotation.results import Calls, Diagnostics, MixtureModel
from napari_flyqma.annotation.signals import Signal, sample
from napari_flyqma.model.arrays import Floats, Integers
from napari_flyqma.model.notes import Note
from napari_flyqma.model.schemes import UNLABELLED

# Labels less sure than this fall back to the marginal classifier, as in the paper.
_LEAST_CONFIDENCE = 0.8
# A sample of this size fixes each component's mean to a few hundredths of its spread.
_TRAINING_CELLS = 10_000
# Fly-QMA 0.4 tries up to this many components.
_MOST_COMPONENTS = 10


def call_by_mixture(
    signals: Sequence[Signal], model: MixtureModel | None, *, spatial: bool, separate_process: bool
) -> Iterator[Calls]:
    """Label several discs with one mixture, which is trained on them all unless it is given."""
    lowest = model.lowest if model else lowest_level(np.concatenate([signal.values for signal in signals]))
    logs = [np.log(np.maximum(signal.values, lowest)) for signal in signals]
    correlations = [correlate(signal.tissue, own) for signal, own in zip(signals, logs, strict=True)]
    points = [
        np.column_stack([own, radial_mean(signal.tissue, own, correlation.length)])
        for signal, own, correlation in zip(signals, logs, correlations, strict=True)
    ]
    bic: dict[int, float] = {}
    if model is None:
        model, bic = _train(np.concatenate(points), signals[0], lowest)
    notes = _notes(model, signals[0])
    for signal, own, correlation in zip(signals, points, correlations, strict=True):
        genotype, confidence = _label(_posterior(model, own[:, :1], signal), model)
        if spatial:
            weights = edge_weights(signal.tissue.edges, own[:, 0])
            community = find_communities(signal.tissue, weights, correlation.length, separate_process)
            joint = np.column_stack([own[:, 0], community_mean(community, own[:, 0])])
            diffused = diffuse(_posterior(model, joint, signal), signal.tissue.edges, weights)
            label, certainty = _label(diffused, model)
            sure = certainty >= _LEAST_CONFIDENCE
            genotype, confidence = np.where(sure, label, genotype), np.where(sure, certainty, confidence)
        rows = signal.plotted()
        shown = (own[rows, 0], own[rows, 1], genotype[rows], signal.tissue.positions[rows])
        diagnostics = Diagnostics(signal.name, signal.bit, model, *shown, correlation=correlation, scores=bic)
        yield Calls(genotype, confidence, model, diagnostics, np.zeros(len(own), bool), notes)


def _train(points: Floats, signal: Signal, lowest: float) -> tuple[MixtureModel, dict[int, float]]:
    points = points[sample(np.flatnonzero(np.isfinite(points[:, 0])), _TRAINING_CELLS)]
    varied = len(points) >= len(signal.possible) and np.ptp(points[:, 0]) > 0
    possible = signal.possible if varied else (signal.usual,)
    mixture, bic = select_mixture(points, len(possible))
    # A ratio is as telling below 1 as above it, which only its logarithm shows.
    levels = (
        mixture.means_[:, 0]
        if signal.scheme == "twin-spot"
        else np.exp(mixture.means_[:, 0] - np.log(lowest))
    )
    model = MixtureModel(
        weights=mixture.weights_.tolist(),
        means=mixture.means_.tolist(),
        variances=mixture.covariances_.tolist(),
        genotypes=tuple(possible[group] for group in group_levels(levels, len(possible))),
        lowest=lowest,
    )
    return model, bic


def select_mixture(points: Floats, fewest: int) -> tuple[Any, dict[int, float]]:
    """Fit diagonal Gaussians to (N, 2) points; return the mixture of lowest BIC, and the BIC of each size."""
    from sklearn.mixture import GaussianMixture

    # scikit-learn needs two points.
    points = np.repeat(points, 1 + (len(points) == 1), axis=0)
    ranked, fits = points[np.argsort(points.sum(axis=1), kind="stable")], {}
    for size in range(fewest, max(fewest, min(_MOST_COMPONENTS, len(points) // 10)) + 1):
        # Starting from equal slices of the levels leaves nothing to chance.
        slices = np.array_split(ranked, size)
        fits[size] = GaussianMixture(
            size,
            covariance_type="diag",
            tol=1e-4,
            reg_covar=1e-4,
            max_iter=1000,
            init_params="random_from_data",
            weights_init=np.full(size, 1 / size),
            means_init=[part.mean(axis=0) for part in slices],
            precisions_init=[1 / (part.var(axis=0) + 1e-4) for part in slices],
            random_state=0,
        ).fit(points)
    bic = {size: float(fit.bic(points)) for size, fit in fits.items()}
    return fits[min(bic, key=bic.__getitem__)], bic


def group_levels(levels: Floats, groups: int) -> Integers:
    """Cluster a few (K,) levels by exact k-means; groups are numbered from the dimmest."""
    ordered = np.sort(levels)
    cuts = min(
        combinations(range(1, len(levels)), groups - 1),
        key=lambda cuts: sum(part.var() * len(part) for part in np.split(ordered, cuts)),
    )
    return np.searchsorted(np.array(cuts), levels.argsort().argsort(), side="right")


def _notes(model: MixtureModel, signal: Signal) -> tuple[Note, ...]:
    if len(set(model.genotypes)) < len(signal.possible):
        return (Note("few-levels", f"{signal.name} has too few different levels to tell genotypes apart."),)
    return ()


def _posterior(model: MixtureModel, points: Floats, signal: Signal) -> Floats:
    """Return (N, K) component probabilities, which are all 0 for a cell with no value."""
    # With one column this is the marginal over a cell's own level (Equation 19).
    means, variances = np.array([model.means, model.variances])[:, :, : points.shape[1]]
    misfit = ((points[:, None] - means) ** 2 / variances + np.log(variances)).sum(axis=2) / 2
    posterior: Floats = np.nan_to_num(softmax(np.log(model.weights) - misfit, axis=1))
    given = signal.fixed != UNLABELLED
    allowed = (signal.fixed[given, None] == model.genotypes) * (posterior[given] + 1e-12)
    posterior[given] = allowed / np.maximum(allowed.sum(axis=1, keepdims=True), 1e-300)
    return posterior


def _label(posterior: Floats, model: MixtureModel) -> tuple[Integers, Floats]:
    """Apply Equations 26 and 27."""
    genotypes = np.array(model.genotypes)
    label = genotypes[posterior.argmax(axis=1)]
    totals = posterior.sum(axis=1)
    agreeing = (posterior * (label[:, None] == genotypes)).sum(axis=1)
    confidence = np.divide(agreeing, totals, out=np.full(len(label), np.nan), where=totals > 0)
    return np.where(totals > 0, label, UNLABELLED), confidence
