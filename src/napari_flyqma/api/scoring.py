"""Scoring any tool's nuclei, genotypes or tracks against a truth."""

from os import PathLike
from pathlib import Path
from typing import Literal, TypeAlias, get_args

import numpy as np
import pandas as pd

from napari_flyqma.evaluation.annotation import score_annotation
from napari_flyqma.evaluation.segmentation import score_segmentation
from napari_flyqma.evaluation.tracking import score_tracking
from napari_flyqma.io.detections import read_detections
from napari_flyqma.io.images import is_image
from napari_flyqma.io.masks import read_mask
from napari_flyqma.model.arrays import Integers
from napari_flyqma.model.errors import InputError

Kind: TypeAlias = Literal["segmentation", "annotation", "tracking"]
Scored: TypeAlias = str | PathLike[str] | pd.DataFrame | Integers


def score(
    result: Scored,
    truth: Scored,
    *,
    kind: Kind | None = None,
    result_column: str | None = None,
    truth_column: str | None = None,
    match: Literal["auto", "id", "position"] = "auto",
    max_distance: float | None = None,
) -> dict[str, float]:
    """Score a result against its truth, and return the metrics by name.

    Parameters
    ----------
    result, truth : path, DataFrame or array
        Two label images, or two tables of cells. Tracks may be in any form that `read_detections` reads.
    kind : {"segmentation", "annotation", "tracking"}, optional
        By default, tables that both have a `parent` are scored as tracks, and others by their genotypes.
    result_column, truth_column : str, optional
        The columns of genotypes, where they have no usual name.
    match : {"auto", "id", "position"}
        How the tables' rows are paired.
    max_distance : float, optional
        How far apart the positions of a pair may be.

    Returns
    -------
    dict of str to float
        Such as F1 for nuclei, the mean error for genotypes, or link errors for tracks.

    Examples
    --------
    >>> truth = np.kron([[1, 0], [0, 2]], np.ones((8, 8), int))
    >>> missed_one = truth * (truth == 1)
    >>> round(fq.score(missed_one, truth)["f1"], 2)
    0.67
    """
    if kind not in (None, *get_args(Kind)):
        raise InputError(f"'{kind}' is nothing to score. The kinds are {', '.join(get_args(Kind))}.")
    found, true = _read(result), _read(truth)
    if isinstance(found, np.ndarray) and isinstance(true, np.ndarray) and kind in (None, "segmentation"):
        return score_segmentation(*_on_like_axes(found, true))
    if isinstance(found, np.ndarray) or isinstance(true, np.ndarray):
        raise InputError("Give two label images to score nuclei, or two tables for genotypes or tracks.")
    if kind == "segmentation":
        raise InputError("Scoring nuclei takes two label images, and these are tables.")
    are_tracks = "parent" in found and "parent" in true and not (result_column or truth_column)
    if kind == "tracking" or (kind is None and are_tracks):
        return score_tracking(found, true, match=match, max_distance=max_distance)
    return score_annotation(
        found,
        true,
        result_column=result_column,
        truth_column=truth_column,
        match=match,
        max_distance=max_distance,
    ).metrics


def _read(given: Scored) -> pd.DataFrame | Integers:
    if isinstance(given, str | PathLike):
        return read_mask(given) if is_image(Path(given)) else read_detections(given)
    return given if isinstance(given, pd.DataFrame) else np.asarray(given)


def _on_like_axes(found: Integers, true: Integers) -> tuple[Integers, Integers]:
    """Give two label images one shape. Planes are frames, and matched apart, if either says so."""
    if found.squeeze().shape != true.squeeze().shape:
        return found.squeeze(), true.squeeze()
    shape = max(found.shape, true.shape, key=lambda shape: (1, 1, 1, *shape)[-4:])
    return np.atleast_2d(found.reshape(shape), true.reshape(shape))
