import shutil

import numpy as np
import pandas as pd
import pytest
import tifffile
from pandas.testing import assert_frame_equal

import napari_flyqma as fq

ROLES = {"marker": "RFP", "reporter": "GFP", "report": False}
TABLES = ("cells.csv", "clones.csv", "bleedthrough.csv", "comparison.csv", "recipe.toml")


def images(discs):
    return sorted(discs.glob("disc?.ome.tif"))


def contents(folder):
    return [(folder / name).read_bytes() for name in TABLES]


def write(path, planes, names=("DAPI", "GFP", "RFP")):
    tifffile.imwrite(path, planes, ome=True, metadata={"axes": "CYX", "Channel": {"Name": list(names)}})
    return path


def pixels(path):
    return np.asarray(fq.read_image(path).data)[0, :, 0]


def test_the_real_disc(data, tmp_path):
    roles = {"nuclear": "C1", "reporter": "C2", "marker": "C3", "report": False}
    study = fq.run(data / "eye-disc" / "disc.tif", out=tmp_path / "a", **roles)
    cells = study.cells
    assert cells.groupby(["t", "z"]).size().between(100, 220).tolist() == [True] * 3
    assert (cells.query("x < 95 and y > 290")["genotype"] == 0).mean() > 0.9
    assert study.bleedthrough["coefficient"].between(0.22, 0.32).all()
    assert study.bleedthrough["applied"].all()
    fq.run(data / "eye-disc" / "disc.tif", out=tmp_path / "b", workers=1, **roles)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


def test_simulated_discs_give_their_true_effect_and_genotypes(discs, tmp_path):
    study = fq.run(images(discs), out=tmp_path, masks=discs, furrow=discs, **ROLES)
    truth = pd.concat(pd.read_csv(path) for path in sorted(discs.glob("*_truth.csv")))
    assert np.array_equal(study.cells["label"], truth["label"])
    assert (study.cells["genotype"].to_numpy() == truth["genotype"]).mean() > 0.95
    row = study.comparison.set_index(["genotype_a", "genotype_b"]).loc[0, 1]
    assert row["fold_change"] == pytest.approx(2**0.5, rel=0.15)
    assert row["fold_change_uncorrected"] > row["fold_change"]


def test_the_table_functions_agree_with_the_study(study):
    cells = study.cells
    bare = cells[["x", "y", "area", "DAPI", "RFP", "GFP", "GFP_corrected"]]
    annotated = fq.annotate(bare, marker="rfp", nuclear="dapi")
    assert annotated["genotype"].equals(cells["genotype"])
    columns, compared = ["fold_change", "p_mann_whitney"], fq.compare(cells, reporter="GFP", nuclear="DAPI")
    assert_frame_equal(compared[columns], study.comparison[columns])
    # The study's interval also has the errors of its corrections, which the table does not hold.
    assert (compared["ci_low"] / study.comparison["ci_low"]).between(1, 1.1).all()
    labels = fq.segment(study.disc().stack.plane("DAPI"))
    assert np.array_equal(labels, study.disc().labels.plane(0, 0))


def test_the_recipe_repeats_a_run(discs, tmp_path):
    fq.run(
        images(discs)[0],
        out=tmp_path / "a",
        diameter=15,
        age="y",
        bleedthrough=0.2,
        method="marginal",
        **ROLES,
    )
    study = fq.run(images(discs)[0], out=tmp_path / "b", recipe=tmp_path / "a" / "recipe.toml", report=False)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    assert study.bleedthrough["coefficient"].tolist() == [0.2]


def test_running_again_resumes_and_keeps_edits(study, discs):
    study.set_genotype([5], 0)
    study.set_regions([fq.Region(outlines=[[(0, 0), (0, 400), (400, 0)]])])
    before = study.cells
    again = fq.run([study.folder.parent / "disc1.ome.tif", images(discs)[1]], out=study.folder, report=False)
    assert again.discs["image"].tolist() == ["disc1", "disc2"]
    kept = ["label", "genotype_manual", "in_region"]
    assert_frame_equal(again.cells.query("disc == 'disc1'")[kept], before[kept])


def test_other_work_is_never_overwritten(discs, tmp_path):
    (tmp_path / "cells.csv").write_text("mine")
    with pytest.raises(fq.InputError, match=r"cells\.csv"):
        fq.run(images(discs)[0], out=tmp_path, **ROLES)
    assert [path.name for path in tmp_path.iterdir()] == ["cells.csv"]


