"""Edits to the links of a movie. Detections are given by their `id`."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from napari_flyqma.model.errors import InputError
from napari_flyqma.study.results.movies import Movie
from napari_flyqma.study.storage.history import Draft
from napari_flyqma.study.storage.records import MOVIES, Link
from napari_flyqma.tracking.numbering import NONE, parent_rows


def cut(draft: Draft, movie: Movie, later: int, revision: int) -> None:
    """Part a detection from its parent."""
    (row,) = _rows(movie, [later])
    if parent_rows(movie.linked)[row] == NONE:
        raise InputError(f"Detection {later} follows no other, so there is no link to cut.")
    _put(draft, movie, {row: _cut(movie, row)}, revision)


def join(draft: Draft, movie: Movie, earlier: int, later: Sequence[int], revision: int) -> None:
    """Make one or two detections all that follow an earlier one."""
    source, *rows = _rows(movie, [earlier, *later])
    time = movie.cells["t"].to_numpy()
    if len(set(rows)) < len(rows):
        raise InputError("A division needs two different daughters.")
    if (time[rows] <= time[source]).any():
        raise InputError("A link leads from one frame to a later one.")
    displaced = np.flatnonzero(parent_rows(movie.linked) == source).tolist()
    links = {row: _cut(movie, row) for row in displaced}
    _put(draft, movie, links | dict.fromkeys(rows, Link(parent=_anchors(movie, [source])[0])), revision)


def confirm(draft: Draft, movie: Movie, later: int, revision: int) -> None:
    """Say that a detection's past is right as it stands: its link, its birth, or its having none."""
    (row,) = _rows(movie, [later])
    parent, ids = parent_rows(movie.linked), movie.linked["id"].to_numpy()
    if parent[row] == NONE:
        _put(draft, movie, {row: Link()}, revision)
    else:
        join(draft, movie, ids[parent[row]], ids[parent == parent[row]].tolist(), revision)


def hand_over(draft: Draft, movie: Movie) -> None:
    """Make the disc a movie, and give its edits to the tracker."""
    draft.put(MOVIES, {movie.disc.id: movie.record})
    draft.put(f"links/{movie.disc.id}", {key: link.replace(given=True) for key, link in movie.links.items()})


def _rows(movie: Movie, ids: Sequence[int]) -> list[int]:
    rows: list[int] = pd.Index(movie.linked["id"]).get_indexer(ids).tolist()
    if NONE in rows:
        raise InputError(f"{movie.disc.name} has no detection with the id {ids[rows.index(NONE)]!r}.")
    return rows


def _anchors(movie: Movie, rows: Sequence[int]) -> list[str]:
    return movie.disc.anchors(movie.cells.iloc[list(rows)])


def _cut(movie: Movie, row: int) -> Link:
    """Bar its parent, and the tracker's too, which would otherwise come back in that one's place."""
    parents = {int(parent_rows(table)[row]) for table in (movie.linked, movie.automatic.detections)} - {NONE}
    before = [other for key, link in movie.links.items() if movie.anchored[key] == row for other in link.cut]
    return Link(cut=tuple(sorted({*before, *_anchors(movie, sorted(parents))})))


def _put(draft: Draft, movie: Movie, links: Mapping[int, Link], revision: int) -> None:
    superseded = {anchor: None for anchor in movie.links if movie.anchored[anchor] in links}
    stamped = (link.replace(revision=revision) for link in links.values())
    draft.put(MOVIES, {movie.disc.id: movie.record})
    draft.put(
        f"links/{movie.disc.id}", superseded | dict(zip(_anchors(movie, list(links)), stamped, strict=True))
    )
