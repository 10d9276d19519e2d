"""`flyqma export`"""

from pathlib import Path
from typing import Annotated

import typer

from napari_flyqma.cli.console import exit_on_failures, progress_bar
from napari_flyqma.cli.options import Workers

_FIGURE = "svg|pdf|png"


def export(
    study: Annotated[Path, typer.Argument(metavar="STUDY", help="A study's folder.")],
    figures: Annotated[
        list[str] | None, typer.Option(metavar=_FIGURE, help="Save every plot. Give several as svg,pdf.")
    ] = None,
    tables: Annotated[
        list[str] | None,
        typer.Option(
            metavar="csv|parquet|xlsx", help="Save the tables; xlsx is a workbook for Excel and Prism."
        ),
    ] = None,
    pictures: Annotated[
        list[str] | None,
        typer.Option(metavar=_FIGURE, help="Save each disc's channels with clones, region and scale bar."),
    ] = None,
    images: Annotated[bool, typer.Option("--images", help="Save nuclei and genotypes as OME-TIFF.")] = False,
    outlines: Annotated[
        bool, typer.Option("--outlines", help="Save clones and regions as Fiji ROIs and GeoJSON.")
    ] = False,
    everything: Annotated[bool, typer.Option("--all", help="Save all of these.")] = False,
    disc: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Save only this disc's own files. Repeat it for several."),
    ] = None,
    channel: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A channel of the pictures. Repeat it for several."),
    ] = None,
    z: Annotated[int | None, typer.Option("--z", min=0, help="The pictures' plane, counted from 0.")] = None,
    t: Annotated[int | None, typer.Option("--t", min=0, help="The pictures' frame, counted from 0.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where they go.  [default: STUDY/exports]")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Write into --out though it is not empty.")
    ] = False,
    report: Annotated[bool, typer.Option(help="Write report.html.")] = True,
    workers: Workers = None,
) -> None:
    """Bring a study's tables and report up to date, and save figures and files for other programs."""
    with progress_bar() as progress:
        from napari_flyqma.api import exporting
        from napari_flyqma.study.storage import folders
        from napari_flyqma.study.study import Study

        opened = Study.open(study)
        written = exporting.export(
            opened,
            out,
            figures=figures or (),
            tables=tables or (),
            pictures=pictures or (),
            images=images,
            outlines=outlines,
            everything=everything,
            discs=disc or (),
            channels=channel or (),
            plane=None if t is None and z is None else (t or 0, z or 0),
            report=report,
            overwrite=overwrite,
            workers=workers,
            progress=progress,
        )
        failures = opened.results.failures
    if folders.is_writable(opened.folder):
        typer.echo(f"The tables{' and the report' * report} in {opened.folder} are up to date.")
    if written:
        folder = out or opened.folder / exporting.EXPORTS
        typer.echo(f"Wrote {len(written):,} file{'s' * (len(written) > 1)} to {folder}")
    elif out:
        typer.echo(f"Nothing was saved to {out}. Say what to save, such as --figures svg, or --all.")
    exit_on_failures(failures.values())
