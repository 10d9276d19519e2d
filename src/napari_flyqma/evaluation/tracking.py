"""How well tracks and lineages agree with the truth."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import KDTree

from napari_flyqma.model.arrays import Booleans, Floats, Integers, fraction
from napari_flyqma.model.columns import check_positions, numbers
from napari_flyqma.model.errors import InputError
from napari_flyqma.tracking.numbering import (
    NONE,
    count_children,
    find_roots,
    number_tracks,
    parent_rows,
    read_ids,
)

# Frames by which a division or a birth may be early or late, as in the supplement of Ulicna et al. (2021).
_TOLERANCE = 1
# That supplement's threshold in pixels, for a truth that has no two cells in one frame.
_LONE_DISTANCE = 20.0
# A true cell is matched with one of this many nearest detections: a cell's neighbours in a sheet.
_CANDIDATES = 6


@dataclass(frozen=True)
class _Forest:
    """One side's N detections and T tracks. `partner` is the matching row of the other side, or -1."""

    frame: Integers
    parent: Integers
    partner: Integers
    track: Integers
    first: Integers
    last: Integers
    generation: Integers

    @property
    def divides(self) -> Booleans:
        return count_children(self.parent)[self.last] > 1

    @property
    def mother(self) -> Integers:
        return _look_up(self.track, self.parent[self.first])

    @property
    def length(self) -> Integers:
        return np.bincount(self.track)

    @property
    def previous(self) -> Integers:
        return np.where(_look_up(self.track, self.parent) == self.track, self.parent, NONE)


def score_tracking(
    result: pd.DataFrame,
    truth: pd.DataFrame,
    *,
    match: Literal["auto", "id", "position"] = "auto",
    max_distance: float | None = None,
) -> dict[str, float]:
    """Score linked detections against the truth.

    Parameters
    ----------
    result, truth : DataFrame
        Have `id`, `t`, `parent` and positions. Unlinked rows that are marked `rejected` do not count.
    match : str
        How to tell which detection is which; `auto` goes by `id` if equal ids have equal positions.
    max_distance : float, optional
        Within which positions match; by default half the usual distance between true neighbours.

    Returns
    -------
    dict
        `mota`, `motp`, `mitotic_branching_correctness` (and `..._by_generation`, which also demands the
        right depth in the tree), `leaf_retrieval`, `recall` and `precision` (over detections), their
        likes over links `target_effectiveness` and `track_purity`, `link_errors`, `division_f1`,
        `complete_right`, and the counts behind them. A ratio of nothing is NaN.

    References
    ----------
    Ulicna et al. (2021), Front. Comput. Sci. 3:734559, supplement.

    Examples
    --------
    >>> truth = pd.DataFrame({"id": [0, 1, 2], "t": [0, 1, 2], "parent": [-1, 0, 1]})
    >>> score_tracking(truth.assign(parent=[-1, 0, -1]), truth)["missed_links"]
    1
    """
    result, truth = _numbered(result, "result"), _numbered(truth, "truth")
    if not len(truth):
        raise InputError("The truth has no detections.")
    partner, distances = match_detections(result, truth, match, max_distance)
    matched = np.flatnonzero(partner != NONE)
    back = np.full(len(result), NONE)
    back[partner[matched]] = matched
    times = np.union1d(result["t"], truth["t"])
    found, true = _forest(result, back, times), _forest(truth, partner, times)

    missed, ghosts, switches = len(truth) - len(matched), len(result) - len(matched), _switches(found, true)
    true_parent, found_parent = _look_up(partner, true.parent), _look_up(found.parent, partner)
    right = int(((true_parent == found_parent) & (true_parent != NONE)).sum())
    false_links, missed_links = (int((side.parent != NONE).sum()) - right for side in (found, true))
    true_mothers, found_mothers = _matching_divisions(found, true)
    divisions, hits = int(found.divides.sum() + true.divides.sum()), len(true_mothers)
    in_depth = int((true.generation[true_mothers] == found.generation[found_mothers]).sum())
    return {
        "mota": 1 - (missed + ghosts + switches) / len(truth),
        "motp": fraction(distances[matched].sum(), len(matched)),
        "mitotic_branching_correctness": fraction(hits, divisions - hits),
        "mitotic_branching_correctness_by_generation": fraction(in_depth, divisions - in_depth),
        "leaf_retrieval": _leaf_retrieval(found, true),
        "recall": fraction(_overlap(true, found, true.partner != NONE), len(truth)),
        "precision": fraction(_overlap(found, true, found.partner != NONE), len(result)),
        "target_effectiveness": _link_overlap(true, found),
        "track_purity": _link_overlap(found, true),
        "link_errors": false_links + missed_links,
        "division_f1": fraction(2 * hits, divisions),
        "complete_right": _complete_right(found, true),
        "missed_detections": missed,
        "false_detections": ghosts,
        "identity_switches": switches,
        "missed_links": missed_links,
        "false_links": false_links,
        "missed_divisions": int(true.divides.sum()) - hits,
        "false_divisions": int(found.divides.sum()) - hits,
    }


