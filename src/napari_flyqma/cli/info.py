"""`flyqma info`"""

from pathlib import Path
from typing import Annotated

import typer

from napari_flyqma.cli.console import exit_on_failures, progress_bar, show_images, show_notes
from napari_flyqma.cli.options import Axes
from napari_flyqma.model.errors import InputError, first_failure


def info(
    file: Annotated[Path, typer.Argument(metavar="PATH", help="An image, a table or a folder.")],
    axes: Axes = None,
) -> None:
    """Show an image's series, axes, pixel size and channels, a table's columns, or a folder's experiment."""
    from napari_flyqma.io.cell_tables import read_cells
    from napari_flyqma.io.images import is_image, list_series
    from napari_flyqma.io.tables import TABLE_SUFFIXES
    from napari_flyqma.model.roles import list_channels

    if file.is_dir() and not is_image(file):
        _show_experiment(file, axes)
        return
    if file.suffix.lower() in TABLE_SUFFIXES:
        cells = read_cells(file)
        typer.echo(f"A table of {len(cells):,} cells\n  Columns: {', '.join(map(str, cells.columns))}")
        return
    found = list_series(file, axes)
    if not any(series.stack for series in found):
        raise InputError(str(found[0].refusal))
    for series in found:
        typer.echo(f"Series {series.index}: {series.stack.name if series.stack else series.name}")
        if not (stack := series.stack):
            typer.echo(f"  Cannot be opened: {series.refusal}")
            continue
        sizes = ", ".join(f"{axis}={size}" for axis, size in zip("TCZYX", stack.data.shape, strict=True))
        known = [f"{axis} {size:.4g} µm" for axis, size in zip("zyx", stack.pixel_size, strict=True) if size]
        typer.echo(f"  Axes in the file: {series.axes} {tuple(series.shape)}")
        typer.echo(f"  Read as:          {sizes} ({stack.data.dtype})")
        typer.echo(f"  Pixel size:       {', '.join(known) or 'not given'}")
        typer.echo(f"  Channels:         {list_channels(stack.channels)}")


def _show_experiment(folder: Path, axes: str | None) -> None:
    with progress_bar() as progress:
        from napari_flyqma.io.experiment import doubt_replicates
        from napari_flyqma.study.inputs.plan import Inputs, read_experiment

        found = read_experiment(Inputs([folder]), axes, progress)
    if not found.images:
        raise InputError(first_failure(found.failures))
    show_images(found.images, most=len(found.images))
    show_notes([*doubt_replicates(found.images), *found.notes])
    exit_on_failures(found.failures)
