"""The compiled loops of the field: likelihoods, belief propagation and the sums that EM needs.

Arrays always have three classes, so that the loops unroll; an absent class has no likelihood.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from napari_flyqma.model.arrays import Floats, Integers
from napari_flyqma.model.jit import jit

CLASSES = 3
#: The order of the pairs of unlike classes in a vector of couplings.
PAIRS = ((0, 0, 1), (1, 2, 2))
# A logistic curve of this slope is within 0.01 of the normal distribution function (Haley 1952).
_PROBIT = 1.702
# No clipped value is taken to be less likely than this, since some are dropouts.
_DROPOUT = 1e-6
# This keeps products above zero; no result depends on it.
_TINY = 1e-100
# Adjacent cells form triangles, around which what a cell said comes back to it. Plain belief propagation
# counts that as news and is too sure, so this share of a message is taken out of the answer a second time.
_ECHO = 0.5


class Links(NamedTuple):
    """Cell i hears from its neighbours on links `starts[i]` to `starts[i + 1]` and answers on `back`."""

    starts: Integers
    back: Integers
    #: The most neighbours that a cell has.
    degree: int


def link_cells(edges: Integers, count: int) -> Links:
    """Turn (E, 2) edges into two directed links each."""
    here, there = edges.T.astype(np.int32)
    ends = (np.concatenate([here, there]), np.concatenate([there, here]))
    matrix = sparse.csr_array((np.ones(2 * len(edges), np.int32), ends), shape=(count, count))
    matrix.data = np.arange(matrix.nnz, dtype=np.int32)
    return Links(matrix.indptr.astype(np.int32), matrix.T.tocsr().data, int(np.diff(matrix.indptr).max()))


@jit
def fill_likelihoods(
    values: Floats,
    clipped: Integers,
    centres: Floats,
    spreads: Floats,
    tails: int,
    evidence: Floats,
) -> None:
    """Fill (4, N, 3) `evidence` with each cell's likelihood in each class, and EM's weight and moments.

    `centres` (K, N) is the level expected of each cell in each class. The noise is Student's t with an
    odd number of degrees of freedom, less its constant factor. The moments are the weighted residual and its
    square, in spreads. `clipped` is -1 or 1 at the detector's limits.
    """
    classes = len(spreads)
    for cell in range(len(values)):
        value, side = values[cell], clipped[cell]
        if np.isnan(value):
            for k in range(classes):
                evidence[0, cell, k] = 1.0
            continue
        nearest, least = 0, np.inf
        for k in range(classes):
            residual = value - centres[k, cell]
            if abs(residual) < least:
                nearest, least = k, abs(residual)
            residual /= spreads[k]
            if side == 0:
                decay = tails / (tails + residual * residual)
                weight = decay * (tails + 1) / tails
                likelihood = decay ** ((tails + 1) // 2) / spreads[k] + _TINY
                first, second = weight * residual, weight * residual * residual
            else:
                beyond = 1 / (1 + np.exp(_PROBIT * side * residual))
                likelihood = beyond + _DROPOUT
                weight = beyond / likelihood
                first = weight * side * _PROBIT * (1 - beyond)
                second = max(1 + residual * first, 0.0)
            evidence[0, cell, k] = likelihood
            evidence[1, cell, k] = weight
            evidence[2, cell, k] = first
            evidence[3, cell, k] = second
        # A wide class must not claim cells on the far side of its neighbour.
        for k in range(nearest + 1, classes):
            if value < centres[k - 1, cell]:
                evidence[0, cell, k] = min(evidence[0, cell, k], evidence[0, cell, k - 1])
        for k in range(nearest - 1, -1, -1):
            if value > centres[k + 1, cell]:
                evidence[0, cell, k] = min(evidence[0, cell, k], evidence[0, cell, k + 1])


@jit
def propagate(
    starts: Integers,
    back: Integers,
    degree: int,
    likelihood: Floats,
    odds: Floats,
    affinity: Floats,
    messages: Floats,
    belief: Floats,
    predicted: Floats,
    slopes: Floats,
) -> None:
    """Update every message once, cell by cell.

    `messages` (2E, 3) holds what each neighbour believes of itself without the cell that listens. Also fills
    `belief` (N, 3); `predicted` (N,), the likelihood of a cell's level given all the others; and `slopes`
    (N, 6), the gradient of its logarithm in the log `odds` and the log `affinity` of each of `PAIRS`.
    """
    a01, a02, a12 = affinity[0], affinity[1], affinity[2]
    heard = np.empty((degree, CLASSES))
    for cell in range(len(likelihood)):
        first, last = starts[cell], starts[cell + 1]
        p0, p1, p2 = odds[0], odds[1], odds[2]
        s01 = s02 = s10 = s12 = s20 = s21 = 0.0
        for link in range(first, last):
            m0, m1, m2 = messages[link, 0], messages[link, 1], messages[link, 2]
            v0, v1, v2 = m0 + a01 * m1 + a02 * m2, a01 * m0 + m1 + a12 * m2, a02 * m0 + a12 * m1 + m2
            p0, p1, p2 = p0 * v0, p1 * v1, p2 * v2
            # With thousands of neighbours the product would leave the range of floats.
            if (link - first) % 16 == 15:
                total = p0 + p1 + p2
                p0, p1, p2 = p0 / total, p1 / total, p2 / total
            inverse = 1 / (v0 * v1 * v2)
            v0, v1, v2 = v1 * v2 * inverse, v0 * v2 * inverse, v0 * v1 * inverse
            rest = (1 - _ECHO) * (v0 * m0 + v1 * m1 + v2 * m2)
            heard[link - first, 0] = v0 * (rest + _ECHO * v0)
            heard[link - first, 1] = v1 * (rest + _ECHO * v1)
            heard[link - first, 2] = v2 * (rest + _ECHO * v2)
            s01, s02, s10 = s01 + m1 * v0, s02 + m2 * v0, s10 + m0 * v1
            s12, s20, s21 = s12 + m2 * v1, s20 + m0 * v2, s21 + m1 * v2
        total = p0 + p1 + p2
        p0, p1, p2 = p0 / total + _TINY, p1 / total + _TINY, p2 / total + _TINY
        b0, b1, b2 = p0 * likelihood[cell, 0], p1 * likelihood[cell, 1], p2 * likelihood[cell, 2]
        total = predicted[cell] = b0 + b1 + b2
        b0, b1, b2 = b0 / total, b1 / total, b2 / total
        belief[cell, 0], belief[cell, 1], belief[cell, 2] = b0, b1, b2
        d0, d1, d2 = b0 - p0, b1 - p1, b2 - p2
        slopes[cell, 0], slopes[cell, 1], slopes[cell, 2] = d0, d1, d2
        slopes[cell, 3] = a01 * (d0 * s01 + d1 * s10)
        slopes[cell, 4] = a02 * (d0 * s02 + d2 * s20)
        slopes[cell, 5] = a12 * (d1 * s12 + d2 * s21)
        for link in range(first, last):
            m0, m1, m2 = b0 * heard[link - first, 0], b1 * heard[link - first, 1], b2 * heard[link - first, 2]
            inverse, answer = 1 / (m0 + m1 + m2), back[link]
            messages[answer, 0], messages[answer, 1], messages[answer, 2] = (
                m0 * inverse,
                m1 * inverse,
                m2 * inverse,
            )


@jit
def sufficient_statistics(
    belief: Floats, evidence: Floats, gains: Floats, levers: Floats
) -> tuple[Floats, Floats]:
    """Sum what the update of the means, spreads and shading needs.

    `gains` (K,) is each class's response to shading over its spread, and `levers` (K, N) how far a cell's
    neighbours would move its centre. Returns (7, K) sums by class: of the belief, the weight, both moments,
    weight × lever, weight × lever² and residual × lever. Also returns (K + 2, N) terms for the shading:
    its weight shared with each class's mean, its residual, and its own weight.
    """
    classes = len(gains)
    sums = np.zeros((7, classes))
    terms = np.zeros((classes + 2, len(belief)))
    for k in range(classes):
        count = weights = firsts = seconds = levered = squared = leaning = 0.0
        for cell in range(len(belief)):
            share = belief[cell, k] * (evidence[1, cell, k] > 0)
            weight, first, lever = share * evidence[1, cell, k], share * evidence[2, cell, k], levers[k, cell]
            count, weights, firsts = count + share, weights + weight, firsts + first
            seconds += share * evidence[3, cell, k]
            levered, squared = levered + weight * lever, squared + weight * lever * lever
            leaning += first * lever
            terms[k, cell] = weight * gains[k]
            terms[classes, cell] += first * gains[k]
            terms[classes + 1, cell] += weight * gains[k] * gains[k]
        sums[0, k], sums[1, k], sums[2, k], sums[3, k] = count, weights, firsts, seconds
        sums[4, k], sums[5, k], sums[6, k] = levered, squared, leaning
    return sums, terms
