"""Simulated cultures, discs and movies as files, each with its truth."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from napari_flyqma.io.export import write_image, write_labels, write_table
from napari_flyqma.io.files import new_file
from napari_flyqma.io.regions import write_furrow
from napari_flyqma.model.arrays import Integers
from napari_flyqma.model.progress import Progress, silent
from napari_flyqma.model.settings import Settings
from napari_flyqma.model.stack import Stack
from napari_flyqma.simulation.growth import add_fluorescence, grow_culture
from napari_flyqma.simulation.movie import render_movie, simulate_detections
from napari_flyqma.simulation.rendering import render_disc
from napari_flyqma.simulation.settings import CultureSettings, DiscSettings, MovieSettings


def write_simulation(folder: Path, name: str, settings: Settings, progress: Progress = silent) -> Path:
    """Write whatever `settings` describe, and return the path of its main file."""
    writers: dict[type, Callable[..., Path]] = {
        CultureSettings: write_culture,
        DiscSettings: write_disc,
        MovieSettings: write_movie,
    }
    return writers[type(settings)](folder, name, settings, progress)


def write_culture(folder: Path, name: str, settings: CultureSettings, progress: Progress = silent) -> Path:
    """Write a table of cells with their marker levels and true `genotype`; return its path."""
    culture = grow_culture(settings, progress=progress)
    cells = add_fluorescence(culture, settings.ambiguity, settings.seed, settings.scheme, settings.colors)
    with new_file(path := folder / f"{name}.csv") as temporary:
        write_table(temporary, cells)
    return path


def write_disc(folder: Path, name: str, settings: DiscSettings, progress: Progress = silent) -> Path:
    """Write an image with its true nuclei, cells and furrow; return the image's path."""
    disc = render_disc(settings, progress=progress)
    path = _write_with_truth(folder, name, disc.stack, disc.labels, disc.cells)
    with new_file(folder / f"{name}_furrow.geojson") as temporary:
        write_furrow(temporary, disc.furrow)
    return path


def write_movie(folder: Path, name: str, settings: MovieSettings, progress: Progress = silent) -> Path:
    """Write a movie with its true nuclei and links, and as a table of detections; return the movie's path."""
    movie = render_movie(settings, progress=progress)
    path = _write_with_truth(folder, name, movie.stack, movie.labels, movie.detections)
    with new_file(folder / f"{name}_detections.csv") as temporary:
        write_table(temporary, simulate_detections(settings))
    return path


def _write_with_truth(folder: Path, name: str, stack: Stack, labels: Integers, truth: pd.DataFrame) -> Path:
    with new_file(path := folder / f"{name}.ome.tif") as temporary:
        write_image(temporary, stack)
    with new_file(folder / f"{name}_mask.ome.tif") as temporary:
        write_labels(temporary, labels, stack.pixel_size)
    with new_file(folder / f"{name}_truth.csv") as temporary:
        write_table(temporary, truth)
    return path
