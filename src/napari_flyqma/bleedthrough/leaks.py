"""The markers' leak into a reporter, from the steps that both take at the borders of clones.

A smooth background takes no step there. So once the leak is out, the reporter's step outside nuclei is its
`share` of the step inside them (see `background`), whatever the genotype does to it:

    outside - leak * marker outside = share * (inside - leak * marker inside)

That gives the leak, unless the marker has the same share outside as the reporter. A real effect then looks
exactly like a leak, which can only be bounded.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from napari_flyqma.bleedthrough.background import Estimate, Levels, estimate_share
from napari_flyqma.model.arrays import Booleans, Floats, Integers
from napari_flyqma.model.roles import Roles
from napari_flyqma.model.schemes import UNLABELLED

#: A difference of this many standard errors is real: chance gives one in 1 case of 80.
CLEAR = 2.5
# However many cells there are, a step is uncertain by this part of the reporter's level. Cells of two
# genotypes are not outlined quite alike: in rendered discs the equation above is off by about this.
_MODEL_ERROR = 0.005
# Haze and blur make a reporter's share read low. In simulated discs, a marker whose share seemed under twice
# the reporter's turned a twofold effect into 1.6; at 2.4 times and over it came out right.
_WELL_ABOVE = 2.0
# Twin-spot markers add up to a constant. Their sum then steps by under this part of their difference.
_COLLINEAR = 0.2
# Three rounds of averaging over neighbours take in about 100 cells. In rendered discs with no leak the step
# from +/− to +/+ then read 0.017, against 0.030 after one round.
_WIDE = 3
_SHARES_TRIED = np.linspace(-2, 2, 17)


@dataclass(frozen=True, eq=False)
class Steps:
    """How one image's levels rise from each of K + 1 genotypes to the next, between neighbouring cells.

    Attributes
    ----------
    sizes : (K, 2, C) array
        Inside and outside, for the reporter and then the other channels.
    covariance : (K, 2 C, K, 2 C) array
    level : float
        The reporter's mean above its darkest.
    """

    sizes: Floats
    covariance: Floats
    level: float


@dataclass(frozen=True, eq=False)
class Leaks:
    """What the images say of the leaks into one reporter.

    Attributes
    ----------
    target, stain : str
        The reporter, and the nuclear stain if there is one.
    channels : list of C str
        The sources, and then the stain.
    share : Estimate
        The reporter's share outside.
    settled : (C,) array of bool
    values : dict of image to (C,) array
        0 for a channel that is not settled.
    errors : dict of image to (R, C) array
        Independent errors, each of one standard deviation.
    unseen : (U, C) array
        Sums of settled sources that are the same in every genotype, and so may leak unseen.
    limits : dict of image to Estimate
        The most that an unsettled marker can leak, where its dosage shows that.
    stepped : list of str
        The images with clones of their own to go by.
    """

    target: str
    stain: str | None
    channels: list[str]
    share: Estimate
    settled: Booleans
    values: dict[str, Floats]
    errors: dict[str, Floats]
    unseen: Floats
    limits: dict[str, Estimate]
    stepped: list[str]


def fit_leaks(
    images: Mapping[str, Levels], target: str, sources: Sequence[str], roles: Roles, *, dosage: bool
) -> Leaks:
    """Fit the leaks of some sources into a reporter. With `dosage`, genotypes are copies of the marker."""
    stain = roles.nuclear if roles.nuclear != target else None
    channels = list(dict.fromkeys(filter(None, [*sources, stain])))
    share = estimate_share(images.values(), target, channels)
    found = {name: measure_steps(image, [target, *channels]) for name, image in images.items()}
    steps = {name: own for name, own in found.items() if own}
    # The stain is only in nuclei, as the reporter may be, so no step tells its leak.
    settled = np.array([bool(steps) and name != stain for name in channels], bool)
    seen: Floats = np.empty((0, len(channels)))
    unseen = seen
    fits = {}
    if settled.any():
        shares, errors = _source_shares(list(steps.values()))
        share = _allow_for_mixing(share, images, target, channels, shares[0])
        settled &= np.abs(shares - share.value) > CLEAR * np.hypot(share.error, errors)
        settled &= (shares < share.value) | (shares > _WELL_ABOVE * share.value)
    if settled.any():
        seen, unseen = _split_directions(list(steps.values()), settled)
        fits = _fit_steps(steps, seen, share)
    if not fits:
        settled[:], seen, unseen = False, seen[:0], unseen[:0]
    pooled = [pool({name: fit[at] for name, fit in fits.items()}, images) for at in range(len(seen))]
    own = {name: np.reshape([each[name] for each in pooled], (-1, 2)) for name in images}
    values = {name: _not_negative(fit[:, 0] @ seen, unseen) for name, fit in own.items()}
    spreads = {name: fit[:, 1:] * seen for name, fit in own.items()}
    bounded = dosage and not fits and len(sources) == 1 and tuple(sources) == roles.marker != (stain,)
    limits = _dosage_limits(images, target, sources[0], stain, share.value) if bounded else {}
    return Leaks(target, stain, channels, share, settled, values, spreads, unseen, limits, list(fits))


def measure_steps(image: Levels, channels: Sequence[str]) -> Steps | None:
    """Regress the levels on genotype, both against the neighbours'; None if no two genotypes meet."""
    inside, outside = image.read(channels[0], channels)
    known = np.isfinite(inside + outside).all(axis=1) & (image.genotype != UNLABELLED)
    genotypes = np.unique(image.genotype[known])
    count = len(genotypes) - 1
    table = image.against_neighbours(
        np.column_stack([image.genotype[:, None] >= genotypes[1:], inside, outside])
    )
    used = np.isfinite(table).all(axis=1)
    design, levels = np.hsplit(table[used], [max(count, 0)])
    if count < 1 or len(design) <= table.shape[1] or np.linalg.matrix_rank(design) < count:
        return None
    influence = np.linalg.pinv(design)
    sizes = influence @ levels
    covariance = _covariance(influence, levels - design @ sizes, image.tiles()[used])
    level = float(inside[known, 0].mean() - image.darkest(channels[:1])[0])
    return Steps(sizes.reshape(count, 2, -1), covariance.reshape(sizes.shape * 2), level)


