"""The motion that cells share: the drift of the whole field, and the tissue's local flow."""

from dataclasses import dataclass

import numpy as np

from napari_flyqma.model.arrays import Floats, Integers
from napari_flyqma.tracking.hypotheses import Beliefs, group_starts
from napari_flyqma.tracking.movie import FieldOfView, Movie
from napari_flyqma.tracking.numbering import NONE
from napari_flyqma.tracking.residuals import regress, squared

# These were set by judgement, with the ten published lineages of benchmarks/tracking.py in view.
# Frames whose cells miss their nearest successors by this share of the spacing may have jumped.
_MISMATCH = 0.25
# A jump is sought among the offsets from a few cells to many in the next frame, chosen on a small sample
# and checked on a large one.
_ANCHORS, _OFFSETS, _SAMPLE, _CHECK = 4, 100, 40, 400
# The best of many wrong shifts also fits a little better, by up to this many standard errors.
_BY_CHANCE = 3
# A frame needs this many cells to be registered, and more than this many moves to show a drift.
_FEWEST_TO_REGISTER, _FEWEST_TO_DRIFT = 8, 2.5
# This many imagined pairs of touching cells share no motion.
_PRIOR_PAIRS = 10


@dataclass(frozen=True)
class Flow:
    """The field's (F, D) `drift` since the first frame, the (N, D) `steady` positions without it, and the
    velocity of the tissue around each detection, on top of the drift, just `after` and `before` its frame.
    """

    drift: Floats
    steady: Floats
    after: Floats
    before: Floats

    @classmethod
    def of(cls, movie: Movie, jumps: Floats, after: Floats, before: Floats) -> "Flow":
        """Add up the (F, D) `jumps` into each frame."""
        drift = np.cumsum(jumps, axis=0)
        return cls(drift, movie.points - drift.take(movie.frame, axis=0), after, before)

    def own_step(self, movie: Movie, earlier: Integers, later: Integers) -> Floats:
        """Return the (M, D) displacements between detections, less what the tissue carried them."""
        carried = self.after.take(earlier, axis=0)
        gap = np.flatnonzero(movie.frame[later] - movie.frame[earlier] > 1)
        carried[gap] = (carried[gap] + self.before[later[gap]]) / 2
        carried *= movie.elapsed(earlier, later)[:, None]
        step: Floats = self.steady.take(later, axis=0) - self.steady.take(earlier, axis=0) - carried
        return step

    def carry(self, movie: Movie, cells: Integers, frames: int) -> tuple[Floats, Integers]:
        """Return where the tissue takes `cells` so many frames on (back if negative), and that frame."""
        now = movie.frame[cells]
        then = now + frames
        velocity = (self.after if frames > 0 else self.before).take(cells, axis=0)
        shift = (
            self.drift.take(then, axis=0)
            - self.drift.take(now, axis=0)
            + velocity * (movie.times[then] - movie.times[now])[:, None]
        )
        return movie.points.take(cells, axis=0) + shift, then


def register_frames(movie: Movie, field: FieldOfView) -> Flow:
    """Register frames between which the whole field moved too far for nearest neighbours to match."""
    starts = group_starts(movie.frame, len(movie.times))
    jumps = np.zeros((len(movie.times), movie.dimensions))
    random = np.random.default_rng(0)

    def mismatch(cells: Integers, shifts: Floats) -> Floats:
        """The mean distance to the next frame's detections after each shift, as a share of the spacing."""
        places = (movie.points[cells] + shifts[:, None]).reshape(-1, movie.dimensions)
        distance, _ = field.search.nearest(places, np.tile(movie.frame[cells] + 1, len(shifts)), 1)
        misses = np.minimum(distance.reshape(len(shifts), -1) / field.spacing[cells], 2 * _MISMATCH)
        mean: Floats = misses.mean(axis=1)
        return mean

    for frame in np.flatnonzero(np.diff(starts)[:-1] >= _FEWEST_TO_REGISTER):
        cells = starts[frame] + random.permutation(starts[frame + 1] - starts[frame])
        sample, check = cells[:_SAMPLE], cells[-_CHECK:]
        if mismatch(sample, jumps[:1])[0] <= _MISMATCH:
            continue
        anchors = sample[np.argsort(-field.depth[sample], kind="stable")[:_ANCHORS]]
        _, found = field.search.nearest(movie.points[anchors], movie.frame[anchors] + 1, _OFFSETS)
        shifts = (movie.points[found] - movie.points[anchors, None])[found != NONE]
        best = shifts[np.argmin(mismatch(sample, shifts))]
        unshifted, shifted = mismatch(check, np.array([jumps[0], best]))
        if shifted < unshifted - _BY_CHANCE * _MISMATCH / 2 / np.sqrt(len(check)):
            jumps[frame + 1] = best
    return Flow.of(movie, jumps, np.zeros_like(movie.points), np.zeros_like(movie.points))


