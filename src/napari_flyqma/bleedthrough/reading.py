"""Reading the nuclei and the background of one disc's planes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import TypeAlias, TypeVar

import numpy as np

from napari_flyqma.bleedthrough import paper
from napari_flyqma.bleedthrough.background import TILE, Surroundings, nuclear_diameter, unmeasured
from napari_flyqma.bleedthrough.control import pixel_pairs
from napari_flyqma.bleedthrough.levels import Patches
from napari_flyqma.bleedthrough.settings import BleedthroughSettings
from napari_flyqma.model.arrays import Array, Booleans, Floats, Integers, LazyArray
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.parallel import thread_map
from napari_flyqma.model.progress import Progress, silent
from napari_flyqma.model.roles import Roles, list_channels

#: (Z, Y, X) labels, and each channel's (Z, Y, X) volume by name.
Frame: TypeAlias = tuple[LazyArray, Mapping[str, LazyArray]]

Item = TypeVar("Item")

# More planes of one disc add time, but little that is new.
_MOST_PLANES = 16
_MOST_PIXELS_A_PLANE = 100_000


@dataclass(frozen=True, eq=False)
class Reading:
    """What is kept of one plane. `pixels` are the paper's background, with each one's tile last."""

    pairs: tuple[Floats, Floats, Integers]
    saturated: int
    patches: Patches | None = None
    pixels: Floats | None = None
    used: int = 0


@dataclass(frozen=True, eq=False)
class Readings:
    """What is kept of a disc's planes. `names` are the channels read; a `stain` among them comes last."""

    planes: list[Reading]
    names: list[str]
    stain: str | None
    roles: Roles
    settings: BleedthroughSettings


def read_planes(
    frames: Sequence[Frame],
    roles: Roles,
    settings: BleedthroughSettings | None = None,
    *,
    saturation: float | None = None,
    workers: int = 1,
    progress: Progress = silent,
) -> Readings:
    """Measure the nuclei and the background in some planes of one disc, for `survey`.

    Parameters
    ----------
    frames : sequence of (labels, channels)
        For each frame, its (Z, Y, X) nuclei and a mapping from channel name to (Z, Y, X) volume.
    saturation : float, optional
        The detector's highest value, where the file states it.
    """
    settings = settings or BleedthroughSettings()
    names, stain = _channels(roles, settings)

    def read(plane: tuple[Frame, int]) -> Reading:
        (labels, channels), z = plane
        planes = {name: np.asarray(volume[z]) for name, volume in _chosen(channels, names).items()}
        return _read(np.asarray(labels[z]), planes, stain, settings, saturation)

    chosen = spread(frames, _MOST_PLANES) if settings.method != "none" and names else []
    planes = [
        (frame, z)
        for frame in chosen
        for z in spread(_filled(frame[0], workers), _MOST_PLANES // len(chosen))
    ]
    readings = thread_map(read, planes, workers, progress, "Estimating bleedthrough")
    return Readings(readings, names, stain, roles, settings)


def background_mask(
    labels: Integers,
    channels: Mapping[str, Array],
    roles: Roles,
    settings: BleedthroughSettings | None = None,
    *,
    saturation: float | None = None,
) -> Booleans:
    """Return the (Y, X) pixels of one plane that `survey` takes as background."""
    settings = settings or BleedthroughSettings()
    names, stain = _channels(roles, settings)
    if settings.method == "none" or not names or not (labels > 0).any():
        return np.zeros(labels.shape, bool)
    planes = {name: np.asarray(plane) for name, plane in _chosen(channels, names).items()}
    lost = _lost(planes, stain, saturation)
    if settings.method == "paper":
        return paper.dilated_background(labels, settings.dilation) & ~lost
    return Surroundings(labels, planes, lost, stain, settings.dilation).mask()


def _channels(roles: Roles, settings: BleedthroughSettings) -> tuple[list[str], str | None]:
    """Return the channels to read, and the stain if it is only a nuisance term, which then comes last."""
    fitted = [
        (target, *sources) for target in roles.reporter if (sources := settings.sources_of(target, roles))
    ]
    names = list(dict.fromkeys(name for group in fitted for name in group))
    if names and roles.nuclear and roles.nuclear not in names:
        return [*names, roles.nuclear], roles.nuclear
    return names, None


def _chosen(channels: Mapping[str, LazyArray], names: list[str]) -> dict[str, LazyArray]:
    if missing := [name for name in names if name not in channels]:
        raise InputError(
            f"There is no channel '{missing[0]}'. The channels are {list_channels(list(channels))}."
        )
    return {name: channels[name] for name in names}


def _lost(planes: Mapping[str, Array], stain: str | None, saturation: float | None) -> Booleans:
    return unmeasured({name: plane for name, plane in planes.items() if name != stain}, saturation)


def spread(items: Sequence[Item], most: int) -> list[Item]:
    """Choose at most so many items, evenly."""
    count = min(len(items), most)
    return [items[(2 * index + 1) * len(items) // (2 * count)] for index in range(count)]


def _filled(labels: LazyArray, workers: int) -> Sequence[int]:
    """The planes that have nuclei, or all if none has."""
    planes = range(labels.shape[0])
    if len(planes) == 1:  # it is used either way, so need not be read here
        return planes
    filled = thread_map(lambda z: np.asarray(labels[z]).any(), planes, workers)
    return list(compress(planes, filled)) or planes


def _read(
    labels: Integers,
    planes: Mapping[str, Array],
    stain: str | None,
    settings: BleedthroughSettings,
    saturation: float | None,
) -> Reading:
    lost = _lost(planes, stain, saturation)
    if labels.shape != lost.shape:
        raise InputError(f"The nuclei have the shape {labels.shape}, but the image has {lost.shape}.")
    pairs, saturated = pixel_pairs(planes, lost), int(np.count_nonzero(lost))
    if labels.max() <= 0:
        return Reading(pairs, saturated)
    if settings.method != "paper":
        patches = Surroundings(labels, planes, lost, stain, settings.dilation).patches()
        return Reading(pairs, saturated, patches, used=int(patches.pixels.sum()) if patches else 0)
    found = np.flatnonzero(paper.dilated_background(labels, settings.dilation) & ~lost)
    y, x = np.unravel_index(found[:: 1 + len(found) // _MOST_PIXELS_A_PLANE], labels.shape)
    side = TILE * max(1.0, nuclear_diameter(labels))
    pixels = np.column_stack([*(plane[y, x] for plane in planes.values()), y // side * 2**20 + x // side])
    return Reading(
        pairs, saturated, Surroundings(labels, planes, lost, stain, None).patches(), pixels, len(found)
    )
