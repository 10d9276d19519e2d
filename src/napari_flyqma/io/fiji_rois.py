"""Fiji's .roi files, and the RoiSet.zip of its ROI Manager."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath

import numpy as np
from roifile import ROI_OPTIONS, ROI_SUBTYPE, ROI_TYPE, ImagejRoi

from napari_flyqma.io.files import damaged, is_clutter, naming, open_archive, reading
from napari_flyqma.io.shapes import CORNER, Drawing, ellipse
from napari_flyqma.model import limits
from napari_flyqma.model.arrays import Floats
from napari_flyqma.model.errors import InputError

_LINES = (ROI_TYPE.LINE, ROI_TYPE.POLYLINE, ROI_TYPE.FREELINE, ROI_TYPE.ANGLE)
# The steps of a composite shape are java.awt.geom.PathIterator's; each is followed by this many points.
_MOVE, _LINE, _CLOSE = 0, 1, 4
_POINTS = {_MOVE: 1, _LINE: 1, 2: 2, 3: 3, _CLOSE: 0}
_CURVE_STEPS = np.linspace(0, 1, 33)[1:, None]
# Of a spline, the vertices made for each that was drawn, and the most that are worth making.
_SPLINE_STEPS, _SPLINE_VERTICES = 64, 4_096
# Bytes 60 to 63 give the place of a second header, with name and plane, of which roifile needs this much.
_SECOND_HEADER = 53
_MODE = re.compile(r"^flyqma_mode: (include|exclude)$", re.MULTILINE)


def read(path: Path) -> Iterator[Drawing]:
    """Read the shapes of one ROI or a set, without its text and picture overlays."""
    if path.suffix.lower() == ".zip":
        with open_archive(path, limits.DOCUMENT_BYTES) as archive:
            names = [member for member in archive.infolist() if member.filename.lower().endswith(".roi")]
            members = [member for member in names if not is_clutter(member.filename)]
            limits.refuse_past(len(members), limits.SHAPES, "shapes", path)
            files = [(member.filename, archive.read(member)) for member in members]
    else:
        limits.refuse_past(path.stat().st_size, limits.DOCUMENT_BYTES, "bytes", path)
        files = [(path.name, path.read_bytes())]
    for name, data in files:
        with reading(path) as errors:
            roi = ImagejRoi.frombytes(data)
        # roifile goes on without a name that is cut off, which may have been `exclude`.
        if errors or int.from_bytes(data[60:64], signed=True) + _SECOND_HEADER > len(data):
            raise damaged(path, "it ends before the shape's name")
        limits.refuse_past(max(roi.n_coordinates, roi.shape_roi_size // 3), limits.VERTICES, "vertices", path)
        if roi.subtype not in (ROI_SUBTYPE.TEXT, ROI_SUBTYPE.IMAGE):
            with naming(path):
                drawing = _drawing(roi, PureWindowsPath(name).stem)
            yield drawing


def write(path: Path, drawings: Sequence[Drawing]) -> None:
    """Write a RoiSet, or a single .roi file."""
    if path.suffix.lower() == ".roi":
        if len(drawings) != 1:
            raise InputError(f"A .roi file holds one shape, not {len(drawings)}. Save them as a .zip file.")
        path.write_bytes(_roi(drawings[0]).tobytes())
        return
    with zipfile.ZipFile(path, "w") as archive:
        for number, drawing in enumerate(drawings, 1):
            # The ROI Manager lists the files' names.
            name = re.sub(r"[^\w+−=. -]", "_", drawing.name)[:60]
            archive.writestr(zipfile.ZipInfo(f"{number:04}-{name}.roi"), _roi(drawing).tobytes())


def _drawing(roi: ImagejRoi, file_name: str) -> Drawing:
    plane = open_axis = None
    if roi.z_position > 0 or roi.t_position > 0:
        plane = (max(roi.t_position - 1, 0), max(roi.z_position - 1, 0))
        open_axis = 0 if roi.t_position < 1 else 1 if roi.z_position < 1 else None
    elif roi.position > 0:
        plane = (0, roi.position - 1)
    name = roi.name or file_name
    if roi.roitype in (*_LINES, ROI_TYPE.POINT):
        # ImageJ puts lines and points, unlike areas, on the centres of pixels.
        points = _vertices(roi)[:, ::-1]
        return Drawing("line" if roi.roitype in _LINES else "point", [points], name, plane)
    ours = _MODE.search(roi.props)
    outlines = [outline[:, ::-1] - CORNER for outline in _outlines(roi)]
    return Drawing("area", outlines, name, plane, bool(ours), ours[1] if ours else None, open_axis=open_axis)


def _outlines(roi: ImagejRoi) -> list[Floats]:
    """Return an area's outlines as x, y. roifile has no curves, rounded corners or sub-pixel boxes."""
    if roi.multi_coordinates is not None:
        return _follow(roi.multi_coordinates.astype(float))
    if roi.roitype not in (ROI_TYPE.RECT, ROI_TYPE.OVAL):
        return [_vertices(roi)]
    corner, size = np.array([[roi.left, roi.top], [roi.right - roi.left, roi.bottom - roi.top]], float)
    if roi.subpixelrect:
        corner, size = np.array([[roi.xd, roi.yd], [roi.widthd, roi.heightd]], float)
    if roi.roitype == ROI_TYPE.OVAL:
        return [ellipse(corner + size / 2, *np.diag(size / 2))]
    radii = np.clip(roi.rounded_rect_arc_size, 0, np.abs(size)) / 2
    if not radii.all():
        return [corner + size * np.array([(0, 0), (1, 0), (1, 1), (0, 1)])]
    # Each quarter of an ellipse goes to its own corner.
    arcs = ellipse(np.zeros(2), *np.diag(radii))
    sides = np.repeat([(1, 1), (-1, 1), (-1, -1), (1, -1)], len(arcs) // 4, axis=0)
    return [corner + size / 2 + arcs + sides * (size / 2 - radii)]


def _vertices(roi: ImagejRoi) -> Floats:
    """Return x, y along a shape. Of a fitted spline the file has only the points that it goes through."""
    points = np.array(roi.coordinates(), float)
    if not roi.options & ROI_OPTIONS.SPLINE_FIT or len(points) < 3 or roi.roitype == ROI_TYPE.POINT:
        return points
    from scipy.interpolate import CubicSpline

    closed = roi.roitype not in _LINES
    points = np.vstack([points, points[:1]]) if closed else points
    # ImageJ's spline is centripetal: its parameter grows by the root of each step's length.
    steps = np.sqrt(np.hypot(*np.diff(points, axis=0).T)).clip(1e-3)
    knots = np.r_[0, np.cumsum(steps)]
    spline = CubicSpline(knots, points, bc_type="periodic" if closed else "natural")
    count = max(min(_SPLINE_STEPS * len(points), _SPLINE_VERTICES), len(points))
    curve: Floats = spline(np.linspace(0, knots[-1], count, endpoint=not closed))
    return curve


def _follow(path: Floats) -> list[Floats]:
    outlines: list[list[Floats]] = []
    at = count = 0
    while at < len(path):
        step = int(path[at])
        points = path[at + 1 : at + 1 + 2 * _POINTS[step]].reshape(_POINTS[step], 2)
        at += 1 + points.size
        if step == _MOVE:
            outlines.append([])
        if len(points) > 1:
            # De Casteljau's construction of a Bézier curve from the last point.
            controls = np.vstack([outlines[-1][-1], points])[:, None]
            while len(controls) > 1:
                controls = controls[:-1] * (1 - _CURVE_STEPS) + controls[1:] * _CURVE_STEPS
            points = controls[0]
        outlines[-1].extend(points)
        count += len(points)
        limits.refuse_past(count, limits.VERTICES, "vertices", "one shape")
    return [np.array(outline) for outline in outlines]


def _roi(drawing: Drawing) -> ImagejRoi:
    outlines = [outline[:, ::-1] + CORNER * (drawing.kind == "area") for outline in drawing.outlines]
    # roifile misplaces what follows a name with a character that takes two units of UTF-16, as emoji do.
    name = re.sub(r"[^\0-\uffff]", "_", drawing.name)
    roi = ImagejRoi.frompoints(np.vstack(outlines).astype(np.float32), name=name)
    roi.roitype = {"area": ROI_TYPE.POLYGON, "line": ROI_TYPE.POLYLINE, "point": ROI_TYPE.POINT}[drawing.kind]
    if len(outlines) > 1:
        roi.roitype, roi.options, roi.n_coordinates = ROI_TYPE.RECT, ROI_OPTIONS.NONE, 0
        roi.integer_coordinates = roi.subpixel_coordinates = None
        steps = [np.column_stack([np.where(np.arange(len(o)), _LINE, _MOVE), o]) for o in outlines]
        roi.multi_coordinates = np.concatenate([np.append(s, _CLOSE) for s in steps]).astype(np.float32)
        roi.shape_roi_size = len(roi.multi_coordinates)
    if drawing.plane is not None:
        roi.t_position, roi.z_position = drawing.plane[0] + 1, drawing.plane[1] + 1
    if drawing.mode:
        roi.props = f"flyqma_mode: {drawing.mode}\n"
    return roi
