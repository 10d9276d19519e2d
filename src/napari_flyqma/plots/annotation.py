"""What an annotation model made of the marker, how right it was, and the cells by genotype."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.patches import Ellipse
from matplotlib.ticker import MaxNLocator

from napari_flyqma.annotation import Diagnostics, FieldModel, MixtureModel
from napari_flyqma.model.arrays import Floats, Integers
from napari_flyqma.model.schemes import Scheme
from napari_flyqma.plots.groups import SMALL, genotype_legend, ink, say, short_name

_ACCENT = "#D55E00"
_NOT_ANNOTATED = "No cell has been annotated."
_BINS = 50


def draw_levels(ax: Axes, diagnostics: Diagnostics | None, scheme: Scheme) -> None:
    """Draw the marker's histogram by genotype, under the model's curve for each class or component."""
    if diagnostics is None:
        return say(ax, _NOT_ANNOTATED)
    values, model = diagnostics.values, diagnostics.model
    low, high = np.quantile(values, [0.001, 0.999])
    edges = np.linspace(low - 0.1, high + 0.1, _BINS + 1)
    scheme, genotypes = _classes(diagnostics, scheme)
    below = np.zeros(_BINS)
    for genotype in genotypes:
        counts = np.histogram(values[diagnostics.genotype == genotype].clip(low, high), edges)[0]
        ax.stairs(below + counts, edges, baseline=below, fill=True, color=scheme.color(genotype))
        below = below + counts
    grid = np.linspace(edges[0], edges[-1], 300)
    ax.plot(grid, _densities(model, grid).T * len(values) * (edges[1] - edges[0]), color=ink(ax), lw=0.8)
    ax.set(ylabel="Cells", xlabel=_level_name(diagnostics), ylim=(0, 1.25 * below.max()))
    _mark_levels(ax, model, "x")
    return genotype_legend(ax, scheme, genotypes)


def draw_mixture(ax: Axes, diagnostics: Diagnostics | None, scheme: Scheme) -> None:
    """Draw each cell's level against its neighbourhood's, with any components of the mixture (S3C)."""
    if diagnostics is None:
        return say(ax, _NOT_ANNOTATED)
    model = diagnostics.model
    scheme, genotypes = _classes(diagnostics, scheme)
    for genotype in genotypes:
        own = diagnostics.genotype == genotype
        points, color = (diagnostics.values[own], diagnostics.context[own]), scheme.color(genotype)
        ax.plot(*points, ".", color=color, ms=3, mew=0, alpha=0.7, rasterized=True)
    if isinstance(model, MixtureModel):
        for mean, variance in zip(model.means, model.variances, strict=True):
            ax.add_patch(Ellipse(mean, *(3 * np.sqrt(variance)), fill=False, ec=ink(ax), lw=0.8, zorder=3))
    ax.set(xlabel=_level_name(diagnostics), ylabel="Mean of its neighbours")
    _mark_levels(ax, model, "xy")
    return genotype_legend(ax, scheme, genotypes)


def draw_correlation(ax: Axes, diagnostics: Diagnostics | None) -> None:
    """Draw how the marker's correlation decays with distance, and the exponential fitted to it (S3D)."""
    if diagnostics is None:
        return say(ax, _NOT_ANNOTATED)
    correlation = diagnostics.correlation
    if correlation is None:
        return say(ax, "The field method needs no correlation length.")
    if not correlation.length:
        return say(ax, "There are too few cells for a correlation.")
    grid = np.linspace(0, correlation.distances.max(), 100)
    ax.plot(correlation.distances, correlation.values, ".-", color=ink(ax), ms=3, lw=0.8, label="measured")
    ax.plot(grid, np.exp(-grid / correlation.length), color=_ACCENT, label=f"length {correlation.length:.3g}")
    ax.set(xlabel="Distance between cells", ylabel="Correlation of the marker")
    ax.legend(frameon=False, fontsize=SMALL, labelcolor=ink(ax))
    return None


def draw_selection(ax: Axes, diagnostics: Diagnostics | None) -> None:
    """Draw BIC by the number of components (S3E), or its like by the number of genotypes."""
    if diagnostics is None or not diagnostics.scores:
        return say(ax, "No models were compared: a saved one was applied." if diagnostics else _NOT_ANNOTATED)
    sizes, scores = np.array(list(diagnostics.scores.items())).T
    ax.plot(sizes, scores - scores.min(), "o-", color=ink(ax), ms=4, lw=1)
    ax.plot(sizes[scores.argmin()], 0, "o", color=_ACCENT, ms=8)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if isinstance(diagnostics.model, FieldModel):
        ax.set(xlabel="Genotypes", ylabel="Misfit above the best")
    else:
        ax.set(xlabel="Components", ylabel="BIC above the best")
    return None


