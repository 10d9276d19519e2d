"""Single files as labs have them: further microscopes, arrays from Python, stage positions."""

import pickle
import shutil
import struct
import uuid
from importlib.util import find_spec

import h5py
import hdf5plugin
import numpy as np
import oiffile
import pytest
import tifffile
import zarr
from PIL import Image

import napari_flyqma as fq
from napari_flyqma.io.images import UNREAD_SUFFIXES, is_image, list_series, read_image
from napari_flyqma.model.errors import InputError

NAMES = ["Hoechst", "lacZ", "mCherry"]


def write_ims(path, pixels, **compression):
    """By Bitplane's description of the format: values as single characters, volumes padded to chunks."""

    def describe(group, **values):
        group.attrs.update({k: np.frombuffer(str(v).encode(), "S1") for k, v in values.items()})

    sizes = dict(zip("ZYX", pixels.shape[2:], strict=True))
    with h5py.File(path, "w") as file:
        for t, c in np.ndindex(pixels.shape[:2]):
            group = file.create_group(f"DataSet/ResolutionLevel 0/TimePoint {t}/Channel {c}")
            padded = np.pad(pixels[t, c], [(0, 2), (0, 6), (0, 2)])
            group.create_dataset("Data", data=padded, chunks=(3, 8, 8), **compression)
            describe(group, **{f"ImageSize{axis}": n for axis, n in sizes.items()})
        extent = {"ExtMin0": -500, "ExtMax0": 3000, "ExtMin1": 0, "ExtMax1": 2500, "ExtMin2": 0}
        describe(file.create_group("DataSetInfo/Image"), Unit="nm", ExtMax2=8000, **extent, **sizes)
        for c, name in enumerate(NAMES):
            describe(file.create_group(f"DataSetInfo/Channel {c}"), Name=name, Color="0.000 1.000 0.000")


def write_oif(path, pixels):
    lines = ["[Reference Image Parameter]", "ValidBitCounts=12"]
    lines += [f'{side}ConvertValue=0.25\n{side}Unit="um"' for side in ("Height", "Width")]
    lines += ["[Axis 3 Parameters Common]", 'AxisCode="Z"', "Interval=2000.0", 'PixUnit="nm"']
    lines += [f'[Channel {c} Parameters]\nCH Name="{name}"' for c, name in enumerate(NAMES, 1)]
    path.write_text("\n".join(lines), "utf-16", newline="\r\n")
    (folder := path.with_name(f"{path.name}.files")).mkdir()
    tifffile.imwrite(folder / "s_C001-R001.tif", np.zeros((5, 5), np.uint16))
    for t, c, z in np.ndindex(pixels.shape[:3]):
        tifffile.imwrite(folder / f"s_C{c + 1:03}Z{z + 1:03}T{t + 1:03}.tif", pixels[t, c, z])


def write_lof(path, pixels):
    def text(xml):
        return struct.pack("<IIBI", 0x70, 5 + 2 * len(xml), 0x2A, len(xml)) + xml.encode("utf-16-le")

    t, c, z, y, x = pixels.strides
    channels = "".join(
        '<ChannelDescription DataType="0" ChannelTag="0" Resolution="12" NameOfMeasuredQuantity="" Min="0" '
        f'Max="4095" Unit="" LUTName="Red" IsLUTInverted="0" BytesInc="{n * c}" BitInc="0">'
        f"<ChannelProperty><Key>DyeName</Key><Value>Leica/{name}</Value></ChannelProperty>"
        "</ChannelDescription>"
        for n, name in enumerate(NAMES)
    )
    dimensions = "".join(
        f'<DimensionDescription DimID="{axis}" NumberOfElements="{count}" Origin="0" Length="{length}" '
        f'Unit="m" BitInc="0" BytesInc="{step}"/>'
        for axis, count, length, step in [
            (1, 14, 3.25e-6, x),
            (2, 10, 2.25e-6, y),
            (3, 4, 6e-6, z),
            (4, 2, 1, t),
        ]
    )
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="Series1"><Data><Image><ImageDescription>'
        f"<Channels>{channels}</Channels><Dimensions>{dimensions}</Dimensions></ImageDescription></Image>"
        f'</Data><Memory Size="{pixels.nbytes}" MemoryBlockID="m"/></Element></LMSDataContainerHeader>'
    )
    sizes = struct.pack("<BIBIBQ", 0x2A, 2, 0x2A, 0, 0x2A, pixels.nbytes)
    path.write_bytes(text("LMS_Object_File") + sizes + pixels.tobytes() + text(xml))


