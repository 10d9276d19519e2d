"""One reader for every kind of file that holds detections, linked or not."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from napari_flyqma.io.cell_tables import add_positions
from napari_flyqma.io.files import AnyPath, existing, naming, reading
from napari_flyqma.io.tables import TABLE_SUFFIXES, read_table
from napari_flyqma.io.tracks import btrack, challenge, trackmate

_HDF5 = (".h5", ".hdf5", ".hdf")


def has_detections(path: AnyPath) -> bool:
    """Tell from its name, or a folder's files, whether `read_detections` takes a path."""
    return Path(path).suffix.lower() in (*TABLE_SUFFIXES, *_HDF5, ".xml") or bool(
        challenge.find_list(Path(path))
    )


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
    if listed := challenge.find_list(Path(path)):
        return challenge.read_challenge(listed)
    file = existing(path)
    with reading(path), naming(path):
        if file.suffix.lower() == ".xml":
            return trackmate.read_xml(file)
        if file.suffix.lower() in _HDF5:
            return btrack.read_hdf5(file)
    table = _respelled(read_table(path), trackmate.COLUMNS)
    as_btrack = _respelled(table, btrack.COLUMNS, ("z", "dummy"))
    # In any other table `id` numbers the rows.
    if btrack.is_track_table(as_btrack) and not as_btrack["ID"].is_unique:
        table = as_btrack
    edges = trackmate.read_edges_beside(file) if trackmate.is_spot_table(table) else None
    with reading(path), naming(path):
        if btrack.is_track_table(table):
            return btrack.link_table(table)
        cells = add_positions(table, x, y)
        return trackmate.link_spots(cells, edges) if trackmate.is_spot_table(table) else cells


def _respelled(table: pd.DataFrame, needed: Sequence[str], optional: Sequence[str] = ()) -> pd.DataFrame:
    """Give a table that has a program's columns their own spelling; R and people change case and spacing."""
    written = {str(name).casefold().replace(" ", "_"): name for name in table.columns}
    if not all(name.casefold() in written for name in needed):
        return table
    misspelt = [name for name in (*needed, *optional) if name not in table and name.casefold() in written]
    return table.rename(columns={written[name.casefold()]: name for name in misspelt})
