import shutil
from collections import Counter

import networkx
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import napari_flyqma as fq
from napari_flyqma.study import pipeline
from napari_flyqma.study.batch import run_pipeline
from napari_flyqma.study.steps import Step, pixel_step, step

LEFT = fq.Region(outlines=[[(-1, -1), (-1, 150), (300, 150), (300, -1)]])
EDITS = {
    "label": lambda study: study.set_genotype(study.cells.index[:40], 2),
    "evidence": lambda study: study.refit(disc="disc1"),
    "exclude": lambda study: study.set_excluded(study.cells.index[50:90]),
    "nuclei": lambda study: study.delete_nuclei(study.cells["label"][100:120].tolist(), disc="disc1"),
    "region": lambda study: study.set_regions([LEFT], disc="disc2"),
    "furrow": lambda study: study.set_furrow(
        fq.Furrow(curve=[(9, 0), (9, 9)], posterior=(99, 0)), disc="disc1"
    ),
    "condition": lambda study: study.update_disc("disc2", condition="mutant"),
    "pixel size": lambda study: study.update_disc("disc2", pixel_size=(1, 2, 2)),
    "pool": lambda study: study.update_disc("disc2", part_of="disc1"),
    "age": lambda study: study.set_recipe(age="y"),
    "coefficient": lambda study: study.set_recipe(bleedthrough=0.2),
    "shared": lambda study: study.set_recipe(shared=True),
    "ring": lambda study: study.set_recipe(ring="RFP"),
    "reporter": lambda study: study.set_recipe(reporter=["GFP", "DAPI"]),
    "scheme": lambda study: study.set_recipe(scheme="binary"),
    "leave out": lambda study: study.update_disc("disc2", excluded=True),
}


@pytest.fixture
def two(study, discs):
    study.add(shutil.copy(discs / "disc2.ome.tif", study.folder.parent))
    run_pipeline(study.results)
    return study


@pytest.fixture
def computed(monkeypatch):
    """Counts how often each step is computed."""
    counts, keep = Counter(), Step.keep

    def counting(self, unit, result):
        counts[self.function.__name__] += 1
        keep(self, unit, result)

    monkeypatch.setattr(Step, "keep", counting)
    return counts


@pytest.mark.parametrize("steps", [pipeline.MOSAIC, pipeline.MOVIE], ids=["mosaic", "movie"])
def test_each_step_reads_only_earlier_ones(steps):
    for index, later in enumerate(steps):
        assert set(later.reads) <= set(steps[:index])


def test_the_cache_never_outlives_an_edit(two):
    for name, edit in EDITS.items():
        edit(two)
        cached = two.results.tables
        (two.folder / "cache.sqlite").unlink()
        for table, fresh in fq.Study.open(two.folder).results.tables.items():
            assert_frame_equal(cached[table], fresh, obj=f"{table} after {name}")


def test_an_edit_outdates_only_what_follows_from_it(two, computed):
    run_pipeline(two.snapshot())
    assert not computed
    two.set_regions([LEFT], disc="disc2")
    run_pipeline(two.results)
    assert computed["cells"] == computed["effects"] == 1
    assert computed.keys().isdisjoint(["measured", "correction", "genotypes", "tissue"])


def test_a_new_step_is_one_entry(two, computed, monkeypatch):
    monkeypatch.setattr(type(two.results), "steps", steps := list(pipeline.MOSAIC))

    @step(steps, per="replicate", task="Counting", reads=[pipeline.cells])
    def counts(replicate, _):
        return replicate.cells.groupby(["disc", "genotype"], as_index=False).size()

    monkeypatch.setitem(pipeline.MOSAIC_TABLES, "counts", lambda results: results.stacked(counts))
    two.export()
    two.set_genotype(two.cells.index[:5], 0)
    assert "counts.csv" in (two.folder / "OUTDATED.txt").read_text()
    run_pipeline(two.results)
    assert computed["counts"] == 3
    assert two.results.tables["counts"]["size"].sum() == len(two.cells)


def test_a_new_pixel_step_is_one_entry(two):
    @pixel_step([], task="Counting", reads=[pipeline.labels])
    def areas(image, _):
        return pd.DataFrame({"pixels": [np.count_nonzero(image.labels.frame(0))]})

    found = two.results.stacked(areas).set_index("image")["pixels"]
    assert found.to_dict() == two.cells.groupby("image")["area"].sum().to_dict()


def test_the_neighbour_graph_has_the_clones_as_its_components(two):
    cells = two.cells[two.cells["disc"] == "disc2"]
    graph = two.neighbour_graph("disc2")
    assert list(graph) == list(cells.index)
    genotype = networkx.get_node_attributes(graph, "genotype")
    like = networkx.subgraph_view(graph, filter_edge=lambda a, b: genotype[a] == genotype[b])
    found = {frozenset(part) for part in networkx.connected_components(like) if genotype[min(part)] >= 0}
    assert found == {frozenset(rows.index) for _, rows in cells[cells["clone"] >= 0].groupby("clone")}
    lengths = [
        np.hypot(*(cells.loc[a, ["y", "x"]] - cells.loc[b, ["y", "x"]])) for a, b in list(graph.edges)[:50]
    ]
    assert max(lengths) < 3 * np.sqrt(cells["area"].median())
    with pytest.raises(fq.InputError, match="no disc 'other'"):
        two.neighbour_graph("other")
