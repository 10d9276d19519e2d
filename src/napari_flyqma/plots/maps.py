"""One plane on Axes: the picture for a paper, and the map that stands in where there is no image."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from napari_flyqma.model.arrays import Array
from napari_flyqma.model.schemes import Scheme
from napari_flyqma.plots.groups import SMALL, genotype_legend, ink, say, short_name
from napari_flyqma.plots.picture import Lines, ScaleBar, shown_genotypes

_PLOTTED_CELLS = 20_000
_KEYS_A_ROW = 5


def draw_picture(
    ax: Axes,
    picture: Array,
    shape: tuple[int, ...],
    colors: Mapping[str, str],
    lines: Sequence[Lines],
    bar: ScaleBar,
) -> None:
    """Draw the picture of an image of `shape` (Y, X), with editable lines, names and scale bar."""
    height, width = shape
    ax.imshow(picture, interpolation="none", extent=(-0.5, width - 0.5, height - 0.5, -0.5))
    for group in lines:
        ax.add_collection(LineCollection(group.curves, colors=group.color, linewidths=0.7), autolim=False)
    right, bottom = 0.96 * width, height - 0.04 * min(height, width)
    ax.plot([right - bar.pixels, right], [bottom] * 2, color="white", lw=3, solid_capstyle="butt")
    style: dict[str, Any] = {
        "textcoords": "offset points",
        "ha": "center",
        "color": "white",
        "size": SMALL + 1,
    }
    backing = {"facecolor": "black", "alpha": 0.5, "linewidth": 0, "pad": 1}
    ax.annotate(bar.label, (right - bar.pixels / 2, bottom), (0, 5), bbox=backing, **style)
    keys = [(name, Line2D([], [], color=color, marker="s", ls="")) for name, color in colors.items()]
    keys += [(group.name, Line2D([], [], color=group.color)) for group in lines]
    legend = ax.legend(
        [handle for _, handle in keys],
        ["name"] * len(keys),
        loc="upper left",
        bbox_to_anchor=(0, 0, 1, 0),
        mode="expand",
        ncols=_KEYS_A_ROW,
        borderaxespad=0,
        fancybox=False,
        fontsize=SMALL,
        labelcolor="white",
        facecolor="black",
        edgecolor="none",
        framealpha=1,
        handlelength=1,
    )
    for text, (name, _) in zip(legend.get_texts(), keys, strict=True):
        text.set_text(short_name(name))
    ax.set(xlim=(-0.5, width - 0.5), ylim=(height - 0.5, -0.5))
    ax.set_axis_off()


def draw_cell_map(ax: Axes, cells: pd.DataFrame, scheme: Scheme, lines: Sequence[Lines] = ()) -> None:
    """Draw one plane's cells as dots in their genotypes' colours, for a disc that has no image."""
    ax.set(xlabel="x", ylabel="y")
    if cells.empty:
        say(ax, "There are no cells.")
        return
    cells = cells.iloc[:: 1 + len(cells) // _PLOTTED_CELLS]
    genotypes, size = shown_genotypes(cells), float(np.clip(130 / np.sqrt(len(cells)), 1, 6))
    for genotype in np.unique(genotypes):
        x, y = cells.loc[genotypes == genotype, ["x", "y"]].to_numpy(float).T
        ax.plot(x, y, "o", ms=size, mew=0, color=scheme.color(genotype))
    for group in lines:
        ax.add_collection(LineCollection(group.curves, colors=ink(ax), linewidths=0.8))
    ax.set_aspect("equal", "datalim")
    ax.invert_yaxis()
    genotype_legend(ax, scheme, np.unique(genotypes).tolist())
