"""The Cell Tracking Challenge's layout: a label image a frame, and numbered tracks with their mothers."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from napari_flyqma.io.files import naming, reading, replacing
from napari_flyqma.io.masks import read_mask
from napari_flyqma.model import limits
from napari_flyqma.model.arrays import Array, Integers
from napari_flyqma.model.errors import InputError
from napari_flyqma.tracking.numbering import NONE, count_children, find_roots, parent_rows

_LISTS = ("res_track.txt", "man_track.txt", "TRA/man_track.txt")
_FRAME = re.compile(r"(?:mask|man_track)([0-9]+)\.tiff?", re.IGNORECASE)
_DOT_RADIUS = 4


def chain_tracks(track: Array, time: Array, mother: Array) -> Integers:
    """Return the row of each detection's parent, from its track, its time and its track's mother.

    A mother that is the track itself, is not there, or has not ended by then, is none.
    """
    rows = pd.DataFrame({"track": track, "time": time, "row": np.arange(len(track))})
    if (repeated := rows.duplicated(["track", "time"])).any():
        row = int(repeated.argmax())
        raise InputError(f"Track {track[row]:g} is in frame {time[row]:g} twice.")
    tracks = rows.sort_values("time", kind="stable").groupby("track")["row"]
    before = tracks.shift(fill_value=NONE).sort_index().to_numpy(np.int64)
    source = tracks.last().reindex(mother, fill_value=NONE).to_numpy(np.int64)
    parent: Integers = np.where((before == NONE) & (time[source] < time), source, before)
    return parent


def find_list(path: Path) -> Path | None:
    """Return the list of tracks, given it or its folder."""
    return next(
        (file for file in ([path] if path.name in _LISTS else map(path.joinpath, _LISTS)) if file.is_file()),
        None,
    )


def read_challenge(listed: Path) -> pd.DataFrame:
    """Return each object's centre, size, `label` and links, from the images beside a list of tracks."""
    with reading(listed):
        lines = [line.split() for line in listed.read_text("utf-8-sig").splitlines() if line.strip()]
        mothers = {int(label): int(mother) for label, _, _, mother in lines}
        frames = {
            int(name[1]): file for file in listed.parent.iterdir() if (name := _FRAME.fullmatch(file.name))
        }
    if not frames:
        raise InputError(f"{listed} has no images beside it, such as mask000.tif or man_track000.tif.")
    table = pd.concat([_objects(frames[t], t) for t in sorted(frames)], ignore_index=True)
    with reading(listed), naming(listed):
        mother = table["label"].map(mothers).fillna(0).to_numpy(np.int64)
        return table.assign(
            id=table.index, parent=chain_tracks(table["label"].to_numpy(), table["t"].to_numpy(), mother)
        )


def write_challenge(
    folder: Path, detections: pd.DataFrame, frame: Callable[[int], Integers], frames: int
) -> list[Path]:
    """Write linked detections as `maskNNN.tif` and `res_track.txt`, and return the files.

    `frame(t)` gives the (Z, Y, X) image in which each has its `label`; `t` counts `frames` from 0. The layout
    has no gaps, so a cell that was missed goes on as its own only daughter.
    """
    import tifffile

    parent, time = parent_rows(detections), detections["t"].to_numpy(np.int64)
    goes_on = (parent != NONE) & (count_children(parent)[parent] == 1) & (time == time[parent] + 1)
    first, _ = find_roots(np.where(goes_on, parent, NONE), 0)
    kept = np.flatnonzero(detections["track"].to_numpy() != NONE)
    starts, own = np.unique(first[kept], return_inverse=True)
    number = np.zeros(len(detections) + 1, np.uint16 if len(starts) < 2**16 else np.uint32)
    number[kept] = own + 1

    written, labels = [], detections["label"].to_numpy()
    rows_by_frame = pd.Series(time).groupby(time).indices
    for t in range(frames):
        image, rows = frame(t), rows_by_frame.get(t, np.empty(0, int))
        found = pd.Index(labels[rows]).get_indexer(image.ravel())
        mask = number[np.append(rows, NONE)[found]].reshape(image.shape)
        written.append(folder / f"mask{t:0{max(3, len(str(frames - 1)))}}.tif")
        with replacing(written[-1]) as temporary:
            tifffile.imwrite(
                temporary, mask if len(mask) > 1 else mask[0], compression="zlib", photometric="minisblack"
            )
    lines = np.column_stack(
        [number[starts], time[starts], time[starts] + np.bincount(own) - 1, number[parent[starts]]]
    )
    with replacing(listed := folder / _LISTS[0]) as temporary:
        np.savetxt(temporary, lines, "%d")
    return [*written, listed]


def dot_frames(detections: pd.DataFrame) -> Callable[[int], Integers]:
    """Return label images with a dot at each detection's `z`, `y` and `x`, for want of outlines."""
    from skimage.segmentation import expand_labels

    places = detections[["t", "z", "y", "x"]].round()
    if places["z"].nunique() == 1:
        places["z"] = 0
    if (places < 0).any(axis=None) or places.duplicated().any():
        raise InputError("Label images need positions in pixels from 0, and a pixel for each cell.")
    shape = [int(length) + 1 for length in places[["z", "y", "x"]].max() + np.array([0, 1, 1]) * _DOT_RADIUS]
    limits.refuse_past(
        shape[0] * shape[1] * shape[2], limits.PLANE_PIXELS, "voxels", "A frame of these positions"
    )

    def frame(t: int) -> Integers:
        own = places["t"] == t
        image = np.zeros(shape, np.int32)
        image[tuple(places.loc[own, ["z", "y", "x"]].to_numpy(np.int64).T)] = detections.loc[own, "label"]
        return np.array([expand_labels(plane, _DOT_RADIUS) if plane.any() else plane for plane in image])

    return frame


def _objects(path: Path, t: int) -> pd.DataFrame:
    mask = read_mask(path)
    volume = mask.reshape(-1, *mask.shape[-2:])
    voxels = np.nonzero(volume)
    labels, own, sizes = np.unique(volume[voxels], return_inverse=True, return_counts=True)
    centres = {axis: np.bincount(own, places) / sizes for axis, places in zip("zyx", voxels, strict=True)}
    return pd.DataFrame({"t": t, **centres, "label": labels, "volume" if len(volume) > 1 else "area": sizes})
