"""A Kalman filter for a cell's own motion: a velocity that fades, a random walk, and errors of position.

A state is a row: the covariances of position and velocity (pp, pv, vv), which all axes share; the filtered
position less the detected one (D); and the velocity (D).
"""

from typing import NamedTuple

import numpy as np

from napari_flyqma.model.arrays import Floats, Integers
from napari_flyqma.model.jit import jit
from napari_flyqma.tracking.numbering import NONE
from napari_flyqma.tracking.residuals import squared, subsample

# These were set by judgement, with the ten published lineages of benchmarks/tracking.py in view.
# Steps are correlated up to this many frames apart. This many imagined pairs of them are unrelated, which
# keeps a short movie near a plain random walk.
_LAGS, _PRIOR_PAIRS = 5, 10
# Steps are cut to this many times the median, so that wrong links cannot rule.
_LONGEST_STEP = 2.5
# At least this share of a step is never foreseen.
_LEAST_DIFFUSION = 0.05
# The values tried of the persistence, and of the speed.
_PERSISTENCES, _SPEEDS = 50, 96


class Dynamics(NamedTuple):
    """Variances along one axis in one frame, and the share of its velocity that a cell keeps."""

    error: float
    diffusion: float
    speed: float
    persistence: float


def fit_dynamics(steps: Floats, previous: Integers) -> Dynamics:
    """Match the correlations between a cell's successive steps; the variances sum to that of a step, 1.

    `steps` is (N, D), NaN where a detection was not reached in one frame from its `previous` one.
    """
    lengths = np.sqrt(squared(steps))
    known = np.flatnonzero(lengths > 0)
    known = known[subsample(len(known))]
    if not len(known):
        return Dynamics(0.0, 1.0, 0.0, 0.0)
    cap = _LONGEST_STEP * np.median(lengths[known])
    steps = steps * (cap / np.maximum(lengths, cap))[:, None]
    power = squared(steps[known]).mean()
    correlations = np.zeros(_LAGS)
    later: Integers = known
    earlier = later
    for lag in range(_LAGS):
        earlier = previous[earlier]
        usable = np.isfinite(lengths[earlier])
        later, earlier = later[usable], earlier[usable]
        correlations[lag] = np.vdot(steps[later], steps[earlier]) / power / (len(later) + _PRIOR_PAIRS)

    # At lag k the correlation is speed * persistence**k, less the error at lag 1.
    grids = np.mgrid[0 : 0.99 : _PERSISTENCES * 1j, 0 : 1 - _LEAST_DIFFUSION : _SPEEDS * 1j]
    persistence, speed = grids.reshape(2, -1)
    expected = speed[:, None] * persistence[:, None] ** np.arange(1, _LAGS + 1)
    error = np.clip(expected[:, 0] - correlations[0], 0, np.maximum(1 - _LEAST_DIFFUSION - speed, 0) / 2)
    expected[:, 0] -= error
    best = np.argmin((expected - correlations) ** 2 @ (1.0 / np.arange(1, _LAGS + 1) ** 2))
    diffusion = 1 - speed[best] - 2 * error[best]
    return Dynamics(float(error[best]), float(diffusion), float(speed[best]), float(persistence[best]))


def fresh_states(dynamics: Dynamics, count: int, dimensions: int) -> Floats:
    """Return the states of cells that are seen for the first time."""
    return np.tile([dynamics.error, 0.0, dynamics.speed, *[0.0] * 2 * dimensions], (count, 1))


@jit
def _forecast(dynamics: Dynamics, pp: float, pv: float, vv: float, time: float) -> tuple[float, ...]:
    """Return how far a velocity carries, how much of it is left, and the covariances after `time`."""
    _, diffusion, speed, persistence = dynamics
    left = persistence if time == 1 else persistence**time
    reach = (1 - left) / (1 - persistence)
    roam = (time * (1 + persistence) - 2 * persistence * reach) / (1 - persistence) - reach**2
    return (
        reach,
        left,
        pp + 2 * reach * pv + reach**2 * vv + diffusion * time + speed * max(roam, 0.0),
        left * (pv + reach * vv) + speed * reach * max(persistence - left, 0.0),
        left**2 * vv + speed * (1 - left**2),
    )


@jit
def predict(dynamics: Dynamics, states: Floats, which: Integers, elapsed: Floats) -> tuple[Floats, Floats]:
    """Return the (M, D) steps expected from `states[which]` in the (M,) times, and their variances."""
    dimensions = (states.shape[1] - 3) // 2
    steps, variance = np.empty((len(which), dimensions)), np.empty(len(which))
    for index, row in enumerate(which):
        reach, _, pp, _, _ = _forecast(
            dynamics, states[row, 0], states[row, 1], states[row, 2], elapsed[index]
        )
        variance[index] = pp + dynamics.error
        for axis in range(dimensions):
            steps[index, axis] = states[row, 3 + axis] + reach * states[row, 3 + dimensions + axis]
    return steps, variance


@jit
def update(
    dynamics: Dynamics, states: Floats, which: Integers, steps: Floats, elapsed: Floats, updated: Floats
) -> None:
    """Write to `updated` what `states[which]` become after (M, D) steps; rows with `which` -1 are skipped.

    Passing `states` as `updated` filters whole tracks, since rows are in order of time.
    """
    dimensions = steps.shape[1]
    for index, row in enumerate(which):
        if row == NONE:
            continue
        reach, left, pp, pv, vv = _forecast(
            dynamics, states[row, 0], states[row, 1], states[row, 2], elapsed[index]
        )
        variance = pp + dynamics.error
        for axis in range(dimensions):
            velocity = states[row, 3 + dimensions + axis]
            residual = steps[index, axis] - states[row, 3 + axis] - reach * velocity
            updated[index, 3 + axis] = -dynamics.error / variance * residual
            updated[index, 3 + dimensions + axis] = left * velocity + pv / variance * residual
        updated[index, 0] = pp * dynamics.error / variance
        updated[index, 1] = pv * dynamics.error / variance
        updated[index, 2] = vv - pv**2 / variance
