"""A study's figures, tables, images and outlines as files for other programs."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from napari_flyqma.api.movie_exports import export_movies
from napari_flyqma.api.outputs import file_names
from napari_flyqma.api.pipeline import finish
from napari_flyqma.api.saving import save_plots, save_tables
from napari_flyqma.clones import outline_clones
from napari_flyqma.io.export import write_genotypes, write_labels
from napari_flyqma.io.regions import clone_regions, write_regions
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.progress import Progress, one_of, silent, within
from napari_flyqma.model.regions import Plane
from napari_flyqma.plots.export import FIGURE_FORMATS, save_figure
from napari_flyqma.report.discs import name_image
from napari_flyqma.report.figures import fit_plots, study_plots
from napari_flyqma.report.scene import make_scene
from napari_flyqma.report.sheets import prism_sheets
from napari_flyqma.study import exports
from napari_flyqma.study.discs.image_disc import ImageDisc
from napari_flyqma.study.results.analysis import Analysis
from napari_flyqma.study.results.disc_results import DiscResults
from napari_flyqma.study.results.replicates import Replicate
from napari_flyqma.study.storage import outdated
from napari_flyqma.study.storage.links import is_tracking
from napari_flyqma.study.study import Location, Study

TABLE_FORMATS = ("csv", "parquet", "xlsx")
#: The folder within a study that exports go to, unless another is named.
EXPORTS = outdated.FURTHER
Names = str | Sequence[str]


def export(
    study: Study | Location,
    out: Location | None = None,
    *,
    figures: Names = (),
    tables: Names = (),
    pictures: Names = (),
    images: bool = False,
    outlines: bool = False,
    everything: bool = False,
    discs: Names = (),
    channels: Names = (),
    plane: Plane | int | None = None,
    report: bool = True,
    overwrite: bool = False,
    workers: int | None = None,
    progress: Progress = silent,
) -> list[Path]:
    """Bring a study's tables and report up to date, and write further files, as `flyqma export` does.

    Parameters
    ----------
    study : Study or path
    out : path, optional
        The folder for the further files: by default the study's `exports`, where they replace earlier ones.
        Any other must be new or empty, unless `overwrite` is set.
    figures, pictures : str or list of str
        Formats, of `svg`, `pdf` and `png`, for every plot and for each disc's picture.
    tables : str or list of str
        Of `csv`, `parquet` and `xlsx`, a workbook for Excel and Prism.
    images : bool
        Each disc's nuclei and genotypes as calibrated OME-TIFF; of a movie, its tracks in the Cell
        Tracking Challenge's layout.
    outlines : bool
        Each disc's clones and regions as Fiji ROIs and GeoJSON.
    everything : bool
        All of these, in every format where none is named.
    discs : str or list of str
        Write the files of single discs only for these.
    channels : str or list of str
        The pictures' channels; by default those that have a role.
    plane : z or (t, z), optional
        The pictures' plane, counted from 0; by default the one with the most nuclei.

    Returns
    -------
    list of Path
        The further files. A disc that cannot be analysed is left out, and `study.discs` says why.
    """
    study = study if isinstance(study, Study) else Study.open(study)
    every = FIGURE_FORMATS if everything else ()
    figures, pictures = (_formats(given or every, FIGURE_FORMATS) for given in (figures, pictures))
    tables = _formats(tables or TABLE_FORMATS * everything, TABLE_FORMATS)
    if (channels or plane is not None) and not pictures:
        raise InputError("Channels and a plane are for the pictures. Name their format too: svg, pdf or png.")
    if is_tracking(study.analysis.context) and (pictures or outlines) and not everything:
        raise InputError("A study of movies has figures, tables and images, but no pictures or outlines.")
    folder = _check_folder(study, out, overwrite)
    for name in _listed(discs):
        if all(name != disc.record.part_of for disc in study.analysis.discs.values()):
            study.disc(name)
    wanted = [
        bool(kind) for kind in (pictures, figures, tables, images or everything, outlines or everything)
    ]
    steps = (one_of(progress, index, 1 + sum(wanted)) for index in range(1 + sum(wanted)))
    was_writer = study.history.is_writer
    try:
        analysis = finish(study, next(steps), report=report, workers=workers)
    finally:
        if not was_writer:
            study.history.release()
    if is_tracking(analysis.context):
        chosen = {"figures": figures, "tables": tables, "discs": _listed(discs)}
        return export_movies(analysis, folder, **chosen, images=images or everything, progress=progress)
    written = []
    if pictures:
        written += export_pictures(
            analysis, folder, pictures, next(steps), discs=discs, channels=channels, plane=plane
        )
    if figures:
        written += export_figures(analysis, folder, figures, next(steps), discs=discs)
    if tables:
        written += export_tables(analysis, folder, tables, next(steps))
    if images or everything:
        written += export_images(analysis, folder, next(steps), discs=discs)
    if outlines or everything:
        written += export_outlines(analysis, folder, next(steps), discs=discs)
    outdated.clear_further(study.folder)
    return written


def export_figures(
    analysis: Analysis,
    folder: Path,
    formats: Names = "svg",
    progress: Progress = silent,
    *,
    discs: Names = (),
) -> list[Path]:
    """Save every plot in `folder/figures`, and each disc's fits in a folder of its own there."""
    kinds = _formats(formats, FIGURE_FORMATS)
    written = save_plots(study_plots(analysis), folder / "figures", kinds, within(progress, 0, 0.2))
    for _, image, stem in _images(analysis, discs, within(progress, 0.2, 1), "Saving figures"):
        written += save_plots(fit_plots(image, every=True), folder / "figures" / stem, kinds)
    return written


