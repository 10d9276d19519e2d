"""Joining the tables of several images or discs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from napari_flyqma.model.uncertainty import Uncertainty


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


def join_uncertainties(images: Sequence[Sequence[Uncertainty]], rows: Sequence[int]) -> Iterator[Uncertainty]:
    """Align each image's terms with the joined table, in which the images have so many `rows`.

    An image's terms of one code have separate coefficients, so all but the first get a number.
    """
    for number, doubts in enumerate(images):
        seen: Counter[str] = Counter()
        for doubt in doubts:
            seen[doubt.code] += 1
            code = doubt.code if seen[doubt.code] == 1 else f"{doubt.code} {seen[doubt.code]}"
            yield replace(
                doubt, code=code, term=np.pad(doubt.term, (sum(rows[:number]), sum(rows[number + 1 :])))
            )


def stack_tables(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Put tables one below another. Empty ones have no say in the columns' types."""
    return pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)
