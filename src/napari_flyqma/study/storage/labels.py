"""Label images stored as run-length strips, so that an edit reads and writes only what it touches."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import imagecodecs
import numpy as np

from napari_flyqma.model.arrays import Array, Integers
from napari_flyqma.model.parallel import cached_property, thread_map
from napari_flyqma.study.storage.records import Strip
from napari_flyqma.study.storage.store import digest

STRIP_ROWS = 64
#: Index arrays along t, z, y and x.
Voxels: TypeAlias = tuple[Integers, Integers, Integers, Integers]


def encode_frame(t: int, labels: Array, blobs: dict[str, bytes], workers: int = 1) -> dict[str, Strip]:
    """Cut (Z, Y, X) labels into strips, whose bytes go into `blobs`."""

    def cut(plane: Array) -> list[Strip]:
        return [_encode(plane[top : top + STRIP_ROWS], blobs) for top in range(0, len(plane), STRIP_ROWS)]

    return {
        f"{t}/{z}/{band}": strip
        for z, strips in enumerate(thread_map(cut, list(labels), workers))
        for band, strip in enumerate(strips)
        if strip.highest
    }


def _encode(rows: Array, blobs: dict[str, bytes]) -> Strip:
    pixels = rows.ravel()
    starts = np.concatenate([[0], np.flatnonzero(pixels[1:] != pixels[:-1]) + 1])
    values = pixels[starts]
    runs = np.stack([values, np.diff(starts, append=pixels.size)]).astype("<i4")
    data = bytes(imagecodecs.zstd_encode(runs.tobytes(), 1))
    blobs[name := digest(data)] = data
    highest = int(values.max())
    return Strip(blob=name, lowest=int(values.min(initial=highest, where=values > 0)), highest=highest)


@dataclass(frozen=True)
class StoredLabels:
    """A (T, Z, Y, X) label image that is decoded in the parts asked for. It never changes."""

    shape: tuple[int, int, int, int]
    strips: Mapping[str, Strip]
    read_blob: Callable[[str], bytes]

    @cached_property
    def keys(self) -> list[str]:
        """For each frame, a name that differs if its labels do."""
        frames: list[list[tuple[str, str]]] = [[] for _ in range(self.shape[0])]
        for key, strip in sorted(self.strips.items()):
            if strip.highest:
                frames[int(key.partition("/")[0])].append((key, strip.blob))
        return [digest(self.shape, frame) for frame in frames]

    @property
    def unused_label(self) -> int:
        return 1 + max((strip.highest for strip in self.strips.values()), default=0)

    def read(self) -> Integers:
        """Return all of it as a new int32 array."""
        labels = np.zeros(self.shape, np.int32)
        for key in self.strips:
            labels[self._place(key)] = self._rows(key)
        return labels

    def frame(self, t: int) -> Integers:
        """Return one (Z, Y, X) frame as a new array."""
        labels = np.zeros(self.shape[1:], np.int32)
        for z in range(self.shape[1]):
            self._fill(labels[z], t, z)
        return labels

    def plane(self, t: int, z: int) -> Integers:
        """Return one (Y, X) plane as a new array."""
        labels = np.zeros(self.shape[2:], np.int32)
        self._fill(labels, t, z)
        return labels

    def at(self, voxels: Voxels) -> Integers:
        """Return the label at each voxel; 0 outside the image."""
        labels = np.zeros(len(voxels[0]), np.int32)
        for key, chosen in self._by_strip(voxels):
            if key in self.strips:
                values, lengths = self._runs(key)
                offsets = voxels[2][chosen] % STRIP_ROWS * self.shape[3] + voxels[3][chosen]
                labels[chosen] = values[np.searchsorted(np.cumsum(lengths), offsets, side="right")]
        return labels

    def voxels(self, t: int, labels: Collection[int]) -> Voxels:
        """Return every voxel of some nuclei."""
        wanted = np.array(list(labels), np.int64)
        found = [np.empty((4, 0), np.int64)]
        for key, strip in self.strips.items():
            if key.startswith(f"{t}/") and ((wanted >= strip.lowest) & (wanted <= strip.highest)).any():
                values, lengths = self._runs(key)
                if (runs := np.isin(values, wanted)).any():
                    _, z, rows = self._place(key)
                    y, x = np.divmod(np.flatnonzero(np.repeat(runs, lengths)), self.shape[3])
                    found.append(np.stack(np.broadcast_arrays(t, z, y + rows.start, x)))
        frames, planes, y, x = np.concatenate(found, axis=1)
        return frames, planes, y, x

    def painted(self, voxels: Voxels, values: Integers, blobs: dict[str, bytes]) -> dict[str, Strip]:
        """Return the strips that painting changes; their bytes go into `blobs`."""
        changed = {}
        for key, chosen in self._by_strip(voxels):
            rows = self._rows(key)
            index = (voxels[2][chosen] % STRIP_ROWS, voxels[3][chosen])
            if (rows[index] != values[chosen]).any():
                rows[index] = values[chosen]
                changed[key] = _encode(rows, blobs)
        return changed

    def differences(self, earlier: "StoredLabels") -> Iterator[tuple[Voxels, Integers, Integers]]:
        """Yield by strip the voxels that differ from an earlier image, with their labels before and after."""
        for key in sorted({*self.strips, *earlier.strips}):
            if self.strips.get(key) != earlier.strips.get(key):
                before, after = earlier._rows(key), self._rows(key)
                y, x = np.nonzero(before != after)
                t, z, rows = self._place(key)
                if len(y):
                    voxels = (np.full_like(y, t), np.full_like(y, z), y + rows.start, x)
                    yield voxels, before[y, x], after[y, x]

    def _fill(self, plane: Integers, t: int, z: int) -> None:
        for band, top in enumerate(range(0, len(plane), STRIP_ROWS)):
            if (key := f"{t}/{z}/{band}") in self.strips:
                plane[top : top + STRIP_ROWS] = self._rows(key)

    def _place(self, key: str) -> tuple[int, int, slice]:
        t, z, band = map(int, key.split("/"))
        return t, z, slice(band * STRIP_ROWS, min((band + 1) * STRIP_ROWS, self.shape[2]))

    def _runs(self, key: str) -> Integers:
        return np.frombuffer(imagecodecs.zstd_decode(self.read_blob(self.strips[key].blob)), "<i4").reshape(
            2, -1
        )

    def _rows(self, key: str) -> Integers:
        rows = self._place(key)[2]
        shape = (rows.stop - rows.start, self.shape[3])
        return np.repeat(*self._runs(key)).reshape(shape) if key in self.strips else np.zeros(shape, np.int32)

    def _by_strip(self, voxels: Voxels) -> Iterator[tuple[str, Integers]]:
        within = [(index >= 0) & (index < size) for index, size in zip(voxels, self.shape, strict=True)]
        inside = np.flatnonzero(np.all(within, axis=0))
        t, z, y, _ = (index[inside] for index in voxels)
        strip = np.ravel_multi_index((t, z, y // STRIP_ROWS), self.shape[:3])
        order = np.argsort(strip, kind="stable")
        for group in np.split(order, np.flatnonzero(np.diff(strip[order])) + 1) if len(order) else []:
            yield f"{t[group[0]]}/{z[group[0]]}/{y[group[0]] // STRIP_ROWS}", inside[group]


@dataclass(frozen=True)
class FramePlanes:
    """One (Z, Y, X) frame of stored labels, of which a plane is decoded when it is indexed by its z."""

    labels: StoredLabels
    t: int
    dtype = np.dtype(np.int32)
    ndim = 3

    @property
    def shape(self) -> tuple[int, ...]:
        return self.labels.shape[1:]

    def __getitem__(self, z: int) -> Integers:
        return self.labels.plane(self.t, z)
