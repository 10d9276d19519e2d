"""Detections, linked or not: plain tables, and the files of TrackMate and btrack."""

import operator
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from napari_flyqma.io.cell_tables import add_positions
from napari_flyqma.io.challenge import chain_tracks, find_list, read_challenge
from napari_flyqma.io.files import AnyPath, existing, naming, reading
from napari_flyqma.io.hdf5 import member, open_hdf5, read_array
from napari_flyqma.io.tables import TABLE_SUFFIXES, read_table
from napari_flyqma.model import limits
from napari_flyqma.model.arrays import Array, Floats, Integers
from napari_flyqma.model.columns import check_positions, numbers
from napari_flyqma.model.errors import InputError
from napari_flyqma.tracking.numbering import NONE, read_ids

_HDF5 = (".h5", ".hdf5", ".hdf")

_TRACKMATE_COLUMNS = ("ID", "TRACK_ID", "FRAME", "POSITION_X")
_NAMES = {"ID": "id", "FRAME": "t", "POSITION_Z": "z", "POSITION_Y": "y", "POSITION_X": "x", "AREA": "area"}
_ENDS = ["SPOT_SOURCE_ID", "SPOT_TARGET_ID"]
# Where the edges must be guessed, a branch may be missed in this many frames.
_LONGEST_GAP = 2
_MOST_SPOTS_MATCHED = 2000

_BTRACK_COLUMNS = ("ID", "t", "x", "y", "parent", "root")
_COMPARISONS = {">=": operator.ge, "<=": operator.le, "==": operator.eq, ">": operator.gt, "<": operator.lt}
# btrack reads no further than the whole part of the number.
_FILTER = re.compile(rf"(\w+)({'|'.join(_COMPARISONS)})([0-9]+)")


def has_detections(path: AnyPath) -> bool:
    """Tell from its name, or a folder's files, whether `read_detections` takes a path."""
    file = Path(path)
    return file.suffix.lower() in (*TABLE_SUFFIXES, *_HDF5, ".xml") or bool(find_list(file))


def read_detections(path: AnyPath, x: str | None = None, y: str | None = None) -> pd.DataFrame:
    """Read a table of detections, or the tracks of btrack, TrackMate or the Cell Tracking Challenge.

    Parameters
    ----------
    path : path
        A table, btrack's CSV or HDF5, TrackMate's XML or table of spots, or a folder in the Challenge's
        layout.
    x, y : str, optional
        A table's columns of positions, where they are in doubt.

    Returns
    -------
    DataFrame
        A row a detection, with its frame `t` and its position `y`, `x` (and `z`) in the file's own units.
        Where the file has links, `parent` is the `id` of the detection that each continues or was born
        from, or -1.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "btrack.csv")
    ...     _ = path.write_text("ID,t,x,y,parent,root\\n1,0,5,5,1,1\\n1,1,6,5,1,1\\n2,2,9,5,1,1\\n")
    ...     detections = read_detections(path)
    >>> detections["parent"].tolist()
    [-1, 0, 1]
    """
    if listed := find_list(Path(path)):
        return read_challenge(listed)
    file = existing(path)
    with reading(path), naming(path):
        if file.suffix.lower() == ".xml":
            return _read_trackmate(file)
        if file.suffix.lower() in _HDF5:
            return _read_btrack(file)
    table = _respelled(read_table(path), _TRACKMATE_COLUMNS)
    as_btrack = _respelled(table, _BTRACK_COLUMNS, ("z", "dummy"))
    # In any other table `id` numbers the rows.
    if _is_btrack_table(as_btrack) and not as_btrack["ID"].is_unique:
        table = as_btrack
    edges = _read_edges_beside(file) if _is_spot_table(table) else None
    with reading(path), naming(path):
        if _is_btrack_table(table):
            return _link_btrack_table(table)
        cells = add_positions(table, x, y)
        return _link_spots(cells, edges) if _is_spot_table(table) else cells


def _respelled(table: pd.DataFrame, needed: Sequence[str], optional: Sequence[str] = ()) -> pd.DataFrame:
    """Give a table that has a program's columns their own spelling; R and people change case and spacing."""
    written = {str(name).casefold().replace(" ", "_"): name for name in table.columns}
    if not all(name.casefold() in written for name in needed):
        return table
    misspelt = [name for name in (*needed, *optional) if name not in table and name.casefold() in written]
    return table.rename(columns={written[name.casefold()]: name for name in misspelt})


# TrackMate's saved sessions and exported tables. Positions stay in its units, and `t` is its frame.


def _read_trackmate(path: Path) -> pd.DataFrame:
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


def _is_spot_table(table: pd.DataFrame) -> bool:
    return set(_TRACKMATE_COLUMNS) <= set(table.columns) and "parent" not in table