def write_oir(path, pixels):
    """By oirfile's description of the format: each plane in two blocks, and the second frame in a part."""
    oirfile = pytest.importorskip("oirfile")
    start = '<?xml version="1.0"?>'
    channels = "".join(
        f'<channel id="{"fba"[c]}-0" order="{c}"><name>{n}</name></channel>' for c, n in enumerate(NAMES)
    )
    image = (
        f'{start}<lsmimage:image xmlns:lsmimage="l">{channels}<length><x>0.25</x><y>0.25</y></length>'
        '<axis enable="true"><axis>ZSTACK</axis><step>2</step></axis></lsmimage:image>'
    )
    frame = f"{start}<f><width>14</width><height>10</height><depth>2</depth><bitCounts>12</bitCounts></f>"
    for t, file in enumerate([path, path.with_name(f"{path.stem}_00001")]):
        blocks = [(0, image.encode()), (1, frame.encode())]
        for c, z, half in np.ndindex(*pixels.shape[1:3], 2):
            name = f"z{z + 1:03}t{t + 1:03}_0_1_{'fba'[c]}-0_{half}".encode()
            rows = pixels[t, c, z, 5 * half : 5 * half + 5]
            blocks += [(3, struct.pack("<III", 0, 0, len(name)) + name), (4, rows.tobytes())]
        packed = [struct.pack("<II", len(data), kind) + data for kind, data in blocks]
        *starts, end = 96 + np.cumsum([0, *map(len, packed)])
        index = b"\xff" * 4 + np.array(starts, "<u8").tobytes()
        header = struct.pack("<16s16xQQ48x", b"OLYMPUSRAWFORMAT", end + len(index), end)
        file.write_bytes(header + b"".join(packed) + index)
    with oirfile.OirFile(path) as file:
        np.testing.assert_array_equal(file.asarray(), pixels.swapaxes(1, 2))


WRITERS = {".ims": write_ims, ".oif": write_oif, ".lof": write_lof, ".oir": write_oir}


@pytest.mark.parametrize("suffix", WRITERS)
def test_further_microscopes(tmp_path, pixels, suffix):
    WRITERS[suffix](path := tmp_path / f"wing [2] é{suffix}", pixels)
    stack = pickle.loads(pickle.dumps(read_image(path)))
    np.testing.assert_array_equal(stack.data, pixels, strict=True)
    assert (stack.name, stack.channels) == ("wing [2] é", NAMES)
    assert stack.pixel_size == pytest.approx((2, 0.25, 0.25))


@pytest.mark.parametrize("suffix", [".ims", ".lof", ".oir"])
@pytest.mark.parametrize("share", [0.02, 0.5, 0.97])
def test_a_cut_off_file_is_refused(tmp_path, pixels, suffix, share):
    WRITERS[suffix](path := tmp_path / f"a{suffix}", pixels)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=f"a{suffix}.*cut off"):
        read_image(path)


@pytest.mark.parametrize(
    ("lost", "cause"), [("*C002Z004T002*", "cut off"), ("*Z002*", "cut off"), ("*", "a.oif.files")]
)
def test_an_oif_that_lacks_planes(tmp_path, pixels, lost, cause):
    write_oif(tmp_path / "a.oif", pixels)
    for plane in (tmp_path / "a.oif.files").glob(lost):
        plane.unlink()
    with pytest.raises(InputError, match=cause):
        read_image(tmp_path / "a.oif")


def test_a_real_oib_unpacked_is_the_same_image(data, tmp_path):
    with oiffile.OibFileSystem(packed := data / "formats/oib/mito_3c.oib") as file:
        file.saveas_oif(str(tmp_path))
    ours, expected = read_image(next(tmp_path.glob("*.oif"))), read_image(packed)
    np.testing.assert_array_equal(ours.data, expected.data)
    assert (ours.channels, ours.pixel_size) == (expected.channels, expected.pixel_size)


def test_imaris_lz4_and_colours(tmp_path, pixels):
    write_ims(tmp_path / "a.ims", pixels, **hdf5plugin.LZ4())
    stack = read_image(tmp_path / "a.ims")
    np.testing.assert_array_equal(stack.data, pixels)
    assert stack.colors == ("#00ff00",) * 3


@pytest.mark.parametrize("part", ["", "/ResolutionLevel 0/TimePoint 1/Channel 1/Data"])
def test_imaris_links_to_other_files_are_not_followed(tmp_path, pixels, part):
    for name in ("a.ims", "other.ims"):
        write_ims(tmp_path / name, pixels)
    with h5py.File(tmp_path / "a.ims", "r+") as file:
        del file[f"DataSet{part}"]
        file[f"DataSet{part}"] = h5py.ExternalLink(str(tmp_path / "other.ims"), f"DataSet{part}")
    with pytest.raises(InputError, match="holds no"):
        np.asarray(read_image(tmp_path / "a.ims").data)


