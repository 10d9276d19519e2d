import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numcodecs
import numpy as np
import psutil
import pytest
import tifffile
import zarr
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from napari_flyqma.io.images import is_image, list_series, name_channels, read_image
from napari_flyqma.model.columns import RESERVED
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.roles import find_channel

STACKS = ["imagej.tif", "one page.tif", "plain.ome.tif", "tiled.OME.TIFF", "a.czi", "a.lif", "a.ome.zarr"]
AWKWARD_NAMES = [None, "", " \n", "x", "Area", "GFP", "gfp ", "GFP_C2", "GFP_corrected", "C2", "c1"]
FILES = [*STACKS[:-1], "pages.tif", "a.png", "a.npy"]


def last_series(path):
    return read_image(path, len(list_series(path)) - 1)


@pytest.mark.parametrize("name", STACKS)
def test_pixels_and_metadata(made, pixels, name):
    assert is_image(made / name)
    stack = pickle.loads(pickle.dumps(last_series(made / name)))
    assert stack.data.chunksize == (1, 1, 1, 10, 14)
    np.testing.assert_array_equal(stack.data, pixels, strict=True)
    assert stack.pixel_size == pytest.approx((2, 0.25, 0.25))
    assert stack.channels == (["C1", "C2", "C3"] if name == "a.lif" else ["DAPI", "GFP", "RFP"])
    assert not [file for file in psutil.Process().open_files() if str(made) in file.path]


def test_a_refused_series_keeps_its_number(made):
    line, disc = list_series(made / "a.lif")
    assert (line.stack, disc.index, disc.name, disc.stack.saturation) == (None, 1, "a - disc", 4095)
    with pytest.raises(InputError, match=r"series 0 \(line\) is a line or point scan"):
        read_image(made / "a.lif")
    with pytest.raises(InputError, match="no series 2"):
        read_image(made / "a.lif", 2)


def test_a_plane_decodes_one_page_and_threads_agree(made, pixels, monkeypatch):
    stack = read_image(made / "tiled.OME.TIFF")
    decoded, decode = [], tifffile.TiffPage.asarray
    monkeypatch.setattr(tifffile, "TiffFile", None)
    monkeypatch.setattr(
        tifffile.TiffPage, "asarray", lambda page, **k: decoded.append(1) or decode(page, **k)
    )
    places = list(np.ndindex(2, 3, 4)) * 3
    with ThreadPoolExecutor(4) as pool:
        planes = list(pool.map(lambda place: np.asarray(stack.data[place]), places))
    np.testing.assert_array_equal(planes, [pixels[place] for place in places])
    assert len(decoded) == len(places)


@pytest.mark.parametrize(
    ("axes", "order"), [("ztcyx", (1, 2, 0, 3, 4)), ("TZCXY", (0, 2, 1, 4, 3)), ("XTYCZ", (1, 3, 4, 2, 0))]
)
def test_axes_override_the_file(made, pixels, axes, order):
    stack = read_image(made / "imagej.tif", axes=axes)
    np.testing.assert_array_equal(stack.data[:, :2, :2], pixels.swapaxes(1, 2).transpose(order)[:, :2, :2])
    assert ("DAPI" in stack.channels) == (axes[2] in "cC")


def test_indexing_is_as_for_any_array(made, pixels):
    data = read_image(made / "imagej.tif").data
    for key in (
        -1,
        (1, np.int64(2), -2),
        np.s_[1, 0, :, :],
        np.s_[:, 1],
        np.s_[0, 1, 2, 3],
        np.s_[..., 2:5],
        [1, 0],
    ):
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(data[key])), pixels[key])
    assert data[1][2][3].sum().compute() == pixels[1, 2, 3].sum()
    with pytest.raises(IndexError):
        data[2]
    plane = data[0, 0, 0]
    plane[0] = 0
    assert not np.asarray(plane)[0].any()


def test_pages_that_run_in_a_circle(made, tmp_path):
    with tifffile.TiffFile(made / "pages.tif") as tiff:
        link, first = tiff.pages.next_page_offset, tiff.pages.first.offset
    content = bytearray((made / "pages.tif").read_bytes())
    content[link : link + 4] = first.to_bytes(4, "little")
    (tmp_path / "a.tif").write_bytes(content)
    with pytest.raises(InputError, match="circle"):
        read_image(tmp_path / "a.tif")


