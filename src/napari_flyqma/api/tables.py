"""Annotating, comparing and tracking cells that were measured elsewhere."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from napari_flyqma import annotation, clones, comparison, lineage, tracking
from napari_flyqma.io.cell_tables import add_positions, first_rows, tidy_cells
from napari_flyqma.model.arrays import Array
from napari_flyqma.model.columns import find_column, numbers
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.progress import Progress, one_of, silent
from napari_flyqma.model.roles import stain_column
from napari_flyqma.model.schemes import UNLABELLED
from napari_flyqma.model.uncertainty import read_open_columns
from napari_flyqma.study.recipe import read_model

Model = annotation.AnnotationModel | str | PathLike[str] | None

# Counts that nearly every movie has, and that call for no warning.
_ROUTINE = ("rejected", "doubtful-links")


def annotate(table: pd.DataFrame, marker: str | Sequence[str], **options: Any) -> pd.DataFrame:
    """Give each cell its genotype.

    Parameters
    ----------
    table : DataFrame
        A row a cell, with `x`, `y` and the marker; optionally `disc`, `t`, `z` and `genotype_manual`.
    marker : str or list of str
    **options
        `nuclear`, the stain's column (by default one called DAPI or Hoechst), so that
        a grazed or shaded nucleus is not taken for a clone;
        `scheme`, `method`, `genotypes` and `shared`, as in the recipe; `model`, a saved model to apply;
        `use_manual=True` to fit with `genotype_manual` as evidence; `x` and `y` to name the positions.

    Returns
    -------
    DataFrame
        The same rows with `genotype`, `genotype_auto`, `confidence`, `clone`, `border` and `border_distance`.
        A `genotype` that the table had is kept as `genotype_input`. What the user should know is a warning.

    Examples
    --------
    >>> cells = fq.annotate(study.cells[["x", "y", "RFP"]], marker="RFP")
    >>> sorted(set(cells["genotype"]))
    [0, 1, 2]
    """
    cells, result = annotate_table(table, marker, **options)
    for note in result.notes:
        warnings.warn(str(note), stacklevel=2)
    return cells


def annotate_table(
    table: pd.DataFrame,
    marker: str | Sequence[str],
    *,
    nuclear: str | None = None,
    model: Model = None,
    use_manual: bool = False,
    x: str | None = None,
    y: str | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> tuple[pd.DataFrame, annotation.Annotation]:
    """Do what `annotate` does, and return the annotator's own result too."""
    placed = with_positions(table, x, y)
    cells, notes = tidy_cells(placed)
    if isinstance(model, str | PathLike):
        model = read_model(Path(model))
    manual = np.full(len(cells), UNLABELLED)
    if "genotype_manual" in cells:
        manual = clones.read_genotypes(cells, "genotype_manual")
    result = annotation.annotate(
        cells.assign(disc=_image_names(cells)) if "image" in cells or "condition" in cells else cells,
        find_columns(cells, marker),
        annotation.AnnotationSettings.parse(({"scheme": model.scheme} if model else {}) | settings),
        nuclear=nuclear or stain_column(cells.columns),
        fixed=manual if use_manual else None,
        model=model,
        progress=progress,
    )
    added = {
        "genotype": np.where(manual == UNLABELLED, result.genotype, manual),
        "genotype_auto": result.genotype,
        "confidence": result.confidence,
    }
    if use_manual or "genotype_given" in cells:
        added["genotype_given"] = (manual != UNLABELLED) & use_manual
    found = clones.find_clones(_images_as_frames(cells).assign(**added))
    added |= {name: found[name].to_numpy() for name in ("clone", "border", "border_distance")}
    firsts = first_rows(placed)
    added = {name: _in_all_rows(values, cells.index, len(table))[firsts] for name, values in added.items()}
    if "genotype" in cells and "genotype_auto" not in cells:
        added["genotype_input"] = table[find_column(table, "genotype")].array
    return table.copy().assign(**added), replace(result, notes=(*notes, *result.notes))


def _image_names(cells: pd.DataFrame) -> pd.Series:
    """Name each image apart, since each is annotated alone, as in a study."""
    names = cells["disc" if "disc" in cells else "condition"].fillna("").astype(str)
    return names + ", " + cells["image"] if "image" in cells else names


def _images_as_frames(cells: pd.DataFrame) -> pd.DataFrame:
    """Keep the images of one animal from lying over each other."""
    if "image" not in cells and ("disc" in cells or "condition" not in cells):
        return cells
    keys = [key for key in ("condition", "disc", "image", "t") if key in cells]
    return cells.assign(t=cells.groupby(keys, sort=False, dropna=False).ngroup())


def _in_all_rows(values: Array, rows: pd.Index, count: int) -> Array:
    """Spread the values of some rows over all, with the mark for none in the rest."""
    spread = np.full(count, {"f": np.nan, "b": False}.get(values.dtype.kind, UNLABELLED), values.dtype)
    spread[rows] = values
    return spread