def export_pictures(
    analysis: Analysis,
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
    place = (0, plane) if isinstance(plane, int) else plane
    for replicate, image, stem in _images(analysis, discs, progress, "Saving pictures"):
        with image.disc.named_errors():
            if image.disc.problem:
                raise InputError(image.disc.problem)
            plot = make_scene(replicate, image, [place] if place else 1).paper_picture(_listed(channels))
        for kind in _formats(formats, FIGURE_FORMATS):
            written.append(folder / "pictures" / f"{stem}.{kind}")
            save_figure(written[-1], plot.draw, plot.size)
    return written


def export_tables(
    analysis: Analysis, folder: Path, formats: Names = "xlsx", progress: Progress = silent
) -> list[Path]:
    """Write every table in `folder/tables`. The workbook has a sheet for each, and sheets for Prism."""
    kinds = _formats(formats, TABLE_FORMATS)
    sheets = prism_sheets(analysis) if "xlsx" in kinds else None
    return save_tables(exports.tables(analysis), folder / "tables", kinds, progress, further_sheets=sheets)


def export_images(
    analysis: Analysis, folder: Path, progress: Progress = silent, *, discs: Names = ()
) -> list[Path]:
    """Write each image's nuclei and genotypes in `folder/images`. A disc from a table has neither."""
    written = []
    for _, image, stem in _images(analysis, discs, progress, "Writing images"):
        if isinstance(image.disc, ImageDisc):
            labels, pixel_size = image.disc.labels.read(), image.disc.record.pixel_size
            written += [folder / "images" / f"{stem}_{kind}.ome.tif" for kind in ("nuclei", "genotypes")]
            write_labels(written[-2], labels, pixel_size)
            write_genotypes(written[-1], labels, image.cells, pixel_size)
    return written


def export_outlines(
    analysis: Analysis, folder: Path, progress: Progress = silent, *, discs: Names = ()
) -> list[Path]:
    """Write each disc's clones, and its regions and furrow, in `folder/outlines` for Fiji and QuPath."""
    written = []
    for replicate, image, stem in _images(analysis, discs, progress, "Writing outlines"):
        # Clones are numbered through all of a disc's images, as in the tables; frames are the image's own.
        cells = replicate.cells[replicate.cells["image"] == image.disc.name]
        outlines = outline_clones(cells.assign(t=image.cells["t"].to_numpy()))
        selection = image.disc.selection
        for kind, regions, furrow in (
            ("clones", clone_regions(outlines, analysis.scheme), None),
            ("regions", selection.regions, selection.furrow),
        ):
            for suffix in ("zip", "geojson"):
                path = folder / "outlines" / f"{stem}_{kind}.{suffix}"
                if regions or furrow:
                    write_regions(path, regions, furrow)
                    written.append(path)
    return written


def _images(
    analysis: Analysis, discs: Names, progress: Progress, task: str
) -> Iterator[tuple[Replicate, DiscResults, str]]:
    """Yield the images of some discs, or of all, each with the stem of its files."""
    images = [(replicate, image) for replicate in analysis.replicates for image in replicate.images]
    stems = file_names(name_image(*pair) for pair in images)
    names = [{replicate.name, image.disc.name} for replicate, image in images]
    if missing := set(_listed(discs)).difference(chain(*names)):
        raise InputError(f"{min(missing)} is not in the results: it is excluded, failed or not analysed yet.")
    for index, (replicate, image) in enumerate(images):
        progress(task, index / len(images))
        if not discs or names[index].intersection(_listed(discs)):
            yield replicate, image, stems[index]


def _check_folder(study: Study, out: Location | None, overwrite: bool) -> Path:
    own = study.folder / EXPORTS
    folder = own if out is None else Path(out).expanduser()
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and exports go to a folder.")
    if folder.resolve() != own.resolve() and not overwrite and folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty. Choose another --out, or add --overwrite.")
    return folder


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _formats(given: Names, known: Sequence[str]) -> list[str]:
    """Read formats as people type them: `SVG`, `.pdf`, `svg,png`."""
    formats = [part.lstrip(".") for text in _listed(given) for part in text.lower().replace(",", " ").split()]
    if unknown := [kind for kind in formats if kind not in known]:
        raise InputError(f"'{unknown[0]}' is no format for this. The formats are {', '.join(known)}.")
    return list(dict.fromkeys(formats))
