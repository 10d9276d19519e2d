"""Pictures of a step's diagnostics, which change nothing in a study."""

from typing import Any

import numpy as np

from napari_flyqma import annotation, bleedthrough, measurement, segmentation
from napari_flyqma.model.arrays import Booleans, Floats, Integers
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.progress import Progress, silent
from napari_flyqma.model.regions import Plane
from napari_flyqma.model.stack import Stack
from napari_flyqma.study.discs.channels import require_marker
from napari_flyqma.study.discs.image_disc import ImageDisc
from napari_flyqma.study.results.mosaic import ImageResults

# Planes on either side of the one shown, enough to tell whether they cut the same nuclei.
_PLANES_AROUND = 6


def preview_nuclei(
    stack: Stack,
    nuclear: str,
    settings: segmentation.SegmentationSettings,
    plane: Plane,
    box: tuple[slice, slice],
    progress: Progress = silent,
) -> tuple[Integers, float | None]:
    """Segment only a (y, x) box; return the whole plane's (Y, X) labels and the diameter used."""
    t, z = plane
    volume = stack.volume(nuclear, t)
    last = volume.shape[0] - 1 if settings.last_plane is None else settings.last_plane
    if not (settings.first_plane or 0) <= z <= last:
        raise InputError("The plane on show is outside the range of planes to use.")
    around = 0 if settings.dimensions == "2d" else _PLANES_AROUND
    low, high = max(z - around, settings.first_plane or 0), min(z + around, last)
    crop = np.asarray(volume[(slice(low, high + 1), *box)])
    if not crop.size:
        raise InputError("None of the image is in view.")
    nuclei = segmentation.segment_stack(
        crop,
        settings.replace(first_plane=None, last_plane=None),
        pixel_size=stack.pixel_size,
        progress=progress,
    )
    labels = np.zeros(volume.shape[1:], np.int32)
    labels[box] = nuclei.labels[z - low]
    return labels, nuclei.diameter


def background_pixels(disc: ImageDisc, plane: Plane) -> Booleans:
    """Return which (Y, X) pixels of a plane the estimate of bleedthrough rests on."""
    labels, settings = disc.labels.plane(*plane), disc.recipe.bleedthrough
    if settings.method == "paper":
        return bleedthrough.dilated_background(labels, settings.dilation)
    stain = disc.stack.plane(disc.roles.nuclear, *plane) if disc.roles.nuclear else None
    return measurement.find_surround(labels, stain, disc.recipe.measurement, disc.stack.pixel_size)


def neighbour_lines(results: ImageResults, rows: Integers) -> tuple[Floats, Floats]:
    """Return the (E, 2, 2) ends, as y and x, and the weights of the graph's edges at some cells."""
    graph = _graph(results, communities=False)
    shown = np.isin(graph.edges, rows).any(axis=1)
    return results.cells[["y", "x"]].to_numpy(float)[graph.edges[shown]], graph.weights[shown]


def community_plane(results: ImageResults, plane: Plane) -> Integers:
    """Return a (Y, X) plane in which each nucleus has its community's number, from 1."""
    community = _graph(results, communities=True).community
    assert community is not None
    labels = results.disc.labels.plane(*plane)
    found, places = np.unique(labels, return_inverse=True)
    rows = results.disc.rows(np.column_stack([np.full_like(found, plane[0]), found]))
    numbers: Integers = np.r_[community + 1, 0][rows].astype(np.int32)[places]
    return numbers


def _graph(results: ImageResults, *, communities: bool) -> Any:
    disc = results.disc
    return annotation.graph_overlay(
        disc.measured,
        require_marker(disc.roles, disc.channels),
        disc.recipe.annotation,
        communities=communities,
        separate_process=disc.context.interactive,
    )
