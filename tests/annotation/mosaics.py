"""Simulated tissue with known genotypes."""

from functools import cache

import numpy as np

from napari_flyqma.annotation import AnnotationSettings, annotate
from napari_flyqma.simulation.growth import grow_culture
from napari_flyqma.simulation.settings import CultureSettings


@cache
def _grown(**settings):
    culture = grow_culture(CultureSettings(**settings))
    return culture.assign(
        x=culture["x"] / culture["x"].abs().max(), y=culture["y"] / culture["x"].abs().max()
    )


def culture(cells=1500, start=3.0, seed=1, **settings):
    """A culture about 2 units across, whose `genotype` is the truth."""
    return _grown(cells=cells, recombination_start=start, seed=seed, **settings).copy()


def scatter(cells, ambiguity=0.2, seed=0):
    return np.random.default_rng(seed).lognormal(0, ambiguity, len(cells))


def patches(cells, spread, reach=0.1, seed=0):
    """A smooth random gain whose logarithm has this spread."""
    rng = np.random.default_rng(seed)
    waves = np.cos(cells[["y", "x"]].to_numpy() @ rng.normal(0, 0.7 / reach, (2, 60)) + rng.uniform(0, 7, 60))
    return np.exp(spread * waves.sum(axis=1) / waves.sum(axis=1).std())


def marked(cells, ambiguity=0.2, seed=0):
    """The paper's marker, which doubles with each copy."""
    return cells.assign(marker=2.0 ** (cells["genotype"] - 1) * scatter(cells, ambiguity, seed))


def call(cells, markers=("marker",), fixed=None, model=None, nuclear=None, **settings):
    return annotate(cells, markers, AnnotationSettings(**settings), nuclear=nuclear, fixed=fixed, model=model)


def accuracy(cells, **arguments):
    return (call(cells, **arguments).genotype == cells["genotype"]).mean()
