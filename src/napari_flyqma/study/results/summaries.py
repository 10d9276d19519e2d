"""What one biological disc, which may be several images, adds to a study's tables."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from napari_flyqma import clones, comparison
from napari_flyqma.model import columns
from napari_flyqma.model.parallel import side_by_side
from napari_flyqma.model.roles import Roles
from napari_flyqma.study.recipe import Recipe


@dataclass(frozen=True)
class Summary:
    clones: pd.DataFrame
    coverage: pd.DataFrame
    comparison: comparison.DiscComparison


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


def summarise(
    cells: pd.DataFrame,
    tissue: clones.Tissue,
    channels: Sequence[str],
    roles: Roles,
    recipe: Recipe,
    name: str,
    workers: int,
) -> Summary:
    scheme = recipe.scheme(roles.marker)
    levels = [column for column in (*channels, *map(columns.corrected, roles.reporter)) if column in cells]
    compared, (measures, coverage) = side_by_side(
        lambda: comparison.compare_disc(
            cells, roles.reporter, recipe.comparison, nuclear=roles.nuclear, workers=workers
        ),
        lambda: (
            clones.measure_clones(cells, levels, scheme, tissue),
            clones.measure_coverage(cells, scheme, tissue),
        ),
        workers,
    )
    # A disc with no cells has no row to take its name from.
    return Summary(measures, coverage, replace(compared, disc=name))
