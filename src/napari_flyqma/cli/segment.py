"""`flyqma segment`"""

from pathlib import Path
from typing import Annotated, Any

import typer

from napari_flyqma.cli.console import progress_bar, show_notes
from napari_flyqma.cli.options import Axes, Overwrite, Workers, given, with_settings
from napari_flyqma.segmentation.settings import SegmentationSettings


@with_settings(SegmentationSettings.model_fields)
def segment(
    image: Annotated[Path, typer.Argument(metavar="IMAGE")],
    out: Annotated[Path, typer.Option(metavar="MASK.tif", help="The label image to write.")],
    nuclear: Annotated[str | None, typer.Option(metavar="CHANNEL", help="The nuclear stain.")] = None,
    series: Annotated[
        int, typer.Option(min=0, help="Which of the file's series, as `flyqma info` counts.")
    ] = 0,
    axes: Axes = None,
    workers: Workers = None,
    overwrite: Overwrite = False,
    **settings: Any,
) -> None:
    """Find the nuclei, and write them as a label image."""
    chosen = SegmentationSettings.parse(given(settings))
    with progress_bar() as progress:
        from napari_flyqma.api.images import segment_stack
        from napari_flyqma.api.outputs import new_file
        from napari_flyqma.io.export import write_labels
        from napari_flyqma.io.files import naming
        from napari_flyqma.io.images import list_series, read_image
        from napari_flyqma.model.parallel import count_workers

        stack = read_image(image, series, axes)
        with new_file(out, overwrite=overwrite, inputs=(image,)) as temporary:
            with naming(image):
                labels, count, notes = segment_stack(stack, nuclear, chosen, count_workers(workers), progress)
            write_labels(temporary, labels, stack.pixel_size)
    typer.echo(f"{count:,} nuclei are in {out}")
    if not series and (total := len(list_series(image, axes))) > 1:
        notes = (*notes, f"That is series 0 of the file's {total}. Choose another with --series.")
    show_notes(notes)
