"""The dosage model: the levels and spreads expected of 0, 1 and 2 copies, as `asinh(level / unit)`."""

import math

import numpy as np

from napari_flyqma.annotation.results import DosageModel
from napari_flyqma.model.arrays import Floats

# These limits are judgements about steps that should be twofold, or fourfold for two copies.
#: A step of this size or less is too small for a copy of the marker, unless a background hides it.
SMALL_STEP = math.log(1.5)
#: A step of this size or more is too large for one more copy, unless it is the first.
LARGE_STEP = math.log(3.3)
# Two classes further apart than this are not even two doublings.
_HUGE_STEP = math.log(5.5)
# The second copy adds at most this many times what the first does.
_SECOND_COPY = 1.3
#: A marker with no noise still needs a width.
LEAST_SPREAD = 0.005
#: The degrees of freedom that Student's t may have; the last is as good as normal.
TAILS = (3, 5, 9, 15, 63)
# A class's spread leans on that of all classes with the weight of this many cells, plus as many as it has.
_POOLED_CELLS = 300
# The floor's spread is at least this share of the range of levels, lest a spike at zero rule the fit.
_FLOOR_SPREAD = 0.02


def responses(kind: DosageModel, means: Floats) -> Floats:
    """Return how far each mean moves when the marker, but not the background, brightens by a log unit."""
    levels = np.sinh(means)
    background = 0.0
    if kind in ("floor", "raised"):
        background = max(levels[0] if kind == "floor" else 2 * levels[0] - levels[1], 0.0)
    moves: Floats = np.maximum(levels - background, 0) / np.cosh(means)
    return moves


def expected_steps(kind: DosageModel, means: Floats) -> dict[int, float]:
    """Return the step expected from a class to the next, for the classes where the dosage model sets one."""
    levels = np.sinh(means)
    if kind == "doubling":
        factor = 4 if skips_a_copy(means) else 2
        return {k: math.asinh(factor * levels[k]) - means[k] for k in range(len(means) - 1)}
    if kind == "free" or len(means) < 3:
        return {}
    return {1: math.asinh(levels[1] + (1 if kind == "floor" else 2) * (levels[1] - levels[0])) - means[1]}


def skips_a_copy(means: Floats) -> bool:
    """Tell whether two classes are nearer two doublings apart than one."""
    return len(means) == 2 and bool(means[1] - means[0] > 1.6 * math.log(2))


def revise_model(kind: DosageModel, means: Floats) -> DosageModel:
    """Give up `doubling` once the first step has moved too far from it."""
    if kind != "doubling":
        return kind
    step = means[1] - means[0]
    if step > (LARGE_STEP if len(means) == 3 else _HUGE_STEP):
        return "floor"
    return "raised" if step < SMALL_STEP else kind


def hold_second_copy(means: Floats, counts: Floats) -> Floats:
    """Keep +/− from sliding down among the dim cells at clone borders, on a `floor` model of three."""
    floor, one, _ = np.sinh(means)
    excess = max(means[2] - math.asinh(one + _SECOND_COPY * (one - floor)), 0.0)
    share = counts[2] / (counts[1:].sum() + 1e-9)
    held: Floats = means + excess * np.array([0, share, share - 1])
    return held


def estimate_spreads(
    squares: Floats, counts: Floats, kind: DosageModel, responses: Floats, guess: float, extent: float
) -> Floats:
    """Turn (K,) sums of squared residuals into spreads; `guess` counts as two cells."""
    shape = np.ones(len(counts))
    if kind in ("floor", "raised"):
        # Noise grows with the marker's own light, of which a background is no part.
        shape = np.maximum(responses / max(responses[-1], 1e-9), 0.3) ** 2
    lit = slice(1 if kind == "floor" else 0, None)
    pooled = shape * ((squares / shape)[lit].sum() + 2 * guess**2) / (counts[lit].sum() + 2)
    borrowed = _POOLED_CELLS + (0 if kind == "floor" else counts)
    variances = (squares + borrowed * pooled) / (counts + borrowed)
    if kind == "floor":
        variances[0] = max((squares[0] + 2 * guess**2) / (counts[0] + 2), (_FLOOR_SPREAD * extent) ** 2)
    spreads: Floats = np.sqrt(np.maximum(variances, LEAST_SPREAD**2))
    return spreads


def log_constant(tails: int) -> float:
    """Return the logarithm of the constant factor of Student's t density."""
    return math.lgamma((tails + 1) / 2) - math.lgamma(tails / 2) - math.log(tails * math.pi) / 2


def choose_tails(squares: Floats, weights: Floats, tails: int) -> tuple[int, float]:
    """Try the degrees of freedom next to `tails`; return the best, and the factor that the spreads then need.

    `squares` (K, N) are squared residuals in spreads, and `weights` the classes' priors over their spreads.
    """
    place = TAILS.index(tails)
    options = []
    for option in TAILS[max(place - 1, 0) : place + 2]:
        # About how the best scale of a t differs between degrees of freedom, for the same data.
        variance = (1 + 1.3 / tails) / (1 + 1.3 / option)
        density = (weights * (1 + squares / (variance * option)) ** (-(option + 1) / 2)).sum(axis=0)
        score = np.log(density + 1e-100).mean() + log_constant(option) - math.log(variance) / 2
        options.append((score, option, math.sqrt(variance)))
    return max(options)[1:]
