import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import Delaunay, KDTree

from napari_flyqma.model import graph
from napari_flyqma.model.graph import delaunay_edges, neighbour_graph


def pairs(edges):
    return {tuple(sorted(edge)) for edge in edges.tolist()}


def lattice(side, dimensions=2):
    points = np.indices((side,) * dimensions).reshape(dimensions, -1).T
    return points + np.random.default_rng(0).normal(0, 0.15, points.shape)


@pytest.mark.parametrize(("side", "dimensions"), [(30, 2), (9, 3)])
def test_even_tissue_keeps_its_delaunay_edges(side, dimensions):
    points = lattice(side, dimensions)
    starts, ends = Delaunay(points).vertex_neighbor_vertices
    full = np.column_stack([np.repeat(np.arange(len(points)), np.diff(starts)), ends])
    inner = full[(np.abs(points - points.mean(axis=0)) < side / 2 - 2).all(axis=1)[full].all(axis=1)]
    found = pairs(delaunay_edges(points))
    assert len(found - pairs(full)) <= 0.002 * len(found)
    assert len(pairs(inner) - found) <= 0.01 * len(inner)


@pytest.mark.parametrize("distance", [8, 1e9])
def test_no_edge_reaches_a_stray_cell(distance):
    edges = delaunay_edges(np.vstack([lattice(10), [[5, 9 + distance]]]))
    assert set(edges.ravel()) == set(range(100))


def test_no_edge_crosses_a_gap():
    edges = delaunay_edges(np.vstack([lattice(10), lattice(10) + np.array([0, 14])]))
    assert ((edges[:, 0] < 100) == (edges[:, 1] < 100)).all()


def test_an_edge_is_cut_where_a_cell_would_fit_in_it():
    def bridged(gap):
        half = np.mgrid[:8, :4].reshape(2, -1).T.astype(float)
        edges = delaunay_edges(np.vstack([half, half + np.array([0, 3 + gap])]))
        return ((edges[:, 0] < 32) != (edges[:, 1] < 32)).sum()

    assert bridged(1.8) >= 8
    assert bridged(3) == 0


def test_a_cell_between_two_others_parts_them():
    assert (0, 2) in pairs(delaunay_edges(np.array([[0, -1], [0.5, 0], [0, 1.0]])))  # 127°
    assert (0, 2) not in pairs(delaunay_edges(np.array([[0, -1], [0.1, 0], [0, 1.0]])))  # 169°


@pytest.mark.parametrize(("planes", "cells", "expected"), [(12, 20, True), (12, 50, False), (7, 20, False)])
def test_many_thin_depths_are_centres_in_3d(planes, cells, expected):
    assert graph.is_volume(pd.DataFrame({"z": np.repeat(np.arange(planes), cells)})) == expected


def test_sparse_tissue_is_joined_like_dense():
    edges = delaunay_edges(np.vstack([lattice(10), 10 * lattice(10) + 50]))
    assert np.bincount(edges.ravel()).min() >= 2


def test_a_row_of_cells_is_a_chain():
    assert pairs(delaunay_edges(np.column_stack([np.arange(20.0), np.zeros(20)]))) == {
        (i, i + 1) for i in range(19)
    }


def test_tiles_give_the_graph_of_the_whole(monkeypatch):
    points = np.random.default_rng(0).random((3000, 2))
    whole = pairs(delaunay_edges(points))
    monkeypatch.setattr(graph, "_TILE", 200)
    assert pairs(delaunay_edges(points)) == whole
    assert pairs(np.column_stack([np.arange(3000), KDTree(points).query(points, [2])[1]])) <= whole


@given(
    st.lists(st.tuples(*[st.integers(0, 4) | st.floats(-1e6, 1e6, width=32)] * 3), max_size=30),
    st.integers(2, 3),
)
def test_any_points_give_each_edge_once(points, dimensions):
    edges = delaunay_edges(np.array(points, float).reshape(-1, 3)[:, :dimensions])
    assert (edges[:, 0] < edges[:, 1]).all()
    assert len(pairs(edges)) == len(edges)


def test_order_and_units_do_not_matter_even_on_a_grid():
    points = np.indices((12, 12)).reshape(2, -1).T.astype(float)
    order = np.random.default_rng(0).permutation(len(points))
    assert pairs(order[delaunay_edges(points[order] * 0.37 + 100)]) == pairs(delaunay_edges(points))


def test_discs_and_planes_are_apart_but_a_volume_is_whole():
    plane = pd.DataFrame(lattice(6), columns=["y", "x"])
    cells = pd.concat([plane.assign(disc=disc, z=z) for disc in "ab" for z in (0, 1)])
    edges = neighbour_graph(cells)
    assert len(edges) == 4 * len(neighbour_graph(plane))
    assert (edges[:, 0] // 36 == edges[:, 1] // 36).all()
    points = lattice(5, 3)
    assert pairs(neighbour_graph(pd.DataFrame(points, columns=["z", "y", "x"]))) == pairs(
        delaunay_edges(points)
    )


def test_rounded_centres_are_a_volume_unless_we_measured_them_by_plane():
    cells = pd.DataFrame(np.rint(8 * lattice(8, 3)), columns=["z", "y", "x"])
    assert graph.is_volume(cells)
    assert not graph.is_volume(cells.assign(at_edge=False))
