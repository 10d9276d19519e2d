"""Cycle lengths, some of them censored: known only to be longer than the time for which a cell was seen.

Related cells are alike, so the replicate of every interval is the movie or the lineage.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import log_ndtr, stdtr, stdtrit

from napari_flyqma.lineage.tracks import movie_codes
from napari_flyqma.model.arrays import Booleans, Floats, Integers

#: With fewer replicates than this there is no interval, and with fewer whole cycles no estimate. Two would
#: leave the spread a single degree of freedom.
FEWEST_REPLICATES, FEWEST_CYCLES = 3, 3
# The upper end of a two-sided 95% interval, by convention.
_UPPER_QUANTILE = 0.975
# Set by judgement: the whole cycles that a trend needs, and the spans of time in which it is drawn.
_FEWEST_FOR_A_TREND, _BINS = 8, 8
# Cycles that are all equal would give a spread of 0, and no maximum. This many imagined ones, with this
# spread of the logarithm, keep it above that. Set by judgement, to be weak beside real cycles.
_PRIOR_CYCLES, _PRIOR_SPREAD = 1.0, 0.05
# Newton's method starts from at least this spread, and ends long before this step: no result depends on them.
_START_SPREAD, _MOST_STEPS = 0.2, 100


class Interval(NamedTuple):
    """An estimate with its 95% interval, and the p of its being 0."""

    value: float
    low: float = np.nan
    high: float = np.nan
    p: float = np.nan


def lineage_codes(tracks: pd.DataFrame) -> Integers:
    """Number each row's lineage from 0, across movies."""
    codes: Integers = pd.factorize((movie_codes(tracks) << 32) + tracks["lineage"].to_numpy())[0]
    return codes


def choose_replicates(tracks: pd.DataFrame) -> tuple[str, Integers]:
    """Return the replicate's name, the movie where there are enough and else the lineage, and each row's."""
    movies = movie_codes(tracks)
    if movies.max(initial=0) + 1 >= FEWEST_REPLICATES:
        return "movie", movies
    return "lineage", lineage_codes(tracks)


def jackknife(value: float, without: Floats, units: int) -> Interval:
    """Make an interval from the estimates `without` each replicate in turn; `units` of them bear on it."""
    if units < FEWEST_REPLICATES or not np.isfinite([value, *without]).all():
        return Interval(value)
    error = np.sqrt((len(without) - 1) * np.var(without))
    if error < 1e-9:  # replicates that agree exactly say nothing of the error
        return Interval(value)
    reach = float(stdtrit(units - 1, _UPPER_QUANTILE) * error)
    return Interval(value, value - reach, value + reach, float(2 * stdtr(units - 1, -abs(value) / error)))


class Fit(NamedTuple):
    """(P,) `coefficients` of the log cycle length, and (U, P) those `without` each replicate."""

    coefficients: Floats
    without: Floats


def is_timed(tracks: pd.DataFrame) -> Booleans:
    """Tell which cells were seen to be born, and have a plausible cycle or the start of one."""
    timed: Booleans = (tracks["birth"].notna() & ~tracks["implausible"]).to_numpy(bool)
    return timed


def fit_cycles(timed: pd.DataFrame, design: Floats, units: Integers) -> Fit:
    """Fit a lognormal whose log median is `design @ coefficients` to timed cells, by maximum likelihood.

    In Olsen's parameters, coefficients over σ and 1 / σ, the likelihood is concave, so Newton's method finds
    its maximum. One more step from there gives the fit without each replicate.
    """
    whole = timed["cycle_length"].notna().to_numpy()
    logs = np.log(timed["duration"].to_numpy(float))
    rows = np.column_stack([-design, logs])
    start = np.linalg.lstsq(design[whole], logs[whole], rcond=None)[0]
    theta = np.append(start, 1.0) / max(float(np.std(logs[whole])), _START_SPREAD)
    prior = np.zeros(len(theta))
    prior[-1] = _PRIOR_CYCLES

    for _ in range(_MOST_STEPS):
        scores, curvatures = _derivatives(rows, whole, theta)
        extra = np.diag(prior * (theta[-1] ** -2 + _PRIOR_SPREAD**2))
        curvature = curvatures.sum(axis=0) + extra
        slope = scores.sum(axis=0) + prior * (1 / theta[-1] - theta[-1] * _PRIOR_SPREAD**2)
        step = np.linalg.pinv(curvature) @ slope
        theta = theta + step / max(1.0, -2 * step[-1] / theta[-1])  # 1 / σ stays positive
        if np.abs(step).max() < 1e-8:
            break

    _, unit = np.unique(units, return_inverse=True)
    own_scores = np.zeros((unit.max() + 1, len(theta)))
    own_curvatures = np.zeros((*own_scores.shape, len(theta)))
    np.add.at(own_scores, unit, scores)
    np.add.at(own_curvatures, unit, curvatures)
    without = theta - np.einsum("uij,uj->ui", np.linalg.pinv(curvature - own_curvatures), own_scores)
    return Fit(theta[:-1] / theta[-1], without[:, :-1] / without[:, -1:])


