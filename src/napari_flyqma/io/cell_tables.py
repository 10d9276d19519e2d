"""Tables of cells: the columns in which other programs give a cell's position, frame, image and number."""

import re

import numpy as np
import pandas as pd

from napari_flyqma.io.files import AnyPath, naming
from napari_flyqma.io.tables import read_table
from napari_flyqma.model.columns import find_column, numbers
from napari_flyqma.model.errors import InputError, list_columns

# Columns that the analysis reads, which are respelled in lower case.
_OURS = ("x", "y", "z", "t", "id", "parent", "disc", "condition", "genotype", "in_region", "excluded", "age")
_UNITS = frozenset(("um", "μm", "micron", "microns", "mm", "nm", "px", "pixel", "pixels"))
_POSITION_WORDS = frozenset(
    ("centroid", "center", "centre", "position", "pos", "location", "coord", "coordinate", "global", "atlas")
)
# CellProfiler has these for the brightest pixel and the corners of the bounding box.
_NOT_CENTRES = re.compile(r"intensity|bounding|bbox|weighted|local|ellipse")
# Other programs' names, the surest first.
_ALIASES = {
    "z": ("slice", "plane", "layer"),
    "t": ("frame", "timepoint", "time point", "time index", "time", "position t"),
    "disc": ("image", "image name", "imagenumber"),
    "id": ("spot id", "cell id", "object id"),
}


def read_cells(path: AnyPath, x: str | None = None, y: str | None = None) -> pd.DataFrame:
    """Read a table of cells that Fiji, QuPath, CellProfiler, napari or a spreadsheet has saved.

    Parameters
    ----------
    path : path
        A CSV, TSV, Excel or Parquet file with a row a cell.
    x, y : str, optional
        The columns of positions, where they are not recognised or are in doubt.

    Returns
    -------
    DataFrame
        The file's rows and columns, with `x` and `y` in the file's own units and, where they are
        recognised, `z`, `t`, `disc` and `id`.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "cells.csv")
    ...     _ = path.write_text("Centroid X px;Centroid Y px;GFP\\n10,5;20;310\\n31,5;22;580\\n")
    ...     cells = read_cells(path)
    >>> cells["x"].tolist()
    [10.5, 31.5]
    """
    table = read_table(path)
    with naming(path):
        return add_positions(table, x, y)


def add_positions(table: pd.DataFrame, x: str | None = None, y: str | None = None) -> pd.DataFrame:
    """Return the table with numbers in `x` and `y`, and `z`, `t`, `disc` and `id` where it has them."""
    sources = {axis: find_column(table, name) for axis, name in (("x", x), ("y", y)) if name is not None}
    if len(sources) < 2:
        sources = _recognise(table, sources)
    else:
        sources = next(
            (axes for axes in _families(table).values() if sources.items() <= axes.items()), sources
        )
    if sources["x"] == sources["y"]:
        raise InputError(f"Column '{sources['x']}' cannot be both x and y.")
    spelled = {" ".join(_words(name)): name for name in reversed(table.columns)}
    for ours in _OURS:
        names = (ours.replace("_", " "), *_ALIASES.get(ours, ()))
        found = [ours] if ours in table else [spelled[name] for name in names if name in spelled]
        if ours not in sources and found and _can_be(ours, table[found[0]]):
            sources[ours] = found[0]
    added = {ours: table[name] for ours, name in sources.items() if name != ours}
    added |= {
        axis: numbers(table, sources[axis]) for axis in "xy" if table[sources[axis]].dtype.kind not in "iuf"
    }
    if "disc" in sources:
        discs = table[sources["disc"]]
        if discs.isna().any():
            row = int(discs.isna().argmax()) + 1
            raise InputError(
                f"Column '{discs.name}' names no disc in row {row}. Fill in every row, or remove it."
            )
        added["disc"] = discs.astype(str).str.replace("\u00a0", " ", regex=False)
    respelled = {name: ours for ours, name in sources.items() if str(name).casefold() == ours}
    displaced = {ours: f"{ours}_input" for ours, name in sources.items() if ours in table and name != ours}
    # The copy joins a wide table's columns into blocks, without which pandas warns at each new one.
    return table.rename(columns=respelled | displaced).copy().assign(**added)


