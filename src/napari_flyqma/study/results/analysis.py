"""All results of a study at one moment."""

from collections.abc import Iterable

import pandas as pd

from napari_flyqma.bleedthrough import Correction, decide
from napari_flyqma.comparison import Comparison, combine_discs, compare_conditions
from napari_flyqma.model.errors import FlyqmaError, InputError, StudyError
from napari_flyqma.model.progress import CancelledError, Progress
from napari_flyqma.model.roles import Roles
from napari_flyqma.model.schemes import Scheme
from napari_flyqma.study.discs.context import Context
from napari_flyqma.study.discs.disc import Disc
from napari_flyqma.study.discs.image_disc import ImageDisc
from napari_flyqma.study.discs.table_disc import TableDisc
from napari_flyqma.study.once import once
from napari_flyqma.study.recipe import Recipe
from napari_flyqma.study.results.caveats import add_caveats
from napari_flyqma.study.results.disc_results import DiscResults
from napari_flyqma.study.results.replicates import Replicate
from napari_flyqma.study.results.summaries import Summary, stack_tables
from napari_flyqma.study.storage.cache import Slot
from napari_flyqma.study.storage.store import digest


class Analysis:
    """Each result is computed when first asked for, from any thread, and never follows later edits.

    It is current as long as its `revision` is the study's. With `segment_new` off, discs that have no
    nuclei yet are left out, and not segmented.
    """

    def __init__(self, context: Context, revision: int, *, segment_new: bool = True) -> None:
        self.context = context
        self.revision = revision
        self._segment_new = segment_new
        self._results: dict[str, DiscResults] = {}
        self._errors: dict[str, FlyqmaError] = {}

    @property
    def recipe(self) -> Recipe:
        return self.context.recipe

    @property
    def roles(self) -> Roles:
        """The roles, by the channel names that the tables use."""
        return self.context.roles

    @property
    def scheme(self) -> Scheme:
        return self.recipe.scheme(self.roles.marker)

    @once
    def discs(self) -> dict[str, Disc]:
        """Every disc by name, in the order in which they were added."""
        return {
            record.name: (TableDisc if record.table else ImageDisc)(self.context, key)
            for key, record in self.context.records.items()
        }

    def disc(self, name: str) -> Disc:
        if name not in self.discs:
            raise InputError(f"The study has no disc '{name}'. Its discs are {', '.join(self.discs)}.")
        return self.discs[name]

    @once
    def wanted(self) -> list[Disc]:
        """The discs and controls that should be read."""
        discs = [disc for disc in self.discs.values() if not disc.record.excluded]
        return [disc for disc in discs if self._segment_new or disc.is_analysed]

    @property
    def included(self) -> list[Disc]:
        """The discs whose cells are in the tables."""
        discs = [disc for disc in self._readable if not disc.record.control]
        if not discs:
            raise next(
                iter(self._errors.values()),
                InputError("The study has no analysed disc that is not excluded."),
            )
        return discs

    @property
    def failures(self) -> dict[str, str]:
        """Why each disc that could not be analysed is missing from the tables."""
        return {disc.name: str(self._errors[disc.name]) for disc in self.wanted if disc not in self._readable}

    def read(self, disc: Disc, progress: Progress | None = None) -> bool:
        """Segment and measure a disc if need be, and tell whether that worked."""
        try:
            if disc.name not in self._errors:
                with disc.named_errors():
                    if progress and isinstance(disc, ImageDisc):
                        disc.segment(progress)
                    _ = disc.measured, disc.survey
        except (CancelledError, StudyError):
            raise
        except FlyqmaError as error:
            self._errors[disc.name] = error.with_traceback(None)
        except Exception as error:  # whatever one file does, the others must finish
            self._errors[disc.name] = FlyqmaError(f"{disc.name} could not be analysed: {error!r}")
            self._errors[disc.name].__cause__ = error
        return disc.name not in self._errors

    @once
    def correction(self) -> Correction:
        return self._decide(self.included, "correction")

    def results(self, name: str) -> DiscResults:
        """Return one disc's own results. An excluded disc has them too, but lends nothing to the others."""
        if name not in self._results:
            disc = self.disc(name)
            others = [other for other in self._readable if not other.record.control]
            counts = disc in others
            correction = self.correction if counts else self._decide([*others, disc], "correction/other")
            peers = others if counts and self.recipe.annotation.shared else [disc]
            self._results[name] = DiscResults(disc, peers, correction)
        return self._results[name]

    @once
    def replicates(self) -> list[Replicate]:
        groups: dict[str, list[DiscResults]] = {}
        for disc in self.included:
            groups.setdefault(disc.record.part_of or disc.name, []).append(self.results(disc.name))
        return [Replicate(name, images) for name, images in groups.items()]

    @once
    def cells(self) -> pd.DataFrame:
        return stack_tables([replicate.cells for replicate in self._with_progress("Annotating")])

    @once
    def clones(self) -> pd.DataFrame:
        return stack_tables([summary.clones for summary in self._summaries])

    @once
    def coverage(self) -> pd.DataFrame:
        return stack_tables([summary.coverage for summary in self._summaries])

    @once
    def bleedthrough(self) -> pd.DataFrame:
        table = self.correction.table
        names = {disc.name: disc.record.part_of or disc.name for disc in self.included}
        return table.assign(disc=table["disc"].map(names), image=table["disc"])

    @once
    def compared(self) -> Comparison:
        """The comparison with all that lies behind it."""
        parts = [summary.comparison for summary in self._summaries]
        return combine_discs(parts, self.roles.reporter, conditions=self.conditions_by_disc)

    @once
    def comparison(self) -> pd.DataFrame:
        return add_caveats(self.compared.table, self.compared.discs, self.replicates)

    @property
    def conditions_by_disc(self) -> dict[str, str]:
        return {replicate.name: replicate.condition for replicate in self.replicates}

    @once
    def conditions(self) -> pd.DataFrame:
        """Each pair of conditions compared in the clones' effect, size and coverage."""
        return compare_conditions(self.compared, self.clones, self.coverage, self.conditions_by_disc)

    @once
    def _summaries(self) -> list[Summary]:
        return [replicate.summary for replicate in self._with_progress("Comparing")]

    def _with_progress(self, task: str) -> Iterable[Replicate]:
        for index, replicate in enumerate(self.replicates):
            self.context.progress(task, index / len(self.replicates))
            yield replicate

    @once
    def _readable(self) -> list[Disc]:
        return [disc for disc in self.wanted if self.read(disc)]

    def _decide(self, discs: list[Disc], slot: str) -> Correction:
        control = next((disc for disc in self._readable if disc.record.control), None)
        settings, roles = discs[0].recipe.bleedthrough, discs[0].roles
        sources = [(disc.name, disc.survey_key) for disc in discs]
        return self.context.cache.get(
            Slot(slot, digest(sources, control and control.survey_key, settings, roles)),
            lambda: decide(
                {disc.name: disc.survey for disc in discs},
                roles,
                settings,
                control=control.survey if control else None,
            ),
        )
