"""From a table of detections to linked detections."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from napari_flyqma.model.errors import InputError
from napari_flyqma.model.notes import Note
from napari_flyqma.model.progress import Progress, silent, within
from napari_flyqma.tracking.edits import read_edits
from napari_flyqma.tracking.field import survey_field
from napari_flyqma.tracking.learning import learn
from napari_flyqma.tracking.linking import Links, link
from napari_flyqma.tracking.movie import read_movie
from napari_flyqma.tracking.numbering import NONE, number_tracks, read_ids
from napari_flyqma.tracking.settings import TrackingSettings
from napari_flyqma.tracking.summary import Scales, measure_scales, write_notes


@dataclass(frozen=True)
class Tracking:
    """Linked detections, what the user should know, and the learned scales (None for a single frame)."""

    detections: pd.DataFrame
    notes: tuple[Note, ...]
    scales: Scales | None


def track(
    detections: pd.DataFrame,
    settings: TrackingSettings | None = None,
    *,
    intensities: Sequence[str] = (),
    joined: ArrayLike = (),
    cut: ArrayLike = (),
    progress: Progress = silent,
) -> Tracking:
    """Link the detections of one movie into tracks and lineages.

    Parameters
    ----------
    detections : DataFrame
        Has `t`, `y` and `x`, and optionally `z`, `area` or `volume`, and `id`, in any units.
    intensities : sequence of str
        Columns of brightness that help to tell cells apart.
    joined, cut : (K, 2) int
        Row numbers (earlier, later) that must be linked, and that must not. Two joins from one row are a
        division.

    Returns
    -------
    Tracking
        Its `detections` have the same rows and index, with `id`, `parent` (an `id`, or -1), `track`,
        `lineage`, `generation` (all -1 if `rejected`), `link_confidence` (the probability that `parent` is
        right, be it -1), `died` (on the last detection of a cell that was lost away from the border, or in
        apoptosis) and `at_border`. A `parent` that was given becomes `parent_input`.
    """
    settings = settings or TrackingSettings()
    if not len(detections):
        raise InputError("There are no detections to track.")
    if "disc" in detections and detections["disc"].nunique() > 1:
        raise InputError("The column 'disc' names several movies. Track each one by itself.")
    movie = read_movie(detections, intensities, settings.state)
    ids = read_ids(detections) if "id" in detections else np.arange(len(movie))
    edits = read_edits(movie, joined, cut)
    links, scales = Links.none(len(movie)), None
    notes: tuple[Note, ...] = (Note("one-frame", "There is only one frame, so nothing was linked."),)
    if len(movie.times) > 1:
        model, beliefs = learn(movie, survey_field(movie), edits, settings.max_gap, within(progress, 0, 0.9))
        links = link(model, beliefs, edits, settings, within(progress, 0.9, 1))
        scales = measure_scales(model, links)
        notes = write_notes(links, scales, settings.time_limit)

    back = np.argsort(movie.rows)
    table = detections
    if "parent" in table:
        table = table.drop(columns="parent_input", errors="ignore").rename(columns={"parent": "parent_input"})
    parent = np.where(links.parent == NONE, NONE, ids[movie.rows[links.parent]])
    table = number_tracks(table.assign(id=ids, parent=parent[back], rejected=links.rejected[back]))
    table = table.assign(
        link_confidence=links.confidence[back], died=links.died[back], at_border=links.at_border[back]
    )
    progress("Tracking", 1.0)
    return Tracking(table, notes, scales)
