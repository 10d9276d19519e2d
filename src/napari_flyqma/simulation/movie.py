"""A sheet of cells that grow, divide, recombine and die under the microscope, with its truth."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from napari_flyqma.model.arrays import Booleans, Floats, Integers
from napari_flyqma.model.progress import Progress, silent, within
from napari_flyqma.model.roles import Roles
from napari_flyqma.model.stack import Stack
from napari_flyqma.simulation import optics
from napari_flyqma.simulation.growth import (
    MARKER_A_COPY,
    MARKER_WITHOUT_COPIES,
    STAIN,
    marker_columns,
    marker_copies,
)
from napari_flyqma.simulation.settings import DiscSettings, MovieSettings
from napari_flyqma.simulation.tissue import SPACING

_CHANNELS = {"H2B": "#00FFFF", "RFP": "#FF00FF", "GFP": "#00FF00", "YFP": "#FFFF00"}

# These were set by judgement, to give a plausible epithelium, and fitted to no real movie.
# Of the logarithm of the cycle: its spread, and its correlations with the mother's and the sister's.
_CYCLE_SPREAD, MOTHER_CORRELATION, SISTER_CORRELATION = 0.15, 0.4, 0.65
# A cell keeps this share of its heading for a frame, and a daughter of her mother's expression. The second
# share is drawn anew, and their squares add up to 1.
_KEPT, _RENEWED = 0.6, 0.8
# In cell widths: how far each daughter starts from her mother, and how far past the field cells are kept.
_PARTING, _MARGIN = 0.4, 2.0
# Cells push each other apart so many times a frame, by this share of their overlap.
_PUSHES, _STIFFNESS = 4, 0.3
# The search for those that may overlap reaches beyond the widest cell, 1.26: no result depends on more.
_PUSH_REACH = 1.5
# The founders' area each, over π; the greatest elongation of a nucleus; and the σ of its log stain.
_FOUNDER_AREA, _ELONGATION, _STAIN_VARIATION = 0.3, 1.5, 0.12
# The errors of a detection: of its place in cell widths, and of the logarithms of its area and levels. A
# false one lies about so many widths from a true one.
_PLACE_ERROR, _AREA_ERROR, _LEVEL_ERROR, _FALSE_DISTANCE = 0.02, 0.05, 0.05, 2
# A nucleus at the edge counts once the image shows this share of it.
_LEAST_SHOWN = 0.25


def grow_movie(settings: MovieSettings | None = None, *, progress: Progress = silent) -> pd.DataFrame:
    """Grow a mosaic sheet, and record every cell in every frame, also just outside the field.

    Parameters
    ----------
    settings : MovieSettings, optional
    progress : callable
        Is told the task and the share done, and cancels by raising.

    Returns
    -------
    DataFrame
        `id`, `parent`, `t` (frames), `y`, `x` (pixels), `genotype`, `cycle` (the length that it is
        heading for), the levels `stain` and `marker` (or `marker_1`, ...), and the nucleus's `radius`,
        `elongation`, `angle` and `chromocentre`.

    Examples
    --------
    >>> grow_movie(MovieSettings(frames=3))["t"].unique().tolist()
    [0, 1, 2]
    """
    settings = settings or MovieSettings()
    sheet, frames = _Sheet(settings), []
    # The first clones arise in the cycle before the movie.
    for t in range(-round(settings.cycle), settings.frames):
        progress("Growing", max(t, 0) / settings.frames)
        sheet.step()
        if t >= 0:
            frames.append(sheet.film(t))
    return pd.concat(frames, ignore_index=True)


def simulate_detections(
    settings: MovieSettings | None = None, *, progress: Progress = silent
) -> pd.DataFrame:
    """Make the table that a detector would find in a movie, with its errors.

    Parameters
    ----------
    settings : MovieSettings, optional
    progress : callable
        Is told the task and the share done, and cancels by raising.

    Returns
    -------
    DataFrame
        `id`, `t` (frames), `y`, `x`, `area` (pixels), the markers, and the true `parent` and `genotype`. A
        false detection has genotype -1.

    Examples
    --------
    >>> simulate_detections(MovieSettings(frames=2)).columns.tolist()
    ['id', 't', 'y', 'x', 'area', 'marker', 'parent', 'genotype']
    """
    settings = settings or MovieSettings()
    cells, rng = grow_movie(settings, progress=progress), np.random.default_rng([settings.seed, 1])
    inside = cells[["y", "x"]].sub((settings.size - 1) / 2).abs().max(axis=1) < settings.size / 2
    cells = keep_seen(cells, inside.to_numpy() & (rng.random(len(cells)) >= settings.miss_rate))
    false = cells.sample(frac=settings.false_rate, random_state=rng).assign(parent=-1, genotype=-1)
    width = SPACING * settings.diameter
    false[["y", "x"]] = np.clip(
        false[["y", "x"]] + rng.normal(0, _FALSE_DISTANCE * width, (len(false), 2)), 0, settings.size - 1
    )
    false["id"] = len(cells) + np.arange(len(false))
    cells = pd.concat([cells, false], ignore_index=True)
    markers = marker_columns(settings.scheme, settings.colors)
    cells[["y", "x"]] += rng.normal(0, _PLACE_ERROR * width, (len(cells), 2))
    cells["area"] = np.pi * cells["radius"] ** 2 * rng.lognormal(0, _AREA_ERROR, len(cells))
    cells[markers] *= rng.lognormal(0, _LEVEL_ERROR, (len(cells), len(markers)))
    # Neither the order of the rows nor the ids may give the links away.
    cells = cells.sample(frac=1, random_state=rng).sort_values("t", kind="stable")
    return keep_seen(cells, np.ones(len(cells), bool))[
        ["id", "t", "y", "x", "area", *markers, "parent", "genotype"]
    ]


def keep_seen(cells: pd.DataFrame, seen: Booleans) -> pd.DataFrame:
    """Keep some rows, number them from 0, and link each to its latest ancestor among them."""
    before = pd.Index(cells["id"]).get_indexer(cells["parent"])
    while (hidden := (before >= 0) & ~seen[before]).any():
        before[hidden] = before[before[hidden]]
    ids = np.cumsum(seen) - 1
    return cells.assign(id=ids, parent=np.where(before < 0, -1, ids[before]))[seen].reset_index(drop=True)


class _Sheet:
    """The living cells, as arrays by name. Places are in cell widths from the field's centre."""

    def __init__(self, settings: MovieSettings) -> None:
        self.settings, self.rng = settings, np.random.default_rng(settings.seed)
        rng, count = self.rng, (settings.founders + 1) // 2
        genotype = np.full(count, 1 - settings.mutant)
        expression = rng.normal(size=marker_copies(genotype, settings.scheme, settings.colors).shape)
        turn = np.arange(count) * np.pi * (3 - np.sqrt(5))  # a sunflower's seeds lie evenly
        self.cells = {
            "place": np.sqrt((np.arange(count) + 0.5) * _FOUNDER_AREA)[:, None]
            * np.column_stack([np.cos(turn), np.sin(turn)]),
            "heading": np.zeros((count, 2)),
            "genotype": genotype,
            # A growing tissue has twice as many newborn cells as cells about to divide.
            "phase": 1 - np.log2(2 - rng.random(count)),
            "pace": rng.normal(size=count),
            "expression": expression,
            "marker": self._target(genotype, expression),
            "shape": self._shapes(count),
            "id": np.full(count, -1),
        }
        self.filmed = 0

    def step(self) -> None:
        settings, cells, rng = self.settings, self.cells, self.rng
        before = self._areas().sum()
        cells["phase"] += 1 / self._cycles()
        death = settings.death_rate * np.where(cells["genotype"] == settings.mutant, settings.death_effect, 1)
        self._keep(rng.random(len(death)) >= death / settings.cycle)
        self._divide(np.flatnonzero(cells["phase"] >= 1))
        if settings.flip_out:
            self._turn_on(
                np.flatnonzero(rng.random(len(cells["id"])) < settings.recombination_rate / settings.cycle)
            )
        target = self._target(cells["genotype"], cells["expression"])
        cells["marker"] = target + (cells["marker"] - target) * (
            0.5 ** (1 / settings.lag) if settings.lag else 0
        )
        cells["heading"] = _KEPT * cells["heading"] + _RENEWED * rng.normal(size=cells["place"].shape)
        # Stretching the sheet to its new area leaves the pushing only local work.
        cells["place"] = (
            cells["place"] * np.sqrt(self._areas().sum() / (before or 1))
            + settings.motility * cells["heading"]
        )
        self._push()
        self._keep(
            np.abs(cells["place"]).max(axis=1) < settings.size / (2 * SPACING * settings.diameter) + _MARGIN
        )

    def film(self, t: int) -> pd.DataFrame:
        settings, cells = self.settings, self.cells
        parent, cells["id"] = cells["id"], self.filmed + np.arange(len(cells["id"]))
        self.filmed += len(parent)
        y, x = (cells["place"] * SPACING * settings.diameter + settings.size / 2).T
        light = (1 - settings.bleaching) ** (t / max(settings.frames - 1, 1))
        markers = zip(
            marker_columns(settings.scheme, settings.colors), light * cells["marker"].T, strict=True
        )
        elongation, angle, chromocentre, stain = cells["shape"].T
        return pd.DataFrame(
            {
                "id": cells["id"],
                "parent": parent,
                "t": t,
                "y": y,
                "x": x,
                "genotype": cells["genotype"].copy(),
            }
            | {"cycle": self._cycles(), "stain": light * stain, **dict(markers)}
            | {"radius": settings.diameter / 2 * np.sqrt(self._areas()), "elongation": elongation}
            | {"angle": angle, "chromocentre": chromocentre}
        )

    def _areas(self) -> Floats:
        """A nucleus doubles its volume in a cycle."""
        areas: Floats = 2 ** ((self.cells["phase"] - 0.5) * 2 / 3)
        return areas

    def _cycles(self) -> Floats:
        settings = self.settings
        effect = np.where(self.cells["genotype"] == settings.mutant, settings.cycle_effect, 1)
        cycles: Floats = settings.cycle * effect * np.exp(_CYCLE_SPREAD * self.cells["pace"])
        return cycles

    def _target(self, genotype: Integers, expression: Floats) -> Floats:
        copies = marker_copies(genotype, self.settings.scheme, self.settings.colors)
        target: Floats = (MARKER_WITHOUT_COPIES + MARKER_A_COPY * copies) * np.exp(
            self.settings.ambiguity * expression
        )
        return target

    def _shapes(self, count: int) -> Floats:
        turns = self.rng.uniform(0, 2 * np.pi, (count, 2))
        return np.column_stack(
            [
                self.rng.uniform(1, _ELONGATION, count),
                turns,
                STAIN * self.rng.lognormal(0, _STAIN_VARIATION, count),
            ]
        )

    def _keep(self, rows: Booleans | Integers) -> None:
        self.cells.update({name: values[rows] for name, values in self.cells.items()})

    def _divide(self, first: Integers) -> None:
        settings, cells, rng = self.settings, self.cells, self.rng
        second = len(cells["id"]) + np.arange(len(first))
        self._keep(np.concatenate([np.arange(len(cells["id"])), first]))
        turn = rng.uniform(0, 2 * np.pi, len(first))
        shared = np.sqrt(SISTER_CORRELATION - MOTHER_CORRELATION**2) * rng.normal(size=len(first))
        for rows, side in ((first, 1), (second, -1)):
            cells["place"][rows] += side * _PARTING * np.column_stack([np.cos(turn), np.sin(turn)])
            cells["phase"][rows] -= 1
            own = np.sqrt(1 - SISTER_CORRELATION) * rng.normal(size=len(rows))
            cells["pace"][rows] = MOTHER_CORRELATION * cells["pace"][rows] + shared + own
            expression = cells["expression"][rows]
            cells["expression"][rows] = _KEPT * expression + _RENEWED * rng.normal(size=expression.shape)
            cells["shape"][rows] = self._shapes(len(rows))
        recombined = rng.random(len(first)) < settings.recombination_rate * (not settings.flip_out)
        if settings.counts_copies:
            recombined &= cells["genotype"][first] == 1
            cells["genotype"][first[recombined]], cells["genotype"][second[recombined]] = 0, 2
        else:
            self._turn_on(second[recombined])

    def _turn_on(self, rows: Integers) -> None:
        self.cells["genotype"][rows] |= 1 << self.rng.integers(self.settings.markers, size=len(rows))

    def _push(self) -> None:
        """Move apart the cells that overlap."""
        place, radii = self.cells["place"], np.sqrt(self._areas()) / 2
        first, second = KDTree(place).query_pairs(_PUSH_REACH, output_type="ndarray").T
        for _ in range(_PUSHES):
            offset = place[second] - place[first]
            distance = np.hypot(*offset.T) + 1e-9
            shove = (
                offset
                * (_STIFFNESS * np.maximum(radii[first] + radii[second] - distance, 0) / distance)[:, None]
            )
            np.add.at(place, second, shove)
            np.subtract.at(place, first, shove)