def fit_flow(movie: Movie, field: FieldOfView, beliefs: Beliefs, last: Flow) -> Flow:
    """Learn the drift and flow from the probable steps between successive frames."""
    owner, later = beliefs.hypotheses.links()
    earlier = beliefs.hypotheses.source[owner]
    weights = beliefs.probability[owner] * (movie.frame[later] - movie.frame[earlier] == 1)
    moves = ~beliefs.hypotheses.divides[owner]
    steps = movie.points.take(later, axis=0) - movie.points.take(earlier, axis=0)
    frame = movie.frame[later]

    frames = len(movie.times)
    mean, count = _average(frame, steps, weights * moves, frames)
    scatter = (weights * moves) @ squared(steps - mean.take(frame, axis=0))
    error = scatter / max(np.maximum(count - 1, 0).sum(), 1) / np.maximum(count, 1)
    # A mean step no larger than its own error is no drift, and one cell cannot tell drift from motion.
    mean *= np.clip(1 - error / (squared(mean) + 1e-30), 0, 1)[:, None]
    jumps = np.where(count[:, None] > _FEWEST_TO_DRIFT, mean, np.diff(last.drift, axis=0, prepend=0))
    velocity = (steps - jumps.take(frame, axis=0)) / movie.elapsed(earlier, later)[:, None]

    leaving, left = _average(earlier, velocity, weights * np.where(moves, 1, 0.5), len(movie))
    arriving, arrived = _average(later, velocity, weights * moves, len(movie))
    rings = field.ring_means(leaving, left)
    fit = regress(
        rings.reshape(-1, rings.shape[-1]),
        leaving.ravel(),
        np.repeat(left, movie.dimensions),
        prior=np.zeros(rings.shape[-1]),
        prior_variance=float(squared(leaving).mean()) + 1e-30,
    )
    shares = np.maximum(fit.coefficients, 0)
    after, before = (np.tensordot(means, shares, 1) for means in (rings, field.ring_means(arriving, arrived)))
    after += _carried_together(field, leaving - after, left)
    return Flow.of(movie, jumps, after, before)


def _carried_together(field: FieldOfView, velocity: Floats, seen: Floats) -> Floats:
    """Return the velocity that cells in contact share, which is the same whichever of them went where."""
    partner = field.neighbours[:, 0]
    contact, partners = field.contact * seen * seen[partner], velocity.take(partner, axis=0)
    likeness = contact @ np.einsum("ij,ij->i", velocity, partners)
    correlation = max(
        likeness / (contact @ squared(velocity) + _PRIOR_PAIRS * squared(velocity).mean() + 1e-30), 0
    )
    shared: Floats = correlation / (1 + correlation) * contact[:, None] * (velocity + partners)
    return shared


def _average(groups: Integers, vectors: Floats, weights: Floats, size: int) -> tuple[Floats, Floats]:
    total = np.bincount(groups, weights, size).astype(float)
    sums = np.column_stack([np.bincount(groups, weights * axis, size) for axis in vectors.T])
    return sums / np.maximum(total, 1e-9)[:, None], total
