"""Which figures a study has. The page shows them, and `flyqma export` saves them."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from napari_flyqma.annotation import Diagnostics
from napari_flyqma.model.schemes import Scheme
from napari_flyqma.plots import annotation, bleedthrough, clones, comparison
from napari_flyqma.plots.export import Draw, Size
from napari_flyqma.report.embedding import Plot
from napari_flyqma.report.tables import clone_genotype, list_conditions
from napari_flyqma.study.results.mosaic import ImageResults, MosaicResults

_HEADLINE: Size = (3.8, 3.0)
_ROW_INCHES = 0.42


def condition_plots(results: MosaicResults) -> Iterator[Plot]:
    """Yield the clones' coverage and size by condition, if there are several."""
    if results.conditions.empty:
        return
    genotype = clone_genotype(results)
    name = results.scheme.label(genotype)
    for measure, caption in (
        ("coverage", f"The share of the tissue that {name} clones cover. A point a disc; bars are means."),
        (
            "clone size",
            f"The mean number of cells in {name} clones. A point a disc; bars are geometric means.",
        ),
    ):
        draw = partial(
            clones.draw_conditions,
            clones=results.clones,
            coverage=results.coverage,
            conditions=results.conditions_by_disc,
            scheme=results.scheme,
            measure=measure,
            genotype=genotype,
            control=results.recipe.comparison.control_condition,
        )
        yield Plot(f"{measure.capitalize()} by condition", caption, draw, _HEADLINE)


def result_plots(results: MosaicResults) -> Iterator[Plot]:
    """Yield each reporter's SuperPlot in each condition, and its fold change in each disc."""
    for reporter in results.roles.reporter:
        shared: dict[str, Any] = {
            "comparison": results.compared,
            "reporter": reporter,
            "scheme": results.scheme,
        }
        yes_no = reporter in set(results.compared.shares["reporter"])
        caption = (
            "Large points are discs, with the genotypes in like places, and a line joins those of one disc. "
        )
        caption += "" if yes_no else "Small points are cells."
        for condition in list_conditions(results):
            draw = partial(comparison.draw_superplot, **shared, condition=condition)
            yield Plot(_named(f"{reporter} by genotype", condition), caption, draw, _HEADLINE)
        own = results.comparison[results.comparison["reporter"] == reporter]
        rows = int(own[["fold_change", "fold_change_least"]].count().sum())
        if rows and len(results.replicates) > 1:
            yield Plot(
                f"{reporter} fold change by disc",
                "A point a disc. The diamond and its line are the result and its 95% interval. "
                "A grey bar bounds a result that is withheld.",
                partial(comparison.draw_effects, **shared),
                (_HEADLINE[0] - 0.4, max(_HEADLINE[1], _ROW_INCHES * rows)),
            )


def profile_plots(results: MosaicResults) -> Iterator[Plot]:
    """Yield each reporter against age and against distance from the border, where it has them."""
    compared = results.compared
    kinds = (
        ("by zone", compared.shares, comparison.draw_shares, "Positive cells in centres and at borders."),
        ("by age", compared.age_profile, comparison.draw_age_profile, "Only cells of like age are compared."),
        (
            "across the border",
            compared.border_profile,
            comparison.draw_border_profile,
            "A slope outside the border can be an effect on the neighbours, or stray light.",
        ),
    )
    for reporter in results.roles.reporter:
        for condition in list_conditions(results):
            for name, table, function, caption in kinds:
                if ((table["reporter"] == reporter) & (table["condition"] == condition)).any():
                    draw = partial(
                        function,
                        comparison=compared,
                        reporter=reporter,
                        scheme=results.scheme,
                        condition=condition,
                    )
                    yield Plot(_named(f"{reporter} {name}", condition), caption, draw)


def clone_plots(results: MosaicResults) -> Iterator[Plot]:
    """Yield the clones' coverage and sizes. One disc's coverage is a figure only where it is the result."""
    if len(results.replicates) > 1 or not results.roles.reporter:
        draw = partial(clones.draw_coverage, coverage=results.coverage, scheme=results.scheme)
        yield Plot(
            "Coverage by disc", "The share of the tissue in the region that each genotype covers.", draw
        )
    draw = partial(clones.draw_clone_sizes, clones=results.clones, scheme=results.scheme)
    yield Plot("Clone sizes", "A point a clone, over all discs. Bars are medians.", draw)


def study_plots(results: MosaicResults) -> Iterator[Plot]:
    """Yield every figure that is about the study as a whole."""
    for plots in (condition_plots, result_plots, profile_plots, clone_plots):
        yield from plots(results)


def fit_plots(image: ImageResults, *, every: bool = False) -> Iterator[Plot]:
    """Yield one image's fits of bleedthrough and of genotypes; with `every`, the lesser checks too."""
    disc, rows = image.disc, image.coefficients
    scheme = disc.scheme
    for reporter, source in zip(rows["target"], rows["source"], strict=True) if disc.survey else ():
        draw = partial(
            bleedthrough.draw_fit,
            corrected=image.corrected[reporter],
            coefficients=rows,
            reporter=reporter,
            source=source,
        )
        yield Plot(f"Bleedthrough of {source} into {reporter}", "The line's slope is the leak.", draw)
    for reporter in rows.loc[rows["applied"], "target"].unique() if every else ():
        draw = partial(bleedthrough.draw_before_after, cells=image.cells, reporter=reporter, scheme=scheme)
        yield Plot(f"{reporter} before and after correction", "", draw)
    for found in image.annotation.diagnostics.get(disc.name, ()) if image.annotation else ():
        draw = partial(annotation.draw_levels, diagnostics=found, scheme=scheme)
        yield Plot(f"{found.signal} by genotype", "The marker's levels, under the model's curves.", draw)
        if every:
            yield from _model_checks(found, scheme)


def _model_checks(found: Diagnostics, scheme: Scheme) -> Iterator[Plot]:
    checks: dict[str, tuple[object, Draw]] = {
        "against its neighbours": (True, partial(annotation.draw_mixture, diagnostics=found, scheme=scheme)),
        "models": (found.scores, partial(annotation.draw_selection, diagnostics=found)),
        "correlation": (found.correlation, partial(annotation.draw_correlation, diagnostics=found)),
        "brightness": (found.gain is not None, partial(annotation.draw_shading, diagnostics=found)),
    }
    return (Plot(f"{found.signal} {name}", "", draw) for name, (exists, draw) in checks.items() if exists)


def _named(name: str, condition: str) -> str:
    return f"{name}, {condition}" if condition else name
