"""The bleedthrough fit, and what it does to the reporter."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from napari_flyqma.bleedthrough import Survey
from napari_flyqma.model import columns
from napari_flyqma.model.arrays import Floats
from napari_flyqma.model.schemes import UNLABELLED, Scheme
from napari_flyqma.plots.groups import ink, legend_above, name_groups, say, short_name

_BACKGROUND, _NUCLEI, _LINE = "#56B4E9", "#999999", "#D55E00"
_ORIGINS = {
    "borrowed": "from other discs",
    "control": "from the control",
    "typed": "typed",
    "none": "not applied",
}


def draw_background(
    ax: Axes, survey: Survey | None, coefficients: pd.DataFrame, reporter: str, source: str | None = None
) -> None:
    """Draw a disc's reporter against a source in the background and the nuclei, with the line that was used.

    `coefficients` is the disc's rows of the bleedthrough table. `source` defaults to the first; what the
    others contribute is taken off the points. A line that was not applied is dashed.
    """
    rows = coefficients[coefficients["target"] == reporter].set_index("source")
    source = source or next(iter(rows.index), None)
    if source is None or source not in rows.index:
        return say(ax, "No bleedthrough correction is set for this reporter.")
    row = rows.loc[source]
    if survey is None or not {reporter, *rows.index} <= set(survey.levels.get("nuclei", ())):
        return say(ax, row["note"] or "There is no background to show.")
    others = rows["coefficient"].drop(source).fillna(0)

    def points(levels: dict[str, tuple[float, ...]]) -> tuple[Floats, Floats]:
        rest = sum(share * np.array(levels[name]) for name, share in others.items())
        return np.array(levels[source], float), np.array(levels[reporter], float) - rest

    nuclei = points(survey.levels["nuclei"])
    background = points(survey.resampled or survey.levels["background"])
    dots: dict[str, Any] = {"ls": "", "marker": ".", "ms": 3, "mew": 0, "alpha": 0.6, "rasterized": True}
    ax.plot(*nuclei, color=_NUCLEI, label="nuclei", **dots)
    ax.plot(*background, color=_BACKGROUND, label="pixels" if survey.resampled else "background", **dots)
    if np.isfinite(row["coefficient"]):
        ends = np.array(
            [min(nuclei[0].min(), background[0].min()), max(nuclei[0].max(), background[0].max())]
        )
        origin = _ORIGINS.get(row["origin"], f"{row['ci_low']:.2f} to {row['ci_high']:.2f}")
        ax.plot(
            ends,
            row["intercept"] + row["coefficient"] * ends,
            color=_LINE,
            ls="-" if row["applied"] else "--",
            label=f"{row['coefficient']:.2f} ({origin})",
        )
    legend_above(ax, *ax.get_legend_handles_labels(), markerscale=3)
    ax.set_xlabel(short_name(source))
    ax.set_ylabel(short_name(reporter) + (" less other sources" if len(others) else ""))
    return None


def draw_before_after(ax: Axes, cells: pd.DataFrame, reporter: str, scheme: Scheme) -> None:
    """Draw each genotype's reporter as measured (open boxes) and as corrected (filled ones).

    Boxes span the quartiles, and whiskers the 5th to the 95th percentile.
    """
    names = [reporter, columns.corrected(reporter)]
    if not {"genotype", *names} <= set(cells.columns):
        return say(ax, "The cells have no genotypes or no corrected reporter yet.")
    shown = cells.loc[(cells["genotype"] != UNLABELLED) & np.isfinite(cells[names]).all(axis=1)]
    if shown.empty:
        return say(ax, "No cell has both a genotype and a reporter level.")
    groups = list(shown.groupby("genotype")[names])
    line = {"color": ink(ax), "lw": 0.8}
    for place, (genotype, levels) in enumerate(groups):
        for name, shift, fill in zip(names, (-0.2, 0.2), ("none", scheme.color(genotype)), strict=True):
            quantiles = levels[name].quantile([0.05, 0.25, 0.5, 0.75, 0.95])
            ax.bxp(
                [dict(zip(("whislo", "q1", "med", "q3", "whishi"), quantiles, strict=True))],
                [place + shift],
                widths=0.32,
                patch_artist=True,
                showfliers=False,
                showcaps=False,
                manage_ticks=False,
                boxprops={"facecolor": fill, "edgecolor": ink(ax), "lw": 0.8},
                whiskerprops=line,
                medianprops=line,
            )
    name_groups(ax, [scheme.label(genotype) for genotype, _ in groups])
    keys = [Patch(fc=fill, ec=ink(ax), lw=0.8) for fill in ("none", _NUCLEI)]
    legend_above(ax, keys, ["measured", "corrected"])
    ax.set(xlabel="Genotype", ylabel=short_name(reporter))
    return None
