"""A disc that comes from a table of cells measured elsewhere."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from napari_flyqma.model import columns
from napari_flyqma.model.graph import is_volume
from napari_flyqma.model.parallel import cached_property
from napari_flyqma.study.discs.disc import Cell, Disc, Grid
from napari_flyqma.study.storage.cache import CacheKey, table_from_bytes
from napari_flyqma.study.storage.labels import StoredLabels, encode_frame
from napari_flyqma.study.storage.records import Strip

# Each cell is drawn as a dot, so that it can be seen and clicked as a nucleus is. No result depends on the
# picture's scale or size.
_SPACING_PIXELS, _DOT_RADIUS, _LONGEST_SIDE, _MOST_VOXELS = 12, 5, 8192, 2**27
_MEASURES = ("area", "volume", "at_edge", "z_um", "y_um", "x_um", "area_um2", "volume_um3")


def as_measured(table: pd.DataFrame) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Give one disc's table the columns of a measured disc; return it and its channels.

    Frames are numbered from 0, and the table's own times and labels stay as `t_input` and `label_input`.
    """
    columns.check_positions(table, [axis for axis in "tzyx" if axis in table or axis in "yx"])
    cells = table.reset_index(drop=True).rename(columns=str)
    places = {
        axis: columns.numbers(cells, axis) if axis in cells else np.zeros(len(cells)) for axis in "tzyx"
    }
    frames = np.unique(places["t"], return_inverse=True)[1]
    if (frames != places["t"]).any():
        cells["t_input"] = cells["t"]
    if "label" in cells:
        cells["label_input"] = cells["label"]
    kept = [name for name in cells if name not in columns.RESERVED or name in _MEASURES]
    channels = [
        name
        for name in cells[kept].select_dtypes("number")
        if name not in columns.RESERVED and name not in ("id", "parent", "t_input", "label_input")
    ]
    head = pd.DataFrame(places | {"t": frames, "label": np.arange(1, len(cells) + 1)})
    cells = pd.concat([head, cells[kept]], axis=1)
    cells = cells.astype(
        dict.fromkeys(cells.columns[cells.dtypes == "object"], "string")
    )  # Arrow mixes no types
    return cells.sort_values("t", kind="stable", ignore_index=True), tuple(channels)


class TableDisc(Disc):
    """Its cells never change, and its label image is only a picture of them."""

    @property
    def is_segmented(self) -> bool:
        return True

    @property
    def problem(self) -> None:
        return None

    @property
    def content(self) -> str:
        return self.record.table or ""

    @property
    def labels_key(self) -> str:
        return f"{self.record.table}/{self.channels}"

    @cached_property
    def measured(self) -> pd.DataFrame:
        names = dict(zip(self.record.channels, self.channels, strict=True))
        return self._table.rename(columns=names)

    @property
    def grid(self) -> Grid:
        return self._picture[0]

    @property
    def labels(self) -> StoredLabels:
        return self._picture[1]

    def anchors(self, cells: pd.DataFrame) -> list[str]:
        return [f"{t}/{label}" for t, label in zip(cells["t"], cells["label"], strict=True)]

    def locate(self, anchors: Sequence[str]) -> list[Cell]:
        return [(int(t), int(label)) for t, label, *_ in (anchor.split("/") for anchor in anchors)]

    @property
    def _table(self) -> pd.DataFrame:
        name = self.record.table or ""
        return self.context.cache.get(
            CacheKey(f"{self.id}/table", name), lambda: table_from_bytes(self.context.read_blob(name))
        )

    @property
    def _picture(self) -> tuple[Grid, StoredLabels]:
        return self.context.cache.get(
            CacheKey(f"{self.id}/picture", self.record.table or ""), lambda: _draw(self._table)
        )


def _draw(cells: pd.DataFrame) -> tuple[Grid, StoredLabels]:
    grid = _grid(cells)
    places = np.rint(grid.voxels(cells)).astype(int)
    frames, planes, height, width = (places.max(axis=0) + 1 + np.array([0, 0, 1, 1]) * _DOT_RADIUS).tolist()
    offsets = np.mgrid[-_DOT_RADIUS : _DOT_RADIUS + 1, -_DOT_RADIUS : _DOT_RADIUS + 1].reshape(2, -1).T
    distances = np.hypot(*offsets.T)
    # The rim goes first, so that where dots overlap a pixel belongs to the nearer centre.
    offsets = offsets[[index for index in np.argsort(-distances) if distances[index] <= _DOT_RADIUS + 0.3]]
    blobs: dict[str, bytes] = {}
    strips: dict[str, Strip] = {}
    labels = cells["label"].to_numpy()
    for t, rows in cells.groupby("t").indices.items():
        frame = np.zeros((planes, height, width), np.int32)
        _, z, y, x = places[rows].T
        for down, across in offsets:
            frame[z, y + down, x + across] = labels[rows]
        strips |= encode_frame(t, frame, blobs)
    return grid, StoredLabels((frames, planes, height, width), strips, blobs.__getitem__)


def _grid(cells: pd.DataFrame) -> Grid:
    volume = is_volume(cells)
    fullest = max(cells.groupby(["t"] if volume else ["t", "z"]).indices.values(), key=len)
    points = np.unique(cells[["y", "x"]].to_numpy()[fullest], axis=0)
    spacing = float(np.median(KDTree(points).query(points, [2])[0])) if len(points) > 1 else _SPACING_PIXELS
    low, extent = cells[["z", "y", "x"]].min().to_numpy(), np.ptp(cells[["z", "y", "x"]].to_numpy(), axis=0)
    gaps = np.diff(np.unique(cells["z"]))
    depth = max(float(gaps.min()), extent[0] / (20 if volume else 200)) if len(gaps) else 1.0
    planes = (cells["t"].max() + 1) * (extent[0] / depth + 1)
    step = float(
        max(
            spacing / _SPACING_PIXELS,
            extent[1:].max() / _LONGEST_SIDE,
            np.sqrt(planes * extent[1] * extent[2] / _MOST_VOXELS),
        )
    )
    return Grid((0, float(low[0]), *(low[1:] - _DOT_RADIUS * step).tolist()), (1, float(depth), step, step))
