"""Which figures a study of movies has."""

from functools import partial

from napari_flyqma.lineage import largest_lineages
from napari_flyqma.plots import lineage as plots
from napari_flyqma.report.plot import Plot
from napari_flyqma.study.results.movies import MovieResults

_WIDE = (7.4, 2.8)
_MOST_TREES, _MOST_TRACKS, _MOST_MOVIES_DRAWN = 24, 600, 12


def movie_plots(results: MovieResults) -> dict[str, list[Plot]]:
    """Return every plot, by the part of the report that it is in."""
    tracks = results.tracks
    scheme = results.scheme if len(results.growth) else None
    trees = [
        Plot(
            f"Trees of {movie.disc.name}",
            "The largest lineages. A vertical line is a cell, and a horizontal one a division.",
            partial(
                plots.draw_trees,
                tracks=largest_lineages(movie.tracks, _MOST_TREES, _MOST_TRACKS),
                scheme=scheme,
            ),
            _WIDE,
        )
        for movie in results.movies[:_MOST_MOVIES_DRAWN]
    ]
    by_age = Plot(
        "Divisions by age",
        "Kaplan and Meier's estimate, in which a cell counts for as long as it was followed.",
        partial(plots.draw_cycles, tracks=tracks, scheme=scheme),
    )
    cycles = [
        Plot(
            "Cycle lengths",
            "Cells that were followed from birth to division.",
            partial(plots.draw_cycle_lengths, tracks=tracks),
        ),
        Plot(
            "Cycle length by time of birth",
            "Late in a movie only short cycles can end, so their mean (with its standard error) falls.",
            partial(plots.draw_trend, tracks=tracks, trend=results.trend),
        ),
    ]
    genotypes = [
        by_age,
        Plot(
            "Clone growth",
            "Thin lines are clones, and thick ones their mean. A clone that has died, left or recombined "
            "counts as 0.",
            partial(plots.draw_growth, growth=results.growth, scheme=results.scheme),
        ),
        Plot(
            "Cells by genotype",
            "Summed over the movies.",
            partial(plots.draw_populations, tracks=tracks, scheme=results.scheme),
        ),
    ]
    kinship = Plot(
        "Kinship",
        "With 95% intervals. Lines part relatives by the generations back to their shared ancestor.",
        partial(plots.draw_kinship, kinship=results.kinship),
        _WIDE,
    )
    origins = Plot(
        "Origins",
        "A survivor's lineage reaches back to the first frame, and an incomer's to the field's edge. "
        "A mistracked cell's begins in mid-field, or holds an implausible division.",
        partial(plots.draw_origins, tracks=tracks),
    )
    return {
        "genotypes": genotypes if scheme else [],
        "trees": trees,
        "cycles": cycles if scheme else [*cycles, by_age],
        "kinship": [kinship],
        "origins": [origins],
    }
