"""A simulated movie as the microscope shows it, with its truth."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from napari_flyqma.model.arrays import Integers
from napari_flyqma.model.progress import Progress, silent, within
from napari_flyqma.model.roles import Roles
from napari_flyqma.model.stack import Stack
from napari_flyqma.simulation import optics
from napari_flyqma.simulation.fluorescence import marker_columns
from napari_flyqma.simulation.movie import grow_movie, keep_seen
from napari_flyqma.simulation.movie_settings import MovieSettings
from napari_flyqma.simulation.settings import DiscSettings

_CHANNELS = {"H2B": "#00FFFF", "RFP": "#FF00FF", "GFP": "#00FF00", "YFP": "#FFFF00"}
# A nucleus at the edge counts once the image shows this share of it.
_LEAST_SHOWN = 0.25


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
    """Grow a mosaic and film it, with the optics of a simulated disc."""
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
        owner, distance, chromocentres = optics.cut_section(frame, 0.0, imaging, rng)
        levels = frame[["stain", "reporter", *markers]].to_numpy(np.float32)
        stain, _, *others = optics.light_in_focus(levels, owner, distance, chromocentres, imaging, rng)
        data[t, :, 0] = [optics.detect_light(plane * light, imaging, rng) for plane in (stain, *others)]

        y, x = np.nonzero((distance < 1) & (owner >= 0))
        area, *sums = (np.bincount(owner[y, x], weights, len(frame)) for weights in (None, y, x))
        shown = area >= _LEAST_SHOWN * np.pi * frame["radius"].to_numpy() ** 2
        number = np.cumsum(shown) * shown
        labels[t, 0, y, x] = number[owner[y, x]]
        found[frame["index"]] = np.column_stack([*(np.array(sums) / np.maximum(area, 1)), number, area])

    cells[["y", "x", "label", "area"]] = found
    truth = keep_seen(cells.astype({"label": int, "area": int}), found[:, 2] > 0)
    pixel = optics.NUCLEUS_MICROMETRES / settings.diameter
    colors = tuple(_CHANNELS[name] for name in names)
    stack = Stack(data, names, (None, pixel, pixel), f"movie-{settings.seed}", colors, optics.CEILING)
    columns = ["id", "t", "y", "x", "label", "area", "parent", "genotype"]
    return SimulatedMovie(stack, labels, truth[columns], Roles(nuclear=names[0], marker=tuple(names[1:])))