def _numbered(table: pd.DataFrame, name: str) -> pd.DataFrame:
    try:
        table = number_tracks(table)
        table = table.assign(id=read_ids(table), t=numbers(table, "t"))
    except InputError as error:
        raise InputError(f"In the {name}: {error}") from None
    return table[table["track"] != NONE]


def _forest(table: pd.DataFrame, partner: Integers, times: np.typing.ArrayLike) -> _Forest:
    frame, track = np.searchsorted(times, table["t"].to_numpy()), table["track"].to_numpy(np.int64) - 1
    order, length = np.lexsort((frame, track)), np.bincount(track)
    first, last = order[np.cumsum(length) - length], order[np.cumsum(length) - 1]
    return _Forest(
        frame, parent_rows(table), partner, track, first, last, table["generation"].to_numpy()[first]
    )


def _look_up(values: Integers, rows: Integers) -> Integers:
    """Index `values`, and pass -1 on."""
    return np.append(values, NONE)[rows]


def _switches(found: _Forest, true: _Forest) -> int:
    """Count where a cell takes another track number, or a daughter keeps her mother's."""
    nearest_matched, _ = find_roots(np.where(true.partner == NONE, true.parent, NONE), 0)
    before = _look_up(nearest_matched, true.parent)
    now = np.flatnonzero((true.partner != NONE) & (_look_up(true.partner, before) != NONE))
    before = before[now]
    same_number = found.track[true.partner[now]] == found.track[true.partner[before]]
    return int((same_number != (true.track[now] == true.track[before])).sum())


def _meeting(found: _Forest, true: _Forest, found_ends: Integers, true_ends: Integers) -> Integers:
    """Return the (K, 2) true and found tracks of which one has the given end on the other."""
    pairs = np.vstack(
        [
            np.column_stack([true.track[true_ends], _look_up(found.track, true.partner[true_ends])]),
            np.column_stack([_look_up(true.track, found.partner[found_ends]), found.track[found_ends]]),
        ]
    )
    return np.unique(pairs[(pairs != NONE).all(axis=1)], axis=0)


def _matching_divisions(found: _Forest, true: _Forest) -> tuple[Integers, Integers]:
    """Return the true and found tracks that divide at about the same time into the same daughters."""
    own, other = _meeting(found, true, found.last, true.last).T
    timely = np.abs(true.frame[true.last[own]] - found.frame[found.last[other]]) <= _TOLERANCE
    mothers = pd.DataFrame({"true": own[timely], "found": other[timely]})
    own, other = _meeting(found, true, found.first, true.first).T
    daughters = pd.DataFrame(
        {"true": true.mother[own], "found": found.mother[other], "own": own, "other": other}
    )
    agreeing = daughters.merge(mothers).groupby(["true", "found"]).nunique().min(axis=1)
    pairs = agreeing[agreeing >= 2].reset_index().drop_duplicates("true").drop_duplicates("found")
    return pairs["true"].to_numpy(np.int64), pairs["found"].to_numpy(np.int64)


def _leaf_retrieval(found: _Forest, true: _Forest) -> float:
    """Jaccard index of the cells of the last frame that are followed from their beginning."""
    leaves = [side.frame[side.last] == true.frame.max() for side in (true, found)]
    own, other = _meeting(found, true, found.first, true.first).T
    timely = np.abs(true.frame[true.first[own]] - found.frame[found.first[other]]) <= _TOLERANCE
    hits = int((timely & leaves[0][own] & (true.partner[true.last[own]] == found.last[other])).sum())
    return fraction(hits, leaves[0].sum() + leaves[1].sum() - hits)


