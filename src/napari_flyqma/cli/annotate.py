"""`flyqma annotate`"""

from pathlib import Path
from typing import Annotated, Any

import typer

from napari_flyqma.annotation.settings import AnnotationSettings
from napari_flyqma.cli.console import progress_bar, show_notes
from napari_flyqma.cli.options import ColumnX, ColumnY, ModelFile, Overwrite, given, with_settings
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.schemes import UNLABELLED


@with_settings({name: field for name, field in AnnotationSettings.model_fields.items() if name != "names"})
def annotate(
    table: Annotated[
        Path, typer.Argument(metavar="TABLE", help="A row a cell, with its position and marker.")
    ],
    marker: Annotated[
        list[str], typer.Option(metavar="COLUMN", help="The clonal marker. Repeat it for several.")
    ],
    out: Annotated[Path, typer.Option(metavar="CSV", help="The table to write: .csv, .xlsx or .parquet.")],
    use_manual: Annotated[
        bool, typer.Option("--use-manual", help="Fit with genotype_manual as evidence.")
    ] = False,
    model: ModelFile = None,
    save_model: Annotated[
        Path | None, typer.Option(metavar="JSON", help="Save the fitted model here.")
    ] = None,
    x: ColumnX = None,
    y: ColumnY = None,
    overwrite: Overwrite = False,
    **settings: Any,
) -> None:
    """Give genotypes to cells that were measured elsewhere."""
    AnnotationSettings.parse(given(settings))
    with progress_bar() as progress:
        from napari_flyqma.api.outputs import new_file
        from napari_flyqma.api.tables import annotate_table
        from napari_flyqma.io.cell_tables import read_cells
        from napari_flyqma.io.export import write_table
        from napari_flyqma.io.files import naming
        from napari_flyqma.study.recipe_file import read_model, write_model

        cells, fitted = read_cells(table, x, y), read_model(model) if model else None
        with new_file(out, overwrite=overwrite, inputs=(table,)) as temporary:
            with naming(table):
                cells, result = annotate_table(
                    cells, marker, model=fitted, use_manual=use_manual, progress=progress, **given(settings)
                )
            write_table(temporary, cells)
            if save_model:
                if len(models := set(result.models.values())) != 1:
                    raise InputError(
                        "Each disc has a model of its own. Add --shared to fit and save one for all."
                    )
                with new_file(save_model, overwrite=overwrite, inputs=(table,)) as model_file:
                    write_model(model_file, models.pop())
    counts = ", ".join(
        f"{count:,} {'unlabelled' if g == UNLABELLED else f'of {g}'}"
        for g, count in cells["genotype"].value_counts().sort_index().items()
    )
    typer.echo(f"{len(cells):,} cells are in {out}. Genotypes: {counts or 'none'}.")
    show_notes(result.notes)