def compare(cells: pd.DataFrame, reporter: str | Sequence[str], **options: Any) -> pd.DataFrame:
    """Compare a reporter between each pair of genotypes, among neighbours, with the disc as the unit.

    Parameters
    ----------
    cells : DataFrame
        With `x`, `y`, `genotype` and the reporter. `<reporter>_corrected`, `disc`, `condition`, `in_region`,
        `excluded` and `age` are used where present.
    reporter : str or list of str
    **options
        The comparison's settings, as in the recipe; `nuclear`, the stain's column, as for `annotate`;
        `x` and `y` to name the positions.

    Returns
    -------
    DataFrame
        As in `comparison.csv`, with what a reader should know in `attrs["notes"]`.

    Examples
    --------
    >>> result = fq.compare(study.cells, reporter="GFP")
    >>> round(float(result["fold_change"][1]))  # +/+ over −/−
    2
    """
    result = compare_table(cells, reporter, **options)
    result.table.attrs["notes"] = list(map(str, result.notes))
    return result.table


def compare_table(
    cells: pd.DataFrame,
    reporter: str | Sequence[str],
    *,
    nuclear: str | None = None,
    x: str | None = None,
    y: str | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> comparison.Comparison:
    """Do what `compare` does, and return all that lies behind the table."""
    cells, notes = tidy_cells(with_positions(cells, x, y))
    reporters = find_columns(cells, reporter)
    numbers(cells, "genotype")
    # Borders are found afresh, since the genotypes may have been edited after they were written.
    result = comparison.compare(
        _images_as_frames(cells).drop(columns="border", errors="ignore"),
        reporters,
        comparison.ComparisonSettings.parse(settings),
        nuclear=nuclear or stain_column(cells.columns),
        uncertainties={name: read_open_columns(cells, name) for name in reporters},
        progress=progress,
    )
    return replace(result, notes=(*notes, *result.notes))


def with_positions(table: pd.DataFrame, x: str | None, y: str | None) -> pd.DataFrame:
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"The cells must be a pandas DataFrame, not {type(table).__name__}. See read_cells.")
    if table.columns.has_duplicates:
        raise InputError(f"Several columns are called '{table.columns[table.columns.duplicated()][0]}'.")
    return add_positions(table, x, y)


def find_columns(table: pd.DataFrame, names: str | Sequence[str]) -> list[str]:
    return [find_column(table, name) for name in ([names] if isinstance(names, str | int) else names)]


def track(
    detections: pd.DataFrame,
    *,
    marker: str | Sequence[str] = (),
    scheme: str = "dosage",
    intensities: str | Sequence[str] = (),
    x: str | None = None,
    y: str | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> pd.DataFrame:
    """Link detections into tracks and lineages. It needs no settings and no particular units.

    Parameters
    ----------
    detections : DataFrame
        A row a detection, with `t`, `y` and `x`; optionally `z`, `area` or `volume`, and `id`. A column
        `disc` tells several movies apart.
    marker : str or list of str, optional
        Columns of a clonal marker, from which genotypes of `scheme` are inferred along the lineage.
    intensities : str or list of str, optional
        Further columns of brightness that help to tell cells apart.
    x, y : str, optional
        The columns of positions, where they are in doubt.
    **settings
        `method`, `state` (the column of cell states), `max_gap` and `time_limit`.

    Returns
    -------
    DataFrame
        The same rows in the same order, with the columns of `detections.csv`. What the user should know is in
        `attrs["notes"]`, and trouble, such as a time limit that ran out, is also a warning.

    References
    ----------
    Ulicna et al. (2021). Front Comput Sci 3:734559. doi:10.3389/fcomp.2021.734559

    Examples
    --------
    >>> cells = pd.DataFrame({"t": [0, 0, 1, 1, 2, 2], "y": [0, 50, 1, 51, 2, 52], "x": [0, 50] * 3})
    >>> fq.track(cells)["parent"].tolist()
    [-1, -1, 0, 1, 2, 3]
    """
    table = lineage.keep_inputs(with_positions(detections, x, y))
    chosen = tracking.TrackingSettings.parse(
        {name: value for name, value in settings.items() if value is not None}
    )
    genotyping = annotation.AnnotationSettings.parse({"scheme": scheme})
    markers = find_columns(table, marker or ())
    levels = lineage.brightness_columns(table, [*find_columns(table, intensities), *markers])
    if not len(table):
        raise InputError("There are no detections to track.")
    movies = table.groupby("disc", sort=False).indices if "disc" in table else {"": np.arange(len(table))}
    parts, notes = [], []
    for index, (name, rows) in enumerate(movies.items()):
        share = one_of(progress, index, len(movies))
        prefix = f"{name}: " * (len(movies) > 1)
        result = tracking.track(table.iloc[rows], chosen, intensities=levels, progress=share)
        for note in (note for note in result.notes if note.code not in _ROUTINE):
            warnings.warn(prefix + note.text, stacklevel=2)
        found = lineage.infer_genotypes(result.detections, markers, genotyping) if markers else None
        parts.append(lineage.with_genotypes(result.detections, found) if found else result.detections)
        notes += [prefix + note.text for note in (*result.notes, *(found.notes if found else ()))]
    linked = pd.concat(parts).iloc[np.argsort(np.concatenate(list(movies.values())))]
    linked.attrs["notes"] = notes
    return linked
