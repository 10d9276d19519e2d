"""Characterisation tests: seeded runs whose results are pinned, so that no constant moves unnoticed."""

import numpy as np
import pytest

from napari_flyqma import lineage
from napari_flyqma.lineage.marker import fit_marker
from napari_flyqma.simulation.movie import MovieSettings, simulate_detections
from napari_flyqma.tracking import number_tracks

SHORT = MovieSettings(frames=30, cycle=12, lag=3, founders=12, size=192, cycle_effect=1.5, death_rate=0.2)


def test_the_statistics_are_as_they_were(pinned):
    tracks = lineage.list_tracks(number_tracks(simulate_detections(SHORT.replace(frames=48))))
    trend = lineage.cycle_trend(tracks)
    rates = lineage.compare_rates(tracks)[["ratio", "ci_low", "p"]].sum()
    kinship = lineage.kinship_correlations(tracks)[["pearson", "spearman_low"]].sum()
    pinned(
        {"median": trend.median, "slope": trend.slope.low, "bins": len(trend.bins), **rates, **kinship},
        rel=1e-7,
    )


@pytest.mark.parametrize(
    "changes",
    [
        {"ambiguity": 0.6, "bleaching": 0.5},
        {"scheme": "binary", "flip_out": True, "founders": 600, "size": 640, "frames": 16},
    ],
    ids=["twins", "flip-out"],
)
def test_the_markers_model_is_as_it_was(changes, pinned):
    cells = number_tracks(simulate_detections(SHORT.replace(**changes)))
    truth = cells["genotype"].to_numpy()
    fit = fit_marker(
        cells, cells["marker"].to_numpy(), truth, np.full(len(cells), -1), twins="scheme" not in changes
    )
    right = fit.posterior[np.arange(len(cells)), truth]
    # The optimiser's slopes are differences, so platforms agree to fewer digits.
    pinned(
        {"half_life": fit.half_life, "doubt": (1 - right).sum(), "log": np.log(fit.posterior).mean()},
        rel=1e-3,
    )
