"""TrackMate's saved sessions and exported tables. Positions stay in its units, and `t` is its frame."""

import re
from collections.abc import Iterable
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from napari_flyqma.io.tables import read_table
from napari_flyqma.io.tracks.challenge import chain_tracks
from napari_flyqma.model import limits
from napari_flyqma.model.arrays import Floats, Integers
from napari_flyqma.model.columns import check_positions, numbers
from napari_flyqma.model.errors import InputError
from napari_flyqma.tracking.numbering import NONE, read_ids

COLUMNS = ("ID", "TRACK_ID", "FRAME", "POSITION_X")
_NAMES = {"ID": "id", "FRAME": "t", "POSITION_Z": "z", "POSITION_Y": "y", "POSITION_X": "x", "AREA": "area"}
_ENDS = ["SPOT_SOURCE_ID", "SPOT_TARGET_ID"]
# Where the edges must be guessed, a branch may be missed in this many frames.
_LONGEST_GAP = 2
_MOST_SPOTS_MATCHED = 2000


def read_xml(path: Path) -> pd.DataFrame:
    """Read a session, or the short form that "Export tracks to XML file" writes.

    Spots that TrackMate's filters hide, themselves or with their track, are left out.
    Of tracks that merge, the nearer goes on.
    """
    limits.refuse_past(path.stat().st_size, limits.TABLE_BYTES, "bytes", path.name)
    root = ElementTree.parse(path).getroot()
    if root.tag == "Tracks":
        return _read_particles(root)
    if root.tag != "TrackMate":
        raise InputError("It is XML, but not TrackMate's.")
    features = [spot.attrib for spot in root.iter("Spot")]
    width = len(set().union(*features))
    limits.refuse_past(width, limits.COLUMNS, "columns", "its table of spots")
    limits.refuse_past(len(features) * width, limits.TABLE_VALUES, "values", "its table of spots")
    spots = pd.DataFrame(features).rename(columns=_NAMES)
    if not len(spots):
        raise InputError("It has no spots.")
    spots = spots.assign(
        **{name: pd.to_numeric(spots[name], errors="coerce") for name in spots if name != "name"}
    )
    check_positions(spots, "tyx")
    kept = root.find("Model/FilteredTracks")
    shown = {track.get("TRACK_ID") for track in (root.iter("Track") if kept is None else kept)}
    dropped = _edges(track for track in root.iter("Track") if track.get("TRACK_ID") not in shown)
    hidden = spots["id"].isin(dropped.ravel()) | (spots.get("VISIBILITY", 1) == 0)
    if hidden.all():
        raise InputError("TrackMate's filters hide all its spots.")
    spots = spots[~hidden].reset_index(drop=True)
    first = [name for name in _NAMES.values() if name in spots]
    return _with_edges(spots[[*first, *spots.columns.drop(first)]], _edges([root]))


def _edges(parts: Iterable[ElementTree.Element]) -> Integers:
    ends = [[edge.attrib[end] for end in _ENDS] for part in parts for edge in part.iter("Edge")]
    return np.array(ends, np.int64).reshape(-1, 2)


def is_spot_table(table: pd.DataFrame) -> bool:
    return set(COLUMNS) <= set(table.columns) and "parent" not in table


def read_edges_beside(spots: Path) -> Integers | None:
    """Return the (E, 2) ids in the table of edges that was exported with a table of spots, if it is there."""
    for word in ("edges", "Edges", "links", "Links"):
        path = spots.with_name(re.sub(r"(?i)(all)?spots(?!.*spots)", word, spots.name))
        if path != spots and path.is_file() and set(_ENDS) <= set((table := read_table(path)).columns):
            ends: Integers = table[_ENDS].apply(pd.to_numeric, errors="coerce").dropna().to_numpy(np.int64)
            return ends
    return None


def link_spots(spots: pd.DataFrame, edges: Integers | None) -> pd.DataFrame:
    """Link a table of spots by its edges or, without them, each to the nearest branch of its `TRACK_ID`."""
    check_positions(spots, "tyx")
    if edges is not None:
        return _with_edges(spots, edges)
    ids, time, points = read_ids(spots), numbers(spots, "t"), _points(spots)
    parent = np.full(len(spots), NONE)
    for rows in spots.groupby(pd.to_numeric(spots["TRACK_ID"], errors="coerce")).indices.values():
        rows = rows[np.argsort(time[rows], kind="stable")]
        tips, *frames = np.split(rows, np.flatnonzero(np.diff(time[rows])) + 1)
        for frame in frames:
            parent[frame] = tips[_nearest_tips(points[frame], points[tips])]
            waiting = tips[~np.isin(tips, parent[frame]) & (time[tips] >= time[frame[0]] - _LONGEST_GAP)]
            tips = np.concatenate([frame, waiting])
    return spots.assign(parent=np.where(parent == NONE, NONE, ids[parent]))


def _nearest_tips(spots: Floats, tips: Floats) -> Integers:
    """Give each tip one spot, as far as they go; a spot that is left over is its nearest tip's second."""
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial import KDTree, distance

    nearest: Integers = KDTree(tips).query(spots)[1]
    if max(len(spots), len(tips)) <= _MOST_SPOTS_MATCHED:
        matched, own = linear_sum_assignment(distance.cdist(spots, tips, "sqeuclidean"))
        nearest[matched] = own
    return nearest


def _with_edges(spots: pd.DataFrame, edges: Integers) -> pd.DataFrame:
    ids, time, points = read_ids(spots), numbers(spots, "t"), _points(spots)
    rows = pd.Index(ids).get_indexer(edges.ravel()).reshape(-1, 2)
    rows = rows[(rows != NONE).all(axis=1)]
    earlier, later = np.take_along_axis(rows, np.argsort(time[rows], axis=1), axis=1).T
    order = np.argsort(np.linalg.norm(points[earlier] - points[later], axis=1), kind="stable")
    order = order[time[earlier[order]] < time[later[order]]]
    linked, nearest = np.unique(later[order], return_index=True)
    parent = np.full(len(spots), NONE)
    parent[linked] = ids[earlier[order[nearest]]]
    return spots.assign(parent=parent)


def _points(spots: pd.DataFrame) -> Floats:
    return np.nan_to_num(np.column_stack([numbers(spots, axis) for axis in "zyx" if axis in spots]))


def _read_particles(root: ElementTree.Element) -> pd.DataFrame:
    rows = [
        (*(float(spot.attrib[axis]) for axis in "tzyx"), number)
        for number, particle in enumerate(root.iter("particle"), 1)
        for spot in particle.iter("detection")
    ]
    spots = pd.DataFrame(rows, columns=[*"tzyx", "track"])
    track = spots["track"].to_numpy()
    return spots.assign(id=spots.index, parent=chain_tracks(track, spots["t"].to_numpy(), track))
