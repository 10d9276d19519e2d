import json

import numpy as np
import pandas as pd
import pytest
import shapely
import tifffile
from roifile import ROI_OPTIONS, ROI_TYPE, ImagejRoi, roiread, roiwrite

from napari_flyqma.clones import find_clones, outline_clones
from napari_flyqma.io import regions as io
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.regions import Furrow, Region, Selection
from napari_flyqma.model.schemes import make_scheme
from napari_flyqma.model.stack import Stack

SHAPE = (20, 50)
PIXELS = pd.DataFrame(np.indices((2, *SHAPE)).reshape(3, -1).T, columns=["z", "y", "x"])
REGIONS = (
    Region(
        outlines=[[(1.3, 2.2), (1.1, 44.6), (18.2, 30.4)], [(4.1, 20.2), (4.3, 30.1), (9.2, 25.3)]],
        name="é/−",
    ),
    Region(outlines=[[(-3.1, -2.2), (0.2, 20.3), (9.4, 9.1)]], name="fold", mode="exclude", plane=(0, 1)),
)
FURROW = Furrow(curve=[(0.1, 3.3), (10, 9), (19.7, 1e-3)], posterior=(5, -4.1), band=(1, 7.5))


def picture(regions):
    return Selection(regions=regions).contains(PIXELS).reshape(2, *SHAPE)


@pytest.mark.parametrize("name", ["RoiSet.zip", "a.geojson"])
def test_exported_regions_select_the_same_cells(tmp_path, name):
    io.write_regions(tmp_path / name, REGIONS, FURROW)
    back = io.read_regions(tmp_path / name)
    assert [(r.name, r.mode, r.plane) for r in back] == [(r.name, r.mode, r.plane) for r in REGIONS]
    np.testing.assert_array_equal(picture(back), picture(REGIONS))
    points = PIXELS[["y", "x"]].to_numpy()
    assert io.read_furrow(tmp_path / name).distance(points) == pytest.approx(
        FURROW.distance(points), abs=1e-4
    )


def test_the_furrow_comes_back_exactly(tmp_path):
    io.write_furrow(tmp_path / "a.geojson", FURROW)
    assert io.read_furrow(tmp_path / "a.geojson") == FURROW


def test_with_no_point_posterior_is_to_the_right(tmp_path):
    ImagejRoi(roitype=ROI_TYPE.LINE, x1=5, y1=19, x2=5, y2=0).tofile(tmp_path / "a.roi")
    assert io.read_furrow(tmp_path / "a.roi").distance(np.array([[3, 9]])) == pytest.approx([4])


def test_a_fiji_rectangle_holds_the_pixels_that_fiji_gives_it(tmp_path):
    ImagejRoi(roitype=ROI_TYPE.RECT, left=30, top=2, right=45, bottom=7, z_position=2).tofile(
        tmp_path / "a.roi"
    )
    expected = np.zeros((2, *SHAPE), bool)
    expected[:, 2:7, 30:45] = True
    (region,) = io.read_regions(tmp_path / "a.roi")
    np.testing.assert_array_equal(picture([region]), expected)
    io.write_regions(tmp_path / "b.roi", [region])
    assert {*map(tuple, roiread(tmp_path / "b.roi").coordinates())} == {(30, 2), (45, 2), (45, 7), (30, 7)}


def test_curves_and_rounded_corners(tmp_path):
    path = np.float32([0, 0, 0, 2, 15, 30, 30, 0, 4])
    parabola = ImagejRoi(roitype=ROI_TYPE.RECT, multi_coordinates=path, shape_roi_size=len(path), name="a")
    rounded = ImagejRoi(roitype=ROI_TYPE.RECT, right=40, bottom=20, rounded_rect_arc_size=10, name="b")
    roiwrite(tmp_path / "a.zip", [parabola, rounded])
    areas = [region.geometry().area for region in io.read_regions(tmp_path / "a.zip")]
    assert areas == pytest.approx([2 / 3 * 30 * 15, 800 - (4 - np.pi) * 25], rel=2e-3)


def test_planes_are_fitted_to_the_image(tmp_path):
    rois = [ImagejRoi(roitype=ROI_TYPE.RECT, right=9, bottom=9, t_position=t, name=str(t)) for t in (1, 3)]
    roiwrite(tmp_path / "a.zip", rois)
    regions = io.read_regions(tmp_path / "a.zip", Stack(np.zeros((1, 1, 3, *SHAPE)), ["C1"]))
    assert [region.plane for region in regions] == [(0, 0), (0, 2)]
    with pytest.raises(InputError, match="lies on frame 3"):
        io.read_regions(tmp_path / "a.zip", Stack(np.zeros((1, 1, 2, *SHAPE)), ["C1"]))


def test_qupath_annotations_without_its_detections(tmp_path):
    def feature(box, **properties):
        return {"type": "Feature", "geometry": shapely.box(*box).__geo_interface__, "properties": properties}

    features = [
        feature((30, 2, 45, 7), objectType="annotation"),
        feature((40, 0, 50, 9), objectType="annotation", classification={"name": "Ignore*"}),
        feature((0, 0, 5, 5), objectType="detection"),
    ]
    (tmp_path / "a.geojson").write_text(json.dumps(features))
    expected = np.zeros((2, *SHAPE), bool)
    expected[:, 2:7, 30:40] = True
    np.testing.assert_array_equal(picture(io.read_regions(tmp_path / "a.geojson")), expected)


