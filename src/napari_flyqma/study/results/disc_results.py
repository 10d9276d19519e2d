"""The steps from one disc's measured nuclei to its finished cell table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import pandas as pd

from napari_flyqma import bleedthrough, clones, comparison
from napari_flyqma.annotation import Annotation
from napari_flyqma.model.arrays import Integers
from napari_flyqma.model.graph import neighbour_graph
from napari_flyqma.model.notes import Note, about
from napari_flyqma.study.discs.disc import Disc
from napari_flyqma.study.once import once
from napari_flyqma.study.results.genotypes import annotation_job, genotype_columns
from napari_flyqma.study.storage.cache import Job, Slot
from napari_flyqma.study.storage.store import digest


@dataclass(frozen=True)
class DiscResults:
    """`peers` are the discs that share its annotation model, itself included."""

    disc: Disc
    peers: Sequence[Disc]
    correction: bleedthrough.Correction

    @once
    def annotation_job(self) -> Job[Annotation] | None:
        """None where another tool gave every genotype and there is no marker to check them by."""
        if self.disc.record.given_genotypes and not self.disc.roles.marker:
            return None
        return annotation_job(self.peers)

    @property
    def graph_job(self) -> Job[Integers]:
        slot = Slot[Integers](f"{self.disc.id}/graph", self.disc.measured_key)
        return Job(slot, lambda _: partial(neighbour_graph, self.disc.measured))

    @property
    def annotation(self) -> Annotation | None:
        """The annotator's own result; its `models` and `diagnostics` are keyed by disc name."""
        with self.disc.named_errors():
            return self.disc.context.run(self.annotation_job) if self.annotation_job else None

    @property
    def annotation_notes(self) -> list[Note]:
        """What the annotator said of this disc, if its labels are the ones in use."""
        if self.disc.record.given_genotypes or not (annotation := self.annotation):
            return []
        return about(None, (note for note in annotation.notes if note.disc in (None, self.disc.name)))

    @once
    def uncorrected(self) -> list[str]:
        """The reporters whose bleedthrough the image could not settle."""
        left = self.coefficients["target"].to_numpy()[~self.coefficients["applied"].to_numpy()]
        return [] if self.disc.record.table else list(dict.fromkeys(left))

    @once
    def coefficients(self) -> pd.DataFrame:
        """Its rows of the bleedthrough table."""
        table = self.correction.table
        return table[table["disc"] == self.disc.name]

    @once
    def key(self) -> str:
        """A name that differs if `cells` does."""
        disc, job = self.disc, self.annotation_job
        return digest(
            (disc.measured_key, job and job.slot.key, self.coefficients.to_numpy().tolist()),
            (
                disc.record.model_copy(update={"reviewed": False, "excluded": False}),
                disc.marked,
                disc.selection,
            ),
            (disc.roles, disc.recipe.comparison.age, disc.recipe.annotation.scheme),
        )

    @once
    def cells(self) -> pd.DataFrame:
        """Its rows of `cells.csv`, in the order of `disc.measured`."""
        return self.disc.context.cache.get(Slot(f"{self.disc.id}/cells", self.key), self._cells)

    def _cells(self) -> pd.DataFrame:
        disc, record = self.disc, self.disc.record
        start = sum(len(peer.measured) for peer in self.peers[: self.peers.index(disc)])
        cells = bleedthrough.correct(disc.measured, self.coefficients, disc.roles)
        names = {"disc": record.part_of or disc.name, "image": disc.name, "condition": record.condition or ""}
        head = pd.DataFrame(names, index=cells.index)
        cells = pd.concat([head, cells, genotype_columns(disc, self.annotation, start)], axis=1)
        cells = clones.find_clones(cells, disc.context.run(self.graph_job), disc.context.workers_a_disc)
        cells = cells.assign(in_region=disc.selection.contains(cells))
        return comparison.add_age(cells, disc.recipe.comparison, disc.selection.furrow)
