"""Specks of debris. A marker fills a nucleus evenly; a speck lights the side that it lies on."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from napari_flyqma.annotation.signals import Signal, local_noise
from napari_flyqma.model.arrays import Booleans
from napari_flyqma.model.schemes import UNLABELLED

# A nucleus stands out if it exceeds its dimmer neighbours by this many times the noise, as few do by chance.
_STANDS_OUT = 4.0
# Its added light is off centre above this many radii. Marked nuclei of the MARCM guts lie near 0.07, and
# nuclei under simulated specks near 0.5.
_OFF_CENTRE = 0.2
# Specks that touch can light two nuclei evenly; it takes a clone to light this many.
_EVEN_NUCLEI = 3
# Simulated specks that lie squarely on a nucleus light it up to this many times as much as those beside it.
_SQUARELY = 10.0


def find_debris(signal: Signal) -> Booleans:
    """Tell which of a disc's nuclei owe their level to a speck. Those that the user labelled never do."""
    tissue, count = signal.tissue, len(signal.values)
    if signal.displacement is None:
        return np.zeros(count, bool)
    levels = np.where(signal.values > 0, signal.values, np.nan)
    here, there = np.vstack([tissue.edges, tissue.edges[:, ::-1]]).T
    dimmer = levels[there] <= tissue.neighbour_mean(levels)[here]
    sums, counts = (np.bincount(here[dimmer], part, count) for part in (levels[there[dimmer]], None))
    base = np.divide(sums, counts, out=levels.copy(), where=counts > 0)
    steps = np.log(levels / base) / local_noise(np.log(levels), tissue.edges)
    usual = float(np.median(np.nan_to_num(signal.displacement)))
    bright = (steps > _STANDS_OUT) | (steps > 1) & (
        signal.displacement > max(2 * _STANDS_OUT * usual, _OFF_CENTRE / 2)
    )

    # Bright nuclei that touch are judged together, so that a clone's glow on its neighbours is no speck.
    joined = tissue.edges[bright[tissue.edges].all(axis=1)]
    patch = connected_components(sparse.coo_array((np.ones(len(joined)), joined.T), (count, count)))[1][
        bright
    ]
    patch, excess = np.unique(patch, return_inverse=True)[1], (levels - base)[bright]
    light = np.bincount(patch, excess)
    level = np.bincount(patch, excess**2) / light
    # Even light adds nothing to the moment, displacement × level; so this is the added light's displacement.
    moments = np.nan_to_num(signal.displacement * levels)[bright]
    off_centre = np.bincount(patch, moments) / light > _OFF_CENTRE
    even = moments <= _OFF_CENTRE * excess
    small = np.bincount(patch, even) < _EVEN_NUCLEI

    # A badly outlined cell of a clone is off centre too, and a speck may lie squarely on a nucleus. So a
    # small patch is judged with those about as bright: it is debris if most of them are off centre, or
    # if it is so itself and a third of them are.
    specks, others = (
        len(own) - np.searchsorted(np.sort(own), level / _SQUARELY)
        for own in (level[off_centre], level[small & ~off_centre])
    )
    debris = np.zeros(count, bool)
    debris[bright] = (small & (specks * (1 + off_centre) > others))[patch] | ~even & (specks > others + 3)[
        patch
    ]
    debris[signal.fixed != UNLABELLED] = False
    return debris
