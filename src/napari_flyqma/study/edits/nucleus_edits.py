"""Edits to the outlines of nuclei. Each comes down to painting voxels."""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import ArrayLike

from napari_flyqma import segmentation
from napari_flyqma.model.errors import InputError
from napari_flyqma.study.discs.image_disc import ImageDisc
from napari_flyqma.study.storage.history import Draft
from napari_flyqma.study.storage.labels import Voxels

# For a new nucleus on a disc that has no others to take the size from.
_USUAL_DIAMETER = 15.0


def paint(draft: Draft, disc: ImageDisc, voxels: Sequence[ArrayLike], labels: ArrayLike) -> None:
    """Give voxels (t, z, y, x) new labels; 0 erases."""
    t, z, y, x, values = (np.array(part, np.int64).ravel() for part in np.broadcast_arrays(*voxels, labels))
    if ((values < 0) | (values > np.iinfo(np.int32).max)).any():
        raise InputError("A label is a whole number from 0 to 2,147,483,647.")
    name, record = disc.nuclei
    if not record.volumetric and disc.record.shape[1] > 1:
        # Planes have their own nuclei, so a label that another plane uses starts a new one.
        unused = max(disc.labels.unused_label, int(values.max(initial=0)) + 1)
        homes: dict[tuple[int, int], int] = {}
        for frame, plane, label in np.unique(np.column_stack([t, z, values])[values > 0], axis=0).tolist():
            planes = disc.labels.voxels(frame, [label])[1]
            if homes.setdefault((frame, label), planes[0] if len(planes) else plane) != plane:
                values[(t == frame) & (z == plane) & (values == label)] = unused
                unused += 1
    draft.put(f"strips/{disc.id}/{name}", disc.labels.painted((t, z, y, x), values, draft.blobs))


def add(draft: Draft, disc: ImageDisc, centre: Sequence[float], diameter: float | None) -> int:
    """Put a round nucleus on the free pixels about a point (t, z, y, x) of one plane."""
    t, z, y, x = np.rint(centre).astype(int)
    areas = disc.measured["area"]
    radius = (
        diameter / 2 if diameter else np.sqrt(areas.median() / np.pi) if len(areas) else _USUAL_DIAMETER / 2
    )
    down, across = np.mgrid[-int(radius) : int(radius) + 1, -int(radius) : int(radius) + 1].reshape(2, -1)
    places = np.column_stack(np.broadcast_arrays(t, z, y + down, x + across))
    places = places[
        (np.hypot(down, across) <= radius) & ((places >= 0) & (places < disc.record.shape)).all(axis=1)
    ]
    free = places[disc.labels.at(tuple(places.T)) == 0]
    if not len(free):
        raise InputError("There is no room for a nucleus there.")
    label = disc.labels.unused_label
    paint(draft, disc, list(free.T), label)
    return label


def delete(draft: Draft, disc: ImageDisc, labels: Collection[int], t: int) -> None:
    paint(draft, disc, _voxels(disc, labels, t), 0)


def merge(draft: Draft, disc: ImageDisc, labels: Sequence[int], t: int) -> int:
    """Make several nuclei one, which keeps the first's label."""
    if len(set(labels)) < 2:
        raise InputError("Choose two or more nuclei to merge.")
    voxels = _voxels(disc, labels, t)
    if not disc.nuclei[1].volumetric and np.ptp(voxels[1]):
        raise InputError("These nuclei lie in different planes, and this disc's planes are separate.")
    paint(draft, disc, voxels, labels[0])
    return int(labels[0])


def split(draft: Draft, disc: ImageDisc, label: int, t: int, cut: ArrayLike | None) -> list[int]:
    """Split a nucleus along a line of (y, x) points, or where it is narrowest; return the parts' labels."""
    voxels = _voxels(disc, [label], t)
    places = np.array(voxels[1:])
    corner = places.min(axis=1)
    index = tuple(places - corner[:, None])
    mask = np.zeros(np.ptp(places, axis=1) + 1, bool)
    mask[index] = True
    line = None if cut is None else np.asarray(cut, float) - corner[1:]
    parts = segmentation.split_nucleus(mask if len(mask) > 1 else mask[0], line).reshape(mask.shape)[index]
    if parts.max() < 2:
        raise InputError("That does not divide the nucleus. Draw a line right across it.")
    labels = [int(label), *range(disc.labels.unused_label, disc.labels.unused_label + int(parts.max()) - 1)]
    paint(draft, disc, voxels, np.array([0, *labels])[parts])
    return labels


def _voxels(disc: ImageDisc, labels: Collection[int], t: int) -> Voxels:
    voxels = disc.labels.voxels(t, [label for label in labels if label > 0])
    if missing := set(labels) - set(np.unique(disc.labels.at(voxels)).tolist()):
        raise InputError(f"{disc.name} has no nucleus {min(missing)}.")
    return voxels