@pytest.mark.parametrize("axes", ["ZYX", "TTCYX", "TZCYQ"])
def test_wrong_axes_show_the_stored_ones(made, axes):
    with pytest.raises(InputError, match=r"stored as TZCYX \(2 × 4 × 3 × 10 × 14\)"):
        read_image(made / "imagej.tif", axes=axes)


@pytest.mark.parametrize(
    ("stored", "read"),
    [
        ((9, 10, 14), (1, 1, 9, 10, 14)),
        ((2, 10, 14), (1, 2, 1, 10, 14)),
        ((10, 14, 2), (1, 2, 1, 10, 14)),
        ((6, 3, 10, 14), (1, 3, 6, 10, 14)),
        ((3, 6, 10, 14), (1, 3, 6, 10, 14)),
        ((7, 6, 10, 14), (7, 1, 6, 10, 14)),
    ],
)
def test_unnamed_axes(tmp_path, stored, read):
    values = np.arange(np.prod(stored), dtype=np.uint16).reshape(stored)
    tifffile.imwrite(tmp_path / "a.tif", values, photometric="minisblack")
    data = read_image(tmp_path / "a.tif").data
    assert data.shape == read
    np.testing.assert_array_equal(np.sort(np.asarray(data), axis=None), values.ravel())


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("planar", [False, True])
def test_rgb(tmp_path, pixels, planar, compression):
    values = pixels[0].transpose((1, 0, 2, 3) if planar else (1, 2, 3, 0))
    layout = "separate" if planar else "contig"
    tifffile.imwrite(
        tmp_path / "a.tif", values, photometric="rgb", planarconfig=layout, compression=compression
    )
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif").data, pixels[:1])


def test_png_keeps_16_bits(made, pixels):
    np.testing.assert_array_equal(read_image(made / "a.png").data, pixels[:1, :, :1])


def test_alpha_is_no_channel_and_dots_per_inch_no_pixel_size(tmp_path):
    Image.new("RGBA", (14, 10), (1, 2, 3, 4)).save(tmp_path / "a.tif", dpi=(300, 300))
    stack = read_image(tmp_path / "a.tif")
    assert np.asarray(stack.data)[0, :, 0, 0, 0].tolist() == [1, 2, 3]
    assert stack.pixel_size == (None, None, None)


def test_an_ome_set_of_several_files(tmp_path, pixels):
    planes = "".join(
        f'<TiffData FirstC="{c}" IFD="0" PlaneCount="1">'
        f'<UUID FileName="{c}.ome.tif">urn:uuid:{c}</UUID></TiffData>'
        for c in range(3)
    )
    sizes = 'DimensionOrder="XYCZT" Type="uint16" SizeX="14" SizeY="10" SizeZ="1" SizeC="3" SizeT="1"'
    for c in range(3):
        xml = f'<?xml version="1.0"?><OME UUID="urn:uuid:{c}">'
        xml += f"<Image><Pixels {sizes}>{planes}</Pixels></Image></OME>"
        tifffile.imwrite(tmp_path / f"{c}.ome.tif", pixels[0, c, 0], description=xml, metadata=None)
    np.testing.assert_array_equal(read_image(tmp_path / "1.ome.tif").data, pixels[:1, :, :1])
    (tmp_path / "2.ome.tif").unlink()
    with pytest.raises(InputError, match="not beside it"):
        read_image(tmp_path / "0.ome.tif")


def test_one_file_a_channel(tmp_path, pixels):
    paths = [tmp_path / f"disc1_{name}.tif" for name in ("DAPI", "GFP", "small")]
    for path, plane in zip(paths, [*pixels[0, :2, 0], pixels[0, 0, 0, :5]], strict=True):
        tifffile.imwrite(path, plane)
    stack = read_image(paths[:2])
    assert (stack.name, stack.channels) == ("disc1", ["DAPI", "GFP"])
    np.testing.assert_array_equal(stack.data, pixels[:1, :2, :1])
    with pytest.raises(InputError, match="not channels of one image"):
        read_image(paths)


