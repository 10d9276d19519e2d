"""Plots of clones' sizes and coverage."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FormatStrFormatter, NullFormatter

from napari_flyqma.comparison.conditions import compare_conditions, measure_discs, order_conditions
from napari_flyqma.model.schemes import Scheme, usual_clone
from napari_flyqma.plots import groups
from napari_flyqma.plots.groups import SMALL, ink, say

_PLOTTED_CLONES = 2000
_NAMED_DISCS = 12


def draw_clone_sizes(ax: Axes, clones: pd.DataFrame, scheme: Scheme) -> None:
    """Draw the cells in each clone by genotype, with the median. The image's edge cuts hollow ones."""
    ax.set_ylabel("Cells in a clone")
    if clones.empty:
        say(ax, "There are no clones.")
        return
    names = []
    for place, (genotype, rows) in enumerate(clones.groupby("genotype")):
        some, color = rows.iloc[:: 1 + len(rows) // _PLOTTED_CLONES], scheme.color(genotype)
        across, cut = place + groups.scatter_offsets(len(some), 0.3), some["at_edge"].to_numpy(bool)
        for chosen, face in ((~cut, color), (cut, "none")):
            sizes = some["cells"].to_numpy()[chosen]
            ax.plot(across[chosen], sizes, "o", ms=3.5, mec=color, mfc=face, mew=0.7, alpha=0.7)
        ax.hlines(rows["cells"].median(), place - 0.36, place + 0.36, color=ink(ax), lw=1.2, zorder=3)
        names.append(f"{scheme.label(genotype)} ({len(rows):,})")
    groups.name_groups(ax, names)
    ax.set(yscale="log", ylim=(0.7, max(12, 1.5 * clones["cells"].max())))
    ax.yaxis.set_major_formatter(FormatStrFormatter("%d"))
    ax.yaxis.set_minor_formatter(NullFormatter())
    ax.set_xlabel("Hollow: cut by the image's edge", size=SMALL + 1)


def draw_coverage(ax: Axes, coverage: pd.DataFrame, scheme: Scheme) -> None:
    """Draw the share of each disc's area that each genotype covers."""
    ax.set_ylabel("Coverage")
    covered = coverage[coverage["coverage"] > 0]
    if covered.empty:
        say(ax, "No labelled cell is within the region.")
        return
    place, discs = pd.factorize(covered["disc"], use_na_sentinel=False)
    bottom = np.zeros(len(discs))
    genotypes = sorted(set(covered["genotype"]))
    for genotype in genotypes:
        share = np.bincount(place, covered["coverage"] * (covered["genotype"] == genotype))
        ax.bar(range(len(discs)), share, bottom=bottom, color=scheme.color(genotype), width=0.85)
        bottom = bottom + share
    if len(discs) <= _NAMED_DISCS:
        groups.name_groups(ax, list(discs))
    else:
        ax.set(xticks=[], xlabel=f"{len(discs)} discs")
    ax.set_ylim(0, 1)
    groups.show_percent(ax)
    groups.genotype_legend(ax, scheme, genotypes)


def draw_conditions(
    ax: Axes,
    clones: pd.DataFrame,
    coverage: pd.DataFrame,
    conditions: Mapping[Any, str],
    scheme: Scheme,
    measure: str = "coverage",
    genotype: int | None = None,
    control: str | None = None,
) -> None:
    """Draw a `measure` of `compare_conditions` with a point a disc, and each condition against the first.

    The genotype is by default the one that is usually the clone.
    """
    if genotype is None:
        genotype = usual_clone(scheme, clones["genotype"])
    ax.set_ylabel(f"{measure.capitalize()}, {groups.short_name(scheme.label(genotype))}")
    wanted = {"measure": measure, "reporter": "", "genotype": genotype}
    values = next((found for names, found in measure_discs(None, clones, coverage) if names == wanted), None)
    order = order_conditions(conditions.values(), control)
    if not order or values is None or values.empty:
        say(ax, "No disc has this measure." if order else "The discs have no conditions.")
        return
    shares = measure in ("coverage", "share of cells")
    condition = values.index.map(lambda disc: conditions.get(disc))
    for place, name in enumerate(order):
        own = values[condition == name].to_numpy(float)
        groups.draw_group(ax, place, own, scheme.color(genotype), geometric=not shares)
    groups.name_groups(ax, [f"{name} ({(condition == name).sum()})" for name in order])
    ax.set_ylim(0, 1.1 * values.max() or 1)
    if shares:
        groups.show_percent(ax)
    tests = compare_conditions(None, clones, coverage, conditions, control).dropna(subset="p")
    tests = tests[(tests["measure"] == measure) & (tests["genotype"] == genotype)]
    lines = [
        f"{groups.short_name(test.condition_b, order)}: "
        + groups.describe_ratio(test.ratio, test.ci_low, test.ci_high, test.p)
        for test in tests[tests["condition_a"] == order[0]].itertuples()
    ]
    ax.set_title("\n".join(lines), color=ink(ax), size=SMALL + 1)
