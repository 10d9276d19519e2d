"""What plots share: their ink, names and keys, and groups side by side with a point a disc."""

from collections.abc import Iterable, Sequence
from textwrap import fill, shorten
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from napari_flyqma.model.arrays import Floats
from napari_flyqma.model.schemes import Scheme

SMALL = 7
_LONGEST_NAME = 22


def ink(ax: Axes) -> Any:
    """Return the colour of the axes' text, which suits their background."""
    return ax.xaxis.label.get_color()


def say(ax: Axes, reason: str) -> None:
    """Say why there is nothing to draw."""
    text = plain(fill(shorten(reason, 200), 40))
    ax.text(0.5, 0.5, text, transform=ax.transAxes, ha="center", va="center", color=ink(ax), size=SMALL + 1)
    ax.set(xticks=[], yticks=[])


def short_name(name: object, among: Iterable[object] = ()) -> str:
    """Return a user's name for a tick: both ends of a long one, or all of it if others have those ends."""
    text, half = str(name), _LONGEST_NAME // 2
    start, end = text[: half - 1], text[-half:]
    if len(text) <= _LONGEST_NAME:
        return plain(text)
    alike = any(
        other != text and other.startswith(start) and other.endswith(end) for other in map(str, among)
    )
    return plain(fill(text, _LONGEST_NAME) if alike else f"{start}…{end}")


def name_groups(ax: Axes, names: Sequence[object]) -> None:
    """Label groups that stand at 0, 1, 2, ..., slanted if they are crowded."""
    labels = [short_name(name, names) for name in names]
    crowded = len(labels) * max(map(len, labels)) > 40
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor", "size": SMALL}
    ax.set_xticks(range(len(labels)), labels, **(slant if crowded else {}))
    ax.set_xlim(-0.6, len(labels) - 0.4)


def show_percent(ax: Axes) -> None:
    """Write the y axis's shares as percentages."""
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")


def scatter_offsets(count: int, width: float) -> Floats:
    """Spread points evenly, in no visible order, within `width` of their group's place."""
    offsets: Floats = ((np.arange(count) * (np.sqrt(5) - 1) / 2 + 0.5) % 1 - 0.5) * 2 * width
    return offsets


def draw_discs(ax: Axes, places: Floats, values: Floats, color: Any) -> None:
    """Draw a point a disc."""
    size = 6 if len(values) <= 20 else 3.5
    ax.plot(places, values, "o", ms=size, mfc=color, mec=ink(ax), mew=0.7, zorder=4, clip_on=False)


def draw_group(ax: Axes, place: float, values: Floats, color: Any, *, geometric: bool = False) -> None:
    """Draw a point a disc at one place, with a bar at their mean."""
    if len(values):
        draw_discs(ax, place + scatter_offsets(len(values), 0.16), values, color)
        mean = np.exp(np.log(values).mean()) if geometric else values.mean()
        ax.hlines(mean, place - 0.28, place + 0.28, color=ink(ax), lw=1.2, zorder=3)


def legend_above(ax: Axes, handles: Sequence[Any], labels: Sequence[str], **style: Any) -> None:
    """Put a key above the axes, four entries to a row."""
    legend = ax.legend(
        handles,
        ["name"] * len(handles),
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=4,
        frameon=False,
        fontsize=SMALL,
        labelcolor=ink(ax),
        handlelength=1,
        handletextpad=0.6,
        borderaxespad=0.1,
        columnspacing=1,
        **style,
    )
    # Set afterwards, since a legend drops a label that starts with an underscore.
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)


def genotype_legend(ax: Axes, scheme: Scheme, genotypes: Sequence[int]) -> None:
    """Name the genotypes' colours above the axes."""
    handles = [Patch(color=scheme.color(genotype), lw=0) for genotype in genotypes]
    legend_above(ax, handles, [short_name(scheme.label(genotype)) for genotype in genotypes])


def describe_ratio(ratio: float, low: float, high: float, p: float) -> str:
    """Write a ratio with its interval and p, as in `×1.52 (1.31 to 1.77), p = 0.002`."""
    if np.isnan(ratio):
        return describe_p(p)
    times, least, most = (f"{float(f'{value:.3g}'):g}" for value in (ratio, low, high))
    return f"×{times} ({least} to {most}), {describe_p(p)}".replace("inf", "∞")


def describe_p(p: float) -> str:
    """Write a p value."""
    return "p < 0.0001" if p < 1e-4 else f"p = {p:.2g}"


def plain(text: object) -> str:
    """Escape text so that matplotlib draws it as typed, and not as a formula."""
    return str(text).replace("$", r"\$")
