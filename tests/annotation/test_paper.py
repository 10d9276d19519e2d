import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage, stats
from scipy.spatial.distance import cdist

from napari_flyqma.annotation import AnnotationSettings, annotate, context, graph_overlay
from napari_flyqma.annotation.context import ATTENUATION, correlate, diffuse, radial_mean
from napari_flyqma.annotation.paper import group_levels, select_mixture
from napari_flyqma.annotation.signals import Tissue
from napari_flyqma.model.errors import MissingExtraError
from tests.annotation.mosaics import accuracy, call, culture, marked


def test_the_mixture_recovers_its_components_and_their_number():
    means, spreads = np.array([[0, 0], [2, 1], [4, 4.0]]), np.array([[0.3, 0.1], [0.2, 0.4], [0.5, 0.5]])
    source = np.repeat([0, 1, 2], [300, 900, 600])
    points = np.random.default_rng(0).normal(means[source], spreads[source])
    mixture, bic = select_mixture(points, 2)
    assert min(bic, key=bic.get) == 3
    np.testing.assert_allclose(mixture.means_, means, atol=0.06)
    density = stats.norm.pdf(points[:, None], mixture.means_, np.sqrt(mixture.covariances_)).prod(axis=2)
    assert bic[3] == pytest.approx((5 * 3 - 1) * np.log(1800) - 2 * np.log(density @ mixture.weights_).sum())
    assert select_mixture(points, 2)[1] == bic


def test_components_are_grouped_by_level():
    assert group_levels(np.array([2.1, 0.5, 1.0, 1.9, 1.1, 0.4]), 3).tolist() == [2, 0, 1, 2, 1, 0]


def test_diffusion_solves_the_papers_equation():
    edges, weights = np.array([[0, 1], [1, 2], [0, 2], [2, 3]]), np.array([1, 0.2, 0.5, 0.7])
    posterior = np.random.default_rng(0).dirichlet([1, 1, 1], 4)
    matrix = np.zeros((4, 4))
    matrix[tuple(edges.T)] = weights
    matrix = (matrix + matrix.T) / (matrix + matrix.T).sum(axis=1, keepdims=True)
    exact = np.linalg.solve(np.eye(4) - ATTENUATION * matrix, (1 - ATTENUATION) * posterior)
    np.testing.assert_allclose(diffuse(posterior, edges, weights), exact, atol=1e-4)


def test_the_correlation_length_is_that_of_the_field():
    y, x = np.indices((120, 120)).reshape(2, -1)
    # Smoothing by 2 gives a correlation of exp(-d² / 16), which is 1/e at 4.
    values = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(120, 120)), 2, mode="wrap").ravel()
    assert correlate(Tissue(pd.DataFrame({"y": y, "x": x})), values).length == pytest.approx(4, rel=0.25)


def test_the_context_is_the_mean_within_the_radius():
    cells = marked(culture(400))
    values, apart = cells["marker"].to_numpy(), cdist(cells[["y", "x"]], cells[["y", "x"]])
    inside = (apart > 0) & (apart < 0.25)
    np.testing.assert_allclose(radial_mean(Tissue(cells), values, 0.25), inside @ values / inside.sum(axis=1))


def test_context_beats_the_marginal_classifier_on_large_clones():
    pytest.importorskip("infomap")
    cells = marked(culture(start=2.0), 0.3)
    assert accuracy(cells, method="paper") > accuracy(cells, method="marginal") > 0.75


def test_a_separate_process_gives_the_same_labels():
    pytest.importorskip("infomap")
    cells, settings = marked(culture(400), 0.4), AnnotationSettings(method="paper")
    here, there = (annotate(cells, ["marker"], settings, separate_process=apart) for apart in (False, True))
    np.testing.assert_array_equal(here.confidence, there.confidence)


def test_a_missing_infomap_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "infomap", None)
    with pytest.raises(MissingExtraError, match="'paper' extra"):
        call(marked(culture(400)), method="paper")


def test_the_overlay_follows_the_clones():
    pytest.importorskip("infomap")
    cells = pd.concat([marked(culture(400), 0.1).assign(disc=disc) for disc in "ab"], ignore_index=True)
    overlay = graph_overlay(cells, ["marker"], communities=True)
    like = np.equal(*cells["genotype"].to_numpy()[overlay.edges.T])
    assert overlay.weights[like].mean() > 3 * overlay.weights[~like].mean()
    groups = cells.groupby(overlay.community)
    assert (groups["disc"].nunique() == 1).all()
    assert (groups["genotype"].transform("median") == cells["genotype"]).mean() > 0.9


def test_cells_without_an_edge_are_communities_of_their_own():
    pytest.importorskip("infomap")
    triangles = np.array([(1, 2), (2, 3), (1, 3), (5, 6), (6, 7), (5, 7)])
    community = pd.factorize(context._hierarchy(triangles, np.array([1.0, 1, 0] * 2), 9)[0])[0]
    assert community.tolist() == [0, 1, 1, 1, 2, 3, 3, 3, 4]


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_infomap_starts_no_threads():
    pytest.importorskip("infomap")
    script = """
import os, numpy as np
from napari_flyqma.annotation.context import _hierarchy
before = len(os.listdir("/proc/self/task"))
_hierarchy(np.column_stack([np.arange(999), np.arange(1, 1000)]), np.ones(999), 1000)
print(len(os.listdir("/proc/self/task")) - before)
"""
    environment = os.environ | {"INFOMAP_NUM_THREADS": "4"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == "0\n"