@pytest.mark.parametrize("suffix", [*UNREAD_SUFFIXES, *[".oir"] * (not find_spec("oirfile"))])
def test_an_image_that_cannot_be_read_says_how_to_convert_it(tmp_path, suffix):
    (path := tmp_path / f"leg{suffix.upper()}").write_bytes(b"pixels")
    assert is_image(path)
    with pytest.raises(InputError, match=f"{path.name}.*(TIFF|unpack)"):
        read_image(path)


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("shape", [(60, 70, 2), (60, 70, 4), (30, 50, 5), (3, 64, 48, 4), (2, 90, 80, 9)])
def test_channels_last(tmp_path, shape, dtype, compression):
    values = np.random.default_rng(0).integers(0, 255, shape, dtype)
    values[..., 8:, :, -1] = 0  # a marker of few cells
    tifffile.imwrite(tmp_path / "a.tif", values, compression=compression)
    expected = np.moveaxis(values.reshape(-1, *shape[-3:]), -1, 0)
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif").data[0], expected)


def test_a_narrow_stack_stays_a_stack(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((60, 64, 20), np.uint8))
    assert read_image(tmp_path / "a.tif").data.shape == (1, 1, 60, 64, 20)


@pytest.mark.parametrize("name", ["a.tif", "a.png"])
def test_only_a_cut_out_is_alpha(tmp_path, name):
    values = np.random.default_rng(0).integers(0, 255, (60, 60, 4), np.uint8)
    Image.fromarray(values).save(tmp_path / f"4{name}")
    values[..., 3] = np.clip(100 * (25 - np.hypot(*np.indices((60, 60)) - 30)), 0, 255)
    Image.fromarray(values).save(tmp_path / f"3{name}")
    assert [len(read_image(tmp_path / f"{n}{name}").channels) for n in (3, 4)] == [3, 4]


def ome_xml(shape, inside, own=""):
    sizes = " ".join(f'Size{axis}="{n}"' for axis, n in zip("TCZYX", shape, strict=True))
    channels = "".join(f'<Channel ID="Channel:{c}" Name="{name}"/>' for c, name in enumerate(NAMES))
    return (
        f'<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06"{own}>'
        f'<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" Type="uint16" {sizes} '
        f'PhysicalSizeX="0.3" PhysicalSizeY="0.3">{channels}{inside}</Pixels></Image></OME>'
    )


@pytest.mark.parametrize(("frames", "photometric"), [(2, "minisblack"), (1, "minisblack"), (1, "rgb")])
def test_ome_beside_tifffile_s_own_description(tmp_path, pixels, frames, photometric):
    part = pixels[:frames]
    options = {"description": ome_xml(part.shape, "<TiffData/>"), "photometric": photometric}
    tifffile.imwrite(tmp_path / "a.tif", part.swapaxes(1, 2).squeeze(), **options)
    stack = read_image(tmp_path / "a.tif")
    np.testing.assert_array_equal(stack.data, part)
    assert (stack.channels, stack.pixel_size) == (NAMES, (None, 0.3, 0.3))


def test_ome_copied_from_another_image_is_not_believed(tmp_path, pixels):
    tifffile.imwrite(tmp_path / "a.tif", pixels[0, 0, 0], description=ome_xml(pixels.shape, "<TiffData/>"))
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif").data, pixels[:1, :1, :1])


@pytest.mark.parametrize("metadata", [None, {}])
def test_the_files_of_an_ome_set_are_one_image(tmp_path, pixels, metadata):
    files = {tmp_path / f"leg {c}.ome.tif": uuid.UUID(int=c).urn for c in range(3)}
    links = "".join(
        f'<TiffData FirstC="{c}" IFD="0" PlaneCount="1"><UUID FileName="{file.name}">{urn}</UUID></TiffData>'
        for c, (file, urn) in enumerate(files.items())
    )
    for plane, (file, urn) in zip(pixels[0, :, 0], files.items(), strict=True):
        described = ome_xml((1, 3, 1, 10, 14), links, f' UUID="{urn}"')
        tifffile.imwrite(file, plane, description=described, metadata=metadata, ome=False)
    stack = read_image(list(files)[::-1])
    np.testing.assert_array_equal(stack.data, pixels[:1, :, :1])
    assert stack.channels == NAMES


