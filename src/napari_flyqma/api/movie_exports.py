"""A study of movies as files for other programs."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from napari_flyqma.api.outputs import file_names
from napari_flyqma.api.saving import save_plots, save_tables
from napari_flyqma.io.tracks.challenge import dot_frames, write_challenge
from napari_flyqma.model.progress import Progress, silent, within
from napari_flyqma.report.movie_figures import movie_plots
from napari_flyqma.study.discs.image_disc import ImageDisc
from napari_flyqma.study.results.movies import MovieResults


def export_movies(
    results: MovieResults,
    folder: Path,
    *,
    figures: Sequence[str] = (),
    tables: Sequence[str] = (),
    images: bool = False,
    discs: Sequence[str] = (),
    progress: Progress = silent,
) -> list[Path]:
    """Save the plots and tables in some formats and, with `images`, the tracks as label images."""
    plots = [plot for part in movie_plots(results).values() for plot in part]
    written = save_plots(plots, folder / "figures", figures, within(progress, 0, 0.4))
    written += save_tables(results.tables, folder / "tables", tables, within(progress, 0.4, 0.5))
    if images:
        written += export_challenge(results, folder, within(progress, 0.5, 1), discs=discs)
    return written


def export_challenge(
    results: MovieResults, folder: Path, progress: Progress = silent, *, discs: Sequence[str] = ()
) -> list[Path]:
    """Write each movie in the Cell Tracking Challenge's layout, in a folder of its own in `folder/ctc`."""
    movies, written = results.movies, []
    for index, (movie, stem) in enumerate(zip(movies, file_names(m.disc.name for m in movies), strict=True)):
        progress("Writing tracks", index / len(movies))
        if discs and movie.disc.name not in discs:
            continue
        cells = movie.cells[["t", "z", "y", "x", "label"]].reset_index(drop=True)
        cells = cells.join(movie.linked[["id", "parent", "track"]])
        write = partial(write_challenge, folder / "ctc" / stem, cells)
        with movie.disc.named_errors():
            if isinstance(movie.disc, ImageDisc):
                written += write(movie.disc.labels.frame, movie.disc.record.shape[0])
            else:
                written += write(dot_frames(cells), int(cells["t"].max()) + 1)
    return written
