"""`flyqma run`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from napari_flyqma.cli.console import exit_on_failures, progress_bar, show_comparison, show_images, show_notes
from napari_flyqma.cli.options import ColumnX, ColumnY, ModelFile, Workers, given, with_settings
from napari_flyqma.study.recipe import option_names, section_fields

if TYPE_CHECKING:
    from napari_flyqma.api.runs import Outcome

_EACH = "Give one for each image in order, or a folder of files named after the images."
_FIELDS = {
    option: section_fields(section)[field]
    for option, (section, field) in option_names().items()
    if section != "tracking" and option != "bleedthrough_method"
}


@with_settings(_FIELDS)
def run(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The study's folder. Running again resumes it.")],
    images: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="IMAGE...", help="Images, folders of them, tables of cells or Fly-QMA's saved work."
        ),
    ] = None,
    masks: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="PATH", help=f"Nuclei found elsewhere. {_EACH} none leaves aside those among the images."
        ),
    ] = None,
    roi: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help=f"Regions to compare within, for all images. Or: {_EACH}"),
    ] = None,
    furrow: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help=f"The furrow as a line, for all images. Or: {_EACH}"),
    ] = None,
    samples: Annotated[
        Path | None,
        typer.Option(
            metavar="SHEET", help="A table of each image's files, disc, condition, mask and regions."
        ),
    ] = None,
    recipe: Annotated[
        Path | None, typer.Option(metavar="TOML", help="The settings of an earlier run.")
    ] = None,
    bleedthrough: Annotated[
        str | None,
        typer.Option(
            metavar="auto|paper|none|VALUE", help="How to find it, or its coefficient; none: no leak."
        ),
    ] = None,
    control: Annotated[
        Path | None,
        typer.Option(metavar="IMAGE", help="Tissue with no reporter, to measure bleedthrough in."),
    ] = None,
    join_channels: Annotated[
        bool, typer.Option("--join-channels", help="The files are channels, whatever their names.")
    ] = False,
    model: ModelFile = None,
    report: Annotated[bool, typer.Option(help="Write report.html.")] = True,
    workers: Workers = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to work on.")
    ] = None,
    x: ColumnX = None,
    y: ColumnY = None,
    **settings: Any,
) -> None:
    """The whole analysis: segment, measure, correct, annotate and compare."""
    with progress_bar() as progress:
        from napari_flyqma.api.runs import run_batch

        outcome = run_batch(
            images,
            out,
            masks=masks,
            roi=roi,
            furrow=furrow,
            samples=samples,
            control=control,
            x=x,
            y=y,
            join_channels=join_channels,
            recipe=recipe,
            model=model,
            report=report,
            workers=workers,
            scheduler=scheduler,
            progress=progress,
            bleedthrough=bleedthrough,
            **given(settings),
        )
    show_outcome(outcome, out, report)


def show_outcome(outcome: "Outcome", folder: Path, report: bool) -> None:
    """Print the result, then the failures; exit with 1 if there are any."""
    from napari_flyqma.io.images import is_image
    from napari_flyqma.report.findings import condition_findings
    from napari_flyqma.report.wording import count
    from napari_flyqma.study.results.mosaic import MosaicResults
    from napari_flyqma.study.results.notes import replicate_notes

    results = outcome.results
    assert isinstance(results, MosaicResults)
    nuclei = count(len(results.cells), "nucleus", "nuclei")
    # What was worked out from a folder or from names is shown, so that a mistake is seen.
    images = [image for image in results.context.images.values() if is_image(image.files[0])]
    if any(image.files != (image.origin,) for image in images):
        show_images(images, most=60)
    typer.echo(f"{nuclei} in {count(len(results.replicates), 'disc')}.")
    show_notes(doubts := replicate_notes(results))
    show_comparison(results.comparison, results.scheme)
    for finding in condition_findings(results):
        typer.echo(finding.sentence)
    show_notes(note for note in results.notes if note not in doubts)
    typer.echo(
        f"The tables are in {folder}" + (f"; the report is {folder / 'report.html'}" if report else "")
    )
    exit_on_failures(outcome.failures)