def test_one_bad_file_does_not_stop_the_rest(discs, tmp_path):
    whole = images(discs)[1].read_bytes()
    (tmp_path / "cut.ome.tif").write_bytes(whole[: len(whole) // 2])
    with pytest.warns(UserWarning, match=r"cut\.ome\.tif"):
        study = fq.run([tmp_path / "cut.ome.tif", images(discs)[0]], out=tmp_path / "out", marker="RFP")
    assert set(pd.read_csv(study.folder / "cells.csv")["disc"]) == {"disc1"}
    assert "could not be read: 1 of the files" in (study.folder / "report.html").read_text("utf-8")
    assert any("could not be read: 1" in note for note in fq.Study.open(study.folder).notes)
    mended = fq.run(images(discs)[:2], out=study.folder, report=False)
    assert not any("could not be read" in note for note in mended.notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"marker": "YFP"}, r"no channel 'YFP'.*C3 \(RFP\)"),
        ({"marker": 2}, "bare number"),
        ({"marker": None}, "which channel is the clonal marker"),
        ({"marker": "GFP"}, "both the marker and the reporter"),
        ({"method": "best"}, "method cannot be 'best'"),
        ({"colour": "red"}, "no option 'colour'"),
        ({"gate": "Prospero"}, "no channel 'Prospero'"),
    ],
)
def test_a_wrong_option_is_named_and_nothing_is_written(discs, tmp_path, options, message):
    with pytest.raises(fq.InputError, match=message):
        fq.run(images(discs)[0], out=tmp_path / "out", **ROLES | options)
    assert not (tmp_path / "out").exists()


def test_a_mask_of_the_wrong_shape_is_named(discs, tmp_path):
    tifffile.imwrite(tmp_path / "small.tif", np.ones((40, 50), np.uint8))
    with pytest.raises(fq.InputError, match=r"small\.tif.*50.*288"):
        fq.run(images(discs)[0], out=tmp_path / "out", masks=tmp_path / "small.tif", **ROLES)


@pytest.mark.parametrize("count", [0, 1, 5])
def test_a_nearly_empty_plane_gives_a_reason(tmp_path, count):
    y, x = np.mgrid[:128, :200]
    plane = sum((np.hypot(y - 60, x - 30 - 35 * index) < 9 for index in range(count)), np.zeros(y.shape))
    image = write(tmp_path / "few.ome.tif", np.stack([plane * 900] * 3).astype(np.uint16))
    study = fq.run(image, out=tmp_path / "out", marker="RFP", reporter="GFP")
    assert len(study.cells) == count
    assert study.comparison["p"].isna().all()
    assert study.comparison["reason"].str.len().gt(0).all()


def test_channels_in_another_order_are_matched_by_name_or_refused(discs, tmp_path):
    first = images(discs)[0]
    turned = write(tmp_path / "turned.ome.tif", pixels(first)[::-1], ("RFP", "GFP", "DAPI"))
    cells = fq.run([first, turned], out=tmp_path / "a", **ROLES).cells
    assert np.array_equal(*(disc["genotype"] for _, disc in cells.groupby("disc")))
    with pytest.warns(UserWarning, match="another order"):
        fq.run([first, turned], out=tmp_path / "b", nuclear="C1", reporter="C2", marker="C3", report=False)


def test_one_file_a_channel(study, tmp_path):
    files = [tmp_path / f"disc_{name}.tif" for name in ("DAPI", "GFP", "RFP")]
    for file, plane in zip(files, pixels(study.folder.parent / "disc1.ome.tif"), strict=True):
        tifffile.imwrite(file, plane)
    joined = fq.run(files, out=tmp_path / "out", join_channels=True, **ROLES)
    assert_frame_equal(joined.cells[["GFP", "genotype"]], study.cells[["GFP", "genotype"]])


def test_the_files_of_an_ome_set_are_no_further_replicates(discs, tmp_path):
    files = [tmp_path / f"position{index}.ome.tif" for index in (0, 1)]
    images_xml = "".join(
        f'<Image ID="Image:{index}"><Pixels ID="Pixels:{index}" DimensionOrder="XYCZT" Type="uint16" '
        f'SizeX="288" SizeY="288" SizeC="3" SizeZ="1" SizeT="1"><TiffData IFD="0" PlaneCount="3">'
        f'<UUID FileName="{file.name}">urn:uuid:{index}</UUID></TiffData></Pixels></Image>'
        for index, file in enumerate(files)
    )
    for index, (file, image) in enumerate(zip(files, images(discs), strict=False)):
        xml = f'<?xml version="1.0"?><OME UUID="urn:uuid:{index}">{images_xml}</OME>'
        tifffile.imwrite(file, pixels(image), photometric="minisblack", description=xml, metadata=None)
    study = fq.run(files, out=tmp_path / "out", nuclear="C1", reporter="C2", marker="C3", report=False)
    assert len(study.discs) == study.discs["cells"].nunique() == 2


def test_files_of_one_name_in_two_folders_are_two_discs(discs, tmp_path):
    for name, image in zip(("gut [1]", "intestin grêle"), images(discs), strict=False):
        (tmp_path / name).mkdir()
        shutil.copy(image, tmp_path / name / "a.ome.tif")
    study = fq.run(sorted(tmp_path.glob("*/a.ome.tif")), out=tmp_path / "ré sultat [2]", **ROLES)
    assert study.cells["disc"].unique().tolist() == ["a", "a (intestin grêle)"]


