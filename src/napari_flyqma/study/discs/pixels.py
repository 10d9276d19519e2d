"""The steps that read one disc's pixels. They touch no study, so any worker can run them."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from napari_flyqma import bleedthrough, measurement, segmentation
from napari_flyqma.io.masks import fit_mask, read_mask
from napari_flyqma.model import limits
from napari_flyqma.model.arrays import Integers, LazyArray, load
from napari_flyqma.model.blas import reproducibly
from napari_flyqma.model.parallel import Result, side_by_side, thread_results
from napari_flyqma.model.progress import Progress, one_of, silent, within
from napari_flyqma.model.roles import Roles
from napari_flyqma.model.stack import Stack
from napari_flyqma.study.discs.channels import require_nuclear
from napari_flyqma.study.recipe import Recipe
from napari_flyqma.study.storage.labels import FramePlanes, StoredLabels, Voxels, encode_frame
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
        data = load(self.stack.data, self.workers) if self.is_small else self.stack.data
        pixels = replace(self, stack=replace(self.stack, data=data))

        def read() -> Reading:
            nuclei = pixels.find_nuclei(source, mask, within(progress, 0, 0.65))
            labels = self.stored(nuclei)
            background = pixels.read_background(labels, within(progress, 0.65, 0.85))
            tables = pixels._each_frame(
                lambda own, t, report: own.measure(labels, t, nuclei.record.volumetric, report),
                within(progress, 0.85, 1),
                "Measuring",
            )
            # The fit needs one core, and measuring fills the others meanwhile.
            survey = partial(bleedthrough.survey, background)
            return Reading(nuclei, *side_by_side(lambda: list(tables), survey, self.workers))

        return reproducibly(read)

    def stored(self, nuclei: FoundNuclei) -> StoredLabels:
        frames, _, planes, height, width = self.stack.data.shape
        return StoredLabels((frames, planes, height, width), nuclei.record.strips, nuclei.blobs.__getitem__)

    def find_nuclei(self, source: NucleiSource, mask: Path | None, progress: Progress) -> FoundNuclei:
        if mask:
            return self.adopt(source, fit_mask(read_mask(mask), self.stack, mask), progress)
        nuclear = require_nuclear(self.roles, self.stack.channels)
        return self._store(
            source,
            lambda t, settings, workers, report: segmentation.segment_stack(
                self.stack.volume(nuclear, t),
                settings,
                pixel_size=self.stack.pixel_size,
                workers=workers,
                progress=report,
            ),
            progress,
        )

    def adopt(self, source: NucleiSource, mask: Integers, progress: Progress = silent) -> FoundNuclei:
        """Take a (T, Z, Y, X) mask for the nuclei."""
        return self._store(
            source, lambda t, settings, *_: segmentation.adopt_mask(mask[t], settings), progress
        )

    def measure(self, labels: StoredLabels, t: int, volumetric: bool, progress: Progress) -> pd.DataFrame:
        cells = measurement.measure(
            FramePlanes(labels, t),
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

    def read_background(self, labels: StoredLabels, progress: Progress) -> bleedthrough.Readings:
        return bleedthrough.read_planes(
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

    def _each_frame(
        self, step: Callable[["Pixels", int, Progress], Result], progress: Progress, task: str
    ) -> Iterator[Result]:
        """Do a step for each frame. Threads share out a frame's planes, or the frames if these are flat."""
        frames, _, planes = self.stack.data.shape[:3]
        if planes > 1 or frames == 1:
            return (step(self, t, one_of(progress, t, frames)) for t in range(frames))
        alone = replace(self, workers=1)
        return thread_results(lambda t: step(alone, t, silent), range(frames), self.workers, progress, task)

    def _store(
        self,
        source: NucleiSource,
        find: Callable[[int, segmentation.SegmentationSettings, int, Progress], segmentation.Nuclei],
        progress: Progress,
    ) -> FoundNuclei:
        settings = source.settings or segmentation.SegmentationSettings()
        blobs: dict[str, bytes] = {}
        strips: dict[str, Strip] = {}
        notes: dict[str, None] = {}
        diameters = []

        def encode(own: Pixels, t: int, report: Progress) -> tuple[dict[str, Strip], segmentation.Nuclei]:
            nuclei = find(t, settings, own.workers, report)
            return encode_frame(t, nuclei.labels, blobs, own.workers), nuclei

        for found, nuclei in self._each_frame(encode, progress, "Finding nuclei"):
            strips |= found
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
class _Frames(Sequence[tuple[LazyArray, Mapping[str, LazyArray]]]):
    """Each frame's labels and channels, made when asked for."""

    labels: StoredLabels
    pixels: Pixels

    def __len__(self) -> int:
        return self.labels.shape[0]

    def __getitem__(self, index: Any) -> Any:
        t = range(len(self))[index]
        return FramePlanes(self.labels, t), self.pixels.channels(t)
