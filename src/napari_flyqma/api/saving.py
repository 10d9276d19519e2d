"""Plots and tables in several formats, for studies of discs and of movies alike."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pandas as pd

from napari_flyqma.api.outputs import file_names
from napari_flyqma.io.export import write_table, write_workbook
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.progress import Progress, silent
from napari_flyqma.plots.export import save_figure
from napari_flyqma.report.plot import Plot

TABLE_FORMATS = ("csv", "parquet", "xlsx")
Names = str | Sequence[str]


def listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def read_formats(given: Names, known: Sequence[str]) -> list[str]:
    """Read formats as people type them: `SVG`, `.pdf`, `svg,png`."""
    formats = [part.lstrip(".") for text in listed(given) for part in text.lower().replace(",", " ").split()]
    if unknown := [kind for kind in formats if kind not in known]:
        raise InputError(f"'{unknown[0]}' is no format for this. The formats are {', '.join(known)}.")
    return list(dict.fromkeys(formats))


def save_plots(
    plots: Iterable[Plot], folder: Path, formats: Sequence[str], progress: Progress = silent
) -> list[Path]:
    """Save each plot in each format, under its name."""
    plots, written = list(plots), []
    for index, (plot, stem) in enumerate(zip(plots, file_names(plot.name for plot in plots), strict=True)):
        progress("Saving figures", index / len(plots))
        for kind in formats:
            written.append(folder / f"{stem}.{kind}")
            save_figure(written[-1], plot.draw, plot.size)
    return written


def save_tables(
    tables: Mapping[str, pd.DataFrame],
    folder: Path,
    formats: Sequence[str],
    progress: Progress = silent,
    *,
    further_sheets: Mapping[str, pd.DataFrame] | None = None,
) -> list[Path]:
    """Write a file a table or, for `xlsx`, one workbook with a sheet a table."""
    written = []
    for index, kind in enumerate(formats):
        progress("Writing tables", index / len(formats))
        if kind == "xlsx":
            written.append(folder / "results.xlsx")
            write_workbook(written[-1], {**tables, **(further_sheets or {})})
            continue
        for name, table in tables.items():
            written.append(folder / f"{name}.{kind}")
            write_table(written[-1], table)
    return written