def test_a_sheet_joins_images_into_discs(discs, tmp_path):
    rows = zip(images(discs), ("control", "control", "mutant"), strict=True)
    (tmp_path / "s.csv").write_text("file,disc,condition\n" + "".join(f"{p},{c} 1,{c}\n" for p, c in rows))
    study = fq.run(out=tmp_path / "out", samples=tmp_path / "s.csv", **ROLES)
    cells = study.cells
    assert cells.groupby("disc")["image"].nunique().to_dict() == {"control 1": 2, "mutant 1": 1}
    assert not cells.duplicated(["disc", "t", "label"]).any()
    assert cells.groupby(["disc", "clone"])["image"].nunique().max() == 1
    assert study.comparison["discs"].max() == 1

    row = cells.index[cells["image"] == "disc2"][3]
    study.set_genotype(row, 2)
    assert study.cells["genotype_manual"].dropna().index.tolist() == [row]


def test_a_table_is_a_study_with_no_image(study, tmp_path):
    cells = study.cells
    (cells[["x", "y"]] * 0.01 - 7).join(cells[["DAPI", "RFP", "GFP"]]).to_csv(tmp_path / "t.csv", index=False)
    table = fq.run(tmp_path / "t.csv", out=tmp_path / "out", **ROLES | {"nuclear": "DAPI"})
    assert table.cells["genotype"].equals(cells["genotype"])
    disc = table.disc()
    places = np.rint(disc.grid.voxels(disc.measured)).astype(int)
    assert np.array_equal(disc.labels.at(tuple(places.T)), disc.measured["label"])
    table.set_genotype([2], 0)
    assert table.cells["genotype_manual"].dropna().to_dict() == {2: 0}


def test_work_saved_by_flyqma_opens_with_its_labels(data, tmp_path):
    from napari_flyqma.io.saved_work import read_saved_work

    archive = data / "eye-disc" / "saved-by-flyqma-0.4.zip"
    (saved,) = read_saved_work(archive, tmp_path / "unpacked")
    cells = fq.run(archive, out=tmp_path / "out", report=False).cells
    assert len(cells) == 426
    assert (
        cells.set_index("label")["genotype"].to_dict() == saved.cells.set_index("label")["genotype"].to_dict()
    )
    assert 0 < cells["in_region"].sum() < 426


def test_a_silhouette_layer_opens_with_its_labels(data, tmp_path):
    cells = fq.run(data / "labelled-layer" / "disc.silhouette", out=tmp_path, report=False).cells
    people = pd.read_csv(data / "labelled-layer" / "cells.csv")["human"]
    assert cells["genotype_manual"].value_counts().to_dict() == people.value_counts().to_dict()


def test_an_index_may_have_the_name_of_a_column(study):
    cells = study.cells.set_index("disc", drop=False)
    annotated = fq.annotate(cells, marker="RFP", nuclear="DAPI")
    assert annotated.index.equals(cells.index)
    assert fq.compare(annotated, reporter="GFP")["fold_change"].equals(study.comparison["fold_change"])


def test_a_colour_picture_is_not_taken_for_a_stack():
    with pytest.raises(fq.InputError, match="channels last"):
        fq.segment(np.zeros((60, 80, 3)))


def test_a_wide_table_with_rows_that_have_no_position(study, tmp_path):
    cells = study.cells[["x", "y", "RFP", "GFP"]].copy()
    cells.loc[[2, 5], "y"] = np.nan
    others = pd.DataFrame(0.5, cells.index, [f"texture {number}" for number in range(120)])
    pd.concat([cells, others], axis=1).to_csv(tmp_path / "wide.csv", index=False)
    with pytest.warns(UserWarning, match="want of a position: 2") as caught:
        annotated = fq.annotate(pd.read_csv(tmp_path / "wide.csv"), marker="RFP")
    assert len(caught) == 1
    assert annotated.index[annotated["genotype"] < 0].tolist() == [2, 5]
    assert (annotated["genotype"] == study.cells["genotype"]).mean() > 0.97
    ran = fq.run(tmp_path / "wide.csv", out=tmp_path / "table", **ROLES)
    assert np.allclose(ran.comparison["fold_change"], fq.compare(annotated, reporter="GFP")["fold_change"])


def test_hot_pixels_are_no_nuclei(discs):
    plane = pixels(images(discs)[0])[0].astype(float)
    hot = np.where(np.random.default_rng(0).random(plane.shape) < 0.002, 30 * plane.max(), plane)
    assert fq.segment(hot).max() == pytest.approx(fq.segment(plane).max(), rel=0.02)