def test_napari_shapes(made):
    box = [(2, 10), (2, 40), (12, 40), (12, 10)]
    oval, rectangle = io.regions_from_shapes(
        [box, box[:2], [(1, *corner) for corner in box]], ["ellipse", "line", "rectangle"]
    )
    assert oval.geometry().area == pytest.approx(np.pi * 5 * 15, rel=1e-3)
    assert (oval.plane, rectangle.plane, rectangle.geometry().bounds) == (None, (0, 1), (10, 2, 40, 12))
    assert io.read_regions(made / "shapes.csv")[0].outlines == (((0, 0), (0, 9), (5, 9)),)


def test_a_mask_image_gives_exactly_its_pixels(tmp_path):
    mask = np.random.default_rng(0).random((2, *SHAPE)) < 0.7
    tifffile.imwrite(tmp_path / "a.tif", mask * np.uint8(255))
    np.testing.assert_array_equal(picture(io.read_regions(tmp_path / "a.tif")), mask)
    with pytest.raises(InputError, match="20 × 50"):
        io.read_regions(tmp_path / "a.tif", Stack(np.zeros((1, 1, 2, 50, 20)), ["C1"]))


@pytest.mark.parametrize("name", ["clones.zip", "clones.geojson"])
def test_exported_clones_hold_their_cells(tmp_path, name):
    cells = PIXELS[PIXELS["z"] == 1] * np.array([1, 10, 10])
    cells = find_clones(
        cells.assign(genotype=(np.hypot(cells["x"] - 300, cells["y"] - 100) < 55).astype(int))
    )
    outlines = outline_clones(cells)
    io.write_regions(tmp_path / name, io.clone_regions(outlines, make_scheme()))
    for region, clone in zip(io.read_regions(tmp_path / name), outlines["clone"], strict=True):
        np.testing.assert_array_equal(region.contains(cells), cells["clone"] == clone)


def fiji_spline(kind):
    roi = ImagejRoi.frompoints(np.float32([(40, 50), (200, 30), (260, 180), (120, 250), (60, 140)]))
    roi.roitype, roi.options = kind, roi.options | ROI_OPTIONS.SPLINE_FIT
    return roi


@pytest.mark.parametrize(
    ("roi", "area"),
    [
        (fiji_spline(ROI_TYPE.POLYGON), 41_473),
        (ImagejRoi(roitype=ROI_TYPE.RECT, right=200, bottom=40, rounded_rect_arc_size=120), 6_976),
    ],
)
def test_areas_as_imagej_measures_them(tmp_path, roi, area):
    """The numbers of pixels that ImageJ 1.53t fills."""
    roi.tofile(tmp_path / "a.roi")
    pixels = pd.DataFrame(np.indices((300, 300)).reshape(2, -1).T, columns=["y", "x"])
    assert io.read_regions(tmp_path / "a.roi")[0].contains(pixels).sum() == pytest.approx(area, abs=5)


def test_a_furrow_follows_its_spline(tmp_path):
    roi = fiji_spline(ROI_TYPE.POLYLINE)
    roi.tofile(tmp_path / "a.roi")
    curve = shapely.LineString(np.array(io.read_furrow(tmp_path / "a.roi").curve)[:, ::-1])
    assert shapely.distance(curve, shapely.points(roi.coordinates())).max() < 0.05
    # How far ImageJ's own curve strays from the straight steps.
    assert curve.hausdorff_distance(shapely.LineString(roi.coordinates())) == pytest.approx(27.43, abs=0.05)


@pytest.mark.parametrize(
    ("position", "shape", "planes"),
    [
        ("position", (1, 3, 1), [None, None]),
        ("t_position", (3, 1, 2), [(0, 0), (0, 1), (2, 0), (2, 1)]),
        ("z_position", (2, 1, 3), [(0, 0), (1, 0), (0, 2), (1, 2)]),
    ],
)
def test_an_axis_that_fiji_leaves_open_means_all(tmp_path, position, shape, planes):
    rois = [ImagejRoi(roitype=ROI_TYPE.RECT, right=9, bottom=9, name=str(n), **{position: n}) for n in (1, 3)]
    roiwrite(tmp_path / "a.zip", rois)
    stack = Stack(np.zeros((*shape, *SHAPE)), ["C1", "C2", "C3"][: shape[1]])
    assert [region.plane for region in io.read_regions(tmp_path / "a.zip", stack)] == planes


def test_an_emoji_in_a_name_leaves_the_mode(tmp_path):
    io.write_regions(tmp_path / "a.roi", [REGIONS[1].replace(name="fold 🪰")])
    assert io.read_regions(tmp_path / "a.roi")[0].mode == "exclude"


@pytest.mark.parametrize("lost", [2, 40])
def test_a_shape_whose_name_is_cut_off(tmp_path, lost):
    whole = ImagejRoi(roitype=ROI_TYPE.RECT, right=9, bottom=9, name="exclude").tobytes()
    (tmp_path / "a.roi").write_bytes(whole[:-lost])
    with pytest.raises(InputError, match="cut off"):
        io.read_regions(tmp_path / "a.roi")


@pytest.mark.parametrize(
    "mark", [{"id": "PathAnnotationObject"}, {"properties": {"object_type": "annotation"}}]
)
def test_annotations_of_older_qupath(tmp_path, mark):
    feature = {"type": "Feature", "geometry": shapely.box(0, 0, 5, 5).__geo_interface__}
    (tmp_path / "a.geojson").write_text(json.dumps([feature, feature | mark]))
    assert len(io.read_regions(tmp_path / "a.geojson")) == 1


def test_napari_shapes_in_any_order_of_columns(made, tmp_path):
    pd.read_csv(made / "shapes.csv").iloc[:, ::-1].to_csv(tmp_path / "shapes.csv", index=False)
    assert io.read_regions(tmp_path / "shapes.csv") == io.read_regions(made / "shapes.csv")
