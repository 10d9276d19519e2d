"""The pixels of TIFF files: plain, ImageJ, OME and LSM."""

import math
import re
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import tifffile

from napari_flyqma.io.failures import damaged, reading
from napari_flyqma.io.formats.stored import CUT_OFF, Index, Stored, plane_key, version
from napari_flyqma.io.formats.tiff_metadata import describe, other_files, read_ome, stated_planes
from napari_flyqma.io.names import leaves_folder
from napari_flyqma.model import limits
from napari_flyqma.model.arrays import Array
from napari_flyqma.model.errors import InputError

# tifffile's letters for a sequence of pages, a region and a position; in OME, P is a phase.
_OUR_AXES = str.maketrans("IRP", "QMM")
_OUR_OME_AXES = str.maketrans("R", "M")
_BIGTIFF = 43
# A private tag of no known type, and missing planes, for which their own series is refused.
_HARMLESS = re.compile("invalid data type|OME series (failed to read|is missing)")


def scan(path: Path) -> list[Stored]:
    """Describe each series of a TIFF file."""
    return _parse(path, version(path)).series


@dataclass(frozen=True)
class _Contiguous:
    """Reads the planes of an uncompressed series straight from their place in the file."""

    path: Path
    offset: int
    dtype: np.dtype[Any]
    axes: str
    shape: tuple[int, ...]

    def __call__(self, index: Index) -> Array:
        split = _plane_start(self.axes)
        size = math.prod(self.shape[split:])
        start = self.offset + _flat(index[:split], self.shape[:split]) * size * self.dtype.itemsize
        values = np.fromfile(self.path, self.dtype, size, offset=start)
        if values.size < size:
            raise damaged(self.path, "it ends before this plane")
        return values.reshape(self.shape[split:])[plane_key(self.axes[split:], index[split:])]


class _Parsed:
    """A file's directory of pages, parsed once. The file is open only while a page is being read."""

    def __init__(self, path: Path) -> None:
        self._as_stored: list[Stored] = []
        self._pages: list[list[Any]] = []
        self._lock = threading.RLock()
        self._readers: Counter[tifffile.FileHandle] = Counter()
        _check_chain(path)
        # tifffile seeks a Micro-Manager set's files by a pattern that brackets upset; their OME names them.
        flags: dict[str, Any] = {"is_mmstack": False} if "[" in str(path.resolve()) else {}
        with reading(path) as errors, tifffile.TiffFile(path, **flags) as tiff:
            ome = read_ome(tiff)
            limits.refuse_past(stated_planes(ome), limits.FILE_PLANES, "planes", path)
            limits.refuse_past(
                math.prod(tiff.pages.first.shaped[2:4]), limits.PLANE_PIXELS, "pixels a plane", path
            )
            for name in other_files(ome):
                if leaves_folder(name):
                    raise InputError(f"{path} has planes in '{name}', which is outside its folder.")
                if (other := Path(tiff.filehandle.dirname, name)).is_file():
                    _check_chain(other)
            # Thumbnails, such as an LSM file's, follow their images.
            images = tiff.series[:1] + [one for one in tiff.series[1:] if not one.keyframe.is_reduced]
            for series in images:
                self._add(path, tiff, series)
            self.series = describe(tiff, ome, images, self._as_stored)
            # tifffile logs a broken chain of pages and goes on with those that it has.
            if serious := [error for error in errors if not _HARMLESS.search(error)]:
                raise damaged(path, serious[0].split("> ", 1)[-1])

    def _add(self, path: Path, tiff: tifffile.TiffFile, series: tifffile.TiffPageSeries) -> None:
        axes = series.axes.upper().translate(_OUR_OME_AXES if series.kind == "ome" else _OUR_AXES)
        read = partial(_read_page, path, len(self._as_stored))
        stored = Stored(axes, series.shape, series.dtype, read, series.name)
        pages: list[Any] = []
        if series.dataoffset is not None and series.keyframe.parent is tiff and not series.is_multifile:
            dtype = series.dtype.newbyteorder(tiff.byteorder)
            stored = replace(stored, read=_Contiguous(path, series.dataoffset, dtype, axes, series.shape))
            whole = series.dataoffset + series.nbytes <= tiff.filehandle.size
        else:
            limits.refuse_past(len(series), limits.FILE_PLANES, "planes", path)
            pages = list(series)
            whole = len(pages) * series.keyframe.size >= series.size and all(map(_is_whole, pages))
        if whole and tiff.is_ome:
            stored = replace(stored, home=Path((pages[0].parent if pages else tiff).filehandle.path))
        self._pages.append(pages)
        self._as_stored.append(stored if whole else replace(stored, refusal=CUT_OFF))

    def read(self, number: int, index: Index) -> Array:
        """Decode the pages that hold a plane: one, unless an array was saved with its channels last."""
        stored, pages = self._as_stored[number], self._pages[number]
        # The last axes lie within a page, and the first count the pages.
        split = _plane_start(stored.axes)
        while split and math.prod(stored.shape[split:]) < pages[0].size:
            split -= 1
        count = math.prod(stored.shape[split:]) // pages[0].size
        first = _flat(index[:split], stored.shape[:split]) * count
        decoded = [self._decode(page) for page in pages[first : first + count]]
        values = decoded[0] if count == 1 else np.stack(decoded)
        return values.reshape(stored.shape[split:])[plane_key(stored.axes[split:], index[split:])]

    def _decode(self, page: Any) -> Array:
        with self._opened(page.parent.filehandle):
            values: Array = page.asarray(lock=self._lock, maxworkers=1)
        return values

    @contextmanager
    def _opened(self, handle: tifffile.FileHandle) -> Iterator[None]:
        with self._lock:
            handle.open()
            self._readers[handle] += 1
        try:
            yield
        finally:
            with self._lock:
                self._readers[handle] -= 1
                if not self._readers[handle]:
                    handle.close()


