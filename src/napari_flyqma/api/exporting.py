"""`export`: checks what is asked for, brings the study up to date, and has each kind of file written."""

from pathlib import Path

from napari_flyqma.api.disc_exports import (
    export_figures,
    export_images,
    export_outlines,
    export_pictures,
    export_tables,
)
from napari_flyqma.api.movie_exports import export_movies
from napari_flyqma.api.runs import finish
from napari_flyqma.api.saving import TABLE_FORMATS, Names, listed, read_formats
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.progress import Progress, one_of, silent, within
from napari_flyqma.model.regions import Plane
from napari_flyqma.plots.export import FIGURE_FORMATS
from napari_flyqma.study.results.movies import MovieResults
from napari_flyqma.study.storage import folders
from napari_flyqma.study.study import Location, Study

#: The folder within a study that exports go to, unless another is named.
EXPORTS = folders.FURTHER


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
    figures, pictures = (read_formats(given or every, FIGURE_FORMATS) for given in (figures, pictures))
    tables = read_formats(tables or TABLE_FORMATS * everything, TABLE_FORMATS)
    if (channels or plane is not None) and not pictures:
        raise InputError("Channels and a plane are for the pictures. Name their format too: svg, pdf or png.")
    if study.results.context.has_movies and (pictures or outlines) and not everything:
        raise InputError("A study of movies has figures, tables and images, but no pictures or outlines.")
    folder = _check_folder(study, out, overwrite)
    for name in listed(discs):
        if all(name != disc.record.part_of for disc in study.results.discs.values()):
            study.disc(name)
    wanted = [
        bool(kind) for kind in (pictures, figures, tables, images or everything, outlines or everything)
    ]
    steps = (one_of(progress, index, 1 + sum(wanted)) for index in range(1 + sum(wanted)))
    was_writer = study.history.is_writer
    try:
        results = finish(study, next(steps), report=report, workers=workers)
    finally:
        if not was_writer:
            study.history.release()
    if isinstance(results, MovieResults):
        chosen = {"figures": figures, "tables": tables, "discs": listed(discs)}
        rest = within(progress, 1 / (1 + sum(wanted)), 1)
        written = export_movies(results, folder, **chosen, images=images or everything, progress=rest)
        folders.clear_further(study.folder)
        return written
    written = []
    if pictures:
        written += export_pictures(
            results, folder, pictures, next(steps), discs=discs, channels=channels, plane=plane
        )
    if figures:
        written += export_figures(results, folder, figures, next(steps), discs=discs)
    if tables:
        written += export_tables(results, folder, tables, next(steps))
    if images or everything:
        written += export_images(results, folder, next(steps), discs=discs)
    if outlines or everything:
        written += export_outlines(results, folder, next(steps), discs=discs)
    folders.clear_further(study.folder)
    return written


def _check_folder(study: Study, out: Location | None, overwrite: bool) -> Path:
    own = study.folder / EXPORTS
    folder = own if out is None else Path(out).expanduser()
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and exports go to a folder.")
    if folder.resolve() != own.resolve() and not overwrite and folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty. Choose another --out, or add --overwrite.")
    return folder
