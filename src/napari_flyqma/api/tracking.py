"""Tracking detections that are in memory."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from napari_flyqma import lineage, tracking
from napari_flyqma.annotation.settings import AnnotationSettings
from napari_flyqma.api.tables import find_columns, with_positions
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.progress import Progress, one_of, silent

# Counts that nearly every movie has, and that call for no warning.
_ROUTINE = ("rejected", "doubtful-links")


def track(
    detections: pd.DataFrame,
    *,
    marker: str | Sequence[str] = (),
    scheme: str = "dosage",
    intensities: str | Sequence[str] = (),
    x: str | None = None,
    y: str | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> pd.DataFrame:
    """Link detections into tracks and lineages. It needs no settings and no particular units.

    Parameters
    ----------
    detections : DataFrame
        A row a detection, with `t`, `y` and `x`; optionally `z`, `area` or `volume`, and `id`. A column
        `disc` tells several movies apart.
    marker : str or list of str, optional
        Columns of a clonal marker, from which genotypes of `scheme` are inferred along the lineage.
    intensities : str or list of str, optional
        Further columns of brightness that help to tell cells apart.
    x, y : str, optional
        The columns of positions, where they are in doubt.
    **settings
        `method`, `state` (the column of cell states), `max_gap` and `time_limit`.

    Returns
    -------
    DataFrame
        The same rows in the same order, with the columns of `detections.csv`. What the user should know is in
        `attrs["notes"]`, and trouble, such as a time limit that ran out, is also a warning.

    References
    ----------
    Ulicna et al. (2021). Front Comput Sci 3:734559. doi:10.3389/fcomp.2021.734559

    Examples
    --------
    >>> cells = pd.DataFrame({"t": [0, 0, 1, 1, 2, 2], "y": [0, 50, 1, 51, 2, 52], "x": [0, 50] * 3})
    >>> fq.track(cells)["parent"].tolist()
    [-1, -1, 0, 1, 2, 3]
    """
    table = lineage.keep_inputs(with_positions(detections, x, y))
    chosen = tracking.TrackingSettings.parse(
        {name: value for name, value in settings.items() if value is not None}
    )
    annotation = AnnotationSettings.parse({"scheme": scheme})
    markers = find_columns(table, marker or ())
    levels = lineage.brightness_columns(table, [*find_columns(table, intensities), *markers])
    if not len(table):
        raise InputError("There are no detections to track.")
    movies = table.groupby("disc", sort=False).indices if "disc" in table else {"": np.arange(len(table))}
    parts, notes = [], []
    for index, (name, rows) in enumerate(movies.items()):
        share = one_of(progress, index, len(movies))
        prefix = f"{name}: " * (len(movies) > 1)
        result = tracking.track(table.iloc[rows], chosen, intensities=levels, progress=share)
        for note in (note for note in result.notes if note.code not in _ROUTINE):
            warnings.warn(prefix + note.text, stacklevel=2)
        found = lineage.infer_genotypes(result.detections, markers, annotation) if markers else None
        parts.append(lineage.with_genotypes(result.detections, found) if found else result.detections)
        notes += [prefix + note.text for note in (*result.notes, *(found.notes if found else ()))]
    linked = pd.concat(parts).iloc[np.argsort(np.concatenate(list(movies.values())))]
    linked.attrs["notes"] = notes
    return linked