def pool(estimates: Mapping[str, Estimate], names: Mapping[str, object]) -> dict[str, Estimate]:
    """Move each image's estimate toward the others' as far as they agree (DerSimonian and Laird 1986).

    Images taken alike share one value, and one with other settings keeps its own. Those of `names` that have
    no estimate get the mean.
    """
    values, errors = np.array(list(estimates.values())).T
    weights = 1 / errors**2
    excess = weights @ (values - np.average(values, weights=weights)) ** 2 - (len(values) - 1)
    between = (
        excess / (weights.sum() - weights @ weights / weights.sum()) if excess > 0 < len(values) - 1 else 0
    )
    weights = 1 / (errors**2 + between)
    mean, variance = np.average(values, weights=weights), 1 / weights.sum()
    own = between * weights
    errors = np.sqrt(own * errors**2 + (1 - own) ** 2 * variance)
    pooled = dict(zip(estimates, map(Estimate, own * values + (1 - own) * mean, errors), strict=True))
    return {name: pooled.get(name, Estimate(mean, np.sqrt(variance + between))).rounded() for name in names}


def _source_shares(steps: Sequence[Steps]) -> tuple[Floats, Floats]:
    """Return the part of each channel's steps that shows outside, and its error; NaN if it takes none."""
    inside, outside = np.concatenate([own.sizes[..., 1:] for own in steps]).swapaxes(0, 1)
    variances = [np.einsum("kaka->ka", own.covariance).reshape(own.sizes.shape)[..., 1:] for own in steps]
    inner, outer = np.concatenate(variances).swapaxes(0, 1)
    with np.errstate(invalid="ignore", divide="ignore"):
        weights = inside / outer
        total = (weights * inside).sum(axis=0)
        stepped = (inside**2 / inner).mean(axis=0) > CLEAR**2
        return np.where(stepped, (weights * outside).sum(axis=0) / total, np.nan), 1 / np.sqrt(total)


def _allow_for_mixing(
    share: Estimate, images: Mapping[str, Levels], target: str, channels: list[str], marker_share: float
) -> Estimate:
    """Widen a reporter's share where the space around a nucleus follows its clone but not its own cell.

    The marker shows that, as a share between cells under half of that between clones. The reporter's may then
    be anything up to all the light outside the nuclei that have the least marker.
    """
    seen = estimate_share(images.values(), channels[0], channels[1:], like=target)
    if not seen.value + CLEAR * seen.error < marker_share / 2:
        return share
    inside, outside = np.sum([image.unmarked_levels(target) for image in images.values()], axis=0)
    room = max(0.0, min(outside / inside, 1) - share.value) if inside > 0 else 0.0
    return Estimate(share.value + room / 2, float(np.hypot(share.error, room / 4))).rounded()


def _split_directions(steps: Sequence[Steps], settled: Booleans) -> tuple[Floats, Floats]:
    """Return, as rows, the sums of the settled sources that step between genotypes and those that do not."""
    inside = np.concatenate([own.sizes[:, 0, 1:][:, settled] for own in steps])
    scale = np.linalg.norm(inside, axis=0)
    squares, vectors = np.linalg.eigh((inside / scale).T @ (inside / scale))
    directions = np.zeros((len(squares), len(settled)))
    directions[:, settled] = vectors.T / scale
    directions *= (
        np.where(directions.sum(axis=1) < 0, -1, 1)[:, None] / np.abs(directions).max(axis=1)[:, None]
    )
    seen = squares > _COLLINEAR**2 * squares.max()
    return directions[seen], directions[~seen & (directions >= 0).all(axis=1)]