@given(st.lists(st.sampled_from(AWKWARD_NAMES)))
def test_channel_names_can_head_columns(names):
    named = [name.casefold() for name in name_channels(names, len(names))]
    assert len(set(named) - RESERVED - {""}) == len(names)
    assert not {f"{name}_corrected" for name in named} & set(named)
    assert [find_channel(f"C{index + 1}", named) for index in range(len(named))] == list(range(len(named)))


@pytest.mark.parametrize("name", FILES)
def test_missing_empty_and_cut_off_files(made, tmp_path, name, caplog):
    path, whole = tmp_path / name, (made / name).read_bytes()
    with pytest.raises(InputError, match="no such file"):
        read_image(path)
    path.touch()
    with pytest.raises(InputError, match="empty"):
        read_image(path)
    expected = np.asarray(last_series(made / name).data)
    refused = 0
    for size in np.linspace(3, len(whole) - 1, 24, dtype=int):
        path.write_bytes(whole[:size])
        try:
            found = np.asarray(read_image(path, int(name == "a.lif")).data)
        except InputError:
            refused += 1
        else:  # Only what follows the pixels was lost.
            np.testing.assert_array_equal(found, expected, f"cut at {size}")
    assert refused >= 12
    assert not caplog.records


@pytest.mark.parametrize("name", FILES)
def test_a_cut_met_on_reading_a_plane(made, tmp_path, name):
    path = tmp_path / name
    shutil.copy(made / name, path)
    stack = last_series(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match="cut off"):
        np.asarray(stack.data[-1, -1, -1])
    path.unlink()
    with pytest.raises(InputError, match=name):
        np.asarray(stack.data[0, 0, 0])


def test_a_file_written_again_is_read_again(tmp_path):
    for size in (10, 200):
        tifffile.imwrite(tmp_path / "a.tif", np.full((size, 8), size, np.uint8), compression="zlib")
        assert read_image(tmp_path / "a.tif").plane("C1").max() == size


def test_stated_sizes_past_the_limits(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((8, 8), np.uint8), metadata=None, compression="zlib")
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            tiff.pages.first.tags[tag].overwrite(60_000)
    tifffile.imwrite(
        tmp_path / "b.tif",
        np.zeros((8, 8), np.uint8),
        metadata=None,
        description=(
            '<?xml version="1.0"?><OME><Image>'
            '<Pixels DimensionOrder="XYZCT" Type="uint8" SizeX="8" SizeY="8" '
            'SizeZ="50000" SizeC="1" SizeT="50000"><TiffData/></Pixels></Image></OME>'
        ),
    )
    pyramid = {"axes": ["y", "x"], "datasets": [{"path": "0"}]}
    group = zarr.create_group(tmp_path / "c.zarr", attributes={"multiscales": [pyramid]})
    group.create_array("0", shape=(10**6, 10**6), chunks=(100, 100), dtype="u1")
    for name in ("a.tif", "b.tif", "c.zarr"):
        with pytest.raises(InputError, match="past the limit"):
            read_image(tmp_path / name)


def test_zarr_is_never_unpickled(tmp_path):
    pyramid = {"axes": ["y", "x"], "datasets": [{"path": "0"}]}
    group = zarr.create_group(tmp_path / "a.zarr", zarr_format=2, attributes={"multiscales": [pyramid]})
    group.create_array("0", shape=(4, 4), dtype="u1", filters=[numcodecs.Pickle()])
    with pytest.raises(InputError, match="pickled"):
        read_image(tmp_path / "a.zarr")


def test_a_library_is_imported_only_for_its_format(made):
    code = (
        "import sys; from napari_flyqma.io import images, regions, saved_work, export, samples;"
        "images.list_series(sys.argv[1]);"
        "heavy = {'nd2', 'zarr', 'liffile', 'oiffile', 'pylibCZIrw', 'h5py', 'openpyxl', 'dask'};"
        "print(heavy & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, made / "imagej.tif"]).strip() == b"set()"
