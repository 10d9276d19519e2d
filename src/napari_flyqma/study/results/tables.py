"""Building the cell table: each cell's genotype, be it the annotator's, another tool's or the user's, and
the tables of several images or discs as one.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from napari_flyqma.annotation import Annotation
from napari_flyqma.model.arrays import Integers
from napari_flyqma.model.schemes import UNLABELLED

if TYPE_CHECKING:
    from napari_flyqma.study.discs.disc import Disc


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


def genotype_columns(disc: Disc, annotation: Annotation | None, start: int) -> pd.DataFrame:
    """Lay the user's marks over the automatic genotypes, which are `annotation`'s from row `start`."""
    count = len(disc.measured)
    automatic, confidence = np.full(count, UNLABELLED), np.full(count, np.nan)
    if annotation:
        automatic[:] = annotation.genotype[start : start + count]
        confidence[:] = annotation.confidence[start : start + count]
    for marker in disc.not_acquired.keys() & disc.roles.marker:
        automatic[disc.not_acquired[marker]], confidence[disc.not_acquired[marker]] = UNLABELLED, np.nan
    if (other := disc.given_genotypes) is not None:
        rows = disc.rows(other[["t", "label"]].to_numpy())
        automatic[rows[rows >= 0]] = other["genotype"].to_numpy()[rows >= 0]
        confidence[rows[rows >= 0]] = other["confidence"].to_numpy()[rows >= 0]
    manual = manual_genotypes(disc, given_only=False)
    excluded = np.zeros(count, bool)
    excluded[disc.rows([cell for cell, mark in disc.marked.items() if mark.excluded])] = True
    return pd.DataFrame(
        {
            "genotype": np.where(manual == UNLABELLED, automatic, manual),
            "genotype_auto": automatic,
            "genotype_manual": pd.arrays.IntegerArray(manual, manual == UNLABELLED),
            "genotype_given": manual_genotypes(disc, given_only=True) != UNLABELLED,
            "confidence": confidence,
            "excluded": excluded,
        }
    )


def manual_genotypes(disc: Disc, *, given_only: bool) -> Integers:
    """Return the user's genotype for each row of `disc.measured`, or only those handed to the annotator."""
    # A genotype that the scheme lacks stays stored, for when the scheme is changed back.
    known = disc.scheme.genotypes
    chosen = {
        cell: mark.genotype
        for cell, mark in disc.marked.items()
        if mark.genotype in known and (mark.given or not given_only)
    }
    genotypes = np.full(len(disc.measured), UNLABELLED, np.int64)
    genotypes[disc.rows(list(chosen))] = np.array(list(chosen.values()), np.int64)
    return genotypes