@pytest.mark.parametrize("names", [("slice", "y", "x"), ("plane", "row", "column")])
def test_zarr_axes_of_space(tmp_path, pixels, names):
    axes = [{"name": name, "type": "space", "unit": "micrometer"} for name in names]
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [3, 0.4, 0.4]}]}
    ome = {"multiscales": [{"axes": axes, "datasets": [level]}]}
    group = zarr.create_group(tmp_path / "a.zarr", attributes={"ome": ome})
    group.create_array("0", shape=pixels.shape[2:], dtype=pixels.dtype)[:] = pixels[0, 0]
    stack = read_image(tmp_path / "a.zarr")
    np.testing.assert_array_equal(stack.data, pixels[:1, :1])
    assert stack.pixel_size == (3, 0.4, 0.4)


@pytest.mark.parametrize(
    ("unit", "across", "expected"),
    [
        ("mm", [-1, -0.96], [(2000, -1000), (2000, -960)]),
        ("reference frame", [0, 12], [(2, 0), (2, 12)]),
        ("µm", [0, 5], [None, None]),
    ],
)
def test_stage_positions(tmp_path, unit, across, expected):
    """The fields are 80 µm wide, so images 5 µm apart are no tiles."""
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        for x in across:
            place = {"PositionX": x, "PositionY": 2, "PositionXUnit": unit, "PositionYUnit": unit}
            metadata = {"axes": "YX", "PhysicalSizeX": 2, "PhysicalSizeY": 2, "Plane": place}
            file.write(np.zeros((40, 40), np.uint8), metadata=metadata)
    assert [series.position for series in list_series(tmp_path / "a.ome.tif")] == expected


def test_the_positions_of_a_real_tile_scan(data):
    places = np.array([series.position for series in list_series(data / "formats/lif/tiles_tzc.lif")])
    assert (places - places[0]).round().tolist() == [[0, 0], [133, 0], [0, 133], [133, 133]]


def test_what_trackmate_hides_is_not_read(tmp_path):
    """Track 1 is filtered out, and spots 20 to 22 are hidden."""
    spots = "".join(
        f'<Spot ID="{10 * n + t}" FRAME="{t}" POSITION_X="{t}" POSITION_Y="{9 * n}" VISIBILITY="{n < 2:d}"/>'
        for n, t in np.ndindex(3, 3)
    )
    edge = '<Edge SPOT_SOURCE_ID="{}" SPOT_TARGET_ID="{}"/>'
    edges = [edge.format(n, n + 1) + edge.format(n + 1, n + 2) for n in (0, 10)]
    tracks = "".join(f'<Track TRACK_ID="{n}">{links}</Track>' for n, links in enumerate(edges))
    (tmp_path / "a.xml").write_text(
        f"<TrackMate><Model><AllSpots>{spots}</AllSpots><AllTracks>{tracks}</AllTracks>"
        '<FilteredTracks><TrackID TRACK_ID="0"/></FilteredTracks></Model></TrackMate>'
    )
    assert fq.read_detections(tmp_path / "a.xml")[["id", "parent"]].to_numpy().tolist() == [
        [0, -1],
        [1, 0],
        [2, 1],
    ]


def test_a_folder_with_cellpose_s_files_and_images_that_cannot_be_read(discs, tmp_path):
    (folder := tmp_path / "day 2").mkdir()
    shutil.copy(discs / "disc1.ome.tif", folder / "eye 3.tif")
    labels = tifffile.imread(next(discs.glob("disc1*mask*"))).squeeze()
    labels = np.where(labels % 2, labels, 0).astype(np.uint16)
    Image.fromarray(labels).save(folder / "eye 3_cp_masks.png")
    np.save(folder / "eye 3_seg.npy", {"masks": labels})
    for name in ("eye 3_flows.tif", "eye 3_outlines.png", "eye 3_cp_output.png"):
        Image.new("RGB", labels.shape).save(folder / name)
    for name in ("eye 4.vsi", "eye 5.ims", "eye 6.zvi", "protocol.txt"):
        (folder / name).write_bytes(b"something else")
    study = fq.run(folder, masks=folder, out=tmp_path / "study", marker="RFP", report=False)
    assert list(study.results.discs) == ["eye 3"]
    assert set(study.cells["label"]) == set(labels[labels > 0])
    assert any("could not be read: 3" in str(note) for note in study.notes)


def test_planes_of_an_oif_that_change_are_noticed(tmp_path, pixels):
    write_oif(tmp_path / "a.oif", pixels)
    files = fq.Study.create(tmp_path / "study").results.context.files
    record = files.record(tmp_path / "a.oif")
    assert not files.has_changed(record)
    tifffile.imwrite(tmp_path / "a.oif.files/s_C002Z001T001.tif", pixels[0, 0, 0], software="another")
    assert files.has_changed(record)
