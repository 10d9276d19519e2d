"""A study of discs as files for other programs."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from napari_flyqma.api.outputs import file_names
from napari_flyqma.api.saving import TABLE_FORMATS, Names, listed, read_formats, save_plots, save_tables
from napari_flyqma.clones import outline_clones
from napari_flyqma.io.export import write_genotypes, write_labels
from napari_flyqma.io.regions import clone_regions, write_regions
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.progress import Progress, silent, within
from napari_flyqma.model.regions import Plane
from napari_flyqma.plots.export import FIGURE_FORMATS, save_figure
from napari_flyqma.report.discs import name_image
from napari_flyqma.report.figures import fit_plots, study_plots
from napari_flyqma.report.scene import make_scene
from napari_flyqma.report.sheets import prism_sheets
from napari_flyqma.study.discs.image_disc import ImageDisc
from napari_flyqma.study.results.mosaic import ImageResults, MosaicResults, Replicate


def export_figures(
    results: MosaicResults,
    folder: Path,
    formats: Names = "svg",
    progress: Progress = silent,
    *,
    discs: Names = (),
) -> list[Path]:
    """Save every plot in `folder/figures`, and each disc's fits in a folder of its own there."""
    kinds = read_formats(formats, FIGURE_FORMATS)
    written = save_plots(study_plots(results), folder / "figures", kinds, within(progress, 0, 0.2))
    for _, image, stem in _images(results, discs, within(progress, 0.2, 1), "Saving figures"):
        written += save_plots(fit_plots(image, every=True), folder / "figures" / stem, kinds)
    return written


def export_pictures(
    results: MosaicResults,
    folder: Path,
    formats: Names = "png",
    progress: Progress = silent,
    *,
    discs: Names = (),
    channels: Names = (),
    plane: Plane | int | None = None,
) -> list[Path]:
    """Save each disc's channels with its clones, region and a scale bar in `folder/pictures`."""
    written = []
    place = (0, int(plane)) if isinstance(plane, int | np.integer) else plane
    for replicate, image, stem in _images(results, discs, progress, "Saving pictures"):
        with image.disc.named_errors():
            if image.disc.problem:
                raise InputError(image.disc.problem)
            plot = make_scene(replicate, image, [place] if place else 1).paper_picture(listed(channels))
        for kind in read_formats(formats, FIGURE_FORMATS):
            written.append(folder / "pictures" / f"{stem}.{kind}")
            save_figure(written[-1], plot.draw, plot.size)
    return written


def export_tables(
    results: MosaicResults, folder: Path, formats: Names = "xlsx", progress: Progress = silent
) -> list[Path]:
    """Write every table in `folder/tables`. The workbook has a sheet for each, and sheets for Prism."""
    kinds = read_formats(formats, TABLE_FORMATS)
    sheets = prism_sheets(results) if "xlsx" in kinds else None
    return save_tables(results.tables, folder / "tables", kinds, progress, further_sheets=sheets)


def export_images(
    results: MosaicResults, folder: Path, progress: Progress = silent, *, discs: Names = ()
) -> list[Path]:
    """Write each image's nuclei and genotypes in `folder/images`. A disc from a table has neither."""
    written = []
    for _, image, stem in _images(results, discs, progress, "Writing images"):
        if isinstance(image.disc, ImageDisc):
            labels, pixel_size = image.disc.labels.read(), image.disc.record.pixel_size
            written += [folder / "images" / f"{stem}_{kind}.ome.tif" for kind in ("nuclei", "genotypes")]
            write_labels(written[-2], labels, pixel_size)
            write_genotypes(written[-1], labels, image.cells, pixel_size)
    return written


def export_outlines(
    results: MosaicResults, folder: Path, progress: Progress = silent, *, discs: Names = ()
) -> list[Path]:
    """Write each disc's clones, and its regions and furrow, in `folder/outlines` for Fiji and QuPath."""
    written = []
    for replicate, image, stem in _images(results, discs, progress, "Writing outlines"):
        # Clones are numbered through all of a disc's images, as in the tables; frames are the image's own.
        cells = replicate.cells[replicate.cells["image"] == image.disc.name]
        outlines = outline_clones(cells.assign(t=image.cells["t"].to_numpy()))
        selection = image.disc.selection
        for kind, regions, furrow in (
            ("clones", clone_regions(outlines, results.scheme), None),
            ("regions", selection.regions, selection.furrow),
        ):
            for suffix in ("zip", "geojson"):
                path = folder / "outlines" / f"{stem}_{kind}.{suffix}"
                if regions or furrow:
                    write_regions(path, regions, furrow)
                    written.append(path)
    return written


def _images(
    results: MosaicResults, discs: Names, progress: Progress, task: str
) -> Iterator[tuple[Replicate, ImageResults, str]]:
    """Yield the images of some discs, or of all, each with the stem of its files."""
    images = [(replicate, image) for replicate in results.replicates for image in replicate.images]
    stems = file_names(name_image(*pair) for pair in images)
    names = [{replicate.name, image.disc.name} for replicate, image in images]
    if missing := set(listed(discs)).difference(chain(*names)):
        raise InputError(f"{min(missing)} is not in the results: it is excluded, failed or not analysed yet.")
    for index, (replicate, image) in enumerate(images):
        progress(task, index / len(images))
        if not discs or names[index].intersection(listed(discs)):
            yield replicate, image, stems[index]
