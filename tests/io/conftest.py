"""Small files of each kind, made with the formats' own libraries or by their published layouts."""

import json
import shutil
import struct
import zipfile
from importlib.util import find_spec

import h5py
import imagecodecs
import numpy as np
import pandas as pd
import pytest
import tifffile
import zarr

from napari_flyqma.io.regions import write_regions
from napari_flyqma.model.regions import Furrow, Region

# (T, C, Z, Y, X), with no two lengths alike.
PIXELS = np.random.default_rng(0).integers(1, 4096, (2, 3, 4, 10, 14), dtype=np.uint16)
NAMES = ["DAPI", "GFP", "RFP"]
OME = {
    "axes": "TCZYX",
    "Channel": {"Name": NAMES},
    "PhysicalSizeZ": 2.0,
    "PhysicalSizeY": 0.25,
    "PhysicalSizeX": 0.25,
}


@pytest.fixture(autouse=True)
def _needs_zeiss(request):
    if "czi" in request.node.name:
        pytest.importorskip("pylibCZIrw")


def write_czi(path):
    from pylibCZIrw import czi

    with czi.create_czi(str(path)) as file:
        for t, c, z in np.ndindex(PIXELS.shape[:3]):
            file.write(PIXELS[t, c, z, :, :, None], plane={"T": t, "C": c, "Z": z})
        file.write_metadata(
            channel_names=dict(enumerate(NAMES)), scale_x=0.25e-6, scale_y=0.25e-6, scale_z=2e-6
        )


def write_lif(path, names=("line", "disc")):
    """A project of a line scan and then `PIXELS`."""
    stored = PIXELS.transpose(0, 2, 1, 3, 4).copy()
    t, z, c, y, x = stored.strides
    images = [
        ("line", [(1, 14, 3.25e-6, 2), (4, 5, 1, 28)], [0], bytes(140)),
        (
            "disc",
            [(1, 14, 3.25e-6, x), (2, 10, 2.25e-6, y), (3, 4, 6e-6, z), (4, 2, 1, t)],
            [0, c, 2 * c],
            stored.tobytes(),
        ),
    ]
    elements, blocks = "", b""
    for title, (name, dimensions, starts, pixels) in zip(names, images, strict=True):
        elements += f'<Element Name="{title}"><Data><Image><ImageDescription><Channels>'
        for start in starts:
            elements += (
                '<ChannelDescription DataType="0" ChannelTag="0" Resolution="12" '
                'NameOfMeasuredQuantity="" Min="0" '
                f'Max="4095" Unit="" LUTName="Red" IsLUTInverted="0" BytesInc="{start}" BitInc="0"/>'
            )
        elements += "</Channels><Dimensions>"
        for axis, count, length, step in dimensions:
            elements += (
                f'<DimensionDescription DimID="{axis}" NumberOfElements="{count}" Origin="0" '
                f'Length="{length}" Unit="m" BitInc="0" BytesInc="{step}"/>'
            )
        elements += "</Dimensions></ImageDescription></Image></Data>"
        elements += f'<Memory Size="{len(pixels)}" MemoryBlockID="{name}"/></Element>'
        blocks += struct.pack("<IIBQBI", 0x70, 14 + 2 * len(name), 0x2A, len(pixels), 0x2A, len(name))
        blocks += name.encode("utf-16-le") + pixels
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="project">'
        f"<Children>{elements}</Children></Element></LMSDataContainerHeader>"
    )
    path.write_bytes(
        struct.pack("<IIBI", 0x70, 5 + 2 * len(xml), 0x2A, len(xml)) + xml.encode("utf-16-le") + blocks
    )


def write_zarr(path):
    axes = [{"name": "t"}, {"name": "c"}, *({"name": name, "unit": "nanometer"} for name in "zyx")]
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1, 1, 2000, 250, 250]}]}
    ome = {
        "multiscales": [{"axes": axes, "datasets": [level]}],
        "omero": {"channels": [{"label": n} for n in NAMES]},
    }
    group = zarr.create_group(path, attributes={"ome": ome})
    group.create_array("0", shape=PIXELS.shape, dtype=PIXELS.dtype, chunks=(1, 3, 4, 10, 14))[:] = PIXELS


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def write_flyqma(stack):
    """Two layers of two nuclei; the second layer is excluded, and one nucleus has a manual label."""
    write_json(stack / "metadata.json", {"bits": 12})
    tifffile.imwrite(stack / f"{stack.name}.tif", PIXELS[:, :, 0], imagej=True, metadata={"axes": "TCYX"})
    columns = {"centroid_x": [2, 11], "centroid_y": [2, 7], "segment_id": [1, 5], "pixel_count": [9, 9]}
    columns |= {
        "ch0": [0.5, 0.5],
        "ch1": [0.25, 0.5],
        "ch2": [0.1, 0.9],
        "genotype": [0, 2],
        "manual_label": [np.nan, 1],
    }
    labels = np.zeros((10, 14), int)
    labels[1:4, 1:4], labels[6:9, 10:13] = 1, 5
    for z in range(2):
        layer = stack / "layers" / str(z)
        write_json(
            layer / "metadata.json", {"bg": 0, "params": {"graph_weighted_by": "ch2", "peaks": np.inf}}
        )
        write_json(layer / "selection" / "md.json", {"include": z == 0})
        np.save(layer / "selection" / "selection.npy", [[8, 5], [13, 5], [13, 9], [8, 9]])
        for folder in ("segmentation", "measurements"):
            (layer / folder).mkdir()
        np.save(layer / "segmentation" / "labels.npy", labels)
        with h5py.File(layer / "measurements" / "processed.hdf", "w") as file:
            file["data/block0_items"] = np.array(list(columns), "S")
            file["data/block0_values"] = np.array(list(columns.values())).T


