"""Olympus FluoView's OIF, a text file with a folder of planes, and OIB, which packs these in one file."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import oiffile
import tifffile

from napari_flyqma.io.files import companion_files, damaged
from napari_flyqma.io.planes import CUT_OFF, Header, Index, ceiling, micrometres
from napari_flyqma.model import limits
from napari_flyqma.model.arrays import Array
from napari_flyqma.model.errors import InputError

# Each plane is a TIFF with its position in its name, as in s_C001Z012.tif. L is the wavelength.
_POSITION = re.compile(r"([A-Z])([0-9]+)")
_REFERENCE = re.compile(r"-R[0-9]+\.tif$")
_PLANE = re.compile(r"[^.]*_([A-Z][0-9]+)+\.tif")
_OUR_AXES = str.maketrans("L", "E")
_SMALLEST_SECTOR = 512


def scan(path: Path) -> list[Header]:
    """Describe the acquisition, without the reference pictures that are stored beside it."""
    if path.suffix.lower() == ".oif":
        limits.refuse_past(path.stat().st_size, limits.DOCUMENT_BYTES, "bytes", path)
        settings = oiffile.SettingsFile(str(path))
        # oiffile would seek the planes by a pattern that brackets upset.
        names = [part.name for part in companion_files(path) if _PLANE.fullmatch(part.name)]
        if not names:
            raise InputError(f"{path} has its planes in a folder {path.name}.files, which is not beside it.")
    else:
        _CheckedContainer(path).close()
        with oiffile.OifFile(path) as file:
            settings = file.mainfile
            # oiffile puts the longest series first, and that of the reference pictures may be as long.
            names = next(list(series) for series in file.series if not _REFERENCE.search(series[0]))
    with _open_page(path, names[0]) as page:
        dtype, size = np.dtype(page.dtype), (page.imagelength, page.imagewidth)
    found = [_POSITION.findall(Path(name).stem.rpartition("_")[2]) for name in names]
    axes = "".join(axis for axis, _ in found[0])
    numbers = np.array([[int(number) for _, number in position] for position in found])
    ranks = [np.unique(column, return_inverse=True)[1].tolist() for column in numbers.T]
    shape = tuple(max(rank) + 1 for rank in ranks)
    planes = {tuple(rank[row] for rank in ranks): name for row, name in enumerate(names)}
    # Only channels may skip a number.
    steps = [
        n if axis == "C" else np.ptp(column) + 1
        for axis, n, column in zip(axes, shape, numbers.T, strict=True)
    ]
    picture = settings.get("Reference Image Parameter", {})
    scans = [settings.get(f"Axis {number} Parameters Common", {}) for number in range(9)]
    depth: dict[str, Any] = next((scan for scan in scans if scan.get("AxisCode") == "Z"), {})
    channels = [settings.get(f"Channel {number} Parameters", {}) for number in range(1, 9)]
    is_line_scan = any(scan.get("AxisCode") == "Y" and scan.get("MaxSize") in (0, 1) for scan in scans)
    return [
        Header(
            axes.translate(_OUR_AXES) + ("QX" if is_line_scan else "YX"),
            (*shape, *size),
            dtype,
            partial(_read, path, planes),
            channels=[channel["CH Name"] for channel in channels if "CH Name" in channel],
            pixel_size=(
                micrometres(depth.get("Interval"), depth.get("PixUnit")),
                micrometres(picture.get("HeightConvertValue"), picture.get("HeightUnit")),
                micrometres(picture.get("WidthConvertValue"), picture.get("WidthUnit")),
            ),
            saturation=ceiling(picture.get("ValidBitCounts")),
            refusal=None if len(planes) == np.prod(steps) else CUT_OFF,
        )
    ]


def _read(path: Path, names: dict[Index, str], index: Index) -> Array:
    with _open_page(path, names[index]) as page:
        return page.asarray()


@contextmanager
def _open_page(path: Path, name: str) -> Iterator[tifffile.TiffPage]:
    with ExitStack() as opened:
        if path.suffix.lower() == ".oif":
            stream: Any = Path(f"{path}.files", name).open("rb")  # noqa: SIM115
        else:
            stream = opened.enter_context(oiffile.OifFile(path)).open_file(name)
        page = opened.enter_context(tifffile.TiffFile(opened.enter_context(stream), name=name)).pages.first
        limits.refuse_past(page.size, limits.PLANE_PIXELS, "pixels a plane", path)
        yield page


class _CheckedContainer(oiffile.CompoundFile):
    """Refuses chains of sectors that join or loop, as after a failed copy: oiffile follows them for ever."""

    def _fromfile(self) -> None:
        self._reads_left = Path(self.filename).stat().st_size // _SMALLEST_SECTOR
        super()._fromfile()
        starts = [
            entry.sector_start for entry in self._dirs if entry.stream_size >= self.mini_stream_cutoff_size
        ]
        for chain in ([*self._fat, *starts], self._minifat):
            if any(count > 1 and sector <= self.MAXREGSECT for sector, count in Counter(chain).items()):
                raise damaged(self.filename, "its sectors overlap")

    def _sec_read(self, secid: int, /) -> bytes:
        self._reads_left -= 1
        if self._reads_left < 0:
            raise damaged(self.filename, "its sectors form a loop")
        return super()._sec_read(secid)
