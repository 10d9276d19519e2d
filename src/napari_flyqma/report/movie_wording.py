"""What a study of movies found, in sentences."""

import math

from napari_flyqma.lineage import CycleTrend
from napari_flyqma.model.schemes import Scheme
from napari_flyqma.report.tables import Row, records
from napari_flyqma.report.wording import count, describe_interval, describe_p, is_number, ratio
from napari_flyqma.study.results.movies import MovieResults


def summarise(results: MovieResults) -> list[str]:
    """Say how much was tracked, how long cycles are, and how the genotypes differ in that."""
    tracks, rates = results.tracks, results.rates
    counts = (
        f"{count(len(results.detections), 'detection')} in {count(len(results.movies), 'movie')}: "
        f"{count(len(tracks), 'track')}, {count((tracks['generation'] == 0).sum(), 'lineage')} and "
        f"{count((tracks['fate'] == 'divided').sum(), 'division')}."
    )
    cycles = records(rates[rates["measure"] == "cycle length"])
    return [counts, describe_cycles(results.trend), *(describe_rate(row, results.scheme) for row in cycles)]


def describe_cycles(trend: CycleTrend) -> str:
    if not is_number(trend.median):
        return "Too few cells were followed from birth to division to give a cycle length."
    return (
        f"The median cycle is {ratio(trend.median)} (units of t), from {count(trend.whole, 'whole cycle')} "
        f"and {trend.cut_off:,} cut off. The whole ones alone give {ratio(trend.median_whole)}."
    )


def describe_trend(trend: CycleTrend) -> str:
    """Say by what factor the cycle changes for a cell that is born one cycle later."""
    if not is_number(trend.slope.value):
        return "There are too few whole cycles to tell whether they change with the time of birth."
    factor, low, high = (math.exp(min(slope * trend.median, 700)) for slope in trend.slope[:3])
    test = f" ({describe_interval(low, high)}, {describe_p(trend.slope.p)})" if is_number(low) else ""
    return f"A cell born one cycle later takes {ratio(factor)} times as long{test}."


def describe_rate(row: Row, scheme: Scheme) -> str:
    """Say what a row of `rates.csv` found, or why it has no number."""
    a, b = scheme.label(row["genotype_a"]), scheme.label(row["genotype_b"])
    if not is_number(row["ratio"]):
        return f"{row['measure'].capitalize()}, {b} against {a}: {row['reason']}"
    sentence = f"The {row['measure']} of {b} cells is {ratio(row['ratio'])} times that of {a} cells"
    if row["reason"]:
        return f"{sentence}. {row['reason']}"
    units = f"{row['units_b']:,} and {count(row['units_a'], row['unit'])}"
    return (
        f"{sentence} ({describe_interval(row['ci_low'], row['ci_high'])}, {describe_p(row['p'])}; {units})."
    )