@pytest.fixture(scope="session")
def lif_writer():
    return write_lif


@pytest.fixture(scope="session")
def pixels():
    return PIXELS


@pytest.fixture(scope="session")
def made(tmp_path_factory):
    """A folder, with an awkward name, of one small file of each kind."""
    folder = tmp_path_factory.mktemp("made") / "données [1] (a b)"
    folder.mkdir()
    imagej = {"imagej": True, "resolution": (4, 4)}
    imagej["metadata"] = {"axes": "TZCYX", "unit": "micron", "spacing": 2, "Labels": NAMES * 8}
    tifffile.imwrite(folder / "imagej.tif", PIXELS.swapaxes(1, 2), byteorder=">", **imagej)
    tifffile.imwrite(folder / "one page.tif", PIXELS.swapaxes(1, 2), truncate=True, **imagej)
    ome = {"photometric": "minisblack", "metadata": OME}
    tifffile.imwrite(folder / "plain.ome.tif", PIXELS, **ome)
    tifffile.imwrite(folder / "tiled.OME.TIFF", PIXELS, ome=True, compression="zlib", tile=(16, 16), **ome)
    tifffile.imwrite(folder / "pages.tif", PIXELS.reshape(-1, 10, 14), metadata=None, compression="lzw")
    if find_spec("pylibCZIrw"):
        write_czi(folder / "a.czi")
    write_lif(folder / "a.lif")
    write_zarr(folder / "a.ome.zarr")
    (folder / "a.png").write_bytes(imagecodecs.png_encode(np.dstack(PIXELS[0, :, 0])))
    np.save(folder / "a.npy", PIXELS[0, 0])

    cells = pd.DataFrame(
        {"disc": ["é", "b", "b"], "X": [1.5, -2.25, 3], "Y": [1, 2, 3], "ok": [True, False, True]}
    )
    cells.to_csv(folder / "cells.csv", index=False)
    cells.to_csv(folder / "cells.txt", index=False, sep=";", decimal=",", encoding="utf-16")
    cells.to_excel(folder / "cells.xlsx", index=False)
    cells.to_parquet(folder / "cells.parquet")
    (folder / "samples.csv").write_text(
        "file,series,disc,condition,mask\na.lif,1,d1,control,a.npy\na.czi,0,d2,mutant,\n"
    )
    (folder / "recipe.toml").write_text('[roles]\nmarker = ["C3"]\n[segmentation]\ndiameter = 12.5\n')

    ring = Region(outlines=[[(0, 0), (0, 9), (9, 9), (9, 0)], [(2, 2), (2, 5), (5, 5)]], plane=(0, 1))
    for name in ("regions.zip", "regions.geojson"):
        write_regions(folder / name, [ring], Furrow(curve=[(0, 3), (9, 4)], posterior=(5, 0)))
    write_regions(folder / "region.roi", [ring])
    vertices = "".join(f"0,polygon,{n},{y},{x}\n" for n, (y, x) in enumerate([(0, 0), (0, 9), (5, 9)]))
    (folder / "shapes.csv").write_text(f"index,shape-type,vertex-index,axis-0,axis-1\n{vertices}")

    write_flyqma(folder / "experiment" / "disc 1")
    shutil.make_archive(folder / "experiment", "zip", folder, "experiment")
    contour = {"id": 7, "centroid": [4.5, 2], "color_avg": {"r": 0.1, "g": 0.2, "b": 0.3}, "pixel_count": 9}
    with zipfile.ZipFile(folder / "silhouette.zip", "w") as archive:
        archive.writestr("feed.json", json.dumps({"layer_ids": [0]}))
        archive.writestr(
            "feud.json", json.dumps({"layers": [{"id": 0, "contours": [{"id": 7, "label": "W"}]}]})
        )
        archive.writestr("0.json", json.dumps({"contours": [contour, {**contour, "id": 8}]}))
    return folder
