"""Cycle length, division rate and death rate by genotype."""

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import exprel

from napari_flyqma.comparison.inference import holm
from napari_flyqma.lineage.cycles import (
    FEWEST_CYCLES,
    FEWEST_REPLICATES,
    Interval,
    choose_replicates,
    fit_cycles,
    is_timed,
    jackknife,
    median_cycle,
)
from napari_flyqma.model.arrays import Booleans, Floats, Integers

_COLUMNS = (
    *("measure", "genotype_a", "genotype_b", "unit", "units_a", "units_b", "events_a", "events_b"),
    *("value_a", "value_b", "ratio", "ci_low", "ci_high", "p", "reason"),
)
# The ages of a life table part the whole cycles at these shares. Set by judgement on our simulated movies.
_AGE_QUANTILES = (0.01, 0.1, 0.25, 0.45, 0.65, 0.85)
# What rounding leaves of a sum from which all is taken: no result depends on it.
_NO_TIME = 1e-9


class _Contrast(NamedTuple):
    """The two genotypes' values, the cells in which the event was seen, and the logarithm of b over a."""

    values: list[float]
    events: Booleans
    log_ratio: Interval


def compare_rates(tracks: pd.DataFrame) -> pd.DataFrame:
    """Compare the cycle length, division rate and death rate of each pair of genotypes.

    Parameters
    ----------
    tracks : DataFrame
        As `list_tracks` gives them, of one movie or of several that `disc` tells apart.
        Those with a `genotype` count.

    Returns
    -------
    DataFrame
        A row a `measure` and pair a < b: each one's `value`, the `events` behind it and the `units` that have
        any; the `ratio` of b over a with its 95% interval and `p`; `p_adjusted`, by Holm's method over the
        measure's rows; and the `reason` why a number is missing. A cycle length is a median in the units of
        `t`, and a rate is events a cell in one such unit.

    References
    ----------
    Holm (1979), Scand. J. Stat. 6:65.

    Examples
    --------
    >>> from napari_flyqma.lineage import list_tracks
    >>> from napari_flyqma.simulation.movie import MovieSettings, grow_movie
    >>> tracks = list_tracks(grow_movie(MovieSettings(frames=40, cycle=10, size=200, cycle_effect=1.5)))
    >>> rates = compare_rates(tracks).set_index(["measure", "genotype_a", "genotype_b"])
    >>> print(rates.loc[("cycle length", 0, 1), "ratio"].round(1))  # truly 1 / 1.5
    0.7
    """
    cells = tracks[tracks["genotype"] >= 0] if "genotype" in tracks else tracks.assign(genotype=0)[:0]
    unit, units = choose_replicates(cells)
    measures: dict[str, Callable[[pd.DataFrame, Booleans, Integers], _Contrast]] = {
        "cycle length": _cycles,
        "division rate": _divisions,
        "death rate": _deaths,
    }
    genotype, rows = cells["genotype"].to_numpy(), []
    for measure, contrast in measures.items():
        for a, b in combinations(np.unique(genotype), 2):
            pair = (genotype == a) | (genotype == b)
            is_b = genotype[pair] == b
            values, events, found = contrast(cells[pair], is_b, units[pair])
            reason = ""
            if np.isnan(found.value):
                reason = f"Too few {'whole cycles' if measure == 'cycle length' else 'events'} were seen."
            elif np.isnan(found.p):
                reason = (
                    f"A test needs each genotype's events in {FEWEST_REPLICATES} {unit}s or more that differ."
                )
            rows.append(
                (
                    *(measure, a, b, unit, *_count_units(units[pair], events, is_b)),
                    *((events & ~is_b).sum(), (events & is_b).sum(), *values),
                    *(*np.exp(np.clip(found[:3], -700, 700)), found.p, reason),
                )
            )
    table = pd.DataFrame(rows, columns=_COLUMNS).astype({"p": float})
    table.insert(
        len(_COLUMNS) - 1, "p_adjusted", table.groupby("measure")["p"].transform(lambda p: holm(p.to_numpy()))
    )
    return table


