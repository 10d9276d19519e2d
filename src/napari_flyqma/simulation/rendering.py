"""A confocal image of a simulated eye disc, with its truth."""

from dataclasses import dataclass

import cv2
import numpy as np
import pandas as pd
from scipy.special import ndtr

from napari_flyqma.model.arrays import Floats, Integers
from napari_flyqma.model.progress import Progress, silent
from napari_flyqma.model.regions import Furrow
from napari_flyqma.model.roles import Roles
from napari_flyqma.model.stack import Stack
from napari_flyqma.simulation.growth import marker_columns
from napari_flyqma.simulation.optics import (
    NUCLEUS_MICROMETRES,
    blur,
    cut_section,
    detect_light,
    illuminate,
    light_in_focus,
    smooth_noise,
)
from napari_flyqma.simulation.settings import DiscSettings
from napari_flyqma.simulation.tissue import SPACING, Tissue

_CHANNELS = {"DAPI": "#0000FF", "GFP": "#00FF00", "RFP": "#FF00FF", "CFP": "#00FFFF", "YFP": "#FFFF00"}
# These were set by judgement, to look like the Fly-QMA authors' eye disc, and fitted to nothing.
# In the reporter's channel, in grey values.
_AUTOFLUORESCENCE = 100.0
# Its patches are this many nuclear diameters wide, and this share of them shows in the markers' channels.
_PATCH_WIDTH, _MARKER_BACKGROUND = 5.0, 1 / 3
# The ranges of a speck's width in nuclear diameters, and of its level in grey values.
_SPECK_WIDTHS, _SPECK_LEVELS = (0.4, 1.2), (1000, 3000)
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
        DAPI, the reporter GFP, and the marker RFP (then CFP and YFP where there are more).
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
    return image_tissue(Tissue(settings, np.random.default_rng(settings.seed)), progress)


def image_tissue(tissue: Tissue, progress: Progress = silent) -> SimulatedDisc:
    """Image a tissue by its own settings."""
    settings, rng = tissue.settings, tissue.rng
    names = list(_CHANNELS)[: 2 + settings.markers]
    levels = ["stain", "reporter", *marker_columns(settings.scheme, settings.colors)]
    cells, depths = _stack_layers(tissue)
    light = illuminate(settings, rng)
    patches = smooth_noise(settings.size, _PATCH_WIDTH * settings.diameter, tissue.trouble_rng)
    background = np.float32(settings.patchy_background) * ndtr(patches - patches.mean())
    gains = [settings.stain_gain, settings.reporter_gain, *[settings.marker_gain] * settings.markers]
    data = np.empty((1, len(names), settings.planes, settings.size, settings.size), np.uint16)
    labels = np.zeros(data.shape[2:], np.int32)
    for z, depth in enumerate(depths):
        progress("Rendering", z / len(depths))
        owner, inside, filled, chromocentres = cut_section(cells, depth, settings, rng)
        labels[z] = np.where(inside, owner + 1, 0)
        glow = light_in_focus(cells[levels].to_numpy(np.float32), owner, filled, chromocentres, settings, rng)
        glow += _out_of_focus(tissue, levels) + _debris(tissue)
        glow[1] += _AUTOFLUORESCENCE
        for marker, share in zip(glow[2:], np.resize(settings.bleedthrough, settings.markers), strict=True):
            glow[1] += np.float32(share) * marker
        glow[1] += settings.stain_bleedthrough * glow[0] + background
        glow[2:] += _MARKER_BACKGROUND * background
        glow *= (1 - settings.depth_fading) ** float(depth / settings.diameter)
        for channel, (plane, gain) in enumerate(zip(glow, gains, strict=True)):
            data[0, channel, z] = detect_light(plane * light * gain, settings, rng)

    labels, truth = _truth(labels, cells[["genotype", "age", *levels]], settings)
    pixel = NUCLEUS_MICROMETRES / settings.diameter
    step = float(depths[1] - depths[0]) * pixel if len(depths) > 1 else None
    colors = tuple(_CHANNELS[name] for name in names)
    stack = Stack(data, names, (step, pixel, pixel), f"simulated-{settings.seed}", colors, settings.ceiling)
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


def _debris(tissue: Tissue) -> Floats:
    """Return the (Y, X) light of specks, which is the same in every channel."""
    settings, rng = tissue.settings, tissue.trouble_rng
    plane = np.zeros((settings.size, settings.size), np.float32)
    for y, x, width, level in rng.uniform(0, 1, (settings.debris, 4)):
        centre = (int(x * settings.size), int(y * settings.size))
        radius = np.interp(width, (0, 1), _SPECK_WIDTHS) * settings.diameter / 2
        cv2.circle(plane, centre, round(radius), np.interp(level, (0, 1), _SPECK_LEVELS), -1)
    return blur(plane, _OUT_OF_FOCUS_BLUR * settings.diameter)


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
