"""`flyqma info`"""

from pathlib import Path
from typing import Annotated

import typer

from napari_flyqma.cli.options import Axes
from napari_flyqma.model.errors import InputError


def info(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="An image, or a table.")], axes: Axes = None
) -> None:
    """Show an image's series, axes, pixel size and channels, or a table's columns."""
    from napari_flyqma.io.cell_tables import read_cells
    from napari_flyqma.io.images import list_series
    from napari_flyqma.io.tables import TABLE_SUFFIXES
    from napari_flyqma.model.roles import list_channels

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