@dataclass(frozen=True, eq=False)
class SimulatedMovie:
    """A rendered movie and its truth.

    Attributes
    ----------
    stack : Stack
        12 bits: the histone H2B, and the marker RFP (then GFP and YFP where there are more).
    labels : (T, 1, Y, X) int32 array
        Numbered afresh in each frame, from left to right.
    detections : DataFrame
        `id`, `t`, `y`, `x`, `label`, `area`, `parent` and `genotype`.
    """

    stack: Stack
    labels: Integers
    detections: pd.DataFrame
    roles: Roles


def render_movie(settings: MovieSettings | None = None, *, progress: Progress = silent) -> SimulatedMovie:
    """Grow a mosaic and film it, with the optics of a simulated disc.

    Parameters
    ----------
    settings : MovieSettings, optional
    progress : callable
        Is told the task and the share done, and cancels by raising.

    Returns
    -------
    SimulatedMovie
        The (T, C, 1, Y, X) images in grey values, with the true nuclei and links.

    Examples
    --------
    >>> render_movie(MovieSettings(frames=2, size=64)).stack.data.shape
    (2, 2, 1, 64, 64)
    """
    settings = settings or MovieSettings()
    imaging = DiscSettings.parse(
        settings.model_dump(include={"scheme", "colors", "size", "diameter", "noise"})
    )
    cells = grow_movie(settings, progress=within(progress, 0, 0.1)).assign(depth=0.0, reporter=0.0)
    rng = np.random.default_rng([settings.seed, 2])
    markers, light = marker_columns(settings.scheme, settings.colors), optics.illuminate(imaging, rng)
    names = list(_CHANNELS)[: 1 + len(markers)]
    data = np.empty((settings.frames, len(names), 1, settings.size, settings.size), np.uint16)
    labels = np.zeros((settings.frames, *data.shape[2:]), np.int32)
    found = np.zeros((len(cells), 4))
    for t in range(settings.frames):
        progress("Rendering", 0.1 + 0.9 * t / settings.frames)
        rows = np.arange(*np.searchsorted(cells["t"], [t, t + 1]))
        frame = cells.iloc[rows].sort_values("x").reset_index()
        owner, inside, filled, chromocentres = optics.cut_section(frame, 0.0, imaging, rng)
        levels = frame[["stain", "reporter", *markers]].to_numpy(np.float32)
        stain, _, *others = optics.light_in_focus(levels, owner, filled, chromocentres, imaging, rng)
        data[t, :, 0] = [optics.detect_light(plane * light, imaging, rng) for plane in (stain, *others)]

        y, x = np.nonzero(inside & (owner >= 0))
        area, *sums = (np.bincount(owner[y, x], weights, len(frame)) for weights in (None, y, x))
        shown = area >= _LEAST_SHOWN * np.pi * frame["radius"].to_numpy() ** 2
        number = np.cumsum(shown) * shown
        labels[t, 0, y, x] = number[owner[y, x]]
        found[frame["index"]] = np.column_stack([*(np.array(sums) / np.maximum(area, 1)), number, area])

    cells[["y", "x", "label", "area"]] = found
    truth = keep_seen(cells.astype({"label": int, "area": int}), found[:, 2] > 0)
    pixel = optics.NUCLEUS_MICROMETRES / settings.diameter
    colors = tuple(_CHANNELS[name] for name in names)
    stack = Stack(data, names, (None, pixel, pixel), f"movie-{settings.seed}", colors, imaging.ceiling)
    columns = ["id", "t", "y", "x", "label", "area", "parent", "genotype"]
    return SimulatedMovie(stack, labels, truth[columns], Roles(nuclear=names[0], marker=tuple(names[1:])))
