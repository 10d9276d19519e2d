"""Every real file against the values that its reference reader gives."""

import json
import shutil
import zipfile
from importlib.util import find_spec

import h5py
import numpy as np
import pandas as pd
import pytest

from napari_flyqma.io.cell_tables import read_cells
from napari_flyqma.io.images import list_series, read_image
from napari_flyqma.io.masks import read_mask
from napari_flyqma.io.regions import read_furrow, read_regions
from napari_flyqma.io.saved_work import is_saved_work, read_saved_work
from napari_flyqma.io.tables import read_table
from napari_flyqma.model.errors import InputError


def entries(data, *kinds):
    listed = json.loads((data / "formats" / "expected.json").read_text(encoding="utf-8"))
    assert {entry["kind"] for entry in listed} == {"image", "mask", "roi", "table"}
    return [(data / "formats" / entry["path"], entry) for entry in listed if entry["kind"] in kinds]


def test_images(data):
    for path, entry in entries(data, "image", "mask"):
        if path.suffix == ".czi" and not find_spec("pylibCZIrw"):
            continue
        found = iter(list_series(path))
        for expected in entry["series"]:
            others = expected.get("other_axes", {})
            tiles = [next(found) for _ in range(others.get("M", 1))]
            if others.keys() - {"M"}:
                assert f"({expected['name']}) is a spectral sweep" in tiles[0].refusal
                continue
            sizes, size = dict(expected["sizes"]), expected["pixel_size_um"]
            sizes["C"] = 3 if expected.get("rgb") else sizes["C"]
            for stack in (tile.stack for tile in tiles):
                assert stack.data.shape == tuple(sizes[axis] for axis in "TCZYX"), path
                assert stack.data.dtype == expected["dtype"], path
                assert stack.channels == (
                    expected["channel_names"] or [f"C{c + 1}" for c in range(sizes["C"])]
                )
                wanted = (None,) * 3 if size["x"] == 1.0 else tuple(size[axis] for axis in "zyx")
                np.testing.assert_allclose(np.array(stack.pixel_size, float), np.array(wanted, float), 1e-5)
            sums = sum(np.asarray(tile.stack.data).sum(axis=(0, 2, 3, 4)) for tile in tiles)
            assert sums.tolist() == expected["channel_sums"][: sizes["C"]], path
        assert next(found, None) is None, path


def test_masks(data):
    for path, entry in entries(data, "mask"):
        mask, expected = read_mask(path), entry["series"][0]
        assert mask.sum() == expected["channel_sums"][0], path
        assert len(np.unique(mask)) - 1 == expected["distinct_nonzero_values"][0], path


def test_rois(data):
    for path, entry in entries(data, "roi"):
        if entry["rois"][0]["type"] == "polyline":
            with pytest.raises(InputError, match="open lines"):
                read_regions(path)
            assert len(read_furrow(path).curve) == entry["rois"][0]["n_coordinates"]
            continue
        for region, expected in zip(read_regions(path), entry["rois"], strict=True):
            corners = np.vstack(region.outlines)[:, ::-1] + 0.5
            box = [*corners.min(axis=0), *corners.max(axis=0)]
            assert box == pytest.approx(
                list(expected["bbox"].values()), abs=1 if expected["subpixel"] else 1e-6
            )
            assert region.name == (expected["name"] or path.stem)
            assert len(region.outlines) == (2 if expected["type"] == "composite" else 1)
            assert expected["n_coordinates"] in (0, len(corners))


def test_tables(data):
    for path, entry in entries(data, "table"):
        if entry["x_column"] is None:
            assert len(read_table(path)) == entry["rows"]
            with pytest.raises(InputError, match="x and y positions"):
                read_cells(path)
            continue
        cells = read_cells(path)
        assert len(cells) == entry["rows"], path
        assert [cells["x"].sum(), cells["y"].sum()] == pytest.approx(
            [entry["x_sum"], entry["y_sum"]], abs=1e-2
        )
        assert cells["z"].equals(cells[entry["z_column"]]) if entry["z_column"] else "z" not in cells


@pytest.mark.parametrize(
    "name", ["nd2/zstack.nd2", "oib/mito_3c.oib", "lsm/single_plane.lsm", "czi/zstack_4c.czi"]
)
def test_half_a_file_is_refused(data, tmp_path, name):
    whole = (data / "formats" / name).read_bytes()
    path = tmp_path / name.split("/")[1]
    path.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(InputError, match="cut off"):
        np.asarray(read_image(path).data)


def test_an_oib_file_of_zeros_after_its_header_is_refused(data, tmp_path):
    whole = (data / "formats" / "oib" / "mito_3c.oib").read_bytes()
    (tmp_path / "a.oib").write_bytes(whole[:512].ljust(len(whole), b"\0"))
    with pytest.raises(InputError, match="damaged"):
        read_image(tmp_path / "a.oib")


def test_flyqma_experiment(data, tmp_path):
    archive = shutil.copy(data / "eye-disc" / "saved-by-flyqma-0.4.zip", tmp_path)
    assert is_saved_work(archive)
    (disc,) = read_saved_work(archive, tmp_path / "work")
    cells = disc.cells
    assert len(cells) == cells["label"].nunique() == 426
    assert not list(tmp_path.rglob("*.pkl"))
    assert (disc.roles.nuclear, disc.roles.marker, disc.roles.reporter) == ("C1", ("C3",), ("C2",))

    marker = np.asarray(read_image(disc.image, axes=disc.axes).volume("C3"))
    areas = np.bincount(disc.labels.ravel())[cells["label"]]
    assert (areas == cells["area"]).all()
    assert np.bincount(disc.labels.ravel(), marker.ravel())[cells["label"]] / areas == pytest.approx(
        cells["C3"]
    )

    selected, genotypes = [], []
    for z in range(3):
        name = f"saved_experiment/disc/layers/{z}/measurements/processed.hdf"
        with zipfile.ZipFile(archive) as packed, h5py.File(packed.extract(name, tmp_path)) as file:
            selected += file["data/block0_values"][:, 0].tolist()
            genotypes += file["data/block2_values"][:, 3].tolist()
    assert disc.selection.contains(cells).tolist() == selected
    assert cells["genotype"].tolist() == genotypes


def test_silhouette(data, tmp_path):
    (disc,) = read_saved_work(data / "labelled-layer" / "disc.silhouette", tmp_path)
    assert (disc.cells["genotype_manual"] >= 0).sum() == 416
    expected = pd.read_csv(data / "labelled-layer" / "cells.csv").set_index("id")
    layer = disc.cells[disc.cells["z"] == 0].set_index("saved_id").loc[expected.index]
    assert layer["genotype_manual"].tolist() == expected["human"].fillna(-1).tolist()
    assert layer[["x", "y", "r"]].to_numpy() == pytest.approx(
        expected[["x", "y", "RFP"]].to_numpy(), abs=0.01
    )
