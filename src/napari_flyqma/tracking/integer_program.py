"""The integer program that picks a consistent set of hypotheses, solved by HiGHS."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import LinearConstraint, milp
from scipy.sparse.csgraph import connected_components

from napari_flyqma.model.arrays import Booleans, Floats, Integers
from napari_flyqma.model.progress import Progress, within
from napari_flyqma.tracking.hypotheses import Edits, Hypotheses

# Independent parts go to the solver together until they have this many hypotheses. It is a matter of
# speed: no result depends on it.
_BATCH = 500
# HiGHS takes a value this near to a whole number for one. A guard against rounding: no result depends on it.
_WHOLE = 1e-6
_TASK = "Choosing among doubtful links"


@dataclass(frozen=True)
class Scores:
    """What the program gains from each hypothesis, and from each tracklet that starts, ends or is false.

    A tracklet is known by its `first` detection, and hypotheses leave from its `last`.
    """

    hypotheses: Hypotheses
    score: Floats
    first: Integers
    last: Integers
    start: Floats
    end: Floats
    false: Floats


def choose(
    scores: Scores, edits: Edits, time_limit: float, progress: Progress
) -> tuple[Hypotheses, Booleans, bool]:
    """Give each tracklet one past and one future, with the highest total score.

    Returns the chosen hypotheses, which tracklets are false, and whether the choice is proven the best.
    """
    hypotheses, size = scores.hypotheses, len(edits.parent)
    # Slot i is detection i's past and slot N + i its future. A slot that nothing takes is a start or an end.
    unfilled = np.zeros(2 * size)
    unfilled[scores.first], unfilled[size + scores.last] = scores.start, scores.end
    owner, later = hypotheses.links()
    false = len(hypotheses) + np.arange(len(scores.first))
    slots = np.r_[later, size + hypotheses.source, scores.first, size + scores.last]
    takers = np.r_[owner, np.arange(len(hypotheses)), false, false]
    takes = sparse.csc_array((np.ones(len(slots)), (slots, takers)), (2 * size, len(hypotheses) + len(false)))
    gain = np.r_[scores.score, scores.false] - unfilled @ takes

    # Edits leave a joined source only hypotheses that obey them; a bonus makes sure that one is taken.
    joined = edits.children[hypotheses.source] > 0
    gain[: len(hypotheses)][joined] += 1 + 4 * np.abs(gain).max()
    chosen, proven = pack(takes, gain, time_limit, progress)
    return hypotheses[chosen[: len(hypotheses)]], chosen[len(hypotheses) :], proven


def pack(
    takes: sparse.csc_array, gain: Floats, time_limit: float, progress: Progress
) -> tuple[Booleans, bool]:
    """Choose columns of `takes` that share no row, for the most gain; also tell if that is proven."""
    deadline = time.monotonic() + time_limit
    useful = np.flatnonzero(gain > 0)
    takes = takes[:, useful]
    contested = takes.sum(axis=1) > 1
    doubtful = contested @ takes > 0
    chosen = np.zeros(len(gain), bool)
    chosen[useful[~doubtful]] = True
    useful, takes = useful[doubtful], takes[:, doubtful][contested]
    unproven = []
    for columns, block in _batches(takes, within(progress, 0, 0.5)):
        own = useful[columns]
        shares = _optimise(block, gain[own], deadline, whole=False)
        chosen[own] = False if shares is None else shares > 1 - _WHOLE
        # Usually the linear program takes nothing in part. That leaves no column free, and proves it right.
        if (free := (block @ chosen[own]) @ block == 0).any():
            chosen[own[free]] = _greedy(block[:, free], gain[own[free]])
            unproven.append(((own[free], block[:, free]), (own, block)))

    # Branching can take any time, so it comes last: among the free columns, then all, small parts first.
    unproven.sort(key=lambda part: len(part[1][0]))
    searches, proven = [part[step] for step in (0, 1) for part in unproven], True
    for done, (own, block) in enumerate(searches):
        progress(_TASK, 0.5 + 0.5 * done / len(searches))
        if (best := _optimise(block, gain[own], deadline, whole=True)) is None:
            proven = False
        else:
            chosen[own] = best > 0.5
    return chosen, proven


def _batches(takes: sparse.csc_array, progress: Progress) -> Iterator[tuple[Integers, sparse.csc_array]]:
    """Yield sets of columns that share no row with the others, each with its own rows of `takes`."""
    if not takes.shape[1]:
        return
    graph = sparse.block_array([[None, takes.T], [takes, None]])
    part = connected_components(graph, directed=False)[1][: takes.shape[1]]
    batch = (np.cumsum(np.bincount(part)) // _BATCH)[part]
    order = np.argsort(batch, kind="stable")
    batches = np.split(order, np.flatnonzero(np.diff(batch[order])) + 1)
    for done, columns in enumerate(batches):
        progress(_TASK, done / len(batches))
        block = takes[:, columns]
        slots, rows = np.unique(block.indices, return_inverse=True)
        yield columns, sparse.csc_array((block.data, rows, block.indptr), (len(slots), len(columns)))


def _optimise(takes: sparse.csc_array, gain: Floats, deadline: float, *, whole: bool) -> Floats | None:
    """Return the best share of each column, or None unless HiGHS finishes.

    What it has found when its time runs out depends on the machine, and is often worse than greedy.
    """
    if (seconds := deadline - time.monotonic()) <= 0:
        return None
    # Presolve takes longer than it saves here, and overruns the limit.
    options = {"time_limit": seconds, "mip_rel_gap": 0.0, "presolve": False}
    once = LinearConstraint(takes, ub=1)
    result = milp(-gain, integrality=int(whole), bounds=(0, 1), constraints=once, options=options)
    return result.x if result.success else None


def _greedy(takes: sparse.csc_array, gain: Floats) -> Booleans:
    chosen, filled = np.zeros(len(gain), bool), np.zeros(takes.shape[0], bool)
    for column in np.argsort(-gain, kind="stable"):
        slots = takes.indices[takes.indptr[column] : takes.indptr[column + 1]]
        if not filled[slots].any():
            chosen[column] = filled[slots] = True
    return chosen
