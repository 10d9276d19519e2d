"""btrack's CSV. The positions that it makes up to fill a gap are no detections, and are left out."""

import numpy as np
import pandas as pd

from napari_flyqma.io.tracks.chains import chain_tracks
from napari_flyqma.model.columns import check_positions, numbers

COLUMNS = ("ID", "t", "x", "y", "parent", "root")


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
