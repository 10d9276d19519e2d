"""Belief propagation: how probable each hypothesis is, given that a detection has one past and one future.

Each detection is a factor over its ways to arrive (start a track, move in, be born) and to depart (end, move
on, divide). A link carries a message forward and one backward: the odds for it from either side alone.
"""

from dataclasses import dataclass

import numpy as np

from napari_flyqma.model.arrays import Booleans, Floats, Integers
from napari_flyqma.model.jit import jit
from napari_flyqma.tracking.hypotheses import Beliefs, Hypotheses, group_starts, index_keys
from napari_flyqma.tracking.numbering import NONE

# These were set by judgement, with the ten published lineages of benchmarks/tracking.py in view.
# Messages have settled when they change by less than this share.
_TOLERANCE = 0.1
# After this many sweeps messages move only half way, or they would circle among look-alike cells.
_UNDAMPED = 3
# Links surer than one less this are all softened alike.
_SOFTENED = 0.05
# Odds are capped here, where subtracting a term from its sum runs out of digits: no result depends on it.
_SUREST = 1e12


@dataclass(frozen=True)
class Graph:
    """Hypotheses sorted by source, and the A arrivals that they imply, sorted by the detection reached.

    Attributes
    ----------
    at, origin : (A,) int
        Where a cell arrives, and from where. Each detection's first arrival is a start, from -1.
    born : (A,) bool
        Whether it arrives as a daughter.
    first, second : (H,) int
        The arrivals at a hypothesis's target and sister; -1 for none.
    twin : (A,) int
        The arrival by the same link but of the other kind; -1 for none.
    """

    hypotheses: Hypotheses
    at: Integers
    origin: Integers
    born: Booleans
    first: Integers
    second: Integers
    twin: Integers


@dataclass(frozen=True)
class Weights:
    """The weights of all that can happen to N detections.

    Attributes
    ----------
    onward, rows : float and (A,) int
        After arrival `a`, the k-th hypothesis of that detection has the weight `onward[rows[a] + k]`.
    start, end, false : (N,) float
    """

    onward: Floats
    rows: Integers
    start: Floats
    end: Floats
    false: Floats


def build_graph(hypotheses: Hypotheses, size: int) -> Graph:
    """Index hypotheses, which are sorted by source, among `size` detections."""
    owner, child = hypotheses.links()
    links = child * (size + 1) + hypotheses.source[owner] + 1
    keys = np.r_[2 * links + hypotheses.divides[owner], 2 * np.arange(size) * (size + 1)]
    keys, arrival = index_keys(keys)
    at, origin = np.divmod(keys // 2, size + 1)
    second, twin = np.full(len(hypotheses), NONE), np.full(len(keys), NONE)
    second[hypotheses.divides] = arrival[len(hypotheses) : len(owner)]
    paired = np.flatnonzero(np.diff(keys // 2) == 0)
    twin[paired], twin[paired + 1] = paired + 1, paired
    return Graph(hypotheses, at, origin - 1, keys % 2 == 1, arrival[: len(hypotheses)], second, twin)


def propagate(graph: Graph, weights: Weights, sweeps: int, soften: bool = False) -> Beliefs:
    """Pass messages forward and back through the movie until they settle, or for so many sweeps.

    Where two cells could have swapped, messages go round the loop and end up sure of the likelier way.
    `soften` weighs each contested link by the root of its doubt, which makes a lone swap come out right.
    """
    size = len(weights.start)
    arrivals, departures = group_starts(graph.at, size), group_starts(graph.hypotheses.source, size)
    # The extra last element is what the index -1 finds.
    forward, backward = np.zeros(len(graph.at) + 1), np.ones(len(graph.at) + 1)
    forward[arrivals[:-1]] = weights.start
    backward[:-1] = 1 / (weights.start + weights.false)[graph.at]
    probability, (start, end, false) = np.zeros(len(graph.hypotheses)), np.zeros((3, size))
    _sweep(
        sweeps,
        soften,
        (arrivals, departures, graph.first, graph.second, graph.twin, graph.origin, graph.at, weights.rows),
        (weights.onward, weights.end, weights.false),
        (forward, backward, probability, start, end, false),
    )
    return Beliefs(graph.hypotheses, probability, start, end, false)


@jit
def _revise(messages: Floats, index: int, message: float, damped: bool) -> bool:
    """Store a message and tell whether it changed enough for its receiver to be visited again."""
    old = messages[index]
    messages[index] = np.sqrt(old * message) if damped else message
    return bool(abs(message - old) > _TOLERANCE * old)


@jit
def _sweep(
    sweeps: int,
    soften: bool,
    indices: tuple[Integers, ...],
    weights: tuple[Floats, ...],
    results: tuple[Floats, ...],
) -> None:
    arrivals, departures, first, second, twin, origin, at, rows = indices
    onward, end, false = weights
    forward, backward, probability, starts, ends, is_false = results
    size, count = len(false), len(forward)
    future, through, softness = np.zeros(count), np.zeros(count), np.ones(count)
    due, revised = np.ones(size, np.bool_), np.full(count, NONE)
    for sweep in range(sweeps):
        damped = sweep >= _UNDAMPED
        for turn in range(size):
            node = size - 1 - turn if sweep % 2 else turn
            if not due[node]:
                continue
            due[node] = False
            low, high = departures[node], departures[node + 1]

            # Sum over every pair of a way in and a way out.
            for way in range(low, high):
                probability[way] = through[first[way]] = through[second[way]] = 0.0
            total, arriving = false[node], 0.0
            for arrival in range(arrivals[node], arrivals[node + 1]):
                incoming, ahead = forward[arrival] * softness[arrival], end[node]
                for way in range(low, high):
                    weight = onward[rows[arrival] + way - low] * backward[first[way]] * backward[second[way]]
                    ahead += weight
                    probability[way] += incoming * weight
                future[arrival] = ahead * softness[arrival]
                arriving += incoming
                total += incoming * ahead
            starts[node] = forward[arrivals[node]] * future[arrivals[node]] / total
            ends[node], is_false[node] = arriving * end[node] / total, false[node] / total

            # Send a message back along each way in.
            least = total / _SUREST
            contested = (
                soften and origin[arrivals[node + 1] - 1] != origin[min(arrivals[node] + 1, count - 2)]
            )
            for arrival in range(arrivals[node] + 1, arrivals[node + 1]):
                linked = forward[arrival] * future[arrival] + forward[twin[arrival]] * future[twin[arrival]]
                unlinked = max(total - linked, least)
                if contested:
                    doubt = (unlinked / total + _SOFTENED) / (1 + _SOFTENED)
                    due[node] |= _revise(softness, arrival, np.sqrt(doubt), contested)
                if _revise(backward, arrival, future[arrival] / unlinked, damped):
                    due[origin[arrival]] = True
                    due[node] |= damped

            # Send a message on along each way out.
            for way in range(low, high):
                through[first[way]] += probability[way]
                through[second[way]] += probability[way]
                probability[way] /= total
            through[NONE] = 0.0
            for way in range(low, high):
                for arrival in (first[way], second[way]):
                    if arrival != NONE and revised[arrival] != sweep:
                        revised[arrival] = sweep
                        unlinked = max(total - through[arrival] - through[twin[arrival]], least)
                        if _revise(forward, arrival, through[arrival] / backward[arrival] / unlinked, damped):
                            due[at[arrival]] = True
                            due[node] |= damped
