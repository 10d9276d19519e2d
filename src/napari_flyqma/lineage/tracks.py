"""From linked detections to a row a cell, with its birth, fate and origin."""

import numpy as np
import pandas as pd

from napari_flyqma.model.arrays import Booleans, Floats, Integers
from napari_flyqma.model.columns import numbers
from napari_flyqma.model.schemes import MOST_GENOTYPES, UNLABELLED
from napari_flyqma.tracking.movie import frame_interval
from napari_flyqma.tracking.numbering import NONE, climb, count_children, number_tracks, parent_rows

FATES = ("divided", "alive", "died", "left", "lost")
ORIGINS = ("survivor", "incomer", "mistracked")
# A cycle shorter than this share of the usual one has a false division at one of its ends.
_SHORTEST_CYCLE = 0.25


def list_tracks(detections: pd.DataFrame) -> pd.DataFrame:
    """Describe each cell of one movie.

    Parameters
    ----------
    detections : DataFrame
        Has `id`, `t`, `y`, `x` and `parent`. `rejected`, `died`, `at_border` and `genotype` are used where
        present.

    Returns
    -------
    DataFrame
        A row a track, with times in the units of `t`: `track`, `parent_track`, `lineage`, `generation`,
        `start`, `end`, `fate` (of `FATES`), `cycle_length`, `birth`, `duration` (the time for which it was
        watched), `detections`, `origin` (of `ORIGINS`), `implausible` and, if given, `genotype`.
    """
    linked = number_tracks(detections)
    parent, time, track = parent_rows(linked), numbers(linked, "t"), linked["track"].to_numpy()
    order = np.lexsort((time, track))
    order = order[track[order] != NONE]
    counts = np.bincount(track[order])[1:]
    stops = np.cumsum(counts)
    first, last = order[stops - counts], order[stops - 1]
    mother = np.where(parent[first] == NONE, NONE, track[parent[first]] - 1)
    born, daughters = mother != NONE, count_children(mother)

    # A cell has divided once its first daughter is seen, so that a lineage's cycles add up to its age.
    division = np.full(len(first), np.nan)
    np.fmin.at(division, mother[born], time[first][born])
    birth = np.where(born, division[mother], np.nan)
    cycle = division - birth
    implausible = (cycle < _SHORTEST_CYCLE * usual_length(cycle[np.isfinite(cycle)])) | (daughters > 2)

    at_border, died = _at_border(linked), _flag(linked, "died")
    alive = time[last] == time.max(initial=-np.inf)
    fate = np.select([daughters > 0, alive, died[last], at_border[last]], FATES[:-1], FATES[-1])
    root, faults = climb(mother, implausible)
    from_start = time[first] == time.min(initial=np.inf)
    sound = ((from_start | at_border[first]) & ~implausible)[root] & (faults == 0)
    # What befell a cell that is not seen again did so, on average, half a frame after it was last seen.
    stop = np.where(daughters > 0, division, time[last] + frame_interval(time) / 2)
    tracks = pd.DataFrame(
        {
            "track": track[first],
            "parent_track": np.where(born, mother + 1, NONE),
            "lineage": linked["lineage"].to_numpy()[first],
            "generation": linked["generation"].to_numpy()[first],
            "start": time[first],
            "end": time[last],
            "fate": fate,
            "cycle_length": cycle,
            "birth": birth,
            "duration": stop - np.where(born, birth, time[first]),
            "detections": counts,
            "origin": np.select([sound & from_start[root], sound], ORIGINS[:-1], ORIGINS[-1]),
            "implausible": implausible,
        }
    )
    if "genotype" in linked:
        tracks["genotype"] = read_genotypes(linked)[order[stops - (counts + 1) // 2]]
    return tracks


def read_genotypes(detections: pd.DataFrame) -> Integers:
    """Return the column `genotype`, with -1 for anything but a genotype's number."""
    given = pd.to_numeric(detections.reindex(columns=["genotype"])["genotype"], errors="coerce")
    known = given.to_numpy(float, na_value=np.nan)
    return np.where(np.isin(known, np.arange(MOST_GENOTYPES)), known, UNLABELLED).astype(np.int64)


def mother_rows(tracks: pd.DataFrame) -> Integers:
    """Return the row of each track's mother, or -1, in the tracks of one movie or several."""
    movie = movie_codes(tracks) << 32
    rows: Integers = pd.Index(movie + tracks["track"].to_numpy()).get_indexer(
        movie + tracks["parent_track"].to_numpy()
    )
    return rows


def movie_codes(tracks: pd.DataFrame) -> Integers:
    """Number each row's movie from 0."""
    codes = pd.factorize(tracks["disc"])[0] if "disc" in tracks else np.zeros(len(tracks))
    return np.asarray(codes, np.int64)


def usual_length(lengths: Floats) -> float:
    """Return the length of the span in which a typical moment lies, which many short ones hardly move."""
    ordered = np.sort(lengths)
    return float(ordered[np.searchsorted(np.cumsum(ordered), ordered.sum() / 2)]) if len(ordered) else 0.0


def _flag(detections: pd.DataFrame, name: str) -> Booleans:
    if name in detections and pd.api.types.is_bool_dtype(detections[name]):
        flags: Booleans = detections[name].to_numpy(bool, na_value=False)
        return flags
    return np.zeros(len(detections), bool)


def _at_border(detections: pd.DataFrame) -> Booleans:
    """The tracker's own word or, for another program's tracks, within a cell's width of the field's edge."""
    if "at_border" in detections or not len(detections):
        return _flag(detections, "at_border")
    points = np.column_stack([numbers(detections, axis) for axis in "yx"])
    low, high = points.min(axis=0), points.max(axis=0)
    width = np.sqrt(np.prod(high - low) / detections["t"].value_counts().max())
    near: Booleans = np.minimum(points - low, high - points).min(axis=1) < width
    return near