def median_cycle(timed: pd.DataFrame) -> float:
    """Return the median cycle length of timed cells, allowing for those that were cut off."""
    if timed["cycle_length"].count() < FEWEST_CYCLES:
        return np.nan
    return float(
        np.exp(fit_cycles(timed, np.ones((len(timed), 1)), np.zeros(len(timed), int)).coefficients[0])
    )


def _derivatives(rows: Floats, whole: Booleans, theta: Floats) -> tuple[Floats, Floats]:
    """Each cell's (N, P) gradient and (N, P, P) negative Hessian of the log likelihood."""
    z = rows @ theta
    hazard = np.exp(-(z**2) / 2 - np.log(2 * np.pi) / 2 - log_ndtr(-z))
    scores = -np.where(whole, z, hazard)[:, None] * rows
    scores[:, -1] += whole / theta[-1]
    curvatures = np.einsum("n,ni,nj->nij", np.where(whole, 1, hazard * (hazard - z)), rows, rows)
    curvatures[:, -1, -1] += whole / theta[-1] ** 2
    return scores, curvatures


@dataclass(frozen=True, eq=False)
class CycleTrend:
    """How long cycles are, and how that changes through the movie.

    Attributes
    ----------
    whole, cut_off : int
        The cells that were followed from birth to division, and from birth to any other end.
    median, median_whole : float
        The median cycle, allowing for those cut off; and that of the whole ones alone, which is too short.
    slope : Interval
        The change in the logarithm of the cycle for a birth one unit of time later.
    unit : str
        The replicate of that interval.
    bins : DataFrame
        By time of `birth`: the number of whole `cycles`, their `mean` and its `sem`, the number `cut_off`,
        and the `median` that allows for those.
    """

    whole: int
    cut_off: int
    median: float
    median_whole: float
    slope: Interval
    unit: str
    bins: pd.DataFrame


def cycle_trend(tracks: pd.DataFrame) -> CycleTrend:
    """Estimate the median cycle, and its change with the time of birth, by censored lognormal regression.

    Parameters
    ----------
    tracks : DataFrame
        As `list_tracks` gives them, of one movie or of several that `disc` tells apart.

    Returns
    -------
    CycleTrend
        Times are in the units of `t`. What cannot be estimated is NaN.

    References
    ----------
    Olsen (1978), Econometrica 46:1211, for the fit.

    Examples
    --------
    >>> from napari_flyqma.lineage import list_tracks
    >>> from napari_flyqma.simulation.movie import MovieSettings, grow_movie
    >>> tracks = list_tracks(grow_movie(MovieSettings(frames=40, cycle=10, size=200, recombination_rate=0)))
    >>> round(cycle_trend(tracks).median)
    10
    """
    timed = tracks[is_timed(tracks)]
    cycles, birth = timed["cycle_length"].dropna(), timed["birth"].to_numpy(float)
    unit, units = choose_replicates(timed)
    whole = timed["cycle_length"].notna().to_numpy()
    slope = Interval(np.nan)
    if len(cycles) >= _FEWEST_FOR_A_TREND and len(np.unique(birth[whole])) >= FEWEST_CYCLES:
        scale = birth.std()
        fit = fit_cycles(timed, np.column_stack([np.ones(len(timed)), (birth - birth.mean()) / scale]), units)
        value, low, high, p = jackknife(fit.coefficients[1], fit.without[:, 1], len(np.unique(units[whole])))
        slope = Interval(value / scale, low / scale, high / scale, p)
    edges = np.histogram_bin_edges(birth, _BINS)
    bins = [
        (
            *(cells["birth"].mean(), *cells["cycle_length"].agg(["count", "mean", "sem"])),
            *(cells["cycle_length"].isna().sum(), median_cycle(cells)),
        )
        for _, cells in timed.groupby(np.digitize(birth, edges[1:-1]))
    ]
    return CycleTrend(
        whole=len(cycles),
        cut_off=len(timed) - len(cycles),
        median=median_cycle(timed),
        median_whole=float(cycles.median()) if len(cycles) else np.nan,
        slope=slope,
        unit=unit,
        bins=pd.DataFrame(bins, columns=["birth", "cycles", "mean", "sem", "cut_off", "median"]),
    )


def undivided_share(tracks: pd.DataFrame) -> tuple[Floats, Floats]:
    """Estimate the share of cells that have not divided by each age, allowing for censored cycles.

    Parameters
    ----------
    tracks : DataFrame
        As `list_tracks` gives them. Only cells that were seen to be born count.

    Returns
    -------
    ages, share : (A,) float
        Ages are in the units of `t`.

    References
    ----------
    Kaplan and Meier (1958), J. Am. Stat. Assoc. 53:457.

    Examples
    --------
    >>> tracks = pd.DataFrame({"duration": [8, 9, 10], "cycle_length": [8, None, 10]})
    >>> undivided_share(tracks.assign(birth=0, implausible=False))[1].round(2).tolist()
    [0.67, 0.67, 0.0]
    """
    from scipy.stats import CensoredData, ecdf

    timed = tracks[is_timed(tracks)]
    if not len(timed):
        return np.empty(0), np.empty(0)
    survival = ecdf(CensoredData.right_censored(timed["duration"], timed["cycle_length"].isna())).sf
    return survival.quantiles, survival.probabilities