def _fit_steps(steps: Mapping[str, Steps], seen: Floats, share: Estimate) -> dict[str, list[Estimate]]:
    """Solve each image's equations for the `seen` directions, at each share that the reporter may have.

    Three genotypes give two equations, which favour some shares over others. Returns nothing if they fit
    none, as when the genotype moves the reporter out of the nucleus.
    """
    shares = share.value + share.error * _SHARES_TRIED
    fits, misfits, spare = {}, np.zeros(len(shares)), 0
    for name, own in steps.items():
        if len(own.sizes) < len(seen):
            continue
        equations = own.sizes[:, 1] - shares[:, None, None] * own.sizes[:, 0]
        rough = np.linalg.lstsq(
            equations[len(shares) // 2, :, 1:] @ seen.T, equations[len(shares) // 2, :, 0]
        )[0]
        mix = np.outer([-share.value, 1], np.r_[1, -rough @ seen]).ravel()
        noise = np.einsum("kalb,a,b->kl", own.covariance, mix, mix)
        noise += ((_MODEL_ERROR * own.level) ** 2 or 1e-100) * np.eye(len(noise))
        whitened = np.linalg.solve(np.linalg.cholesky(noise), equations)
        response, design = whitened[..., :1], whitened[..., 1:] @ seen.T
        inverse = np.linalg.pinv(design)
        values = inverse @ response
        fits[name] = values[..., 0], (inverse**2).sum(axis=2)
        misfits += ((response - design @ values) ** 2).sum(axis=(1, 2))
        spare += len(own.sizes) - len(seen)
    if spare and misfits.min() > CLEAR**2 * spare:
        return {}
    surprise = misfits + _SHARES_TRIED**2
    weights = np.exp((surprise.min() - surprise) / 2)
    estimates = {}
    for name, (values, variances) in fits.items():
        # The leak is not linear in the share, so its mean would lean to one side.
        best = [np.interp(np.average(shares, weights=weights), shares, column) for column in values.T]
        errors = np.sqrt(np.average(variances + (values - best) ** 2, axis=0, weights=weights))
        estimates[name] = list(map(Estimate, best, errors))
    return estimates


def _not_negative(values: Floats, unseen: Floats) -> Floats:
    """Return the nearest leaks that are possible, adding as little as will do of what takes no step."""
    for direction in unseen:
        values = values + direction * np.max(-values[direction > 0] / direction[direction > 0])
    return np.maximum(values, 0)


def _dosage_limits(
    images: Mapping[str, Levels], target: str, marker: str, stain: str | None, share: float
) -> dict[str, Estimate]:
    """Return the leak that would explain the reporter's whole step from one copy of the marker to two.

    A plain step down shows a real effect of the second copy, under which any leak could hide. A slight one
    may be the reporter's own patchiness, which the errors understate.
    """
    ratios = {}
    for name, image in images.items():
        inside, outside = image.read(target, [target, marker, *filter(None, [stain])])
        if share < 1 / 2:  # the difference has no background in it, and still most of the light
            inside[:, :2] -= outside[:, :2]
        copies = image.genotype[:, None] >= [1, 2]
        size = np.log(image.cells["area"].to_numpy(float))
        # A cell that is bright in every channel may be called +/+ for that. Its neighbours' genotypes have no
        # part in it and are the instrument, which needs a neighbourhood wider than a clone.
        table = np.column_stack(
            [inside[:, :2], copies, copies[image.touching].mean(axis=1), inside[:, 2:], size]
        )
        table = image.against_neighbours(table, steps=_WIDE)
        used = np.isfinite(table).all(axis=1)
        if not {1, 2} <= set(image.genotype[used]) or used.sum() <= table.shape[1]:
            continue
        levels, own, around, like = np.hsplit(table[used], [2, 4, 6])
        design, instruments = np.column_stack([own, like]), np.column_stack([around, like])
        influence = np.linalg.pinv(instruments.T @ design) @ instruments.T
        sizes = influence @ levels
        if (step := sizes[1, 1]) > 0:
            misfit = (levels - design @ sizes) @ [[1], [-sizes[1, 0] / step]]
            variance = _covariance(influence[1:2], misfit, image.tiles()[used]).item()
            ratios[name] = Estimate(sizes[1, 0] / step, np.sqrt(variance + 1e-100) / step)
    pooled = pool(ratios, images) if ratios else {}
    return {name: limit for name, limit in pooled.items() if limit.value > -2 * CLEAR * limit.error}


def _covariance(influence: Floats, misfit: Floats, tiles: Integers) -> Floats:
    """Return the covariance of (K, N) `influence` times (N, C) levels, from their `misfit`.

    Neighbours are alike, so tiles are the replicates of a sandwich covariance. Steps that rest on n tiles fit
    away 1/n of their own scatter, which the classical covariance puts back.
    """
    scores = np.array([np.bincount(tiles, row * column) for row in influence for column in misfit.T])
    leverage = np.array([np.bincount(tiles, row**2) for row in influence])
    lost = np.max((leverage**2).sum(axis=1) / leverage.sum(axis=1) ** 2)
    covariance: Floats = scores @ scores.T + lost * np.kron(influence @ influence.T, np.cov(misfit.T))
    return covariance
