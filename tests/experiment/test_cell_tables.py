"""Tables of cells say which animal, image and condition each row is of, in the sheet's words."""

import json

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import napari_flyqma as fq
from napari_flyqma.io.cell_tables import add_positions, tidy_cells
from napari_flyqma.study.inputs.sources import table_sources
from tests.experiment.lab import LEVELS, cells

COUNTS = ["discs", "cells_a", "cells_b", "fold_change"]


@pytest.fixture
def table():
    """Two conditions of two animals."""
    return pd.concat(
        [cells(n).assign(kind="ab"[n // 2], number=n % 2 + 1, n=n) for n in range(4)], ignore_index=True
    )


def discs(tmp_path, table):
    table.drop(columns=["kind", "number", "n"], errors="ignore").to_csv(tmp_path / "t.csv", index=False)
    sources = table_sources(fq.read_cells(tmp_path / "t.csv"), tmp_path / "t.csv")
    return [(s.fields.get("condition"), s.fields.get("part_of", s.name), len(s.table)) for s in sources]


@pytest.mark.parametrize(
    "animal", ["disc", "Animal ID", "larva", "sample_name", "Metadata_Fly", "ImageNumber"]
)
@pytest.mark.parametrize("condition", ["condition", "Treatment", "group"])
def test_animals_and_conditions_under_any_of_their_names(tmp_path, table, animal, condition):
    kinds = table["kind"].mask(table["n"] == 1, "A ")
    found = discs(tmp_path, table.assign(**{animal: table["number"], condition: kinds}))
    assert found == [("a", "1", 81), ("a", "2", 81), ("b", "1 (b)", 81), ("b", "2 (b)", 81)]


def test_a_group_of_cells_or_a_numbering_of_them_is_no_animal(tmp_path):
    table = cells(0).assign(group=np.arange(81) % 2, sample=range(81))
    assert discs(tmp_path, table) == [(None, "t", 81)]


@pytest.mark.parametrize("label", ["eye {n}.czi:{row:04}-0012", "eye {n}:{row}:c:2/3", "eye {n}.tif"])
def test_fijis_label_names_the_image(tmp_path, table, label):
    labels = [label.format(n=n, row=row) for row, n in enumerate(table["n"])]
    assert discs(tmp_path, table.assign(Label=labels)) == [(None, f"eye {n}", 81) for n in range(4)]


def test_the_images_of_an_animal_do_not_lie_over_each_other(tmp_path, table):
    table = table.assign(fly=table["kind"], Image=table["n"])
    assert discs(tmp_path, table) == [(None, fly, 81) for fly in "aabb"]
    annotated = fq.annotate(table, marker="lacZ")
    assert annotated["genotype"].equals(annotated["copies"].astype(annotated["genotype"].dtype))
    ran = fq.run(tmp_path / "t.csv", tmp_path / "study", **LEVELS)
    assert_frame_equal(fq.compare(annotated, reporter="Yan")[COUNTS], ran.comparison[COUNTS])


def test_discs_numbered_in_each_condition_are_annotated_apart(table):
    table["lacZ"] *= np.where(table["kind"] == "b", 2.1, 1)
    annotated = fq.annotate(table.assign(disc=table["number"], condition=table["kind"]), marker="lacZ")
    assert (annotated["genotype"] == annotated["copies"]).all()
    assert annotated["disc"].tolist() == table["number"].tolist()


@pytest.mark.parametrize("column", ["age", "AGE"])
def test_the_age_of_the_animal_is_no_cells_age(table, column):
    table = table.assign(disc=table["n"], genotype=np.digitize(table["x"] + table["y"], [100, 160]))
    of_animals, of_cells = (table.assign(**{column: ages}) for ages in (2 + table["n"] // 2, table["x"]))
    assert_frame_equal(*(fq.compare(rows, reporter="Yan")[COUNTS] for rows in (of_animals, table)))
    assert ["age" in tidy_cells(add_positions(rows))[0] for rows in (of_animals, of_cells)] == [False, True]


@pytest.mark.parametrize("numbered", [False, True])
def test_a_row_that_is_there_twice_counts_once(tmp_path, numbered):
    twice = pd.concat([cells(0), cells(0)], ignore_index=True)
    twice = twice.assign(row=twice.index) if numbered else twice
    assert discs(tmp_path, twice) == [(None, "t", 81)]
    with pytest.warns(UserWarning, match="not counted again: 81"):
        annotated = fq.annotate(twice, marker="lacZ")
    assert (annotated["genotype"] == annotated["copies"]).all()
    assert_frame_equal(*(fq.compare(rows, reporter="Yan")[COUNTS] for rows in (annotated, annotated[:81])))
    assert discs(tmp_path, twice.assign(z=twice.index // 81)) == [(None, "t", 162)]


@pytest.mark.parametrize("column", ["Z-slice", "z index"])
def test_qupaths_planes(tmp_path, column):
    cells(0).assign(**{column: 4}).to_csv(tmp_path / "t.tsv", sep="\t", index=False)
    assert set(fq.read_cells(tmp_path / "t.tsv")["z"]) == {4}


def test_qupaths_other_objects_are_no_cells(tmp_path):
    spots = cells(1)[:60].assign(lacZ=np.nan, Yan=np.nan, **{"Object type": "Detection"})
    table = pd.concat([spots, spots.assign(x=3), cells(0).assign(**{"Object type": "Cell"})])
    assert discs(tmp_path, table) == [(None, "t", 81)]


@pytest.mark.parametrize("others", [{}, {"Location_Center_X": 0, "Location_Center_Y": 0, "Parent_Nuclei": 1}])
def test_cellprofilers_row_of_objects(tmp_path, table, others):
    nuclei = {
        "Location_Center_X": table["x"],
        "Location_Center_Y": table["y"],
        "Intensity_lacZ": table["lacZ"],
    }
    columns = {("Image", "ImageNumber"): table["n"]} | {("Cytoplasm", name): v for name, v in others.items()}
    pd.DataFrame(columns | {("Nuclei", n): v for n, v in nuclei.items()}).to_csv(
        tmp_path / "t.csv", index=False
    )
    read = fq.read_cells(tmp_path / "t.csv")
    assert_frame_equal(
        read[["x", "y", "Intensity_lacZ"]].set_axis(["x", "y", "lacZ"], axis=1), table[["x", "y", "lacZ"]]
    )
    assert read["disc"].nunique() == 4


def test_regions_in_pixels_over_a_table_in_micrometres_need_the_pixel_size(tmp_path):
    table = cells(0)
    in_um = table.assign(**{f"Centroid {a.upper()} µm": table[a] * 0.3 for a in "xy"}).drop(
        columns=["x", "y"]
    )
    in_um.to_csv(tmp_path / "t.csv", index=False)
    shape = {"type": "Polygon", "coordinates": [[(0, 0), (59.5, 0), (59.5, 200), (0, 200), (0, 0)]]}
    (tmp_path / "r.geojson").write_text(json.dumps({"type": "Feature", "geometry": shape, "properties": {}}))
    with pytest.raises(fq.InputError, match="--pixel-size"):
        fq.run(tmp_path / "t.csv", tmp_path / "study", roi=tmp_path / "r.geojson", **LEVELS)
    study = fq.run(
        tmp_path / "t.csv", tmp_path / "study", roi=tmp_path / "r.geojson", pixel_size=0.3, **LEVELS
    )
    assert study.cells["in_region"].tolist() == (table["x"] < 59).tolist()
