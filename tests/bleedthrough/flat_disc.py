"""A disc drawn in another way than by our renderer: flat round nuclei, offsets and Gaussian noise."""

from itertools import product

import numpy as np
from scipy import ndimage

from napari_flyqma.bleedthrough import BleedthroughSettings, Levels, correct, survey
from napari_flyqma.measurement import MeasurementSettings, measure
from napari_flyqma.model.roles import Roles

ROLES = Roles(nuclear="DAPI", reporter="GFP", marker="RFP")
SPACING, RADIUS = 18, 6


def flat_disc(
    seed=0,
    *,
    leak=0.3,
    levels=(1, 1, 1),
    copies=(0, 1, 2),
    reporter_share=0.0,
    marker_share=0.5,
    in_nuclei=1.0,
    mixed=False,
    stain=(1, 1, 1),
    stain_leak=0.0,
    expressing=1.0,
    glow=0.0,
    offset=100.0,
    limits=(0, 65535),
    across=24,
):
    """Return (1, Y, X) labels, channels, and each label's genotype.

    `levels`, `copies`, `stain` and, if they are lists, the shares in the cytoplasm are by genotype. If the
    cytoplasm is `mixed`, it follows the genotype but not the single cell.
    """
    rng = np.random.default_rng(seed)
    size = across * SPACING
    grid = np.indices((across, across)).reshape(2, -1).T
    centres = ((grid + 0.5) * SPACING + rng.uniform(-2, 2, grid.shape)).astype(int)
    field = ndimage.gaussian_filter(rng.normal(size=(across, across)), 1.5).ravel()
    genotype = np.digitize(field, np.quantile(field, np.linspace(0, 1, len(copies) + 1)[1:-1]))
    seeds = np.zeros((size, size), int)
    seeds[tuple(centres.T)] = np.arange(1, len(centres) + 1)
    distance, nearest = ndimage.distance_transform_edt(seeds == 0, return_indices=True)
    owner, nucleus = seeds[tuple(nearest)] - 1, distance <= RADIUS

    def paint(means, share, spread, inside=1.0):
        level = np.take(means, genotype) * rng.lognormal(0, spread, len(centres))
        cytoplasm = (np.take(means, genotype) if mixed else level) * np.resize(share, 3)[genotype]
        return ndimage.gaussian_filter(np.where(nucleus, (inside * level)[owner], cytoplasm[owner]), 1)

    dapi = paint(1500 * np.array(stain), 0, 0.1)
    marker = paint(30 + 800 * np.array(copies), marker_share, 0.15)
    reporter = paint(
        500 * np.array(levels), reporter_share, 0.15, in_nuclei * (rng.random(len(grid)) < expressing)
    )
    y, x = np.indices(marker.shape) / 70
    reporter += leak * marker + stain_leak * dapi + glow * (1 + np.sin(x + seed) * np.cos(y)) / 2
    channels = {
        name: np.clip(rng.normal(plane + offset, 30), *limits).round().astype(np.uint16)[None]
        for name, plane in {"DAPI": dapi, "GFP": reporter, "RFP": marker}.items()
    }
    return np.where(nucleus, owner + 1, 0).astype(np.int32)[None], channels, genotype


def corrected(*discs, roles=ROLES, ring=(), control=None, **settings):
    """Correct discs that are named 0, 1, ... Their true genotypes are used."""
    settings, images = BleedthroughSettings(**settings), {}
    for name, (labels, channels, genotype) in enumerate(discs):
        cells = measure(labels, channels, stain=roles.nuclear, settings=MeasurementSettings(ring=ring))
        found = survey([(labels, channels)], roles, settings)
        images[str(name)] = Levels.of(cells, np.asarray(genotype)[cells["label"] - 1], found)
    control = control and survey([control[:2]], roles, settings, control=True)
    return correct(images, roles, settings, control=control, dosage=max(discs[0][2]) == 2)


def fold_changes(disc, **options):
    """Return the highest genotype's mean over the lowest's: the estimate, and the least and most allowed."""
    genotype, one = disc[2], corrected(disc, **options).reporters["0"]["GFP"]
    ranges = [
        (each.least * each.term, each.most * each.term)
        for each in one.uncertainties
        if each.most - each.least
    ]
    folds = [
        levels[genotype == genotype.max()].mean() / levels[genotype == 0].mean()
        for levels in (one.levels, *(one.levels - sum(ends) for ends in product(*ranges)))
    ]
    return folds[0], min(folds), max(folds)