def _overlap(own: _Forest, other: _Forest, counted: Booleans) -> int:
    """Sum, over tracks, the most `counted` detections that one shares with a single track of the other."""
    shared = pd.DataFrame({"own": own.track[counted], "other": other.track[own.partner[counted]]})
    return int(shared.value_counts().groupby("own").max().sum())


def _link_overlap(own: _Forest, other: _Forest) -> float:
    before = _look_up(own.partner, own.previous)
    agree = (before != NONE) & (before == _look_up(other.previous, own.partner))
    return fraction(_overlap(own, other, agree), (own.previous != NONE).sum())


def _complete_right(found: _Forest, true: _Forest) -> float:
    """The share of true tracks from birth to division that are found with the same mother and detections."""
    claimed = _look_up(found.track, true.partner)
    candidate = claimed[true.first]
    intact = np.bincount(true.track, claimed == candidate[true.track]) == true.length
    whole_length = np.where((found.mother != NONE) & found.divides, found.length, 0)
    intact &= _look_up(true.partner, true.parent[true.first]) == _look_up(
        found.parent, true.partner[true.first]
    )
    complete = (true.mother != NONE) & true.divides
    return fraction(
        (complete & intact & (_look_up(whole_length, candidate) == true.length)).sum(), complete.sum()
    )


def match_detections(
    result: pd.DataFrame,
    truth: pd.DataFrame,
    match: Literal["auto", "id", "position"],
    max_distance: float | None,
) -> tuple[Integers, Floats]:
    """Return the row of `result` for each row of `truth` (-1 for none), and their distances (else NaN)."""
    if match not in ("auto", "id", "position"):
        raise InputError(f"Detections are matched by 'id' or 'position', not by '{match}'.")
    if max_distance is not None and not 0 < max_distance < np.inf:
        raise InputError("The largest distance between matching detections must be above 0.")
    axes = [axis for axis in "zyx" if axis in result and axis in truth]
    for table in (result, truth):
        check_positions(table, axes)
    found, true = (
        np.column_stack([numbers(table, axis) for axis in ["t", *axes]]) for table in (result, truth)
    )
    rows: Integers = pd.Index(result["id"]).get_indexer(truth["id"])
    if match == "auto":
        shared = rows >= 0
        same = 2 * shared.sum() > len(truth) and np.allclose(found[rows[shared]], true[shared], atol=1e-3)
        match = "id" if same or not axes else "position"
    if match == "position":
        if not axes:
            raise InputError("Matching by position needs the columns 'x' and 'y' in both tables.")
        rows = _match_positions(found, true, max_distance)
    distances = np.full(len(truth), np.nan)
    if axes:
        distances[rows >= 0] = np.linalg.norm(found[rows[rows >= 0], 1:] - true[rows >= 0, 1:], axis=1)
    return rows, distances


def _match_positions(found: Floats, true: Floats, max_distance: float | None) -> Integers:
    """Match as many as possible in each frame, and of those matchings take the closest."""
    found_in, true_in = (pd.Series(table[:, 0]).groupby(table[:, 0]).indices for table in (found, true))
    if max_distance is None:
        gaps = np.concatenate(
            [KDTree(true[own, 1:]).query(true[own, 1:], [2])[0] for own in true_in.values()]
        )
        gaps = gaps[np.isfinite(gaps) & (gaps > 0)]
        max_distance = float(np.median(gaps)) / 2 if len(gaps) else _LONE_DISTANCE
    rows = np.full(len(true), -1)
    for time in true_in.keys() & found_in.keys():
        own, other = true_in[time], found_in[time]
        distance, nearest = KDTree(found[other, 1:]).query(true[own, 1:], _CANDIDATES)
        row, rank = np.nonzero(distance <= max_distance)
        # Each true cell has a stand-in, which is dearer than any real match.
        alone = np.arange(len(own))
        costs = np.r_[1 + distance[row, rank] / max_distance, np.full(len(own), 100.0)]
        graph = sparse.csr_array((costs, (np.r_[row, alone], np.r_[nearest[row, rank], len(other) + alone])))
        _, column = min_weight_full_bipartite_matching(graph)
        real = column < len(other)
        rows[own[real]] = other[column[real]]
    return rows
