"""A confocal image of a simulated eye disc, with its truth."""

from dataclasses import dataclass

import cv2
import numpy as np
import pandas as pd

from napari_flyqma.model.arrays import Floats, Integers
from napari_flyqma.model.progress import Progress, silent
from napari_flyqma.model.regions import Furrow
from napari_flyqma.model.roles import Roles
from napari_flyqma.model.stack import Stack
from napari_flyqma.simulation.growth import marker_columns
from napari_flyqma.simulation.optics import (
    CEILING,
    NUCLEUS_MICROMETRES,
    blur,
    cut_section,
    detect_light,
    illuminate,
    light_in_focus,
)
from napari_flyqma.simulation.settings import DiscSettings
from napari_flyqma.simulation.tissue import SPACING, Tissue

_CHANNELS = {"DAPI": "#0000FF", "GFP": "#00FF00", "RFP": "#FF00FF", "CFP": "#00FFFF", "YFP": "#FFFF00"}
# These were set by judgement, to look like the Fly-QMA authors' eye disc, and fitted to nothing.
# In the reporter's channel, in grey values.
_AUTOFLUORESCENCE = 100.0
# Nuclei lie within this many diameters of their layer's depth.
_SCATTER = 0.15
# The brightness of nuclei out of focus, and their blur in nuclear diameters.
_OUT_OF_FOCUS, _OUT_OF_FOCUS_BLUR = 0.2, 0.16


@dataclass(frozen=True, eq=False)
class SimulatedDisc:
    """A rendered disc and its truth.

    Attributes
    ----------
    stack : Stack
        12 bits: DAPI, the reporter GFP, and the marker RFP (then CFP and YFP where there are more).
    labels : (Z, Y, X) int32 array
        The nuclei in focus.
    cells : DataFrame
        A row a nucleus: `label`, `z`, `y`, `x`, `genotype`, `age`, and the levels before the microscope:
        `stain`, `reporter`, and `marker` or `marker_1`, `marker_2`, ...
    """

    stack: Stack
    labels: Integers
    cells: pd.DataFrame
    furrow: Furrow
    roles: Roles


def render_disc(settings: DiscSettings | None = None, *, progress: Progress = silent) -> SimulatedDisc:
    """Grow a mosaic eye disc and image it with a confocal microscope.

    Parameters
    ----------
    settings : DiscSettings, optional
    progress : callable
        Is told the task and the share done, and cancels by raising.

    Returns
    -------
    SimulatedDisc
        The (1, C, Z, Y, X) image in grey values, with the true nuclei, genotypes and furrow in pixels.

    Examples
    --------
    >>> disc = render_disc(DiscSettings(size=64, planes=2))
    >>> disc.stack.data.shape, disc.roles.marker
    ((1, 3, 2, 64, 64), ('RFP',))
    """
    settings = settings or DiscSettings()
    rng = np.random.default_rng(settings.seed)
    tissue = Tissue(settings, rng)
    names = list(_CHANNELS)[: 2 + settings.markers]
    levels = ["stain", "reporter", *marker_columns(settings.scheme, settings.colors)]
    cells, depths = _stack_layers(tissue)
    light = illuminate(settings, rng)
    data = np.empty((1, len(names), settings.planes, settings.size, settings.size), np.uint16)
    labels = np.zeros(data.shape[2:], np.int32)
    for z, depth in enumerate(depths):
        progress("Rendering", z / len(depths))
        owner, distance, chromocentres = cut_section(cells, depth, settings, rng)
        labels[z] = np.where(distance < 1, owner + 1, 0)
        glow = light_in_focus(
            cells[levels].to_numpy(np.float32), owner, distance, chromocentres, settings, rng
        )
        glow += _out_of_focus(tissue, levels)
        glow[1] += _AUTOFLUORESCENCE
        for marker, share in zip(glow[2:], np.resize(settings.bleedthrough, settings.markers), strict=True):
            glow[1] += np.float32(share) * marker
        for channel, plane in enumerate(glow):
            data[0, channel, z] = detect_light(plane * light, settings, rng)

    labels, truth = _truth(labels, cells[["genotype", "age", *levels]], settings)
    pixel = NUCLEUS_MICROMETRES / settings.diameter
    step = float(depths[1] - depths[0]) * pixel if len(depths) > 1 else None
    colors = tuple(_CHANNELS[name] for name in names)
    stack = Stack(data, names, (step, pixel, pixel), f"simulated-{settings.seed}", colors, CEILING)
    roles = Roles(nuclear=names[0], reporter=(names[1],), marker=tuple(names[2:]))
    return SimulatedDisc(stack, labels, truth, tissue.furrow, roles)


def _stack_layers(tissue: Tissue) -> tuple[pd.DataFrame, Floats]:
    """Return all cells, and the depth of each focal plane in pixel widths."""
    settings = tissue.settings
    spacing = SPACING * settings.diameter
    if settings.dimensions == "2d":
        layers = depths = np.arange(settings.planes) * 3 * spacing
    else:
        depths = np.arange(settings.planes) * settings.anisotropy
        count = max(1, round(depths[-1] / spacing))
        layers = depths[-1] / 2 + (np.arange(count) - (count - 1) / 2) * spacing
    cells = pd.concat([tissue.layer(depth) for depth in layers], ignore_index=True)
    cells["depth"] += tissue.rng.uniform(-_SCATTER, _SCATTER, len(cells)) * settings.diameter
    return cells, depths


def _out_of_focus(tissue: Tissue, levels: list[str]) -> Floats:
    """Return the (C, Y, X) haze of nuclei above and below the plane, which is bright in every channel."""
    settings = tissue.settings
    planes = np.zeros((len(levels), settings.size, settings.size), np.float32)
    for cell in tissue.layer().itertuples():
        brightness = _OUT_OF_FOCUS * tissue.rng.exponential()
        for plane, name in zip(planes, levels, strict=True):
            cv2.circle(
                plane,
                (round(cell.x), round(cell.y)),
                round(cell.radius),
                brightness * getattr(cell, name),
                -1,
            )
    return np.stack([blur(plane, _OUT_OF_FOCUS_BLUR * settings.diameter) for plane in planes])


def _truth(labels: Integers, cells: pd.DataFrame, settings: DiscSettings) -> tuple[Integers, pd.DataFrame]:
    """Number the nuclei that the image shows from 1, and give each its centre."""
    voxels = np.nonzero(labels)
    owners = labels[voxels]
    sizes = np.bincount(owners, minlength=len(cells) + 1)
    shown = np.flatnonzero(sizes)
    numbers = np.zeros(len(sizes), np.int32)
    numbers[shown] = np.arange(1, len(shown) + 1)
    z, y, x = (np.bincount(owners, axis, len(sizes))[shown] / sizes[shown] for axis in voxels)
    if settings.dimensions == "2d":
        z = np.rint(z).astype(int)
    centres = pd.DataFrame({"label": numbers[shown], "z": z, "y": y, "x": x})
    return numbers[labels], centres.join(cells.iloc[shown - 1].reset_index(drop=True))
