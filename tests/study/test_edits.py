import numpy as np
import pytest
import tifffile
from pandas.testing import assert_frame_equal

import napari_flyqma as fq
from napari_flyqma.measurement import measure
from napari_flyqma.study.discs import pixels

LEFT = fq.Region(outlines=[[(-1, -1), (-1, 150), (300, 150), (300, -1)]])


def test_a_manual_genotype_stands_beside_the_automatic_one(study):
    before = study.cells
    rows = before.index[before["genotype"] == 1][:5]
    study.set_genotype(rows, 2)

    after = fq.Study.open(study.folder).cells
    assert (after.loc[rows, ["genotype", "genotype_manual"]] == 2).all(axis=None)
    assert after["genotype_manual"].notna().sum() == 5
    assert after["genotype_auto"].equals(before["genotype_auto"])

    study.set_genotype(rows, None)
    assert_frame_equal(study.cells, before)


def test_undo_and_redo_outlive_closing(study):
    before = study.cells
    study.set_genotype([3], 0)
    study.set_regions([LEFT])
    after = study.cells
    study.close()

    reopened = fq.Study.open(study.folder / "study.flyqma")
    assert [reopened.undo(), reopened.undo(), reopened.undo()] == ["Change regions", "Label cells", None]
    assert_frame_equal(reopened.cells, before)
    assert all([reopened.redo(), reopened.redo()])
    assert reopened.redo() is None
    assert_frame_equal(reopened.cells, after)
    assert after["in_region"].equals(after["x"] <= 150)


def test_a_new_edit_ends_what_could_be_redone(study):
    study.set_genotype([3], 0)
    study.undo()
    study.set_genotype([4], 0)
    assert study.redo() is None
    assert study.cells["genotype_manual"].dropna().index.tolist() == [4]


@pytest.mark.parametrize(("rows", "genotype"), [([0], 3), ([0], "2"), ([0, 10**6], 1), ([-1], 1), (["a"], 1)])
def test_a_wrong_edit_changes_nothing(study, rows, genotype):
    revision = study.revision
    with pytest.raises(fq.InputError):
        study.set_genotype(rows, genotype)
    assert study.revision == revision


def test_a_group_of_edits_that_fails_leaves_none(study):
    def edit():
        with study.edit("Two things"):
            study.set_genotype([0], 2)
            study.delete_nuclei([10**6])

    with pytest.raises(fq.InputError, match="no nucleus"):
        edit()
    assert study.cells["genotype_manual"].isna().all()


def test_manual_genotypes_outlive_a_new_segmentation(study):
    cells = study.cells
    chosen = cells[~cells["at_edge"]].iloc[::25]
    study.set_genotype(chosen.index, 2)
    study.set_recipe(segmentation_method="paper")

    labels = study.disc().labels.plane(0, 0)
    under = labels[chosen["y"].round().astype(int), chosen["x"].round().astype(int)]
    assert set(study.cells.query("genotype_manual == 2")["label"]) == set(under) - {0}
    assert study.disc().lost_marks == (under == 0).sum()


def test_a_mark_with_no_nucleus_is_counted_and_kept(study):
    cell = study.cells.iloc[40]
    study.set_genotype([40], 0)
    study.delete_nuclei([cell["label"]])
    assert study.disc().lost_marks == 1
    assert "lie in no nucleus: 1" in study.discs["notes"][0]

    label = study.add_nucleus((0, 0, cell["y"], cell["x"]))
    assert study.cells.set_index("label").loc[label, "genotype_manual"] == 0


def test_merge_and_split(study):
    cells = study.cells
    first = cells.iloc[50]
    second = cells.loc[np.hypot(cells["x"] - first["x"], cells["y"] - first["y"]).nsmallest(2).index[1]]

    merged = study.merge_nuclei([first["label"], second["label"]])
    assert study.cells.set_index("label").loc[merged, "area"] == first["area"] + second["area"]

    a, b = (cell[["y", "x"]].to_numpy(float) for cell in (first, second))
    across = (b - a)[::-1] * (1, -1)
    parts = study.split_nucleus(merged, [(a + b) / 2 - 2 * across, (a + b) / 2 + 2 * across])
    areas = study.cells.set_index("label").loc[parts, "area"]
    assert sorted(areas) == pytest.approx(sorted([first["area"], second["area"]]), rel=0.3)


def test_an_edit_measures_only_what_it_touched(study, monkeypatch):
    study.delete_nuclei([study.cells["label"][7]])
    monkeypatch.setattr(pixels.SegmentedImage, "_measure", None)
    disc = study.disc()
    expected = measure(disc.labels.frame(0), disc.pixels.channels(0), volumetric=False)
    assert np.array_equal(study.cells["GFP"], expected["GFP"])


def test_outlines_come_back_with_their_settings(study):
    study.delete_nuclei(study.cells["label"][:9].tolist())
    edited = study.cells
    study.set_recipe(diameter=22)
    assert "earlier segmentation" in study.discs["notes"][0]
    study.undo()
    assert_frame_equal(study.cells, edited)


def test_any_labels_can_stand_in(study, discs):
    truth = tifffile.imread(discs / "disc1_mask.ome.tif").astype(int) * 7
    count = len(study.cells)
    study.use_nuclei(truth)
    assert study.cells["label"].tolist() == np.unique(truth)[1:].tolist()
    study.undo()
    assert len(study.cells) == count
    with pytest.raises(fq.InputError, match="288"):
        study.use_nuclei(truth[:100])


def test_refitting_keeps_the_given_labels_apart(study):
    study.set_genotype(range(6), 0)
    study.refit()
    study.set_genotype([20], 2)
    cells = study.cells
    assert cells.index[cells["genotype_given"]].tolist() == list(range(6))
    assert (cells["genotype_auto"][:6] == 0).all()


def test_the_furrow_gives_age_and_a_band(study):
    study.set_furrow(fq.Furrow(curve=[(0, 100), (300, 100)], posterior=(5, 0), band=(0, 50)))
    cells = study.cells
    assert np.allclose(cells["age"], 100 - cells["x"])
    assert cells["in_region"].equals(cells["x"].between(50, 100))


def test_exports_never_lag_without_saying_so(study):
    notice, table = study.folder / "OUTDATED.txt", study.folder / "cells.csv"
    assert not notice.exists()
    earlier = study.snapshot()
    study.set_excluded([0])
    assert "cells.csv" in notice.read_text("utf-8")
    study.export(earlier)
    assert notice.exists()
    study.close()
    assert not notice.exists()
    assert fq.read_cells(table)["excluded"].sum() == 1


def test_a_table_that_the_user_changed_is_kept(study):
    (study.folder / "cells.csv").write_text("mine")
    study.export()
    study.export()
    assert [path.read_text() for path in study.folder.glob("*your version*")] == ["mine"]
    assert len(fq.read_cells(study.folder / "cells.csv")) == len(study.cells)


def test_further_exports_say_when_they_lag(study):
    notice = study.folder / "exports" / "OUTDATED.txt"
    fq.export(study, tables="parquet", report=False)
    study.set_excluded([0])
    fq.export(study, outlines=True, report=False)
    assert notice.exists()
    fq.export(study, tables="parquet", report=False)
    assert not notice.exists()


def test_a_snapshot_does_not_follow_later_edits(study):
    earlier = study.snapshot()
    study.set_genotype([0], 2)
    study.delete_nuclei([study.cells["label"][1]])
    assert earlier.cells["genotype_manual"].isna().all()
    assert len(earlier.cells) == len(study.cells) + 1
