"""btrack's CSV and HDF5. The positions that it makes up to fill a gap are no detections, and are left out."""

import operator
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from napari_flyqma.io.hdf5 import member, open_hdf5, read_array
from napari_flyqma.io.tracks.challenge import chain_tracks
from napari_flyqma.model.arrays import Array
from napari_flyqma.model.columns import check_positions, numbers
from napari_flyqma.model.errors import InputError
from napari_flyqma.tracking.numbering import NONE

COLUMNS = ("ID", "t", "x", "y", "parent", "root")
_COMPARISONS = {">=": operator.ge, "<=": operator.le, "==": operator.eq, ">": operator.gt, "<": operator.lt}
# btrack reads no further than the whole part of the number.
_FILTER = re.compile(rf"(\w+)({'|'.join(_COMPARISONS)})([0-9]+)")


def is_track_table(table: pd.DataFrame) -> bool:
    """Tell btrack's CSV, in which `ID` and `parent` number tracks, from a table of detections."""
    return set(COLUMNS) <= set(table.columns)


def link_table(table: pd.DataFrame) -> pd.DataFrame:
    if "dummy" in table:
        table = table[~table["dummy"].astype(str).str.lower().isin(["true", "1", "1.0"])].drop(
            columns="dummy"
        )
    check_positions(table, ["ID", "t", "y", "x"])
    parent = chain_tracks(*(numbers(table, name) for name in ("ID", "t", "parent")))
    table = table.rename(columns={"ID": "track", "parent": "parent_track"}).reset_index(drop=True)
    return table.assign(id=np.arange(len(table)), parent=parent)


def read_hdf5(path: Path) -> pd.DataFrame:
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
                part = _link(part, own, _tracked(part, source, own.attrs.get("f_expr")), start)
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


def _link(objects: pd.DataFrame, group: Any, tracked: Array, start: int) -> pd.DataFrame:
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
