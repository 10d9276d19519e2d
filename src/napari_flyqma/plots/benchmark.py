"""The paper's benchmark figures, from the tables of `evaluation.grid`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes

from napari_flyqma.plots.groups import SMALL, ink, say

_TITLES = {
    "error": "Mean absolute error",
    "balanced_error": "Class-balanced error",
    "accuracy": "Share right",
}
_MOST_TICKS = 6
# Added to both errors of a ratio, about one cell in a culture, so that two perfect scores count as equal.
_LEAST_ERROR = 5e-4


def benchmark_figures(scores: pd.DataFrame, clone_sizes: pd.DataFrame) -> dict[str, Callable[[Axes], None]]:
    """Name each figure that the tables allow, with the function that draws it."""
    methods = list(scores["method"].unique())
    figures: dict[str, Callable[[Axes], None]] = {}
    for method in methods:
        name = "S9A" if method == "marginal" else "figure5"
        figures[f"{name}-error-{method}"] = partial(draw_scores, scores=scores, method=method)
        figures[f"S8-accuracy-{method}"] = partial(
            draw_scores, scores=scores, method=method, metric="accuracy"
        )
        if method != "marginal" and "marginal" in methods:
            figures[f"S9B-gain-{method}"] = partial(draw_context_gain, scores=scores, method=method)
    return figures | {"S6E-clone-size": partial(draw_growth, clone_sizes=clone_sizes)}


def draw_scores(ax: Axes, scores: pd.DataFrame, method: str, metric: str = "error") -> None:
    """Draw a metric by clone size and ambiguity (Figure 5, S8 and S9A), on one scale for all methods."""
    if method not in set(scores["method"]):
        return say(ax, f"The method {method} was not run.")
    scale: dict[str, Any] = {"cmap": "viridis_r", "vmin": 0, "vmax": max(scores[metric].max(), 0.01)}
    if metric == "accuracy":
        scale = {"cmap": "viridis", "vmin": min(scores[metric].min(), 0.99), "vmax": 1}
    return _draw_grid(ax, scores, _grid(scores, method, metric), f"{_TITLES[metric]}: {method}", scale)


def draw_context_gain(ax: Axes, scores: pd.DataFrame, method: str) -> None:
    """Draw how much a method gains over the marginal classifier (S9B); blue is better."""
    if not {method, "marginal"} <= set(scores["method"]):
        return say(ax, f"This needs both {method} and marginal to be run.")
    marginal, own = (_grid(scores, name, "error") + _LEAST_ERROR for name in ("marginal", method))
    scale = {"cmap": "RdBu", "vmin": -3, "vmax": 3}
    return _draw_grid(ax, scores, np.log2(marginal / own), f"log₂ of marginal's error over {method}'s", scale)


def draw_growth(ax: Axes, clone_sizes: pd.DataFrame) -> None:
    """Draw mean clone size against the start of recombination, for each duration (S6E)."""
    if clone_sizes.empty:
        return say(ax, "No culture was grown.")
    groups = clone_sizes.groupby("duration")
    for (duration, rows), shade in zip(groups, np.linspace(0.85, 0.25, len(groups)), strict=True):
        sizes, errors = rows["clone_size"], rows["standard_error"].fillna(0)
        color, label = colormaps["plasma"](shade), f"{duration:g}"
        ax.errorbar(rows["start"], sizes, errors, color=color, marker="o", ms=3, lw=1, label=label)
    ax.set(yscale="log", xlabel="Recombination starts (generation)", ylabel="Cells a clone")
    legend = ax.legend(
        title="Generations it lasts", frameon=False, fontsize=SMALL, labelcolor=ink(ax), ncols=2
    )
    legend.get_title().set(color=ink(ax), size=SMALL)
    return None


def _grid(scores: pd.DataFrame, method: str, metric: str) -> pd.DataFrame:
    rows = scores[scores["method"] == method]
    return rows.pivot(index="ambiguity", columns="start", values=metric).sort_index(axis=1, ascending=False)


def _draw_grid(ax: Axes, scores: pd.DataFrame, grid: pd.DataFrame, title: str, scale: dict[str, Any]) -> None:
    image = ax.imshow(grid, origin="lower", aspect="auto", interpolation="none", **scale)
    sizes = scores.groupby("start")["clone_size"].mean()[grid.columns]
    for axis, labels in (
        (ax.xaxis, [f"{size:.0f}" for size in sizes]),
        (ax.yaxis, [f"{s:.2g}" for s in grid.index]),
    ):
        places = range(len(labels) - 1, -1, (-len(labels)) // _MOST_TICKS)
        axis.set_ticks(places, [labels[place] for place in places])
    # The colour bar stands inside the axes, so that clearing them removes it.
    ax.set(xlabel="Cells a clone", ylabel="Marker ambiguity σ", xlim=(-0.5, 1.25 * grid.shape[1] - 0.5))
    ax.spines[["top", "right", "bottom"]].set_visible(False)
    ax.set_title(title, size=SMALL + 1, color=ink(ax))
    bar = ax.figure.colorbar(image, cax=ax.inset_axes((0.83, 0, 0.04, 1)))
    bar.ax.tick_params(colors=ink(ax), labelsize=SMALL)
