"""Tables of cells: the columns in which other programs give a cell's position, frame, image and number."""

import re

import numpy as np
import pandas as pd

from napari_flyqma.io.experiment import COLUMNS, find_columns, identify
from napari_flyqma.io.files import AnyPath, naming
from napari_flyqma.io.images import image_name, is_image
from napari_flyqma.io.planes import micrometres
from napari_flyqma.io.tables import read_table
from napari_flyqma.model.arrays import Booleans, Integers
from napari_flyqma.model.columns import find_column, numbers
from napari_flyqma.model.errors import InputError, list_columns
from napari_flyqma.model.notes import Note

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
    "z": COLUMNS["z"],
    "t": ("frame", "timepoint", "time point", "time index", "time", "position t"),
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
        recognised, `z`, `t`, `disc`, `condition` and `id`.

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
    discs = table[sources["disc"]] if "disc" in sources else _names(table, "disc")
    if (discs := _images(table) if discs is None else discs) is not None:
        if discs.isna().any():
            row = int(discs.isna().argmax()) + 1
            raise InputError(
                f"Column '{discs.name}' names no disc in row {row}. Fill in every row, or remove it."
            )
        added["disc"] = discs.astype(str).str.replace("\u00a0", " ", regex=False)
    if "condition" not in sources and (conditions := _conditions(table, discs)) is not None:
        added["condition"] = conditions.astype(str).where(conditions.notna())
    respelled = {name: ours for ours, name in sources.items() if str(name).casefold() == ours}
    displaced = {ours: f"{ours}_input" for ours, name in sources.items() if ours in table and name != ours}
    # The copy joins a wide table's columns into blocks, without which pandas warns at each new one.
    return table.rename(columns=respelled | displaced).copy().assign(**added)


def tidy_cells(table: pd.DataFrame) -> tuple[pd.DataFrame, list[Note]]:
    """Return the rows that are cells, each once and indexed by its row number, and notes on the others.

    Each animal has a `disc` of its own. `image` is there only if some animal has several.
    """
    cells, notes = table.reset_index(drop=True), []
    placed = np.all([np.isfinite(numbers(cells, axis)) for axis in "tzyx" if axis in cells], axis=0)
    # If most have no position, all stay, for whatever reads the positions to refuse.
    unplaced = ~placed & (np.count_nonzero(~placed) < len(cells) / 2)
    others = _other_objects(cells)
    repeats = (first_rows(cells) != cells.index) & placed & ~others
    for code, rows, text in (
        ("no-position", unplaced, "Cells left out for want of a position: {:,}."),
        ("not-cells", others, "Objects left out because they are not cells, and lack their levels: {:,}."),
        ("repeated-rows", repeats, "Rows that repeat an earlier one, and are not counted again: {:,}."),
    ):
        if rows.any():
            notes.append(Note(code, text.format(np.count_nonzero(rows))))
    cells = cells[~(unplaced | others | repeats)]
    if given := [key for key in ("disc", "condition") if key in cells]:
        names = cells.reindex(columns=["disc", "condition"])
        names = names.astype(str).where(names.notna())
        known = identify(names["disc"].tolist(), names["condition"].tolist()).set_axis(cells.index)
        cells = cells.assign(**known[given])
    animals = cells.groupby(given, dropna=False, sort=False).ngroup() if given else np.zeros(len(cells))
    images, cells = _images(cells), cells.drop(columns="image", errors="ignore")
    if images is not None and images.notna().all() and (images.groupby(animals).nunique() > 1).any():
        cells = cells.assign(image=images.astype(str))
    # An age that is the same throughout each disc is the animal's, and no cell's.
    if "age" in cells and cells["age"].groupby(animals).nunique().max() == 1:
        cells = cells.rename(columns={"age": "age_input"})
    return cells, notes


def first_rows(table: pd.DataFrame) -> Integers:
    """Return for each row the number of the first that says the same, whatever their serial numbers."""
    rows = np.arange(len(table))
    alike = table.duplicated(["x", "y"], keep=False).to_numpy()
    if alike.any():
        serial = [name for name, values in table.items() if values.dtype.kind != "f" and values.is_unique]
        said = table[alike].drop(columns=[name for name in serial if name not in ("t", "z", "disc")])
        hashes = pd.util.hash_pandas_object(said.astype(str), index=False).to_numpy()
        rows[alike] = pd.Series(rows[alike]).groupby(hashes).transform("first")
    return rows


def length_unit(table: pd.DataFrame) -> float | None:
    """Return the micrometres in a unit of `x`, if the column that it was copied from names a length."""
    for name in table.columns.drop("x"):
        words = _words(name)
        if "x" in words and np.array_equal(pd.to_numeric(table[name], errors="coerce"), table["x"]):
            return next(filter(None, (micrometres(1, word) for word in words if word in _UNITS)), None)
    return None


def _names(table: pd.DataFrame, kind: str) -> pd.Series | None:
    """Return the first column of a kind in `COLUMNS` that holds names: no measure, and no cell's number."""
    for name in find_columns(table.columns, kind):
        values = table[name].dropna()
        is_measure = values.dtype.kind == "b" or (values.dtype.kind == "f" and (values % 1 != 0).any())
        if len(values) and not is_measure and not (kind == "disc" and values.is_unique):
            return table[name]
    return None


def _images(table: pd.DataFrame) -> pd.Series | None:
    """Return the image of each row. In Fiji's `Label` it comes before a colon and the ROI's name."""
    for kind in ("image", "file"):
        if (names := _names(table, kind)) is not None:
            return names
    for name in table.columns:
        if str(name).casefold() == "label" and table[name].dtype.kind == "O" and table[name].notna().all():
            labels = table[name].astype(str)
            titles = labels.str.replace(r"(?s):.*", "", regex=True)
            files = {title: image_name(title) for title in titles.unique() if is_image(title)}
            if (labels.str.contains(r":.*\d") | titles.isin(list(files))).mean() > 0.5:
                return titles.map(lambda title, files=files: files.get(title, title))
    return None


def _conditions(table: pd.DataFrame, discs: pd.Series | None) -> pd.Series | None:
    """Return the column of conditions. A `group` that changes from row to row of a disc is one of cells."""
    names = _names(table, "condition")
    if names is None or "group" not in str(names.name).casefold():
        return names
    pairs = pd.DataFrame({"group": names.to_numpy(), "disc": 0 if discs is None else discs.to_numpy()})
    pair = pairs.groupby(["group", "disc"], dropna=False).ngroup()
    in_blocks = np.count_nonzero(np.diff(pair)) == pair.max()
    return names if in_blocks or pair.nunique() == pairs["disc"].nunique() else None


def _other_objects(table: pd.DataFrame) -> Booleans:
    """Find QuPath's spots and annotations among its cells: they lack a measure that the cells have."""
    kinds = [name for name in table.columns if _words(name) == ["object", "type"]]
    is_cell = table[kinds[0]].astype(str).str.casefold().eq("cell").to_numpy() if kinds else np.zeros(0, bool)
    if not is_cell.any():
        return np.zeros(len(table), bool)
    measured = table.select_dtypes("number").notna()
    others: Booleans = ~is_cell & ~measured.loc[:, measured[is_cell].mean() > 0.5].all(axis=1).to_numpy()
    return others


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
