"""Forms of image file that the readers' libraries allow, and the real samples lack."""

import json
import struct
from dataclasses import replace

import nd2
import numpy as np
import oiffile
import pytest
import tifffile
import zarr
from PIL import Image

from napari_flyqma.io.export import write_image
from napari_flyqma.io.images import list_series, read_image
from napari_flyqma.io.masks import read_mask
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.stack import Stack


def ome(images):
    return f'<?xml version="1.0"?><OME>{images}</OME>'


def ome_image(file, content="", attributes=""):
    sizes = 'DimensionOrder="XYCZT" Type="uint16" SizeX="14" SizeY="10" SizeZ="1" SizeC="1" SizeT="1"'
    planes = f'<TiffData IFD="0" PlaneCount="1"><UUID FileName="{file}">urn:uuid:{file}</UUID></TiffData>'
    return f"<Image><Pixels {sizes} {attributes}>{content}{planes}</Pixels></Image>"


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
def test_a_compressed_picture_with_alpha(tmp_path, pixels, mode):
    values = pixels[0, 0, : len(mode)].astype(np.uint8)
    values[-1] = 255
    Image.fromarray(np.dstack(values)).save(tmp_path / "a.tif", compression="tiff_lzw")
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif").data[0, :, 0], values[:-1])


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("axes", ["TZYXC", "TCZXY", "tczyx", "YXTZC", "TYCXZ"])
def test_an_array_in_any_order_that_it_names(tmp_path, pixels, axes, compression):
    values = pixels.transpose(["TCZYX".index(axis) for axis in axes.upper()])
    tifffile.imwrite(
        tmp_path / "a.tif", values, photometric="minisblack", metadata={"axes": axes}, compression=compression
    )
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif").data, pixels)


def test_imagej_signed_values(tmp_path):
    # As ImageJ 1.53t saves planes of -5, 0 and 5.
    values = np.uint16([32763, 32768, 32773])[:, None, None] * np.ones((6, 8), np.uint16)
    metadata = {"axes": "ZYX", "unit": "\\u00B5m", "cf": 0, "c0": -32768.0, "c1": 1.0}
    tifffile.imwrite(
        tmp_path / "a.tif", values, imagej=True, byteorder=">", resolution=(4, 4), metadata=metadata
    )
    stack = read_image(tmp_path / "a.tif")
    assert np.asarray(stack.data)[0, 0, :, 0, 0].tolist() == [-5, 0, 5]
    assert stack.pixel_size == (None, 0.25, 0.25)


def test_an_image_after_a_thumbnail(tmp_path, pixels):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(pixels[0, 0, 0], metadata=None)
        tiff.write(pixels[0, 0, 0, :2, :9], subfiletype=1, metadata=None)
        tiff.write(pixels[0, 0, 1, :9], metadata=None)
    assert [series.shape for series in list_series(tmp_path / "a.tif")] == [(10, 14), (9, 14)]


def test_a_page_with_no_bytes_is_not_black(tmp_path, pixels):
    tifffile.imwrite(tmp_path / "a.tif", pixels[0, 0], photometric="minisblack", compression="zlib")
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        tiff.pages[2].tags["StripByteCounts"].overwrite(0)
    with pytest.raises(InputError, match="cut off"):
        read_image(tmp_path / "a.tif")


@pytest.mark.parametrize("absolute", [False, True])
def test_ome_planes_outside_the_folder_are_not_followed(tmp_path, pixels, absolute):
    tifffile.imwrite(tmp_path / "b.tif", pixels[0, 0, 0])
    (tmp_path / "in").mkdir()
    xml = ome(ome_image(tmp_path / "b.tif" if absolute else "../b.tif"))
    tifffile.imwrite(tmp_path / "in" / "a.tif", pixels[0, 0, 1], description=xml.encode(), metadata=None)
    with pytest.raises(InputError, match="outside its folder"):
        read_image(tmp_path / "in" / "a.tif")


def write_micromanager(folder, planes):
    """A file a position, each with the index of its planes and the whole set's OME metadata."""
    folder.mkdir()
    names = [f"a_MMStack_Pos{position}.ome.tif" for position in range(len(planes))]
    sizes = 'PhysicalSizeX="0.25" PhysicalSizeY="0.25"'
    xml = ome("".join(ome_image(name, '<Channel Name="DAPI"/>', sizes) for name in names))
    summary = json.dumps({"MicroManagerVersion": "2", "Frames": 1, "Positions": len(planes)}).encode()
    for position, (name, plane) in enumerate(zip(names, planes, strict=True)):
        # Its header, summary and index come before the page, whose pixels follow 162 bytes on.
        index, page = 40 + len(summary), 200
        text = page + 162 + plane.nbytes
        head = struct.pack("<2sHI8I", b"II", 42, page, 54773648, index, 483765892, 0, 99384722, 0, 2355492, 0)
        head = head[:-4] + struct.pack("<I", len(summary)) + summary
        head += struct.pack("<7I", 3453623, 1, 0, 0, 0, position, page)
        tags = [(256, 4, 1, 14), (257, 4, 1, 10), (258, 3, 1, 16), (262, 3, 1, 1), (270, 2, len(xml), text)]
        tags += [(273, 4, 1, page + 162), (278, 4, 1, 10), (279, 4, 1, plane.nbytes)]
        tags += [(51123, 2, len(summary) + 1, text + len(xml))]
        directory = struct.pack("<H", len(tags)) + b"".join(struct.pack("<HHII", *tag) for tag in tags)
        content = head.ljust(page, b"\0") + directory.ljust(162, b"\0") + plane.tobytes()
        (folder / name).write_bytes(content + xml.encode() + summary + b"\0")
    return folder / names[-1]


