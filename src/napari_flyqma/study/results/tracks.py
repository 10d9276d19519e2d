"""One disc as a movie: its detections, their links and their genotypes."""

import math
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from napari_flyqma import lineage, tracking
from napari_flyqma.model.arrays import Integers
from napari_flyqma.model.blas import reproducibly
from napari_flyqma.model.notes import Note
from napari_flyqma.model.schemes import UNLABELLED
from napari_flyqma.model.settings import Frozen
from napari_flyqma.study.discs.disc import Cell, Disc
from napari_flyqma.study.discs.image_disc import ImageDisc
from napari_flyqma.study.once import once
from napari_flyqma.study.storage.cache import Slot, table_from_bytes
from napari_flyqma.study.storage.links import MOVIES, Link, MovieRecord, as_corrections
from napari_flyqma.study.storage.records import parsed
from napari_flyqma.study.storage.store import digest
from napari_flyqma.tracking.numbering import NONE


class Learned(Frozen):
    """The tracker's notes, and those of its `Scales` that it found."""

    notes: tuple[Note, ...]
    scales: dict[str, float]


@dataclass(frozen=True)
class Movie:
    """Everything is computed when first asked for. A row number is a row of `given` and of `detections`.

    Edits are laid over the tracker's result, so they are quick, until they are handed to the tracker.
    """

    disc: Disc

    @once
    def record(self) -> MovieRecord:
        return parsed(MovieRecord, self.disc.context.state.section(MOVIES).get(self.disc.id, "{}"))

    @once
    def cells(self) -> pd.DataFrame:
        """The disc's measured cells, a table's in its own order."""
        measured = self.disc.measured
        return measured if isinstance(self.disc, ImageDisc) else measured.iloc[self._order]

    @property
    def given(self) -> pd.DataFrame:
        """The detections before tracking: a table's own columns, or what was measured."""
        if self.record.detections:
            return self._file.iloc[:, :-1]
        cells = self.cells.reset_index(drop=True)
        if self.record.is_labels:
            levels = tuple(self.disc.channels)
            return cells.drop(columns=[name for name in cells if name.startswith(levels)])
        return cells.assign(t=cells["t_input"]).drop(columns="t_input") if "t_input" in cells else cells

    @property
    def file_rows(self) -> Integers:
        """Each detection's row in the file that it came from."""
        return self._file.iloc[:, -1].to_numpy() if self.record.detections else np.arange(len(self.cells))

    @once
    def links(self) -> dict[str, Link]:
        """The user's edits, by the anchor of the later detection."""
        section = self.disc.context.state.section(f"links/{self.disc.id}")
        return {anchor: parsed(Link, text) for anchor, text in section.items()}

    @once
    def anchored(self) -> dict[str, int]:
        """The row at each anchor that the edits name; -1 where no nucleus lies there."""
        named = {other for anchor, link in self.links.items() for other in (anchor, link.parent, *link.cut)}
        anchors = sorted(filter(None, named))
        return (
            dict(zip(anchors, self.rows(self.disc.locate(anchors)).tolist(), strict=True)) if anchors else {}
        )

    def rows(self, cells: list[Cell]) -> Integers:
        """Return the row of each (t, label); -1 where there is no such nucleus."""
        measured = self.disc.rows(cells)
        return np.append(np.argsort(self._order), NONE)[measured]

    @property
    def is_tracked(self) -> bool:
        """Whether the links are at hand without segmenting or tracking."""
        return self.disc.is_analysed and self.disc.context.cache.find(self._slots[0]) is not None

    @once
    def automatic(self) -> tuple[pd.DataFrame, Learned]:
        """The tracker's own result."""
        cache, (table_slot, learned_slot) = self.disc.context.cache, self._slots
        table, learned = cache.find(table_slot), cache.find(learned_slot)
        if table is None or learned is None:
            with self.disc.named_errors():
                table, learned = reproducibly(self._track)
            cache.put(table_slot, table)
            cache.put(learned_slot, learned)
        return table, learned

    @once
    def linked(self) -> pd.DataFrame:
        """The detections with the user's edits, and no genotypes yet."""
        slot = Slot[pd.DataFrame](f"{self.disc.id}/linked", self._linked_key)
        corrections = as_corrections(self.links, self.anchored)
        return self.disc.context.cache.get(
            slot, lambda: lineage.correct_links(self.automatic[0], corrections)
        )

    @once
    def inheritance(self) -> lineage.Inheritance | None:
        """None with no marker."""
        disc, markers = self.disc, self.disc.roles.marker
        if not markers:
            return None
        known = disc.recipe.scheme(markers).genotypes
        marks = {cell: mark.genotype for cell, mark in disc.marked.items() if mark.genotype in known}
        fixed = np.full(len(self.cells), UNLABELLED)
        fixed[self.rows(list(marks))] = np.array(list(marks.values()), np.int64)
        settings = disc.recipe.annotation.replace(names=())
        key = digest(self._linked_key, markers, settings, sorted(marks.items()))
        with disc.named_errors():
            return disc.context.cache.get(
                Slot(f"{disc.id}/inheritance", key),
                lambda: lineage.infer_genotypes(
                    self.linked.assign(**self._levels(markers)),
                    markers,
                    settings,
                    fixed=fixed,
                    progress=disc.context.progress,
                ),
            )

    @once
    def detections(self) -> pd.DataFrame:
        """Its rows of `detections.csv`."""
        return lineage.with_genotypes(self.linked, self.inheritance) if self.inheritance else self.linked

    @once
    def tracks(self) -> pd.DataFrame:
        """Its rows of `tracks.csv`. A table's own `genotype` serves where there is no marker."""
        return lineage.list_tracks(self.detections)

    @property
    def notes(self) -> list[str]:
        disc = self.disc
        notes = [*filter(None, [disc.problem]), *disc.record.notes]
        notes += disc.nuclei[1].notes if isinstance(disc, ImageDisc) else ()
        notes += map(str, [*self.automatic[1].notes, *(self.inheritance.notes if self.inheritance else ())])
        if disc.marked and not disc.roles.marker:
            notes.append("Manual genotypes count only once a marker is chosen.")
        ends = [[anchor, *filter(None, [link.parent])] for anchor, link in self.links.items()]
        if lost := sum(any(self.anchored[end] == NONE for end in link) for link in ends):
            notes.append(f"Edited links that end in no nucleus: {lost}. They are kept.")
        return notes

    @once
    def _order(self) -> Integers:
        """The row of `disc.measured` for each row. A table's labels count its rows."""
        labels = self.disc.measured["label"].to_numpy()
        return np.arange(len(labels)) if isinstance(self.disc, ImageDisc) else np.argsort(labels)

    @property
    def _file(self) -> pd.DataFrame:
        name, context = self.record.detections or "", self.disc.context
        return context.cache.get(
            Slot(f"{self.disc.id}/file", name), lambda: table_from_bytes(context.read_blob(name))
        )

    @once
    def _handed(self) -> lineage.Corrections:
        return as_corrections(
            {anchor: link for anchor, link in self.links.items() if link.given}, self.anchored
        )

    @property
    def _channels(self) -> tuple[str, ...]:
        """The levels that help to tell cells apart."""
        disc = self.disc
        is_only = isinstance(disc, ImageDisc) and len(disc.channels) == 1
        nuclear = disc.channels[0] if is_only else disc.roles.nuclear
        return () if self.record.is_labels else tuple(filter(None, (nuclear, *disc.roles.marker)))

    @once
    def _slots(self) -> tuple[Slot[pd.DataFrame], Slot[Learned]]:
        disc, handed = self.disc, self._handed
        inputs = (self.record, self._channels, sorted(handed.joined), sorted(handed.cut))
        key = digest(disc.measured_key, disc.recipe.tracking, inputs)
        return Slot(f"{disc.id}/tracked", key, pd.DataFrame), Slot(f"{disc.id}/learned", key, Learned)

    @property
    def _linked_key(self) -> str:
        return digest(self._slots[0].key, sorted(self.links.items()))

    def _levels(self, channels: tuple[str, ...]) -> dict[str, Integers]:
        """Channels by the study's names, which a table may spell otherwise."""
        return {name: self.cells[name].to_numpy() for name in channels}

    def _track(self) -> tuple[pd.DataFrame, Learned]:
        given = lineage.keep_inputs(self.given)
        respelled = self._levels(tuple(name for name in self._channels if name not in given))
        result = tracking.track(
            given.assign(**respelled),
            self.disc.recipe.tracking,
            intensities=lineage.brightness_columns(given, self._channels),
            joined=self._handed.joined,
            cut=self._handed.cut,
            progress=self.disc.context.progress,
        )
        scales = asdict(result.scales) if result.scales else {}
        found = {name: value for name, value in scales.items() if math.isfinite(value)}
        return result.detections.drop(columns=list(respelled)), Learned(notes=result.notes, scales=found)
