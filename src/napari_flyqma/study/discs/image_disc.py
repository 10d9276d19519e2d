"""A disc that comes from an image."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from napari_flyqma.bleedthrough import Survey, survey
from napari_flyqma.io.images import read_image
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.progress import Progress
from napari_flyqma.model.stack import Stack
from napari_flyqma.segmentation import SegmentationSettings
from napari_flyqma.study.discs.channels import require_nuclear
from napari_flyqma.study.discs.disc import Cell, Disc, Grid
from napari_flyqma.study.discs.pixels import FoundNuclei, Pixels, Reading
from napari_flyqma.study.once import once
from napari_flyqma.study.results.summaries import stack_tables
from napari_flyqma.study.storage import folders
from napari_flyqma.study.storage.cache import Slot
from napari_flyqma.study.storage.labels import StoredLabels
from napari_flyqma.study.storage.records import NucleiRecord, NucleiSource, Strip, parsed
from napari_flyqma.study.storage.store import digest


class ImageDisc(Disc):
    """Its nuclei are stored; their levels and the background's survey are cached."""

    @property
    def grid(self) -> Grid:
        return Grid()

    @once
    def stack(self) -> Stack:
        """The image, with the study's channel names once the roles fit it."""
        record = self.record
        paths = [self.context.files.find(file) for file in record.files]
        stack = self.context.cache.get(
            Slot[Stack](f"{self.id}/stack", digest(paths, self._content)),
            lambda: read_image(paths, record.series, record.axes),
        )
        try:
            channels = self.channels
        except InputError:
            channels = list(record.channels)
        return replace(stack, name=self.name, channels=channels, pixel_size=record.pixel_size)

    @property
    def pixels(self) -> Pixels:
        return Pixels(self.stack, self.roles, self.recipe, self.context.workers)

    @property
    def problem(self) -> str | None:
        try:
            for file in self.record.files:
                self.context.files.find(file)
            if self.record.mask and not self.record.given_nuclei:
                self.context.files.find(self.record.mask)
        except InputError as error:
            return str(error)
        return None

    @property
    def is_segmented(self) -> bool:
        return self._stored() is not None

    @once
    def nuclei(self) -> tuple[str, NucleiRecord]:
        """The name and record of the segmentation that the recipe calls for."""
        return self.segment(self.context.progress)

    @once
    def labels(self) -> StoredLabels:
        name, record = self.nuclei
        edits = self.context.state.section(f"strips/{self.id}/{name}")

        def edited() -> StoredLabels:
            strips = record.strips | {key: parsed(Strip, text) for key, text in edits.items()}
            return StoredLabels(self.record.shape, strips, self.context.read_blob)

        return self.context.cache.get(Slot(f"{self.id}/labels", digest(name, sorted(edits.items()))), edited)

    @once
    def measured_key(self) -> str:
        return digest(self._measuring, self.labels.keys)

    @once
    def measured(self) -> pd.DataFrame:
        def gather() -> pd.DataFrame:
            cells = stack_tables([self._frame(t).assign(t=t) for t in range(self.record.shape[0])])
            return cells[["t", *cells.columns.drop("t")]]

        return self.context.cache.get(Slot(f"{self.id}/measured", self.measured_key), gather)

    @once
    def survey(self) -> Survey:
        return self.context.cache.get(
            self._survey_slot(self.labels),
            lambda: survey(self.pixels.read_background(self.labels, self.context.progress)),
        )

    @property
    def survey_key(self) -> str:
        return self._survey_slot(self.labels).key

    @property
    def notes(self) -> tuple[str, ...]:
        name, record = self.nuclei
        notes = list(record.notes)
        if (frames := self.record.shape[0]) > 1:
            notes.append(f"The file's {frames} time points are taken as further planes of one disc.")
        others = [other for other in self.context.store.nuclei(self.id) if other != name]
        if any(self.context.state.section(f"strips/{self.id}/{other}") for other in others):
            notes.append(
                "Outlines that were edited by hand belong to an earlier segmentation. "
                "They come back with its settings."
            )
        return tuple(notes)

    def anchors(self, cells: pd.DataFrame) -> list[str]:
        centres = cells[["t", "z", "y", "x"]].to_numpy(float)
        places = np.rint(centres).astype(int)
        labels = cells["label"].to_numpy()
        t, z, y, x = places.T
        for row in np.flatnonzero(self.labels.at((t, z, y, x)) != labels):  # a bent nucleus misses its centre
            voxels = np.column_stack(self.labels.voxels(t[row], [labels[row]]))
            places[row] = voxels[np.linalg.norm(voxels - centres[row], axis=1).argmin()]
        return ["/".join(map(str, place)) for place in places]

    def locate(self, anchors: Sequence[str]) -> list[Cell]:
        t, z, y, x = np.array([anchor.split("/") for anchor in anchors], int).reshape(-1, 4).T
        return list(zip(t.tolist(), self.labels.at((t, z, y, x)).tolist(), strict=True))

    def segment(self, progress: Progress) -> tuple[str, NucleiRecord]:
        """Return `nuclei`, reading the image first if they are not stored."""
        if stored := self._stored():
            return stored
        with self.named_errors():
            self.absorb(self.reading()(progress))
        stored = self._stored()
        assert stored
        return stored

    def reading(self) -> partial[Reading]:
        """Return the call, for any worker, that segments, measures and surveys it."""
        mask = self.context.files.find(self.record.mask) if self.record.mask else None
        return partial(self.pixels.read_all, self._source, mask)

    def absorb(self, reading: Reading) -> None:
        """Keep what `reading` gave."""
        self.keep(reading.nuclei)
        labels = StoredLabels(self.record.shape, reading.nuclei.record.strips, self.context.read_blob)
        for t, cells in enumerate(reading.frames):
            self.context.cache.put(self._frame_slot(labels, t, reading.nuclei.record.volumetric), cells)
        self.context.cache.put(self._survey_slot(labels), reading.survey)

    def keep(self, nuclei: FoundNuclei) -> str:
        """Store a segmentation, and return its name."""
        name = digest(nuclei.record.source)
        folders.mark_outdated(self.context.store.path.parent)
        self.context.store.add_nuclei(self.id, name, nuclei.record.model_dump_json(), nuclei.blobs)
        return name

    def _stored(self) -> tuple[str, NucleiRecord] | None:
        # Sources are compared as values, so that a setting added by a later version outdates nothing.
        for name, text in self.context.store.nuclei(self.id).items():
            record = parsed(NucleiRecord, text)
            if (
                name == self.record.given_nuclei
                if self.record.given_nuclei
                else record.source == self._source
            ):
                return name, record
        return None

    @once
    def _content(self) -> str:
        record = self.record
        return "/".join([*(file.digest for file in record.files), str(record.series), record.axes or ""])

    @once
    def _source(self) -> NucleiSource:
        settings = self.recipe.segmentation
        if self.record.mask:
            planes = settings.model_dump(include={"dimensions", "first_plane", "last_plane"})
            content = "/".join([self.record.mask.digest, *map(str, self.record.shape)])
            return NucleiSource(kind="mask", content=content, settings=SegmentationSettings(**planes))
        with self.named_errors():
            channel = self.channels.index(require_nuclear(self.roles, self.channels))
        return NucleiSource(kind="image", content=f"{self._content}/{channel}", settings=settings)

    @property
    def _measuring(self) -> tuple[object, ...]:
        return self._content, self.channels, self.record.pixel_size, self.recipe.measurement

    def _frame_slot(self, labels: StoredLabels, t: int, volumetric: bool) -> Slot[pd.DataFrame]:
        return Slot(f"{self.id}/frame/{t}", digest(self._measuring, volumetric, labels.keys[t]), pd.DataFrame)

    def _survey_slot(self, labels: StoredLabels) -> Slot[Survey]:
        key = digest(self._content, self.channels, self.roles, self.recipe.bleedthrough, labels.keys)
        return Slot(f"{self.id}/survey", key, Survey)

    def _frame(self, t: int) -> pd.DataFrame:
        """Measure one frame or, after an edit, only the nuclei in it that differ from the last time."""
        cache, (name, record) = self.context.cache, self.nuclei
        last = Slot[tuple[StoredLabels, pd.DataFrame]](f"{self.id}/last/{t}", digest(self._measuring, name))

        def measure() -> pd.DataFrame:
            if earlier := cache.find(last):
                return self.pixels.remeasure(earlier[1], earlier[0], self.labels, t, record.volumetric)
            return self.pixels.measure(self.labels, t, record.volumetric, self.context.progress)

        cells = cache.get(self._frame_slot(self.labels, t, record.volumetric), measure)
        cache.put(last, (self.labels, cells))
        return cells