@pytest.mark.parametrize("folder", ["discs", "discs [1]"])
def test_micromanager_positions(tmp_path, pixels, folder):
    path = write_micromanager(tmp_path / folder, pixels[0, 0, :2])
    for series, plane in zip(list_series(path), pixels[0, 0, :2], strict=True):
        np.testing.assert_array_equal(series.stack.plane("DAPI"), plane)
        assert series.stack.pixel_size == (None, 0.25, 0.25)


def test_names_in_any_script_come_back(tmp_path, pixels):
    names = ["β-gal", "a<b & \"c'", "緑"]
    write_image(tmp_path / "a.ome.tif", Stack(pixels, names, name="é <1>"))
    assert read_image(tmp_path / "a.ome.tif").channels == names


@pytest.mark.parametrize("shape", [(3, 3), (5, 3), (3, 5), (6, 5)])
def test_a_mask_with_unnamed_axes_keeps_their_order(tmp_path, shape):
    labels = np.arange(np.prod(shape) * 80).reshape(*shape, 8, 10)
    np.save(tmp_path / "a.npy", labels)
    np.testing.assert_array_equal(read_mask(tmp_path / "a.npy"), labels)


@pytest.mark.parametrize("scenes", [(0, 2), (3,), (1, 2)])
def test_czi_scenes_of_a_subset(tmp_path, pixels, scenes):
    czi = pytest.importorskip("pylibCZIrw.czi")

    with czi.create_czi(str(tmp_path / "a.czi")) as file:
        for scene in scenes:
            for tile in range(2):
                place = (scene * 5 + tile * 14 - 20, scene)
                file.write(pixels[0, tile, scene, :, :, None], place, {"C": 1, "Z": 4}, scene=scene)
    for series, scene in zip(list_series(tmp_path / "a.czi"), scenes, strict=True):
        np.testing.assert_array_equal(series.stack.plane("C1"), np.hstack(pixels[0, :2, scene]))


def test_czi_colour_is_red_first(tmp_path, pixels):
    czi = pytest.importorskip("pylibCZIrw.czi")

    with czi.create_czi(str(tmp_path / "a.czi")) as file:
        file.write(np.dstack(pixels[0, ::-1, 0]))
    np.testing.assert_array_equal(read_image(tmp_path / "a.czi").data, pixels[:1, :, :1])


def test_lif_images_of_one_name_are_all_listed(tmp_path, pixels, lif_writer):
    lif_writer(tmp_path / "a.lif", ("disc", "disc"))
    disc, line = list_series(tmp_path / "a.lif")
    np.testing.assert_array_equal(disc.stack.data, pixels)
    assert "line or point scan" in line.refusal


def test_one_odd_lif_image_leaves_the_others(made, tmp_path, pixels):
    twelve, none = (f'Resolution="{bits}"'.encode("utf-16-le") for bits in ("12", "00"))
    (tmp_path / "a.lif").write_bytes((made / "a.lif").read_bytes().replace(twelve, none, 1))
    np.testing.assert_array_equal(read_image(tmp_path / "a.lif", 1).data, pixels)


def test_a_lif_that_lists_other_files_is_not_followed(made, tmp_path):
    xml = f'<A Version="2"><Element Name="a"><Children><Reference File="{made / "a.lif"}"/></Children>'
    text = f"{xml}</Element></A>".encode("utf-16-le")
    (tmp_path / "a.lif").write_bytes(struct.pack("<IIBI", 0x70, 5 + len(text), 0x2A, len(text) // 2) + text)
    with pytest.raises(InputError, match="only lists other files"):
        list_series(tmp_path / "a.lif")


def test_zarr_chunks_in_folders_that_it_does_not_declare(tmp_path, pixels):
    attributes = {"multiscales": [{"version": "0.2", "datasets": [{"path": "0"}]}]}
    group = zarr.create_group(tmp_path / "a.zarr", zarr_format=2, attributes=attributes)
    nested = {"name": "v2", "separator": "/"}
    group.create_array("0", shape=pixels.shape, dtype=pixels.dtype, chunk_key_encoding=nested)[:] = pixels
    header = tmp_path / "a.zarr" / "0" / ".zarray"
    stated = json.loads(header.read_bytes())
    del stated["dimension_separator"]
    header.write_text(json.dumps(stated))
    np.testing.assert_array_equal(read_image(tmp_path / "a.zarr").data, pixels)


def test_an_nd2_line_scan_is_refused(data, monkeypatch):
    path = data / "formats" / "nd2" / "multichannel.nd2"
    with nd2.ND2File(path) as file:
        metadata = file.metadata
    first = metadata.channels[0]
    volume = replace(first.volume, axesInterpretation=("distance", "time", "distance"))
    monkeypatch.setattr(nd2.ND2File, "metadata", replace(metadata, channels=[replace(first, volume=volume)]))
    with pytest.raises(InputError, match="line or point scan"):
        read_image(path)


def test_oib_reference_pictures_are_passed_over(data, monkeypatch):
    path = data / "formats" / "oib" / "mito_3c.oib"
    with oiffile.OifFile(path) as file:
        planes = list(file.series[0])
    expected = read_image(path).data.shape
    monkeypatch.setattr(oiffile.OifFile, "series", ([name[:-4] + "-R001.tif" for name in planes], planes))
    assert read_image(path).data.shape == expected
