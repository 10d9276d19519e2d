"""What is read from pixels and not from cells: the darkest level, a control's fit, and the paper's fit."""

import warnings
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import NamedTuple, TypeAlias, TypeVar

import cv2
import numpy as np
import pandas as pd
from pydantic import Field

from napari_flyqma.bleedthrough.settings import BleedthroughSettings
from napari_flyqma.model.arrays import Array, Booleans, Floats, Integers, LazyArray
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.parallel import thread_map
from napari_flyqma.model.progress import Progress, silent
from napari_flyqma.model.roles import Roles, list_channels
from napari_flyqma.model.saturation import find_limits
from napari_flyqma.model.settings import Frozen

#: (Z, Y, X) labels, and each channel's (Z, Y, X) volume by name.
Frame: TypeAlias = tuple[LazyArray, Mapping[str, LazyArray]]
Item = TypeVar("Item")

# More planes or pixels add time, but little that is new.
_MOST_PLANES, _MOST_PIXELS = 16, 50_000
# These are kept for the plot, so no result depends on their number.
_MOST_POINTS = 1000
# A square this many nuclear diameters wide with no nucleus in it lies beyond the tissue. In the real guts,
# whose cells are the largest that we have, gaps between nuclei are up to 2 wide.
_EMPTY = 3
# Two pixels this far apart have independent noise but lie in the same cell.
_BESIDE = 2
# Errors take a plane as this many independent tiles a side.
_TILES = 8
# The paper's method: nuclei are dilated by their radius, or by less where that would leave under this share
# of the background. It draws pixels evenly from this many bins of the marker.
_LEAST_LEFT, _BINS = 0.2, 20
# Pixels in this lowest part of the sources' range may lie beyond the tissue.
# In noisy test images 0.15 was too little.
_DIM = 0.25
# An instrument is weak below this F statistic (Staiger and Stock 1997).
_WEAK_INSTRUMENT = 10


class Line(Frozen):
    """A reporter's pixels fitted to its sources'. `points` has some of them, the reporter's first."""

    sources: tuple[str, ...]
    coefficients: tuple[float, ...]
    errors: tuple[float, ...]
    intercept: float = 0.0
    pixels: int = 0
    points: tuple[tuple[float, ...], ...] = ()


class Survey(Frozen):
    """What one image's pixels say.

    Attributes
    ----------
    darkest : dict of channel to float
        The level in the darkest parts, each as large as a nucleus.
    empty : bool
        Some of the image is beyond the tissue, so that `darkest` holds no fluorophore.
    lines : dict of reporter to Line
        A single-stain control's fits, or the paper's. A reporter that could not be fitted has none.
    """

    darkest: dict[str, float] = Field(default_factory=dict)
    empty: bool = False
    lines: dict[str, Line] = Field(default_factory=dict)


class _Plane(NamedTuple):
    blocks: Floats
    empty: bool
    #: (N, samples, channels) levels, NaN where saturated, and each one's (N,) tile.
    pixels: Floats
    tiles: Integers