def placed_cells(table: pd.DataFrame) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Return the rows that have a position, indexed by their row numbers, and a note on the others.

    If most have none, all stay, for whatever reads the positions to refuse.
    """
    cells = table.reset_index(drop=True)
    placed = np.all([np.isfinite(numbers(cells, axis)) for axis in "tzyx" if axis in cells], axis=0)
    lacking = np.count_nonzero(~placed)
    if not 0 < lacking < len(cells) / 2:
        return cells, ()
    return cells[placed], (f"Cells left out for want of a position: {lacking:,}.",)


def _can_be(ours: str, column: pd.Series) -> bool:
    """Another program's column stands for ours only if it is of the same kind."""
    if str(column.name).casefold() == ours:
        # QuPath's Parent is the name of an annotation.
        return ours != "parent" or column.dtype.kind in "iuf"
    if column.isna().all():
        return False
    if ours == "id":
        return bool(column.dtype.kind in "iu" and column.is_unique)
    return ours not in ("z", "t") or column.dtype.kind in "iuf"


def _recognise(table: pd.DataFrame, given: dict[str, str]) -> dict[str, str]:
    families = _families(table)
    pairs = {stem: axes for stem, axes in families.items() if {"x", "y"} <= axes.keys()}
    if matching := [axes for axes in pairs.values() if given and given.items() <= axes.items()]:
        return matching[0]
    ranks = {stem: rank for stem in pairs if (rank := _rank(stem)) is not None}
    best = [pairs[stem] for stem, rank in ranks.items() if rank == min(ranks.values())]
    if len(best) > 1:
        listed = "; ".join(f"'{axes['x']}' and '{axes['y']}'" for axes in best)
        raise InputError(f"Several columns may hold the cells' positions: {listed}. Choose with --x and --y.")
    found = (best[0] if best else families.get((), {})) | given
    if not {"x", "y"} <= found.keys():
        raise InputError(
            "No columns with the cells' x and y positions were recognised. Export the centroids too, "
            f"or name them with --x and --y. The columns are {list_columns(table.columns)}."
        )
    return found


def _families(table: pd.DataFrame) -> dict[tuple[str, ...], dict[str, str]]:
    """Group the columns whose names differ only in x, y and z, by the rest of their name."""
    families: dict[tuple[str, ...], dict[str, str]] = {}
    # Our own spelling comes first, so that it wins over another letter case.
    for name in sorted(table.columns, key=lambda name: name not in _OURS):
        words = _words(name)
        if len(axes := [word for word in words if word in ("x", "y", "z")]) == 1:
            stem = tuple(word for word in words if word != axes[0])
            families.setdefault(stem, {}).setdefault(axes[0], name)
    # scikit-image and napari number their axes, with x last.
    for prefix in ("centroid", "axis"):
        numbered = sorted(name for name in table.columns if re.fullmatch(rf"(?i){prefix}-\d", str(name)))
        if numbered:
            families[("centroid", prefix)] = dict(zip("xyzt", reversed(numbered), strict=False))
    return families


def _words(name: object) -> list[str]:
    """Split `Centroid X µm`, `POSITION_X`, `centroidX`, `xpos` and Fiji's `XM` into lower-case words."""
    text = re.sub(r"(?<=[a-z])(?=[XYZ]\b)", " ", str(name)).casefold()
    text = re.sub(r"^([xyz])(m|pos|position|coord|centroid)$", r"\1 \2", text)
    return re.findall(r"[^\W_]+", text)


def _rank(stem: tuple[str, ...]) -> tuple[int, bool] | None:
    """Order the candidates: bare x and y, then centres, then Fiji's centre of mass; pixels before lengths."""
    words = [word for word in stem if word not in _UNITS]
    in_length_units = len(words) < len(stem) and not {"px", "pixel", "pixels"} & set(stem)
    if not words:
        return -(not stem), in_length_units
    if words == ["location", "center"]:
        return 1, in_length_units
    if _POSITION_WORDS.intersection(words) and not _NOT_CENTRES.search(" ".join(words)):
        return 2, in_length_units
    return (3, in_length_units) if words == ["m"] else None