def _cycles(cells: pd.DataFrame, is_b: Booleans, units: Integers) -> _Contrast:
    timed = is_timed(cells)
    events = timed & cells["cycle_length"].notna().to_numpy()
    if min((events & side).sum() for side in (~is_b, is_b)) < FEWEST_CYCLES:
        return _Contrast(
            [median_cycle(cells[timed & side]) for side in (~is_b, is_b)], events, Interval(np.nan)
        )
    fit = fit_cycles(cells[timed], np.column_stack([np.ones(len(cells)), is_b])[timed], units[timed])
    found = jackknife(fit.coefficients[1], fit.without[:, 1], min(_count_units(units, events, is_b)))
    return _Contrast(np.exp(np.cumsum(fit.coefficients)).tolist(), events, found)


def _divisions(cells: pd.DataFrame, is_b: Booleans, units: Integers) -> _Contrast:
    """Divisions over the time that a newborn cell can expect to live, from a life table.

    New clones are all young cells, so plain events over time would find them slow even where they are not.
    """
    timed, duration = is_timed(cells), cells["duration"].to_numpy(float)
    events = timed & (cells["fate"] == "divided").to_numpy(bool)
    if not events.any():
        return _Contrast([np.nan, np.nan], events, Interval(np.nan))
    inner = np.quantile(duration[events], _AGE_QUANTILES)
    edges = np.unique([0, *inner, duration[timed].max()])
    lived = np.clip(duration[:, None] - edges[:-1], 0, np.diff(edges)) * timed[:, None]
    ends = (edges[:-1] < duration[:, None]) & (duration[:, None] <= edges[1:])

    def rate(counts: Floats, times: Floats) -> Floats:
        hazard = counts / times
        for age in range(1, hazard.shape[-1]):  # an age that no cell reached goes on as the one before
            hazard[..., age] = np.where(times[..., age] > _NO_TIME, hazard[..., age], hazard[..., age - 1])
        risk = hazard * np.diff(edges)
        undivided = np.exp(risk - np.cumsum(risk, axis=-1))
        life = undivided * np.diff(edges) * exprel(-risk)
        rates: Floats = (life * hazard).sum(axis=-1) / life.sum(axis=-1)
        return rates

    return _contrast(rate, ends & events[:, None], lived, is_b, units)


def _deaths(cells: pd.DataFrame, is_b: Booleans, units: Integers) -> _Contrast:
    died, lived = (cells[["fate"]] == "died").to_numpy(bool), cells[["duration"]].to_numpy(float)
    return _contrast(lambda counts, times: (counts / times)[..., 0], died, lived, is_b, units)


def _contrast(
    rate: Callable[[Floats, Floats], Floats], events: Booleans, lived: Floats, is_b: Booleans, units: Integers
) -> _Contrast:
    """Compare a `rate` that follows from the sums of each cell's (N, A) events and time lived at each age."""
    unit = np.unique(units, return_inverse=True)[1]
    counts, times = sums = np.zeros((2, unit.max() + 1, 2, events.shape[1]))
    np.add.at(counts, (unit, is_b.astype(int)), events)
    np.add.at(times, (unit, is_b.astype(int)), lived)
    total, seen = sums.sum(axis=1), events.sum(axis=1) > 0
    with np.errstate(divide="ignore", invalid="ignore"):
        values = rate(*total)
        without = np.diff(np.log(rate(*(total[:, None] - sums))))[:, 0]
    if not (values > 0).all():
        return _Contrast(values.tolist(), seen, Interval(np.nan))
    found = jackknife(np.log(values[1] / values[0]), without, min(_count_units(units, seen, is_b)))
    return _Contrast(values.tolist(), seen, found)


def _count_units(units: Integers, events: Booleans, is_b: Booleans) -> list[int]:
    return [len(np.unique(units[events & side])) for side in (~is_b, is_b)]
