"""From files of detections, label movies or image movies to a study with its tables and report."""

import warnings
from pathlib import Path
from typing import Any

from napari_flyqma.api.runs import Locations, Outcome, as_paths, earlier_study, finish, starting_recipe
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.lists import first_failure
from napari_flyqma.model.parallel import count_workers
from napari_flyqma.model.progress import Progress, silent
from napari_flyqma.study.inputs.movie_sources import add_movies, find_movies
from napari_flyqma.study.recipe import Recipe
from napari_flyqma.study.study import Location, Study


def track_movies(paths: Locations, out: Location, **options: Any) -> Study:
    """Track movies and write a study with its tables and report, as `flyqma track` does.

    Parameters
    ----------
    paths : path or list of paths
        Image movies, label movies, or detections in any form that `read_detections` reads.
    out : path
        The study's folder. Running again into it resumes the study and keeps its edits.
    **options
        The command's options: `nuclear`, `marker`, `scheme`, `state`, `method`, `masks`, `labels`, `recipe`,
        `report`, `workers`, and the settings of tracking and segmentation.

    Returns
    -------
    Study
        With `detections`, `tracks` and `lineages`. If some files fail, each failure is a warning.
    """
    outcome = track_batch(paths, out, **options)
    for failure in outcome.failures:
        warnings.warn(failure, stacklevel=2)
    return outcome.study


def track_batch(
    paths: Locations,
    out: Location,
    *,
    method: str | None = None,
    masks: Locations = None,
    labels: bool | None = None,
    x: str | None = None,
    y: str | None = None,
    recipe: Location | Recipe | None = None,
    report: bool = True,
    workers: int | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Outcome:
    """Do what `track_movies` does, and return its failures with it."""
    progress("Reading the files", 0.0)
    folder = Path(out)
    count_workers(workers)
    earlier = earlier_study(folder)
    resumes = earlier is not None and earlier.results.context.has_movies
    if earlier and earlier.results.discs and not resumes:
        raise InputError(f"{folder} is a study of discs, and not of movies. Choose another folder.")
    recipe = starting_recipe(recipe, earlier).with_options(tracking_method=method).with_options(**options)
    movies, failures = find_movies(as_paths(paths), recipe, masks=as_paths(masks), labels=labels, x=x, y=y)
    if not movies and (failures or not resumes):
        raise InputError(first_failure(failures) if failures else "No movie was given.")
    study = earlier or Study.create(folder)
    try:
        add_movies(study, movies, recipe)
        results = finish(study, progress, report=report, workers=workers)
    finally:
        study.history.release()
    return Outcome(study, results, [*failures, *results.failures.values()])
