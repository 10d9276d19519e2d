"""Plots of a comparison. Conditions are never pooled, so most show one, by default the first."""

from collections.abc import Iterable
from textwrap import fill, shorten

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

from napari_flyqma.comparison.borders import ZONES
from napari_flyqma.comparison.conditions import order_conditions
from napari_flyqma.comparison.experiment import Comparison
from napari_flyqma.model.arrays import Floats
from napari_flyqma.model.schemes import Scheme, usual_clone
from napari_flyqma.plots import groups
from napari_flyqma.plots.groups import SMALL, ink, plain, say

_PLOTTED_CELLS = 1500
_BRACKETS = 3
_AGE_BINS = 24
# Fold changes beyond this, either way, are drawn at it.
_WIDEST = 64
# A mean of fewer cells than this is too noisy to draw.
_FEWEST_CELLS = 3


def draw_superplot(
    ax: Axes, comparison: Comparison, reporter: str, scheme: Scheme, condition: str | None = None
) -> None:
    """Draw the cells, a point a disc over them, and the fold changes with their p, or their bounds."""
    condition = _choose(comparison, condition)
    tests, cells, levels = (
        _select(table, reporter, condition)
        for table in (comparison.table, comparison.cells, comparison.levels)
    )
    yes_no = _label_levels(ax, comparison, reporter)
    _title(ax, condition)
    tested = tests.dropna(subset=["p", "fold_change_least"], how="all")
    if tested.empty:
        say(ax, next(iter(tests["reason"]), "There is nothing to compare."))
        return
    place = {genotype: number for number, genotype in enumerate(sorted(set(levels["genotype"])))}
    discs = levels.pivot_table(index="disc", columns="genotype", values="relative", sort=False)[list(place)]
    offsets = groups.scatter_offsets(len(discs), 0.16)
    places = np.arange(len(place))[:, None] + offsets
    ax.plot(places, discs.to_numpy().T, color=ink(ax), lw=0.6, alpha=0.4 if len(discs) <= 20 else 0.1)
    low, high = min(0.0, levels["relative"].min()), levels["relative"].max()
    for genotype, number in place.items():
        groups.draw_discs(ax, number + offsets, discs[genotype].to_numpy(), scheme.color(genotype))
        values = cells.loc[cells["genotype"] == genotype, "relative"].to_numpy(float)
        if len(values) and not yes_no:
            values = values[:: 1 + len(values) // _PLOTTED_CELLS]
            bottom, top = np.quantile(values, [0.005, 0.995])
            low, high = min(low, bottom), max(high, top)
            values = values[(values >= bottom) & (values <= top)]
            across = number + np.random.default_rng(0).uniform(-0.3, 0.3, len(values))
            ax.plot(across, values, ".", ms=3, mew=0, alpha=0.4, color=scheme.color(genotype), zorder=1)
    groups.name_groups(ax, [scheme.label(genotype) for genotype in place])
    _draw_brackets(ax, tested.sort_values("p")[:_BRACKETS].sort_index(), place, low, max(high, low + 1e-3))
    count = len(discs)
    alone = "; p speaks for no other animal" if (tested["test"] == "within discs").all() else ""
    reasons = tested.loc[tested["p"].isna(), "reason"]
    why = "".join(f"\n{plain(fill(shorten(reason, 260), 66))}" for reason in reasons[:1])
    ax.set_xlabel(f"{count} disc{'s' * (count > 1)}{alone}{why}", size=SMALL if why else None)


def draw_age_profile(
    ax: Axes, comparison: Comparison, reporter: str, scheme: Scheme, condition: str | None = None
) -> None:
    """Draw each genotype's mean level against age."""
    condition = _choose(comparison, condition)
    profile = _select(comparison.age_profile, reporter, condition)
    _label_levels(ax, comparison, reporter)
    ax.set_xlabel(_with_condition("Age (from the furrow, or along an axis)", condition))
    if profile.empty:
        say(ax, "Age is not used, or no cell is left to compare.")
        return
    if profile["disc"].nunique() > 1:
        bins = pd.cut(profile["age"], _AGE_BINS, labels=False)
        profile = profile.assign(age=profile.groupby(bins)["age"].transform("mean"))
    _draw_profiles(ax, profile, "age", scheme)


def draw_border_profile(
    ax: Axes,
    comparison: Comparison,
    reporter: str,
    scheme: Scheme,
    condition: str | None = None,
    clone_genotype: int | None = None,
) -> None:
    """Draw the level on both sides of the border of one genotype's clones.

    The genotype is by default the one that is usually the clone.
    """
    condition = _choose(comparison, condition)
    profile = _select(comparison.border_profile, reporter, condition)
    _label_levels(ax, comparison, reporter)
    if clone_genotype is None:
        clone_genotype = usual_clone(scheme, profile["clone_genotype"])
    profile = profile[profile["clone_genotype"] == clone_genotype]
    name = groups.short_name(scheme.label(clone_genotype))
    ax.set_xlabel(_with_condition(f"Rows of cells from the border of {name}", condition))
    if profile.empty:
        say(ax, "No clone has a border within the region.")
        return
    # The border lies between the first row inside and the first outside.
    _draw_profiles(ax, profile.assign(row=profile["row"] - np.sign(profile["row"]) / 2), "row", scheme)
    rows = np.arange(min(profile["row"].min(), -1), max(profile["row"].max(), 1) + 1)
    rows = rows[rows != 0]
    ax.set_xticks(rows - np.sign(rows) / 2, [str(abs(row)) for row in rows])
    ax.axvline(0, color=ink(ax), lw=0.8, ls="--")
    for x, side, text in ((0.02, "left", "inside"), (0.98, "right", "outside")):
        ax.text(x, 0.03, text, transform=ax.transAxes, ha=side, color=ink(ax), size=SMALL)


def draw_shares(
    ax: Axes, comparison: Comparison, reporter: str, scheme: Scheme, condition: str | None = None
) -> None:
    """Draw the share of positive cells in the centres and at the borders of each genotype's clones."""
    condition = _choose(comparison, condition)
    shares, tests = (_select(table, reporter, condition) for table in (comparison.shares, comparison.zones))
    ax.set_ylabel(f"{groups.short_name(reporter)} positive")
    _title(ax, condition)
    if shares.empty:
        say(ax, "This is no yes-or-no reporter, or no cell is left to compare.")
        return
    names: list[str] = []
    for genotype, rows in shares.groupby("genotype"):
        own = tests[(tests["genotype_a"] == genotype) & (tests["genotype_b"] == genotype)]
        verdict = "".join(f"\n{groups.describe_p(p)}" for p in own["p"])
        text = groups.short_name(scheme.label(genotype)) + verdict
        where = ax.get_xaxis_transform()
        ax.text(
            len(names) + 0.5, 0.98, text, transform=where, ha="center", va="top", color=ink(ax), size=SMALL
        )
        for zone in ZONES:
            values = rows.loc[rows["zone"] == zone, "share"].to_numpy(float)
            groups.draw_group(ax, len(names), values, scheme.color(genotype))
            names.append(zone)
    groups.name_groups(ax, names)
    ax.tick_params(axis="x", labelsize=SMALL)
    ax.set_ylim(0, 1.3 * (shares["share"].max() or 0.01))
    ax.set_yticks([tick for tick in ax.get_yticks() if tick <= min(1, ax.get_ylim()[1])])
    groups.show_percent(ax)


def draw_gate(ax: Axes, levels: Floats, threshold: float, channel: str, keeps: str = "above") -> None:
    """Draw the histogram of a channel's (N,) levels with the threshold, and how many cells it keeps."""
    ax.set(xlabel=groups.short_name(channel), ylabel="Cells")
    levels = np.asarray(levels, float)
    levels = levels[np.isfinite(levels)]
    if not len(levels):
        say(ax, "No cell has a level in this channel.")
        return
    kept = levels > threshold if keeps == "above" else levels <= threshold
    edges = np.histogram_bin_edges(levels, 60)
    for side, color in ((np.ones_like(kept), "#999999"), (kept, "#009E73")):
        ax.stairs(np.histogram(levels[side], edges)[0], edges, fill=True, color=color)
    ax.axvline(threshold, color=ink(ax), lw=1, ls="--")
    ax.set_ylim(0.5, 2 * np.histogram(levels, edges)[0].max())
    ax.set_yscale("log")
    _title(ax, f"{kept.sum():,} of {len(levels):,} cells {keeps} {threshold:.4g}")


def draw_effects(ax: Axes, comparison: Comparison, reporter: str, scheme: Scheme) -> None:
    """Draw each disc's fold change, by pair of genotypes and condition, with the overall interval."""
    ax.set_xlabel(f"Fold change of {groups.short_name(reporter)}")
    tests = comparison.table[comparison.table["reporter"] == reporter]
    tests = tests[tests["fold_change"].notna() | tests["fold_change_least"].notna()]
    if tests.empty:
        say(ax, "No pair of genotypes has a fold change.")
        return
    tests = tests.sort_values(["genotype_a", "genotype_b"], kind="stable")
    names, shown = [], [0.8, 1.25]
    for place, test in enumerate(tests.itertuples()):
        discs = _select(comparison.discs, reporter, test.condition)
        discs = discs[(discs["genotype_a"] == test.genotype_a) & (discs["genotype_b"] == test.genotype_b)]
        folds = discs["fold_change"].dropna().clip(1 / _WIDEST, _WIDEST).to_numpy(float)
        offsets = groups.scatter_offsets(len(folds), 0.12)
        groups.draw_discs(ax, folds, place - 0.12 + offsets, scheme.color(test.genotype_b))
        if np.isnan(test.fold_change):
            ends = np.clip([test.fold_change_least, test.fold_change_most], 1 / _WIDEST, _WIDEST)
            ax.plot(ends, [place] * 2, lw=7, c="#999999", alpha=0.6, solid_capstyle="butt")
            ax.text(np.sqrt(ends.prod()), place - 0.12, "withheld", ha="center", color=ink(ax), size=SMALL)
        else:
            ends = np.clip([test.ci_low, test.fold_change, test.ci_high], 1 / _WIDEST, _WIDEST)
            ax.plot(ends, [place + 0.22] * 3, "-d", markevery=[1], ms=4, c=ink(ax))
        shown += [*folds, *ends]
        pair = " over ".join(groups.short_name(scheme.label(g)) for g in (test.genotype_b, test.genotype_a))
        names.append(_with_condition(pair, test.condition, comparison.discs["condition"]))
    ax.axvline(1, color=ink(ax), lw=0.8, ls="--")
    ax.set(xscale="log", xlim=(min(shown) / 1.1, max(shown) * 1.1), ylim=(len(names) - 0.5, -0.5))
    ax.set_yticks(range(len(names)), names, size=SMALL)
    ax.xaxis.set_major_locator(
        LogLocator(2, subs=(1, 1.5) if max(shown) / min(shown) < 6 else (1,), numticks=6)
    )
    ax.xaxis.set_major_formatter(FormatStrFormatter("%.3g"))
    ax.xaxis.set_minor_formatter(NullFormatter())


def _choose(comparison: Comparison, condition: str | None) -> str:
    if condition is None:
        return next(iter(order_conditions(comparison.table["condition"])), "")
    return condition


def _select(table: pd.DataFrame, reporter: str, condition: str) -> pd.DataFrame:
    return table[(table["reporter"] == reporter) & (table["condition"] == condition)]


def _title(ax: Axes, text: str) -> None:
    ax.set_title(plain(text), color=ink(ax), size=SMALL + 2)


def _with_condition(label: str, condition: str, among: Iterable[str] = ()) -> str:
    return f"{label}\n{groups.short_name(condition, among)}" if condition else label


def _label_levels(ax: Axes, comparison: Comparison, reporter: str) -> bool:
    """Label the y axis, and tell whether the reporter is a yes-or-no one."""
    yes_no = bool((comparison.shares["reporter"] == reporter).any())
    name = groups.short_name(reporter)
    ax.set_ylabel(f"{name} positive" if yes_no else f"{name} / disc mean")
    if yes_no:
        groups.show_percent(ax)
    return yes_no


def _draw_brackets(ax: Axes, tests: pd.DataFrame, place: dict[int, int], low: float, high: float) -> None:
    step = 0.17 * (high - low)
    ax.set_ylim(low, high + step * (len(tests) + 0.4))
    ax.set_yticks([tick for tick in ax.get_yticks() if low <= tick <= high + step / 2])
    middle = (len(place) - 1) / 2
    for number, test in enumerate(tests.itertuples()):
        a, b, y = place[test.genotype_a], place[test.genotype_b], high + step * (number + 0.4)
        ax.plot([a, a, b, b], [y - step / 6, y, y, y - step / 6], color=ink(ax), lw=0.7)
        text = groups.describe_ratio(test.fold_change, test.ci_low, test.ci_high, test.p)
        if np.isnan(test.p):
            text = f"withheld: ×{test.fold_change_least:.3g} to {test.fold_change_most:.3g}".replace(
                "inf", "∞"
            )
        # Towards the middle, so that the text of an outer pair stays within the axes.
        x = middle + ((a + b) / 2 - middle) / 3
        ax.text(x, y + step / 20, text, ha="center", va="bottom", color=ink(ax), size=SMALL)


def _draw_profiles(ax: Axes, profile: pd.DataFrame, along: str, scheme: Scheme) -> None:
    """Draw each genotype's mean, with a band of one standard error over the discs."""
    columns = profile[["genotype", along, "cells", "relative"]].dropna().to_numpy(float)
    genotypes = np.unique(columns[:, 0]).astype(int).tolist()
    for genotype in genotypes:
        position, cells, relative = columns[columns[:, 0] == genotype, 1:].T
        places, place, discs = np.unique(position, return_inverse=True, return_counts=True)
        total = np.bincount(place, cells)
        mean = np.bincount(place, cells * relative) / total
        variance = np.bincount(place, cells * (relative - mean[place]) ** 2) / total
        error = np.sqrt(variance / np.maximum(discs - 1, 1))
        places, mean, error = (values[total >= _FEWEST_CELLS] for values in (places, mean, error))
        color = scheme.color(genotype)
        ax.plot(places, mean, "-o", color=color, ms=2.5, lw=1.4)
        if error.any():
            ax.fill_between(places, mean - error, mean + error, color=color, alpha=0.25, lw=0)
    bottom, top = ax.get_ylim()
    ax.set_ylim(min(bottom, 0), top + 0.05 * abs(top))
    groups.genotype_legend(ax, scheme, genotypes)
