"""The steps that read one disc's pixels. They touch no study, so any worker can run them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from napari_flyqma import bleedthrough, measurement, segmentation
from napari_flyqma.io.masks import fit_mask, read_mask
from napari_flyqma.model import limits
from napari_flyqma.model.arrays import Integers, LazyArray
from napari_flyqma.model.progress import Progress, one_of, silent, within
from napari_flyqma.model.roles import Roles
from napari_flyqma.model.stack import Stack
from napari_flyqma.study.blas import reproducibly
from napari_flyqma.study.discs.channels import require_nuclear
from napari_flyqma.study.recipe import Recipe
from napari_flyqma.study.storage.labels import StoredLabels, Voxels, encode_frame
from napari_flyqma.study.storage.records import NucleiRecord, NucleiSource, Strip

# An image up to this size is read once for all steps; a larger one a plane at a time by each.
SMALL_IMAGE_BYTES = 256 * 2**20


class FoundNuclei(NamedTuple):
    record: NucleiRecord
    blobs: dict[str, bytes]


class Reading(NamedTuple):
    """All that is taken from a new disc's pixels."""

    nuclei: FoundNuclei
    frames: list[pd.DataFrame]
    survey: bleedthrough.Survey


@dataclass(frozen=True)
class Pixels:
    """An image with all that is needed to segment and measure it."""

    stack: Stack
    roles: Roles
    recipe: Recipe
    workers: int = 1

    @property
    def is_small(self) -> bool:
        return math.prod(self.stack.data.shape) * self.stack.data.dtype.itemsize <= SMALL_IMAGE_BYTES

    def channels(self, t: int) -> Mapping[str, LazyArray]:
        return {name: self.stack.data[t, index] for index, name in enumerate(self.stack.channels)}

    def read_all(self, source: NucleiSource, mask: Path | None, progress: Progress = silent) -> Reading:
        """Segment, measure and survey the background."""
        data = np.asarray(self.stack.data) if self.is_small else self.stack.data
        pixels = replace(self, stack=replace(self.stack, data=data))

        def read() -> Reading:
            nuclei = pixels.find_nuclei(source, mask, within(progress, 0, 0.6))
            labels, frames = self.stored(nuclei), self.stack.data.shape[0]
            tables = [
                pixels.measure(
                    labels, t, nuclei.record.volumetric, one_of(within(progress, 0.6, 0.85), t, frames)
                )
                for t in range(frames)
            ]
            return Reading(nuclei, tables, pixels.survey(labels, within(progress, 0.85, 1)))

        return reproducibly(read)

    def stored(self, nuclei: FoundNuclei) -> StoredLabels:
        frames, _, planes, height, width = self.stack.data.shape
        return StoredLabels((frames, planes, height, width), nuclei.record.strips, nuclei.blobs.__getitem__)

    def find_nuclei(self, source: NucleiSource, mask: Path | None, progress: Progress) -> FoundNuclei:
        frames = self.stack.data.shape[0]
        if mask:
            return self.adopt(source, fit_mask(read_mask(mask), self.stack, mask))
        nuclear = require_nuclear(self.roles, self.stack.channels)
        return self._store(
            source,
            lambda t, settings: segmentation.segment_stack(
                self.stack.volume(nuclear, t),
                settings,
                pixel_size=self.stack.pixel_size,
                workers=self.workers,
                progress=one_of(progress, t, frames),
            ),
        )

    def adopt(self, source: NucleiSource, mask: Integers) -> FoundNuclei:
        """Take a (T, Z, Y, X) mask for the nuclei."""
        return self._store(source, lambda t, settings: segmentation.adopt_mask(mask[t], settings))

    def measure(self, labels: StoredLabels, t: int, volumetric: bool, progress: Progress) -> pd.DataFrame:
        cells = measurement.measure(
            labels.frame(t),
            self.channels(t),
            **self._measuring(volumetric),
            workers=self.workers,
            progress=progress,
        )
        limits.refuse_past(len(cells), limits.CELLS, "nuclei", self.stack.name)
        return cells

    def remeasure(
        self, cells: pd.DataFrame, earlier: StoredLabels, labels: StoredLabels, t: int, volumetric: bool
    ) -> pd.DataFrame:
        """Bring one frame's cells, measured on `earlier`, up to date with `labels`."""
        changes = [change for change in labels.differences(earlier) if change[0][0][0] == t]
        if not changes:
            return cells
        voxels: Voxels = tuple(np.concatenate([change[0] for change in changes], axis=1))
        touched = np.unique(np.concatenate([values for change in changes for values in change[1:]]))
        return measurement.remeasure(
            cells,
            labels.frame(t),
            self.channels(t),
            changed=tuple(slice(int(index.min()), int(index.max()) + 1) for index in voxels[1:]),
            touched=touched[touched > 0],
            **self._measuring(volumetric),
        )

    def survey(self, labels: StoredLabels, progress: Progress) -> bleedthrough.Survey:
        return bleedthrough.survey(
            _Frames(labels, self),
            self.roles,
            self.recipe.bleedthrough,
            saturation=self.stack.saturation,
            workers=self.workers,
            progress=progress,
        )

    def _measuring(self, volumetric: bool) -> dict[str, Any]:
        return {
            "volumetric": volumetric,
            "settings": self.recipe.measurement,
            "pixel_size": self.stack.pixel_size,
            "saturation": self.stack.saturation,
        }

    def _store(
        self,
        source: NucleiSource,
        find: Callable[[int, segmentation.SegmentationSettings], segmentation.Nuclei],
    ) -> FoundNuclei:
        settings = source.settings or segmentation.SegmentationSettings()
        blobs: dict[str, bytes] = {}
        strips: dict[str, Strip] = {}
        notes: dict[str, None] = {}
        diameters = []
        for t in range(self.stack.data.shape[0]):
            nuclei = find(t, settings)
            strips |= encode_frame(t, nuclei.labels, blobs)
            notes |= dict.fromkeys(nuclei.notes)
            diameters += [nuclei.diameter] if nuclei.diameter else []
            if strips:  # the first frame with nuclei settles for all whether they span planes
                settings = settings.replace(dimensions="3d" if nuclei.volumetric else "2d")
        record = NucleiRecord(
            source=source,
            volumetric=settings.dimensions == "3d" and self.stack.data.shape[2] > 1,
            diameter=float(np.median(diameters)) if diameters else None,
            notes=tuple(notes),
            strips=strips,
        )
        return FoundNuclei(record, blobs)


@dataclass(frozen=True)
class _Frames(Sequence[tuple[Integers, Mapping[str, LazyArray]]]):
    """Each frame's labels and channels, decoded when asked for."""

    labels: StoredLabels
    pixels: Pixels

    def __len__(self) -> int:
        return self.labels.shape[0]

    def __getitem__(self, index: Any) -> Any:
        t = range(len(self))[index]
        return self.labels.frame(t), self.pixels.channels(t)
