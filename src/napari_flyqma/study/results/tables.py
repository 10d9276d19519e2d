"""Joining the tables of several images or discs."""

from collections.abc import Sequence

import pandas as pd


def join_images(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Put the cells of one disc's images in one table, numbering frames and clones on through them."""
    if len(tables) == 1:
        return tables[0]
    joined, frames, numbered = [], 0, 0
    for cells in (table for table in tables if len(table)):
        cells = cells.assign(t=cells["t"] + frames)
        frames = cells["t"].max() + 1
        if "clone" in cells:
            cells = cells.assign(clone=cells["clone"].where(cells["clone"] < 0, cells["clone"] + numbered))
            numbered = max(numbered, cells["clone"].max())
        joined.append(cells)
    return stack_tables(joined or tables)


def stack_tables(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Put tables one below another. Empty ones have no say in the columns' types."""
    return pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)