def draw_shading(ax: Axes, diagnostics: Diagnostics | None) -> None:
    """Draw the brightness across the tissue that `field` allowed for."""
    if diagnostics is None or diagnostics.gain is None:
        return say(ax, "Only the field method learns uneven brightness." if diagnostics else _NOT_ANNOTATED)
    gain, (y, x) = diagnostics.gain, diagnostics.positions.T
    reach = max(gain.max(), 1 / gain.min(), 1.25)
    size = float(np.clip(12_000 / len(gain), 4, 40))
    dots = ax.scatter(x, y, size, gain, cmap="viridis", norm=LogNorm(1 / reach, reach), lw=0, rasterized=True)
    ax.set(xlabel="x", ylabel="y")
    ax.invert_yaxis()
    left, right = ax.get_xlim()
    ax.set_xticks([tick for tick in ax.get_xticks() if left <= tick <= right])
    ax.set_xlim(left, right + 0.3 * (right - left))
    ax.set_title("Brightness relative to the mean", size=SMALL + 1, color=ink(ax))
    bar = ax.figure.colorbar(dots, cax=ax.inset_axes((0.8, 0.06, 0.04, 0.88)))
    bar.ax.minorticks_off()
    bar.set_ticks([1 / reach, 1, reach], labels=[f"×{tick:.2g}" for tick in (1 / reach, 1, reach)])
    bar.ax.tick_params(colors=ink(ax), labelsize=SMALL)
    return None


def _classes(diagnostics: Diagnostics, scheme: Scheme) -> tuple[Scheme, list[int]]:
    named = scheme if diagnostics.bit is None else Scheme("binary", ("off", "on"))
    return named, sorted(set(diagnostics.model.genotypes))


def _level_name(diagnostics: Diagnostics) -> str:
    evened = ", brightness evened" if isinstance(diagnostics.model, FieldModel) else ""
    return short_name(diagnostics.signal) + evened


def _densities(model: FieldModel | MixtureModel, grid: Floats) -> Floats:
    """Return each class's or component's normal curve, scaled by its share."""
    if isinstance(model, FieldModel):
        shares, means, spreads = np.array([model.shares, model.means, model.spreads])[:, :, None]
    else:
        means, variances = np.array([model.means, model.variances])[:, :, :1]
        shares, spreads = np.array(model.weights)[:, None], np.sqrt(variances)
    densities: Floats = (
        shares * np.exp(-(((grid - means) / spreads) ** 2) / 2) / (spreads * np.sqrt(2 * np.pi))
    )
    return densities


def _mark_levels(ax: Axes, model: FieldModel | MixtureModel, axes: str) -> None:
    """Put ticks at round levels, in the marker's own units, on axes that are in the model's scale."""
    for axis in (getattr(ax, f"{name}axis") for name in axes):
        low, high = axis.get_view_interval()
        places = np.linspace(low, high, 6)[1:-1]
        exact = model.unit * np.sinh(places) if isinstance(model, FieldModel) else np.exp(places)
        for digits in (1, 2, 3):
            levels = np.unique([float(f"{level:.{digits}g}") for level in exact])
            if len(levels) == len(exact):
                break
        places = np.arcsinh(levels / model.unit) if isinstance(model, FieldModel) else np.log(levels)
        axis.set_ticks(places, [f"{level:g}" for level in levels])
        ax.set(**{f"{axis.axis_name}lim": (low, high)})


def draw_cells(ax: Axes, points: Floats, genotypes: Integers, names: tuple[str, str], scheme: Scheme) -> None:
    """Draw (N, 2) points, across and up, each in the colour of its genotype."""
    ax.set(xlabel=short_name(names[0]), ylabel=short_name(names[1]))
    if not np.isfinite(points).all(axis=1).any():
        say(ax, "No cell has both values.")
        return
    size = float(np.clip(120 / np.sqrt(len(points)), 1.5, 6))
    for genotype in np.unique(genotypes).tolist():
        ax.plot(
            *points[genotypes == genotype].T, ".", ms=size, mew=0, alpha=0.8, color=scheme.color(genotype)
        )
