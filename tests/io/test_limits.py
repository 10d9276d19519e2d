"""Files that are past a limit. Where such a file would be large, the limit is lowered."""

import json

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
import tifffile
import zarr
from hypothesis import given
from hypothesis import strategies as st
from roifile import ROI_TYPE, ImagejRoi, roiwrite

from napari_flyqma.io.detections import read_detections
from napari_flyqma.io.export import write_table
from napari_flyqma.io.files import read_toml, refuse_long_lines
from napari_flyqma.io.images import list_series, read_image
from napari_flyqma.io.regions import read_furrow, read_regions
from napari_flyqma.io.samples import read_samples
from napari_flyqma.io.saved_work import read_saved_work
from napari_flyqma.io.tables import read_table
from napari_flyqma.model import limits
from napari_flyqma.model.errors import InputError


@pytest.mark.parametrize(
    ("limit", "most", "read", "name"),
    [
        ("CHANNELS", 3, read_image, "a.ome.zarr"),
        ("PLANES", 24, read_image, "imagej.tif"),
        ("FILE_PLANES", 24, read_image, "a.ome.zarr"),
        ("SERIES", 2, list_series, "a.lif"),
        ("COLUMNS", 4, read_table, "cells.csv"),
        ("COLUMNS", 4, read_table, "cells.xlsx"),
        ("COLUMNS", 4, read_table, "cells.parquet"),
        ("TABLE_VALUES", 16, read_table, "cells.xlsx"),
        ("TABLE_VALUES", 12, read_table, "cells.parquet"),
        ("FIELD_CHARACTERS", 7, read_samples, "samples.csv"),
        ("SAMPLES", 2, read_samples, "samples.csv"),
        ("RECIPE_LINE", 15, read_toml, "recipe.toml"),
        ("SHAPES", 3, read_regions, "regions.zip"),
        ("SHAPES", 3, read_regions, "regions.geojson"),
        ("VERTICES", 10, read_regions, "regions.zip"),
        ("VERTICES", 3, read_regions, "shapes.csv"),
        ("OUTLINES", 2, read_regions, "region.roi"),
        ("FURROW_VERTICES", 2, read_furrow, "regions.zip"),
    ],
)
def test_at_a_limit_and_past_it(made, monkeypatch, limit, most, read, name):
    monkeypatch.setattr(limits, limit, most)
    read(made / name)
    monkeypatch.setattr(limits, limit, most - 1)
    with pytest.raises(InputError, match=f"{name}.* past the limit of {most - 1}"):
        read(made / name)


@given(st.text("a\n"), st.integers(0, 6))
def test_long_lines_are_all_found(text, limit):
    if max(map(len, text.split("\n"))) > limit:
        with pytest.raises(InputError, match="characters in a line"):
            refuse_long_lines(text, limit, "a")
    else:
        refuse_long_lines(text, limit, "a")


@pytest.mark.parametrize("rows_before", [0, 300])
@pytest.mark.parametrize("length", [limits.FIELD_CHARACTERS + 1, limits.ROW_CHARACTERS + 1])
def test_one_enormous_value(tmp_path, rows_before, length):
    (tmp_path / "a.csv").write_text("x,y,note\n" + "1,2,a\n" * rows_before + "1,2," + "a" * length)
    with pytest.raises(InputError, match="the limit of"):
        read_table(tmp_path / "a.csv")


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet"])
def test_a_text_that_is_stored_once_counts_each_time(tmp_path, monkeypatch, name):
    table = pd.DataFrame({"x": range(100), "note": "a" * 5_000})
    (table.to_excel if name.endswith("xlsx") else table.to_parquet)(tmp_path / name, index=False)
    monkeypatch.setattr(limits, "TABLE_BYTES", 400_000)
    with pytest.raises(InputError, match=r"500,00\d (characters|bytes of text)"):
        read_table(tmp_path / name)


def test_a_stray_value_at_the_edge_of_a_sheet(tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    for row in [("x", "y"), *[(1, 2)] * 50]:
        book.active.append(row)
    book.active["XFD51"] = 3
    book.save(tmp_path / "a.xlsx")
    monkeypatch.setattr(limits, "TABLE_VALUES", 20_000)
    assert read_table(tmp_path / "a.xlsx").shape == (50, 3)


def test_no_column_is_dropped_from_a_workbook(tmp_path):
    with pytest.raises(InputError, match=r"a\.xlsx: 16,385 columns"):
        write_table(tmp_path / "a.xlsx", pd.DataFrame(np.zeros((1, limits.COLUMNS + 1))))


@pytest.mark.parametrize(
    ("name", "start", "read"),
    [("a.geojson", "[", read_regions), ("a.toml", "a=[\n{b=", read_toml), ("a.xml", "<a>", read_detections)],
)
def test_deep_nesting(tmp_path, name, start, read):
    (tmp_path / name).write_text(start * 20_000)
    with pytest.raises(InputError, match=name):
        read(tmp_path / name)


def test_a_table_of_cells_is_no_polygon(tmp_path):
    cells = pd.DataFrame(np.random.default_rng(0).random((3_000, 2)), columns=["x", "y"])
    cells.to_csv(tmp_path / "cells.csv")
    with pytest.raises(InputError, match="crosses itself"):
        read_regions(tmp_path / "cells.csv")


def test_curves_count_by_the_vertices_that_they_become(tmp_path, monkeypatch):
    path = np.float32([0, 0, 0, *[3, 1, 5, 9, 9, 20, 1] * 10])
    roiwrite(tmp_path / "a.roi", ImagejRoi(roitype=ROI_TYPE.RECT, multi_coordinates=path, shape_roi_size=73))
    monkeypatch.setattr(limits, "VERTICES", 100)
    with pytest.raises(InputError, match="129 vertices"):
        read_regions(tmp_path / "a.roi")


def test_a_run_of_ome_planes_counts(tmp_path):
    sizes = 'DimensionOrder="XYZCT" Type="uint8" SizeX="8" SizeY="8" SizeZ="1" SizeC="1" SizeT="1"'
    xml = f'<OME><Image><Pixels {sizes}><TiffData PlaneCount="6000000"/></Pixels></Image></OME>'
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((8, 8), np.uint8), description=xml, metadata=None)
    with pytest.raises(InputError, match="6,000,000 planes"):
        read_image(tmp_path / "a.tif")


def test_a_well_that_is_listed_twice_is_one(tmp_path):
    plate = zarr.create_group(tmp_path / "a.zarr", attributes={"plate": {"wells": [{"path": "A"}] * 3}})
    pyramid = {"axes": ["y", "x"], "datasets": [{"path": "0"}]}
    plate.create_group("A", attributes={"multiscales": [pyramid]}).create_array("0", shape=(4, 4), dtype="u1")
    assert len(list_series(tmp_path / "a.zarr")) == 1


def test_measurements_in_another_file_are_not_followed(made, tmp_path):
    stack = tmp_path / "disc"
    (stack / "layers" / "0" / "measurements").mkdir(parents=True)
    (stack / "metadata.json").write_text(json.dumps({}))
    own = "layers/0/measurements/processed.hdf"
    with h5py.File(stack / own, "w") as file:
        file["data"] = h5py.ExternalLink(made / "experiment" / "disc 1" / own, "data")
    with pytest.raises(InputError, match="no table of measurements"):
        read_saved_work(stack, tmp_path)
