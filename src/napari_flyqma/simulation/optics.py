"""The microscope of discs and movies: a section through the cells, their light, and its detection."""

import cv2
import numpy as np
import pandas as pd
from scipy.special import ndtr

from napari_flyqma.model.arrays import Array, Booleans, Floats, Integers
from napari_flyqma.simulation.settings import DiscSettings

# The width at half maximum of a bell curve, in standard deviations.
_HALF_MAXIMUM = np.sqrt(8 * np.log(2))

# These were set by judgement, to look like the Fly-QMA authors' eye disc, and fitted to nothing.
NUCLEUS_MICROMETRES = 3.0
_GREY_VALUES_A_PHOTON = 50.0
# The stain's level in the cytoplasm, as a share of that in the nucleus.
_CYTOPLASMIC_STAIN = 0.06
# In nuclear diameters: the blur of nuclei and of cytoplasm, and the grain of chromatin and outlines.
_BLUR, _CYTOPLASM_BLUR, _CHROMATIN_GRAIN, _OUTLINE_GRAIN = 0.045, 0.12, 0.06, 0.2
# Standard deviations, as shares: of a nucleus's radius round its outline, and of a protein's level within it.
_LUMPS, _PROTEIN_TEXTURE = 0.06, 0.08
# The stain's usual level in a nucleus, its standard deviation there, and what a chromocentre adds.
_CHROMATIN, _CHROMATIN_TEXTURE, _CHROMOCENTRE = 0.9, 0.2, 1.2
# A chromocentre lies this many nuclear radii out, and fades by these times the squared distance in xy and z.
_SPOT_PLACE, _SPOT_FADING, _SPOT_FADING_Z = 0.65, 8, 3
# How far a cell's cytoplasm can reach, in nuclear radii.
_REACH = 2.6
# The light is brightest at a place between these shares of the image's side.
_BRIGHTEST = (0.2, 0.8)


def cut_section(
    cells: pd.DataFrame, depth: float, settings: DiscSettings, rng: np.random.Generator
) -> tuple[Integers, Booleans, Floats, Floats]:
    """Cut a plane through the cells.

    Returns each pixel's cell (a row number; -1 for none), whether the plane's middle is in its nucleus, the
    share of the plane's thickness that is, and the chromocentres' glow.
    """
    size = settings.size
    owner = np.full((size, size), -1, np.int32)
    distance = np.full((size, size), _REACH**2, np.float32)
    chromocentres = np.zeros((size, size), np.float32)
    axis = np.arange(size, dtype=np.float32)
    for cell in cells[(cells["depth"] - depth).abs() < _REACH * cells["radius"]].itertuples():
        box = tuple(
            slice(max(0, int(centre - _REACH * cell.radius)), max(0, int(centre + _REACH * cell.radius)))
            for centre in (cell.y, cell.x)
        )
        dy, dx = (axis[box[0], None] - cell.y) / cell.radius, (axis[box[1]] - cell.x) / cell.radius
        dz = float(depth - cell.depth) / cell.radius
        cos, sin = float(np.cos(cell.angle)), float(np.sin(cell.angle))
        along, across = dx * cos + dy * sin, dy * cos - dx * sin
        squared = along**2 / cell.elongation + across**2 * cell.elongation + dz**2
        nearer = squared < distance[box]
        np.copyto(distance[box], squared, where=nearer)
        np.copyto(owner[box], cell.Index, where=nearer)
        spot_y, spot_x = (_SPOT_PLACE * float(part(cell.chromocentre)) for part in (np.sin, np.cos))
        glow = np.exp(-_SPOT_FADING * (dy - spot_y) ** 2 - _SPOT_FADING_Z * dz**2)
        chromocentres[box] += glow * np.exp(-_SPOT_FADING * (dx - spot_x) ** 2)
    lumps = 1 + _LUMPS * smooth_noise(size, _OUTLINE_GRAIN * settings.diameter, rng)
    radii = np.sqrt(distance) * lumps
    filled = (radii < 1).astype(np.float32)
    if settings.optical_section:
        # A bell curve along z, summed over the nucleus's chord under each pixel; lengths are nuclear radii.
        height = np.append((cells["depth"] - depth) / cells["radius"], 0)[owner]
        half_chord = np.sqrt(np.maximum(1 - radii**2 + (height * lumps) ** 2, 0))
        spread = (
            settings.optical_section
            * settings.diameter
            / _HALF_MAXIMUM
            / np.append(cells["radius"], 1)[owner]
        )
        filled[:] = ndtr((height + half_chord) / spread) - ndtr((height - half_chord) / spread)
    return owner, radii < 1, filled, chromocentres


def light_in_focus(
    levels: Floats,
    owner: Integers,
    filled: Floats,
    chromocentres: Floats,
    settings: DiscSettings,
    rng: np.random.Generator,
) -> Floats:
    """Return the (C, Y, X) light of cells with (N, C) nuclear levels."""
    grain = _CHROMATIN_GRAIN * settings.diameter
    chromatin = _CHROMATIN + _CHROMATIN_TEXTURE * smooth_noise(settings.size, grain, rng)
    chromatin = np.maximum(chromatin + _CHROMOCENTRE * chromocentres, 0)
    shares = [
        _CYTOPLASMIC_STAIN,
        settings.cytoplasmic_reporter,
        *[settings.cytoplasmic_marker] * settings.markers,
    ]
    planes = []
    for channel, share in enumerate(shares):
        texture = (
            chromatin if channel == 0 else 1 + _PROTEIN_TEXTURE * smooth_noise(settings.size, 2 * grain, rng)
        )
        level = np.append(levels[:, channel], np.float32(0))[owner]
        cytoplasm = share * (1 - filled) * blur(level, _CYTOPLASM_BLUR * settings.diameter)
        planes.append(blur(level * filled * texture + cytoplasm, _BLUR * settings.diameter))
    return np.stack(planes)


def illuminate(settings: DiscSettings, rng: np.random.Generator) -> Floats:
    """Return light that falls off from a point near the middle, times the gain."""
    axis = np.linspace(0, 1, settings.size)
    y, x = rng.uniform(*_BRIGHTEST, 2)
    squared = (axis[:, None] - y) ** 2 + (axis - x) ** 2
    light: Floats = (settings.gain * (1 - settings.uneven_light * squared / squared.max())).astype(np.float32)
    return light


def detect_light(light: Floats, settings: DiscSettings, rng: np.random.Generator) -> Array:
    if step := _GREY_VALUES_A_PHOTON * settings.noise**2:
        light = step * rng.poisson(np.maximum(light, 0) / step)
    detected: Array = np.clip(np.rint(light + settings.offset), 0, settings.ceiling)
    return detected


def smooth_noise(size: int, width: float, rng: np.random.Generator) -> Floats:
    """Return smooth noise with a standard deviation of 1, whose features are about `width` pixels wide."""
    side = max(2, min(size, round(size / (2 * width))))
    noise = rng.standard_normal((side, side), np.float32)
    smooth: Floats = np.asarray(cv2.resize(noise, (size, size), interpolation=cv2.INTER_CUBIC), np.float32)
    smooth /= smooth.std()
    return smooth


def blur(plane: Floats, width: float) -> Floats:
    return np.asarray(cv2.GaussianBlur(plane, (0, 0), width), np.float32)
