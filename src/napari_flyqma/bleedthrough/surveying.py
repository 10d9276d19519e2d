"""Fitting all that one disc's planes say about bleedthrough."""

from collections.abc import Mapping

import numpy as np

from napari_flyqma.bleedthrough import paper
from napari_flyqma.bleedthrough.control import fit_control
from napari_flyqma.bleedthrough.estimation import estimate
from napari_flyqma.bleedthrough.levels import Patches
from napari_flyqma.bleedthrough.reading import Readings, spread
from napari_flyqma.bleedthrough.results import Fit, Survey
from napari_flyqma.bleedthrough.sources import find_floors, have_range
from napari_flyqma.model.arrays import Floats

_NUMBERS_KEPT = 24_000
_FEWEST_PIXELS = 200
_FEWEST_NUCLEI = 30
_NO_BACKGROUND = "There are too few nuclei with background around them to estimate bleedthrough"
_NO_RANGE = "The background has no range of marker from which to estimate bleedthrough"


def survey(read: Readings) -> Survey:
    """Fit each reporter of one disc to its sources, over all planes that were read together."""
    readings, names, stain, roles, settings = read.planes, read.names, read.stain, read.roles, read.settings
    if not readings:
        return Survey()
    measured = [reading.patches for reading in readings if reading.patches]
    patches = Patches.join(measured) if measured else None
    here, beside, tiles = (np.concatenate(part) for part in zip(*(r.pairs for r in readings), strict=True))
    used = sum(reading.used for reading in readings)
    models = {
        target: [names.index(name) for name in (target, *settings.sources_of(target, roles))]
        for target in roles.reporter
        if settings.sources_of(target, roles)
    }
    found = Survey(
        fits=dict.fromkeys(models, Fit(problem=_NO_BACKGROUND)),
        control_fits={
            target: fit_control(here[:, at], beside[:, at], tiles) for target, at in models.items()
        },
        stain=stain,
        pixels=used,
        saturated=sum(reading.saturated for reading in readings),
    )
    if patches is None or len(patches.tile) < _FEWEST_NUCLEI or used < _FEWEST_PIXELS:
        return found

    levels = patches.levels()
    nuisance = levels[[names.index(stain)] if stain else []]
    rows = _NUMBERS_KEPT // (len(names) * (len(vars(levels)) + 1))
    kept = {kind: _thin(means, names, rows) for kind, means in vars(levels).items()}
    sources = sorted({source for at in models.values() for source in at[1:]})
    floors = np.zeros(len(names))
    floors[sources] = find_floors(levels[sources], nuisance)
    ranged = have_range(levels, floors)
    pixels = None
    if settings.method == "paper":
        pixels = np.concatenate([reading.pixels for reading in readings if reading.pixels is not None])
        pixels = pixels[paper.resample(pixels[:, sources])]

    def fit(target: int, *given: int) -> Fit:
        if not (usable := [source for source in given if ranged[source]]):
            return Fit(problem=_NO_RANGE)
        if pixels is not None:
            return paper.fit_pixels(pixels[:, [target, *given]], pixels[:, -1].astype(np.int64))
        fitted = estimate(patches, levels[[target, *usable]], nuisance, floors[usable])
        return _widen(fitted, {names[source]: source in usable for source in given})

    fits = {target: fit(*at) for target, at in models.items()}
    resampled = {} if pixels is None else _thin(pixels, names, rows)
    return found.model_copy(update={"fits": fits, "levels": kept, "resampled": resampled})


def _widen(fit: Fit, fitted: Mapping[str, bool]) -> Fit:
    """Give the sources that were not fitted a coefficient of 0, and say so."""
    left_out = tuple(source for source, was_fitted in fitted.items() if not was_fitted)
    if not left_out or not fit.coefficients:
        return fit
    numbers = np.zeros((2, len(fitted)))
    numbers[:, list(fitted.values())] = fit.coefficients, fit.errors
    remark = f"The background has no range of {', '.join(left_out)}, so none of that was subtracted"
    return fit.replace(
        coefficients=numbers[0].tolist(),
        errors=numbers[1].tolist(),
        left_out=left_out,
        remark=". ".join(filter(None, [fit.remark, remark])),
    )


def _thin(levels: Floats, names: list[str], most: int) -> dict[str, tuple[float, ...]]:
    """Keep evenly spread rows of the first columns, to six digits, so that a saved survey stays small."""
    kept = np.nan_to_num(levels[spread(range(len(levels)), most)], posinf=0, neginf=0)
    return {
        name: tuple(column.round(5 - int(np.log10(np.abs(column).max() or 1))).tolist())
        for name, column in zip(names, kept.T, strict=False)
    }
