"""Cell tables whose true effect is known, for the tests and the benchmark."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from napari_flyqma.clones import find_clones

SPACING = 20.0


def made_up_clones(points, rng, clone_cells=60, odds=(0.3, 0.4, 0.3)):
    """Patches around random cells, each of a random genotype."""
    seeds = rng.choice(len(points), max(len(odds), len(points) // clone_cells), replace=False)
    genotypes = rng.choice(len(odds), len(seeds), p=odds)
    genotypes[: len(odds)] = range(len(odds))
    return genotypes[KDTree(points[seeds]).query(points)[1]]


def correlated_noise(points, rng, reach, waves=64):
    """A field of unit variance with exponential correlation: random waves with Cauchy frequencies."""
    frequencies = rng.normal(size=(2, waves)) / np.abs(rng.normal(size=waves)) / reach
    return np.sqrt(2 / waves) * np.cos(points @ frequencies + rng.uniform(0, 2 * np.pi, waves)).sum(axis=1)


def lattice(side, rng, jitter=0.15):
    """Positions of side² cells in a jittered hexagonal sheet."""
    row, column = np.divmod(np.arange(side**2), side)
    points = np.column_stack([row * np.sqrt(3) / 2, column + row % 2 / 2])
    return pd.DataFrame(SPACING * (points + rng.normal(0, jitter, points.shape)), columns=["y", "x"])


def stripe(position):
    """A reporter that is off, rises sharply at 0.3 and then fades, over positions from 0 to 1."""
    return 0.1 + np.exp(-np.maximum(position - 0.4, 0) / 0.4) / (1 + np.exp(-(position - 0.3) / 0.03))


def mosaic(rng, fold=1.0, side=30, clone_cells=60, noise=0.25, patchiness=0.2, reach=5, odds=(0.3, 0.4, 0.3)):
    """A disc with its own gain, in which genotype 1 has `fold` times the GFP of the others."""
    cells = lattice(side, rng)
    points = cells.to_numpy()
    genotype = made_up_clones(points, rng, clone_cells, odds)
    logs = rng.normal(0, 0.4) + rng.normal(0, noise, len(cells))
    logs += patchiness * correlated_noise(points, rng, reach * SPACING)
    levels = stripe(points[:, 1] / (side * SPACING)) * np.exp(logs) * np.where(genotype == 1, fold, 1)
    return cells.assign(genotype=genotype, GFP=levels)


def experiment(rng, discs, **options):
    return pd.concat([mosaic(rng, **options).assign(disc=f"d{n}") for n in range(discs)], ignore_index=True)


def round_clones(points, rng, count, sizes, odds=None):
    """Genotype 1 in `count` round clones, whose centres fall on the cells by their `odds`."""
    genotype, tree = np.zeros(len(points), int), KDTree(points)
    for centre in rng.choice(
        len(points), count, replace=False, p=None if odds is None else odds / odds.sum()
    ):
        genotype[tree.query(points[centre], rng.integers(*sizes, endpoint=True))[1]] = 1
    return genotype


def troubled(background=None, noise=None, count=8, sizes=(8, 30), prefer=0, side=24):
    """Return a function that draws a disc of round clones.

    `background` gives the reporter from the cells' positions, in cells, and `noise` each cell's own factor.
    Clones `prefer` bright places by that power of the background.
    """

    def draw(rng, fold=1.0):
        cells = lattice(side, rng)
        points = cells.to_numpy() / SPACING
        base = background(points, rng) if background else np.ones(len(cells))
        genotype = round_clones(points, rng, count, sizes, base**prefer)
        own = noise(genotype, points, rng) if noise else rng.lognormal(0, 0.25, len(cells))
        return cells.assign(genotype=genotype, GFP=base * own * np.where(genotype == 1, fold, 1))

    return draw


def smooth_waves(points, rng):
    waves = np.cos(points @ rng.normal(0, 0.25, (2, 12)) + rng.uniform(0, 2 * np.pi, 12))
    return np.exp(0.8 * waves.sum(axis=1) / np.sqrt(6))


def thin_stripe(points, rng):
    return 1 + 6 * (np.abs(points[:, 1] - rng.uniform(6, 18)) < 0.3)


def bright_band(points, rng):
    return 1 + 1.5 / (1 + np.exp((np.abs(points[:, 0] - rng.uniform(8, 13)) - 4.5) / 0.5))


def _by_clone(genotype, points, rng):
    clone = find_clones(pd.DataFrame(points, columns=["y", "x"]).assign(genotype=genotype)).clone
    return (
        rng.lognormal(0, 0.25, len(points)) * rng.lognormal(-0.005, 0.1, clone.max() + 1)[clone] ** genotype
    )


def _few_positive(genotype, _, rng):
    return rng.normal(0, 0.05, len(genotype)) + rng.lognormal(0, 0.3, len(genotype)) * (
        rng.random(len(genotype)) < 0.08
    )


TROUBLES = {
    "Strong smooth background": troubled(smooth_waves),
    "Stripe narrower than a cell": troubled(thin_stripe),
    "Very long tails": troubled(noise=lambda genotype, _, rng: rng.lognormal(0, 1.3, len(genotype))),
    "On in 8% of cells": troubled(noise=_few_positive),
    "Clones where the reporter is high": troubled(bright_band, prefer=2.8),
    "Clones of 1 to 4 cells": troubled(count=9, sizes=(1, 4)),
    "One large clone": troubled(
        lambda p, rng: np.exp(0.2 * correlated_noise(p, rng, 5)), count=1, sizes=(80, 200)
    ),
    "Clones that differ by 10%": troubled(noise=_by_clone),
}


def discs_of(draw, rng, count, fold=1.0):
    return pd.concat([draw(rng, fold).assign(disc=f"d{n}") for n in range(count)], ignore_index=True)