def survey(
    frames: Sequence[Frame],
    roles: Roles,
    settings: BleedthroughSettings | None = None,
    *,
    control: bool = False,
    workers: int = 1,
    progress: Progress = silent,
) -> Survey:
    """Read up to 16 planes of one image, for `correct`.

    Parameters
    ----------
    frames : sequence of (labels, channels)
        For each frame, its (Z, Y, X) nuclei and a mapping from channel name to (Z, Y, X) volume.
    control : bool
        The image is a single-stain control: it has no reporter in it, and needs no nuclei.

    Examples
    --------
    >>> marker = np.kron(np.random.default_rng(0).uniform(0, 1000, (1, 20, 20)), np.ones((8, 8)))
    >>> frame = np.zeros(marker.shape, int), {"RFP": marker, "GFP": 100 + 0.25 * marker}
    >>> line = survey([frame], Roles(marker="RFP", reporter="GFP"), control=True).lines["GFP"]
    >>> round(line.coefficients[0], 2), round(line.intercept)
    (0.25, 100)
    """
    settings = settings or BleedthroughSettings()
    if not roles.reporter:
        return Survey()
    stain = [roles.nuclear] if roles.nuclear else []
    names = list(dict.fromkeys([*roles.reporter, *(settings.sources or roles.marker), *stain]))

    def read(place: tuple[Frame, int]) -> _Plane:
        (labels, channels), z = place
        if missing := [name for name in names if name not in channels]:
            raise InputError(
                f"There is no channel '{missing[0]}'. The channels are {list_channels([*channels])}."
            )
        return _read(
            np.asarray(labels[z]), [np.asarray(channels[name][z]) for name in names], settings, control
        )

    chosen = _spread(frames, _MOST_PLANES)
    places = [
        (one, z) for one in chosen for z in _spread(_filled(one[0], workers), _MOST_PLANES // len(chosen))
    ]
    planes = thread_map(read, places, workers, progress, "Reading the background")
    # A microscope fills a plane that it skipped with zeros.
    planes = [plane for plane in planes if plane.blocks.any(axis=0).all()] or planes
    pixels, tiles = np.concatenate([p.pixels for p in planes]), np.concatenate([p.tiles for p in planes])
    lines = {}
    for target in roles.reporter if len(tiles) else ():
        sources = settings.sources_of(target, roles)
        # A control shows the stain's leak too, unless it was not stained.
        for tried in [tuple(dict.fromkeys([*sources, *stain]))] * control + [sources] if sources else ():
            own = pixels[..., [names.index(name) for name in (target, *tried)]]
            known = np.isfinite(own).all(axis=(1, 2))
            if line := (_fit_control if control else _fit_paper)(own[known], tiles[known], tried):
                lines[target] = line
                break
    darkest = pd.DataFrame(np.concatenate([plane.blocks for plane in planes]), columns=names).quantile(0.01)
    return Survey(
        darkest=darkest.fillna(0).to_dict(), empty=any(plane.empty for plane in planes), lines=lines
    )


def dilated_background(labels: Integers, dilation: float | None = None) -> Booleans:
    """Return the paper's background: the (Y, X) pixels more than `dilation` from any nucleus.

    Examples
    --------
    >>> dilated_background(np.array([[1, 0, 0, 0]]), 2)
    array([[False, False, False,  True]])
    """
    outside = labels <= 0
    if outside.all() or not outside.any():
        return np.zeros(labels.shape, bool)
    distance = cv2.distanceTransform(outside.view(np.uint8), cv2.DIST_L2, 5)
    if dilation is None:
        dilation = min(_diameter(labels) / 2, float(np.quantile(distance[outside], 1 - _LEAST_LEFT)) - 0.5)
    background: Booleans = distance > dilation
    return background


def _spread(items: Sequence[Item], most: int) -> list[Item]:
    count = min(len(items), most)
    return [items[(2 * index + 1) * len(items) // (2 * count)] for index in range(count)]


def _filled(labels: LazyArray, workers: int) -> Sequence[int]:
    """The planes that have nuclei, or all if none has."""
    planes = range(labels.shape[0])
    if len(planes) == 1:  # it is used either way, so need not be read here
        return planes
    return (
        list(compress(planes, thread_map(lambda z: np.asarray(labels[z]).any(), planes, workers))) or planes
    )


def _diameter(labels: Integers) -> float:
    """Return the typical diameter of a plane's nuclei, or a sixteenth of the plane if it has none."""
    stride = max(1, min(labels.shape) // 512)
    sparse = labels[::stride, ::stride]
    areas = np.bincount(pd.factorize(sparse[sparse > 0])[0])
    return float(2 * stride * np.sqrt(np.median(areas) / np.pi)) if len(areas) else min(labels.shape) / 16


def _block_means(plane: Array, side: float) -> Floats:
    step = max(1, min(round(side), *plane.shape))
    height, width = (length // step for length in plane.shape)
    whole = plane[: height * step, : width * step].astype(np.float32)
    return np.asarray(cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA), float).ravel()


def _read(labels: Integers, images: list[Array], settings: BleedthroughSettings, control: bool) -> _Plane:
    if labels.shape != images[0].shape:
        raise InputError(f"The nuclei have the shape {labels.shape}, but the image has {images[0].shape}.")
    diameter, (height, width) = _diameter(labels), labels.shape
    blocks = np.column_stack([_block_means(image, diameter) for image in images])
    blocks[~np.isfinite(blocks)] = np.nan
    empty = bool((_block_means(labels > 0, _EMPTY * diameter) == 0).any())
    if not control and settings.method != "paper":
        return _Plane(blocks, empty, np.empty((0, 1, len(images))), np.empty(0, int))
    # In a control: a pixel, one in the next cell, and one beside each.
    shifts = (
        np.add.outer([0, _BESIDE], [0, round(diameter) + 2 * _BESIDE]).ravel()
        if control
        else np.zeros(1, int)
    )
    usable = np.ones(labels.shape, bool) if control else dilated_background(labels, settings.dilation)
    y, x = usable[:, : max(width - shifts[-1], 0)].nonzero()
    drawn = np.random.default_rng(0).choice(len(y), min(len(y), _MOST_PIXELS), replace=False)
    y, x = y[drawn], x[drawn]
    pixels = np.stack([image[y[:, None], x[:, None] + shifts] for image in images], axis=-1).astype(float)
    pixels[pixels >= [find_limits(image)[1] for image in images]] = np.nan
    return _Plane(blocks, empty, pixels, y * _TILES // height * _TILES + x * _TILES // width)


def _fit_control(pixels: Floats, tiles: Integers, sources: tuple[str, ...]) -> Line | None:
    """Fit the steps from one cell to the next, which a smooth background leaves alone.

    The pixels beside them are the instruments, so that the sources' photon noise does not flatten the slope.
    """
    if not len(pixels):
        return None
    light = pixels[:, 2:, 1:].sum(axis=2)
    # Autofluorescence ends with the tissue, as the sources do, so a step off its edge would pass for a leak.
    lit = (light > np.quantile(light, [0.01, 0.99]) @ [1 - _DIM, _DIM]).all(axis=1)
    pixels, tiles = pixels[lit], tiles[lit]
    steps, instruments = pixels[:, 0] - pixels[:, 1], (pixels[:, 2] - pixels[:, 3])[:, 1:]
    design = steps[:, 1:]
    first_stage = np.array([np.bincount(tiles, column, 1) for column in (instruments * design).T])
    if not (first_stage.sum(axis=1) ** 2 > _WEAK_INSTRUMENT * (first_stage**2).sum(axis=1)).all():
        return None
    influence = np.linalg.pinv(instruments.T @ design) @ instruments.T
    slopes = influence @ steps[:, 0]
    errors = np.linalg.norm(
        [np.bincount(tiles, row) for row in influence * (steps[:, 0] - design @ slopes)], axis=1
    )
    slopes, tissue = np.maximum(slopes, 0), pixels[:, 0]
    return _line(sources, slopes, errors, np.mean(tissue[:, 0] - tissue[:, 1:] @ slopes), pixels[:, 0])


def _fit_paper(pixels: Floats, tiles: Integers, sources: tuple[str, ...]) -> Line | None:
    """Fit a Gamma GLM with the identity link to pixels drawn evenly over the sources' range.

    Its equations need only a variance proportional to the squared mean, so pixels of exactly 0 stay in.
    """
    import statsmodels.api as sm

    pixels = pixels[:, 0]
    if len(np.unique(tiles)) <= 2 * pixels.shape[1] or not (pixels.std(axis=0) > 0).all():
        return None
    total = pixels[:, 1:].sum(axis=1)
    # The few most extreme pixels would otherwise be drawn over and over.
    low, high = np.quantile(total, [0.005, 0.995])
    bins = np.digitize(total, np.linspace(low, high, _BINS + 1)[1:-1])
    chance = ((total >= low) & (total <= high)) / np.bincount(bins)[bins]
    rows = np.random.default_rng(0).choice(len(total), _MOST_PIXELS, p=chance / chance.sum())
    unit = np.abs(pixels).mean(axis=0)
    scaled = pixels[rows] / unit
    with warnings.catch_warnings(action="ignore"):  # that the identity link can give a mean below 0
        design = np.column_stack([scaled[:, 1:], np.ones(len(rows))])
        model = sm.GLM(scaled[:, 0], design, family=sm.families.Gamma(sm.families.links.Identity()))
        start = np.r_[np.zeros(len(sources)), 1]
        fit = model.fit(
            start, tol=1e-5, tol_criterion="params", cov_type="cluster", cov_kwds={"groups": tiles[rows]}
        )
    if not fit.converged:
        return None
    slopes, errors = (numbers[:-1] * unit[0] / unit[1:] for numbers in (fit.params, fit.bse))
    return _line(sources, slopes, errors, fit.params[-1] * unit[0], pixels[rows]).replace(pixels=len(pixels))


def _line(
    sources: tuple[str, ...],
    slopes: Floats,
    errors: Floats,
    intercept: float,
    pixels: Floats,
) -> Line:
    return Line(
        sources=sources,
        coefficients=slopes.tolist(),
        errors=errors.tolist(),
        intercept=intercept,
        pixels=len(pixels),
        points=pixels[:_MOST_POINTS].T.tolist(),
    )
