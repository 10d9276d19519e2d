"""One hypothesis about a disc's classes, improved by EM with belief propagation."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from napari_flyqma.annotation.field import dosage
from napari_flyqma.annotation.field.observations import Observations
from napari_flyqma.annotation.field.propagation import (
    CLASSES,
    fill_likelihoods,
    propagate,
    sufficient_statistics,
)
from napari_flyqma.annotation.field.shading import STAIN
from napari_flyqma.annotation.results import DosageModel
from napari_flyqma.model.arrays import Floats
from napari_flyqma.model.schemes import UNLABELLED

# The neighbour model is three log odds, then the couplings of `PAIRS`. A priori the couplings are near -0.6,
# give or take 0.5 together and 0.08 apart. These are judgements, checked on the reference cultures.
_USUAL_FIELD = np.array([0, 0, 0, -0.6, -0.6, -0.6])
_FIELD_PRECISION = np.eye(2 * CLASSES)
_FIELD_PRECISION[CLASSES:, CLASSES:] = np.linalg.inv(0.5**2 + 0.08**2 * np.eye(CLASSES))
_COUPLING_RANGE = (-2.5, 0.5)
# Messages lag behind the parameters, so Newton's step is damped and capped.
_DAMPING = 0.7
_LONGEST_STEP = 0.5
# A step is expected within this of the dosage model's, by a prior whose heavy tails yield to data.
_STEP_TOLERANCE = 0.04
# This keeps two classes from being equal after rounding; no result depends on it.
_LEAST_STEP = 1e-6
# EM takes beliefs for facts, and so credits the data with about this many times their information.
_OVERSTATEMENT = 3.0
# The share of its neighbours' light that a cell can show, chosen on the labelled layer.
_MOST_SPILL = 0.28
#: Spill and pull together stay below 1, at which brightness would have no level to return to.
MOST_PULL = 0.9
# Patchy brightness can pass for shading, so the polynomial stiffens by this power of 1 / (1 - pull). It is 2
# for the variance of a mean under autoregression; the labelled layer needs one more.
_STIFFENING = 3
# Patches of brightness matter past this standard deviation, an eighth of a copy.
_PATCHY = math.log(2) / 8
# EM has converged when the mean belief and the shading move by less than this, and the neighbour model has
# less than this log likelihood to gain.
_TOLERANCE = 2e-3
_SLIGHT_GAIN = 1.0


class Prior(NamedTuple):
    """What a fit keeps to when a model is applied: the steps between classes, spreads and neighbour model."""

    steps: Floats
    spreads: Floats
    field: Floats


class Fit:
    """A field with one to three classes over some observations, and the beliefs that it leads to.

    Attributes
    ----------
    means, spreads, counts : (K,) floats
    shading, expected : (B,) floats
        The weights of the shading's basis, and those that its prior centres on.
    field : (6,) floats
        The neighbour model.
    belief : (N, 3) floats
        Each cell's probability of each class.
    local : (N,) floats
        The log gain that each cell's neighbours show beyond the shading. It has `pull` times as much.
    genotypes : tuple of int
        The classes' genotypes. Once they are set, the labels that the user gave are evidence.
    """

    def __init__(self, data: Observations, kind: DosageModel, means: ArrayLike, shading: Floats) -> None:
        self.data, self.dosage, self.shading = data, kind, shading
        self.expected = data.basis.expected
        self.means = np.array(means, float)
        self.size = len(self.means)
        self.spreads = np.full(self.size, max(data.noise, dosage.LEAST_SPREAD))
        self.counts = np.zeros(self.size)
        self.field = _USUAL_FIELD
        self.tails, self.spill, self.pull = 15, 0.05, 0.0
        self.prior: Prior | None = None
        self.genotypes: tuple[int, ...] = ()
        self.steps, self.score, self._cost, self._change = 0, -math.inf, 0.0, math.inf
        count = len(data.values)
        self.belief, self._predicted = np.zeros((count, CLASSES)), np.empty(count)
        self._evidence, self._slopes = np.zeros((4, count, CLASSES)), np.empty((count, 2 * CLASSES))
        self.local: Floats = np.zeros(count)
        self._levers = np.zeros((self.size, count))
        self._messages = np.full((len(data.links.back), CLASSES), 1 / CLASSES)

    def moved_to(self, data: Observations) -> Self:
        """Return the same parameters over other cells of the same disc, ready to be improved."""
        fit = type(self)(data, self.dosage, self.means, self.shading)
        fit.spreads, fit.field, fit.tails = self.spreads, self.field, self.tails
        fit.spill, fit.pull, fit.prior = self.spill, self.pull, self.prior
        fit.expected = self.expected
        if data is self.data:
            fit.local = self.local
        return fit

    @property
    def is_patchy(self) -> bool:
        """Whether brightness varies in patches by enough to pass for clones."""
        return bool(self.pull * self.local.std() > _PATCHY)

    def gain(self) -> Floats:
        """Return each cell's (N,) log brightness, relative to the disc's."""
        return self.data.basis.terms @ self.shading + self.pull * self.local

    def corrected(self, *, patches: bool = True) -> Floats:
        """Return the (N,) values without their shading, and by default without patches of brightness."""
        responses = self.belief[:, : self.size] @ dosage.responses(self.dosage, self.means)
        return self.data.values - responses * (self.gain() - (not patches) * self.pull * self.local)

    def improve(self, steps: int, sweeps: int = 1) -> None:
        """Take up to `steps` steps of EM, after as many `sweeps` of the messages if it is the first."""
        if not self.steps:
            self.infer(sweeps)
        for _ in range(steps):
            if self._change < _TOLERANCE:
                break
            belief, shading, pull = self.belief.copy(), self.shading, self.pull
            self._update_levels()
            # Users label the cells that break the rule, which would teach it that neighbours say little.
            gain = self._update_field() if self.size > 1 and self.steps and not self.genotypes else 0.0
            self.steps += 1
            self.infer()
            if self.steps % 5 == 4 and not self.prior:
                self._update_tails()
            self._change = np.abs(self.belief - belief).sum() / len(belief) + abs(pull - self.pull) / 10
            self._change += np.abs(shading - self.shading).sum()
            if gain > _SLIGHT_GAIN or self.steps <= 2:
                self._change = math.inf
        # The likelihood of each level given all the others, which needs no partition function.
        constant = len(self.data.measured) * dosage.log_constant(self.tails)
        self.score = float(np.log(self._predicted).sum()) + constant - self._cost

    def infer(self, sweeps: int = 1) -> None:
        """Bring the beliefs up to date with the parameters."""
        data = self.data
        fill_likelihoods(data.values, data.clipped, self._centres(), self.spreads, self.tails, self._evidence)
        likelihood = self._evidence[0]
        if self.genotypes:
            given = np.flatnonzero(np.isin(data.fixed, self.genotypes) & (data.fixed != UNLABELLED))
            likelihood[given, : self.size] *= data.fixed[given, None] == self.genotypes
        weights = np.exp(self.field)
        weights[self.size : CLASSES] = 0
        results = (self._messages, self.belief, self._predicted, self._slopes)
        for _ in range(sweeps if self.size > 1 else 0):
            propagate(*data.links, likelihood, weights[:CLASSES], weights[CLASSES:], *results)
        if self.size == 1:
            self.belief[:, 0], self._predicted = 1.0, likelihood[:, 0].copy()

    def _centres(self) -> Floats:
        """Return the (K, N) value expected of each cell in each class."""
        data = self.data
        responses = dosage.responses(self.dosage, self.means)
        centres: Floats = self.means[:, None] + responses[:, None] * (data.basis.terms @ self.shading)
        if self.dosage == "floor":
            centres[1:] += self.spill * np.clip(data.around_scaled - centres[1:], -1, 1)
        if self.steps:
            # The neighbours' residuals, weighted as EM weighs them, and shrunk where they are few.
            weights = (self.belief * self._evidence[1]).T[: self.size] * responses[:, None]
            residuals = np.nan_to_num((weights * (data.values - centres)).sum(axis=0))
            self.local = data.nearby @ residuals / (data.nearby @ (responses @ weights) + 1)
        self._levers = responses[:, None] * self.local
        centres += self.pull * self._levers
        if self.dosage == "floor":
            floor = math.sinh(self.means[0])
            excess = np.maximum(data.around - floor, 0)
            level = floor + self.spill * excess
            self._levers[0] = excess / np.sqrt(1 + level**2)
            centres[0] = np.minimum(np.arcsinh(level), (self.means[0] + 3 * centres[1]) / 4)
        return centres

    def _update_levels(self) -> None:
        responses = dosage.responses(self.dosage, self.means)
        sums, terms = sufficient_statistics(
            self.belief, self._evidence, responses / self.spreads, self._levers
        )
        self.counts, weight, first, second, levered, squared, leaning = sums
        step = self._solve_levels(weight, first, terms)
        moved = step[: self.size] / self.spreads
        self.shading = self.shading + step[self.size :]
        least = _LEAST_STEP * np.arange(self.size)
        self.means = np.maximum.accumulate((self.means + step[: self.size]).clip(-30, 30) - least) + least
        squares = np.maximum(second - (2 * first - weight * moved) * moved, 0)
        if self.prior:
            shrunk = (squares @ (self.spreads / self.prior.spreads) ** 2 + 20) / (self.counts.sum() + 20)
            self.spreads = self.prior.spreads * math.sqrt(shrunk)
            return
        slope, curvature = (leaning - levered * moved) / self.spreads, squared / self.spreads**2
        lit = slice(1 if self.dosage == "floor" else 0, None)
        self.pull += slope[lit].sum() / (curvature[lit].sum() + 1)
        if self.dosage == "floor":
            self.spill = min(max(self.spill + slope[0] / (curvature[0] + 1), 0.0), _MOST_SPILL)
            if self.size == 3:
                self.means = dosage.hold_second_copy(self.means, self.counts)
        self.spreads = dosage.estimate_spreads(
            squares * self.spreads**2, self.counts, self.dosage, responses, self.data.noise, self.data.extent
        )
        self.dosage = dosage.revise_model(self.dosage, self.means)
        self.pull = min(max(self.pull, 0.0), MOST_PULL - self.spill * (self.dosage == "floor"))

    def _solve_levels(self, weight: Floats, first: Floats, terms: Floats) -> Floats:
        """Return one Gauss-Newton step for the means and the shading together, under their priors."""
        size, basis = self.size, self.data.basis
        products = terms[: size + 1] @ basis.terms
        matrix = np.zeros((size + len(self.shading),) * 2)
        matrix[:size, size:] = products[:size] / self.spreads[:, None]
        matrix[size:, :size] = matrix[:size, size:].T
        matrix[size:, size:] = basis.gram(terms[-1])
        target = np.concatenate([first / self.spreads, products[size]])

        shared = min(self.pull + self.spill * (self.dosage == "floor"), MOST_PULL)
        overstated = _OVERSTATEMENT / (1 - shared * (basis.groups < STAIN)) ** _STIFFENING
        information, unexpected = np.diag(matrix)[size:] + 1e-9, self.shading - self.expected
        sizes = basis.prior_sizes(unexpected + target[size:] / information, 2 * overstated / information)
        precision = overstated / sizes**2
        matrix += np.diag(np.concatenate([(weight + 0.5) / self.spreads**2, precision]))
        target[size:] -= precision * unexpected

        self._cost = 0.0
        steps = (
            dict(enumerate(self.prior.steps))
            if self.prior
            else dosage.expected_steps(self.dosage, self.means)
        )
        for k, expected in steps.items():
            # Student's t with two degrees of freedom, as a weighted square.
            miss = expected - (self.means[k + 1] - self.means[k])
            strength = _OVERSTATEMENT * 3 / (2 * _STEP_TOLERANCE**2 + miss**2)
            matrix[k : k + 2, k : k + 2] += ((strength, -strength), (-strength, strength))
            target[k : k + 2] += (-strength * miss, strength * miss)
            self._cost += 1.5 * math.log1p(miss**2 / (2 * _STEP_TOLERANCE**2))
        step: Floats = np.linalg.solve(matrix, target)
        self._cost += (
            np.log1p(information / precision).sum() + precision @ (unexpected + step[size:]) ** 2
        ) / 2
        return step

    def _update_field(self) -> float:
        """Take a step of Fisher scoring, and return about how much log likelihood was left to gain."""
        expected = self.prior.field if self.prior else _USUAL_FIELD
        slope = np.ones(len(self._slopes)) @ self._slopes - _FIELD_PRECISION @ (self.field - expected)
        step = _DAMPING * np.linalg.solve(self._slopes.T @ self._slopes + _FIELD_PRECISION, slope)
        self.field = self.field + step / max(1.0, np.abs(step).max() / _LONGEST_STEP)
        self.field[CLASSES:] = self.field[CLASSES:].clip(*_COUPLING_RANGE)
        return float(slope @ step) / 2

    def _update_tails(self) -> None:
        rows = self.data.measured
        if len(rows) < 30:
            return
        likelihood, weight, _, second = self._evidence[:, rows, : self.size]
        priors = self.belief[rows, : self.size] * self._predicted[rows, None] / np.maximum(likelihood, 1e-200)
        tails, factor = dosage.choose_tails((second / weight).T, (priors / self.spreads).T, self.tails)
        if tails != self.tails:
            self.tails, self.spreads = tails, self.spreads * factor
            self.infer()
