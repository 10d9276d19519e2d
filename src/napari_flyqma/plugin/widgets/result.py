"""The comparison's numbers, as the panels show them."""

from html import escape
from typing import Any

from napari_flyqma.model.schemes import Scheme
from napari_flyqma.plugin.widgets.parts import paragraphs, table
from napari_flyqma.report import wording
from napari_flyqma.study.results.mosaic import MosaicResults

_FILTERS_FROM = "cells"
# The dock sets the age by the kind of tissue.
_NO_AGE = ("set age to none", "say so in Channels, under Tissue")


def fold_changes(analysis: MosaicResults, *, brief: bool = True) -> str:
    """Write a table for each reporter and condition, with why any number is missing or in doubt."""
    scheme, parts = analysis.scheme, []
    for (reporter, condition), rows in analysis.comparison.groupby(["reporter", "condition"], sort=False):
        tested = rows[rows["p"].notna() | rows["fold_change"].notna()].to_dict("records")
        lines = [
            (
                _pair(row, scheme),
                f"×{wording.ratio(row['fold_change'])}",
                f"{wording.ratio(row['ci_low'])} to {wording.ratio(row['ci_high'])}",
                wording.p_value(row["p"]),
            )
            for row in tested
        ]
        title = f"{reporter}, {condition}" if condition else reporter
        parts.append(
            table([title, "fold", "95% interval", "p"], lines) if lines else f"<p>{escape(title)}</p>"
        )
        reasons = [
            f"{_pair(row, scheme)}: {wording.name_genotypes_in(row['reason'], scheme)}".replace(*_NO_AGE)
            for row in rows.to_dict("records")
            if row["reason"]
        ]
        parts.append(paragraphs(reasons) if not (brief and lines) else "")
    caveats = dict.fromkeys(analysis.comparison["caveat"])
    parts.append(paragraphs(wording.name_genotypes_in(caveat, scheme) for caveat in caveats))
    return "".join(parts) or paragraphs(["There is only one genotype, so there is nothing to compare."])


def further_tests(analysis: MosaicResults, reporter: str) -> str:
    """Write each pair's fold change before correction, its adjusted p, and the paper's pooled test."""
    rows = [row for row in analysis.comparison.to_dict("records") if row["reporter"] == reporter]
    scheme = analysis.scheme
    lines = [
        (
            f"{row['condition']} {_pair(row, scheme)}".strip(),
            f"×{wording.ratio(row['fold_change_uncorrected'])}",
            wording.p_value(row["p_adjusted"]),
            wording.p_value(row["p_mann_whitney"]),
        )
        for row in rows
    ]
    caution = (
        "The pooled test is the paper's Mann-Whitney. It takes cells for replicates, so its p is too small."
    )
    return table(["", "uncorrected", "adjusted p", "pooled p"], lines) + paragraphs([caution])


def filter_counts(analysis: MosaicResults, reporter: str) -> str:
    """Write how many cells of each genotype each filter took."""
    filters = analysis.compared.filters
    counts = (
        filters[filters["reporter"] == reporter]
        .groupby("genotype")
        .sum(numeric_only=True)
        .loc[:, _FILTERS_FROM:]
    )
    lines = [
        (str(name).replace("_", " "), *(f"{int(value):,}" for value in values))
        for name, values in counts.items()
        if values.any() or name == counts.columns[-1]
    ]
    return table(["", *map(analysis.scheme.label, counts.index)], lines)


def _pair(row: dict[str, Any], scheme: Scheme) -> str:
    return f"{scheme.label(row['genotype_b'])} over {scheme.label(row['genotype_a'])}"