@lru_cache(maxsize=8)
def _parse(path: Path, file_version: tuple[int, int]) -> _Parsed:
    return _Parsed(path)


def _read_page(path: Path, number: int, index: Index) -> Array:
    parsed = _parse(path, version(path))
    if parsed.series[number].refusal:
        raise damaged(path, "it ends before its last plane")
    return parsed.read(number, index)


def _check_chain(path: Path) -> None:
    """Refuse a chain of pages that runs in a circle, which tifffile may follow for ever."""
    with path.open("rb", buffering=0) as file:
        order: Literal["little", "big"] = "little" if file.read(2) == b"II" else "big"

        def number(offset: int, size: int) -> int:
            file.seek(offset)
            return int.from_bytes(file.read(size), order)

        count_size, tag_size, offset_size = (8, 20, 8) if number(2, 2) == _BIGTIFF else (2, 12, 4)
        end, page, seen = path.stat().st_size, number(offset_size, offset_size), set()
        while 0 < page < end:
            if page in seen:
                raise damaged(path, "its pages run in a circle")
            seen.add(page)
            # LSM files have a thumbnail for each plane.
            limits.refuse_past(len(seen), 2 * limits.PLANES, "pages", path)
            page = number(min(page + count_size + number(page, count_size) * tag_size, end), offset_size)


def _is_whole(page: Any) -> bool:
    # tifffile gives no bytes to a page that it has not found, and reads it as black.
    if page is None or not any(page.databytecounts):
        return False
    ends = (start + count for start, count in zip(page.dataoffsets, page.databytecounts, strict=False))
    return bool(max(ends) <= page.parent.filehandle.size)


def _plane_start(axes: str) -> int:
    return min(axes.index("Y"), axes.index("X"))


def _flat(index: Index, shape: tuple[int, ...]) -> int:
    return int(np.ravel_multi_index(index, shape)) if shape else 0