def _read_edges_beside(spots: Path) -> Integers | None:
    """Return the (E, 2) ids in the table of edges that was exported with a table of spots, if it is there."""
    for word in ("edges", "Edges", "links", "Links"):
        path = spots.with_name(re.sub(r"(?i)(all)?spots(?!.*spots)", word, spots.name))
        if path != spots and path.is_file() and set(_ENDS) <= set((table := read_table(path)).columns):
            ends: Integers = table[_ENDS].apply(pd.to_numeric, errors="coerce").dropna().to_numpy(np.int64)
            return ends
    return None


def _link_spots(spots: pd.DataFrame, edges: Integers | None) -> pd.DataFrame:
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


# btrack's CSV and HDF5. The positions that it makes up to fill a gap are no detections, and are left out.


def _is_btrack_table(table: pd.DataFrame) -> bool:
    """Tell btrack's CSV, in which `ID` and `parent` number tracks, from a table of detections."""
    return set(_BTRACK_COLUMNS) <= set(table.columns)


def _link_btrack_table(table: pd.DataFrame) -> pd.DataFrame:
    if "dummy" in table:
        is_dummy = table["dummy"].astype(str).str.lower().isin(["true", "1", "1.0"])
        table = table[~is_dummy].drop(columns="dummy")
    check_positions(table, ["ID", "t", "y", "x"])
    parent = chain_tracks(*(numbers(table, name) for name in ("ID", "t", "parent")))
    table = table.rename(columns={"ID": "track", "parent": "parent_track"}).reset_index(drop=True)
    return table.assign(id=np.arange(len(table)), parent=parent)


def _read_btrack(path: Path) -> pd.DataFrame:
    """Read every type of object, with its tracks if the file has them."""
    with open_hdf5(path) as file:
        if not member(file, "objects"):
            raise InputError("It has no group 'objects', so it is not btrack's.")
        tracks = member(file, "tracks")
        parts, start = [], 0
        for name in file["objects"]:
            source = member(file["objects"], name)
            part = _read_objects(source)
            part["id"] = np.arange(start, start + len(part))
            if tracks and (own := member(tracks, name)):
                part = _link_objects(part, own, _tracked(part, source, own.attrs.get("f_expr")), start)
            parts.append(part.assign(object_type=name) if len(file["objects"]) > 1 else part)
            start += len(part)
    table = pd.concat(parts, ignore_index=True)
    if "parent" not in table:
        return table
    return table.fillna({"parent": NONE, "track": NONE}).astype({"parent": np.int64, "track": np.int64})


def _read_objects(group: Any) -> pd.DataFrame:
    table = pd.DataFrame(read_array(group, "coords")[:, :4].astype(float), columns=list("txyz"))
    if "labels" in group:
        table["state"] = read_array(group, "labels").reshape(len(table), -1)[:, 0].astype(np.int64)
    properties = member(group, "properties")
    for name in properties or ():
        values = read_array(properties, name)
        if values.size == len(table) and values.dtype.kind in "biuf" and name not in table:
            table[name] = values.ravel().astype(float)
    return table


def _link_objects(objects: pd.DataFrame, group: Any, tracked: Array, start: int) -> pd.DataFrame:
    members, ranges, listed = (
        read_array(group, name).astype(np.int64) for name in ("tracks", "map", "LBEPR")
    )
    lengths = ranges[:, 1] - ranges[:, 0]
    if len(ranges) != len(listed) or lengths.min(initial=0) < 0 or lengths.sum() > len(members):
        raise InputError("Its list of tracks does not fit their detections.")
    owner = np.repeat(np.arange(len(ranges)), lengths)
    rows = members[np.arange(len(owner)) + (ranges[:, 0] - np.cumsum(lengths) + lengths)[owner]]
    owner, rows = owner[rows >= 0], tracked[rows[rows >= 0]]
    before = chain_tracks(listed[owner, 0], objects["t"].to_numpy()[rows], listed[owner, 3])
    parent, track = np.full((2, len(objects)), NONE)
    parent[rows], track[rows] = np.where(before == NONE, NONE, rows[before] + start), listed[owner, 0]
    return objects.assign(parent=parent, track=track, rejected=track == NONE)


def _tracked(objects: pd.DataFrame, source: Any, expression: str | None) -> Array:
    """Return the rows that passed the filter, such as `area>100`, among which the tracks count."""
    if expression is None:
        return np.arange(len(objects))
    if not (parts := _FILTER.match(expression)):
        raise InputError(f"Its objects were filtered by '{expression}', which is not understood.")
    name, comparison, number = parts.groups()
    properties = member(source, "properties")
    values = read_array(properties if name in (properties or ()) else source, name).reshape(len(objects))
    return np.flatnonzero(_COMPARISONS[comparison](values, int(number)))
