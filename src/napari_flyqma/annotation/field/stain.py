"""A genotype may change its stain, as when its nuclei are smaller or polyploid; that is not light."""

from dataclasses import replace

import numpy as np

from napari_flyqma.annotation.field.dosage import SMALL_STEP
from napari_flyqma.annotation.field.em import Fit
from napari_flyqma.annotation.field.shading import STAIN, log_stain
from napari_flyqma.annotation.signals import Signal, Tissue
from napari_flyqma.model.arrays import Floats, Integers

# A clone can touch a shadow's edge by chance; chosen on simulated clones with no twin, among shadows.
_BORDER_CELLS = 10


def may_hide_a_step(fit: Fit, signal: Signal) -> bool:
    """Tell whether a fit puts enough down to the stain to have lost a class in it."""
    basis = fit.data.basis
    gain = basis.terms @ (fit.shading * (basis.groups >= STAIN))
    # Twins can vouch for each other only in tissue that has a clone whatever the stain says.
    vouched = fit.size > 1 if len(signal.possible) == 3 else fit.size < len(signal.possible)
    return vouched and bool(np.ptp(np.quantile(gain, [0.01, 0.99])) > SMALL_STEP)


def relative_to_genotype(signal: Signal, fit: Fit) -> Signal:
    """Divide out what clones do to their own stain; return `signal` itself if they do nothing.

    `fit` is to the marker alone, over all the cells, with a class for each possible genotype.
    """
    tissue = signal.tissue
    if tissue.stain is None:
        return signal
    logs = log_stain(tissue.stain)
    classes = np.where(np.isfinite(logs + fit.data.values), fit.belief.argmax(axis=1), -1)
    if not np.isin(range(fit.size), classes).all():
        return signal
    medians = np.array([np.median(logs[classes == k]) for k in range(fit.size)])
    changes = medians - medians[1]
    for clone in (0, 2)[: fit.size - 1]:
        if fit.size == 2:
            # Light moves the marker no more than the stain, so a step well beyond the stain's is a clone's.
            light = fit.means[1] - fit.means[0] < SMALL_STEP - changes[0]
        else:
            light = _twins_share(tissue, logs, classes, clone, changes[clone])
        if light or abs(changes[clone]) < SMALL_STEP / 2:
            changes[clone] = 0
    if not changes.any():
        return signal
    stain = tissue.stain / np.exp(np.append(changes, 0)[classes])
    return replace(signal, tissue=replace(tissue, stain=stain))


def _twins_share(tissue: Tissue, logs: Floats, classes: Integers, clone: int, change: float) -> bool:
    """Tell whether a class's `change` in log stain from +/− may reach its twins, as light would.

    Each test is halfway between what light and a genotype would give.
    """
    own, host, twin = classes == clone, classes == 1, classes == 2 - clone
    beside = logs[twin & (tissue.neighbour_mean(own.astype(float)) > 0)]
    if len(beside) < _BORDER_CELLS:
        return True
    # Light would make the twins beside the class more like it than like +/−; allow two standard errors.
    reach = (beside.mean() - np.median(logs[host])) * np.sign(change)
    shadow = reach + 2 * logs[own | host].std() / np.sqrt(len(beside)) > abs(change) / 2
    # Grazing would vary the twins' stain as much as that of the other two together.
    within = np.append(logs[own] - logs[own].mean(), logs[host] - logs[host].mean()).var()
    return bool(shadow or logs[twin].var() > (within + logs[own | host].var()) / 2)
