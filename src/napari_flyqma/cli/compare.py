"""`flyqma compare`"""

from pathlib import Path
from typing import Annotated, Any

import typer

from napari_flyqma.cli.console import progress_bar, show_comparison, show_notes
from napari_flyqma.cli.options import ColumnX, ColumnY, Overwrite, given, with_settings
from napari_flyqma.comparison.settings import ComparisonSettings


@with_settings(ComparisonSettings.model_fields)
def compare(
    table: Annotated[
        Path, typer.Argument(metavar="TABLE", help="A row a cell, with its position and genotype.")
    ],
    reporter: Annotated[
        list[str], typer.Option(metavar="COLUMN", help="What to compare. Repeat it for several.")
    ],
    out: Annotated[Path, typer.Option(metavar="CSV", help="The table to write: .csv, .xlsx or .parquet.")],
    nuclear: Annotated[str | None, typer.Option(metavar="COLUMN", help="The stain, for --normalize.")] = None,
    x: ColumnX = None,
    y: ColumnY = None,
    overwrite: Overwrite = False,
    **settings: Any,
) -> None:
    """Compare a reporter between the genotypes of an annotated table."""
    ComparisonSettings.parse(given(settings))
    with progress_bar() as progress:
        from napari_flyqma.api.outputs import new_file
        from napari_flyqma.api.tables import compare_table
        from napari_flyqma.io.cell_tables import read_cells
        from napari_flyqma.io.export import write_table
        from napari_flyqma.io.files import naming

        cells = read_cells(table, x, y)
        with new_file(out, overwrite=overwrite, inputs=(table,)) as temporary:
            with naming(table):
                result = compare_table(cells, reporter, nuclear=nuclear, progress=progress, **given(settings))
            write_table(temporary, result.table)
    show_comparison(result.table, None)
    show_notes(result.notes)
    typer.echo(f"The table is {out}")
