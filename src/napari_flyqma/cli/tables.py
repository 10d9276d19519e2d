"""`flyqma annotate`, `compare` and `score`: the commands for results from elsewhere."""

import json
import math
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from napari_flyqma.annotation.settings import AnnotationSettings
from napari_flyqma.cli.console import progress_bar, show_comparison, show_notes
from napari_flyqma.cli.options import ColumnX, ColumnY, ModelFile, Overwrite, given, with_settings
from napari_flyqma.comparison.settings import ComparisonSettings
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
    nuclear: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The stain. What dims it too is not taken for a clone."),
    ] = None,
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
                    cells,
                    marker,
                    nuclear=nuclear,
                    model=fitted,
                    use_manual=use_manual,
                    progress=progress,
                    **given(settings),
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


def score(
    result: Annotated[Path, typer.Argument(metavar="RESULT", help="A label image, or a table of cells.")],
    truth: Annotated[Path, typer.Argument(metavar="TRUTH", help="The same kind of file, with the truth.")],
    kind: Annotated[
        Literal["segmentation", "annotation", "tracking"] | None,
        typer.Option(help="What to score; found from the files by default."),
    ] = None,
    result_column: Annotated[str | None, typer.Option(metavar="COLUMN", help="RESULT's genotypes.")] = None,
    truth_column: Annotated[str | None, typer.Option(metavar="COLUMN", help="TRUTH's genotypes.")] = None,
    match: Annotated[Literal["auto", "id", "position"], typer.Option(help="How rows are paired.")] = "auto",
    max_distance: Annotated[float | None, typer.Option(min=0, help="How far apart a pair may lie.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the metrics as JSON.")] = False,
) -> None:
    """Score any tool's nuclei, genotypes or tracks against the truth."""
    from napari_flyqma.api import scoring

    try:
        metrics = scoring.score(
            result,
            truth,
            kind=kind,
            result_column=result_column,
            truth_column=truth_column,
            match=match,
            max_distance=max_distance,
        )
    except InputError as error:
        if result.name in str(error) or truth.name in str(error):
            raise
        raise InputError(f"{result} against {truth}: {error}") from None
    if as_json:
        typer.echo(
            json.dumps({name: None if math.isnan(value) else value for name, value in metrics.items()})
        )
        return
    for name, value in metrics.items():
        typer.echo(
            f"{name:<46}{'none' if math.isnan(value) else int(value) if value % 1 == 0 else f'{value:.4f}'}"
        )
