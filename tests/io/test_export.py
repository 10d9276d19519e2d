import csv
import errno

import numpy as np
import openpyxl
import pandas as pd
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from napari_flyqma.io import export
from napari_flyqma.io.files import guard, replacing, unguard
from napari_flyqma.io.images import read_image
from napari_flyqma.io.tables import read_table
from napari_flyqma.model.errors import FlyqmaError
from napari_flyqma.model.stack import Stack

TABLE = pd.DataFrame(
    {
        "disc": ["=1+1", "<script>", "$x_$", "'=1", "{=1}", "-1"],
        "=1+1": [-1.5, 1 / 3, np.nan, 1e-300, np.inf, 2.0],
        "name": ["+/−", "−/−", "@a", 'a,"b"', "two\nlines", None],
        "count": [-1, 0, 1, 2, 3, 4],
        "border": [True, False] * 3,
    }
)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet", ".xlsx"])
def test_tables_come_back_and_repeat(tmp_path, suffix):
    table = TABLE.drop(index=3).reset_index(drop=True) if suffix == ".xlsx" else TABLE
    for name in "ab":
        export.write_table(tmp_path / f"{name}{suffix}", table)
    pd.testing.assert_frame_equal(read_table(tmp_path / f"a{suffix}"), table, check_exact=suffix != ".xlsx")
    assert (tmp_path / f"a{suffix}").read_bytes() == (tmp_path / f"b{suffix}").read_bytes()
    export.write_table(tmp_path / f"a{suffix}", table[:0])
    assert list(read_table(tmp_path / f"a{suffix}")) == list(table)


def test_csv_holds_no_formula_and_is_marked_for_excel(tmp_path):
    export.write_table(tmp_path / "t.csv", TABLE)
    text = (tmp_path / "t.csv").read_text(encoding="utf-8")
    assert text.startswith("\ufeff")
    header, first, *_ = csv.reader(text[1:].splitlines())
    assert (header[1], first[:4]) == ("'=1+1", ["'=1+1", "-1.5", "'+/−", "-1"])


@given(st.text("'=+-@ \t1a"))
def test_guard_is_undone(text):
    assert unguard(guard(text)) == text
    assert not guard(text).lstrip().startswith(("=", "+", "@"))


def test_workbook(tmp_path, monkeypatch):
    monkeypatch.setattr(export, "_SHEET_ROWS", 5)
    columns = export.as_columns(TABLE, "border", "count")
    export.write_workbook(tmp_path / "t.xlsx", {"a/b [1]" * 9: TABLE, "Prism": columns})
    first, rest, prism = openpyxl.load_workbook(tmp_path / "t.xlsx")
    assert not [cell for row in first for cell in row if cell.data_type == "f"]
    assert [cell.value for cell in first[2]] == ["=1+1", -1.5, "+/−", -1, True]
    assert (first["B4"].value, rest["D2"].value) == (None, 4)
    assert list(prism.values) == [("True", "False"), (-1, 0), (1, 2), (3, 4)]


@pytest.mark.parametrize(("highest", "dtype"), [(9, np.uint16), (70_000, np.int32)])
def test_labels_are_calibrated_ome_tiff(tmp_path, highest, dtype):
    labels = np.random.default_rng(0).choice([0, highest], (2, 3, 10, 4)).astype(np.int32)
    for name in ("a.tif", "b.ome.tif"):
        export.write_labels(tmp_path / name, labels, (2.0, 0.5, 0.25))
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        np.testing.assert_array_equal(tiff.asarray(), labels.astype(dtype), strict=True)
        stated = tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]["Pixels"]
        assert 'UUID="urn:uuid:' in tiff.ome_metadata
    assert [stated[key] for key in ("SizeT", "SizeZ", "PhysicalSizeZ", "PhysicalSizeX")] == [2, 3, 2, 0.25]
    assert (tmp_path / "a.tif").read_bytes() == (tmp_path / "b.ome.tif").read_bytes()


def test_genotypes(tmp_path):
    labels = np.array([[[[0, 4], [9, 6]]], [[[4, 4], [0, 0]]]])
    cells = pd.DataFrame({"t": [0, 0, 1], "label": [9, 4, 4], "genotype": [-1, 2, 0]})
    export.write_genotypes(tmp_path / "a.tif", labels, cells)
    assert tifffile.imread(tmp_path / "a.tif").tolist() == [[[0, 3], [255, 255]], [[1, 1], [0, 0]]]


def test_an_image_comes_back(tmp_path, pixels):
    stack = Stack(
        pixels, ["<script>", "é & µ", "=1+1"], (2, 0.5, 0.25), "a<b", ("#ff0000", "#00ff00", "#0000ff"), 4095
    )
    export.write_image(tmp_path / "a.tif", stack)
    back = read_image(tmp_path / "a.tif")
    np.testing.assert_array_equal(back.data, pixels)
    for field in ("channels", "pixel_size", "colors", "saturation"):
        assert getattr(back, field) == getattr(stack, field)


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "x"), FlyqmaError)],
)
def test_a_failed_write_leaves_the_earlier_file(tmp_path, failure, raised):
    def write():
        with replacing(tmp_path / "a.txt") as temporary:
            temporary.write_text("half")
            raise failure

    (tmp_path / "a.txt").write_text("earlier")
    with pytest.raises(raised):
        write()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_where_nothing_can_be_written(tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "folder.csv").mkdir()
    for path in (tmp_path / "file" / "a.csv", tmp_path / "folder.csv", tmp_path / "a.doc"):
        with pytest.raises(FlyqmaError, match=path.name):
            export.write_table(path, TABLE)
