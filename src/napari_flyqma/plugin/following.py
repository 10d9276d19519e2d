"""The state behind the dock, and the recomputing that follows each edit."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from qtpy.QtCore import QCoreApplication, QObject, QThread, Signal

from napari_flyqma.model.errors import FlyqmaError, InputError, StudyError
from napari_flyqma.model.roles import Roles
from napari_flyqma.plugin.messages import report
from napari_flyqma.plugin.turns import Turns
from napari_flyqma.plugin.worker import Job, Worker, make_timer

if TYPE_CHECKING:  # the science is imported by the first worker that needs it
    import pandas as pd

    from napari_flyqma.evaluation.annotation import AnnotationScore
    from napari_flyqma.model.arrays import Array
    from napari_flyqma.model.schemes import Scheme
    from napari_flyqma.plugin.computing import Outlines
    from napari_flyqma.segmentation import SegmentationSettings
    from napari_flyqma.study.discs.disc import Cell, Disc
    from napari_flyqma.study.recipe import Recipe
    from napari_flyqma.study.results.mosaic import ImageResults, MosaicResults
    from napari_flyqma.study.study import AnyResults, Study
    from napari_flyqma.study.viewing.opened import Opened

# Milliseconds. Recomputing waits for a pause in the user's edits, so that it does not slow them.
_COMPUTE_AFTER = 250
_EXPORT_AFTER = 1500
_WATCH_EVERY = 1000


class Following(QObject):
    """What is on show, kept current as the study changes.

    Attributes
    ----------
    now : MosaicResults or None
        The study as it stands, for what is stored: records, the recipe, marks and regions.
    results, analysis, agreement : ImageResults, MosaicResults, AnnotationScore or None
        The disc's results, the study's, and the disc's manual labels against its automatic ones. They are
        None from any edit until a worker has new ones.
    last_cells : DataFrame or None
        The disc's latest cell table, perhaps outdated: good for colours and positions, never for numbers.
    segmentation, mask
        Settings and labels that wait for the next press of Analyse.
    """

    image: Opened | None
    mask: Array | None
    outlines: Outlines | None
    last_cells: pd.DataFrame | None
    results: ImageResults | None
    analysis: MosaicResults | None
    agreement: AnnotationScore | None
    selection: frozenset[Cell]

    changed = Signal()
    selected = Signal()
    #: Sent when the results that Analyse asked for are there, or those of a study that was just opened.
    analysed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.turns = Turns()
        self.worker = Worker(self.turns)
        self.study: Study | None = None
        self.now: AnyResults | None = None
        self.blind = False
        self.locked_out = ""
        self.states: dict[str, str] = {}
        self.notes: list[str] = []
        self.flags: list[str] = []
        self.segmentation: SegmentationSettings | None = None
        self._asked = self._is_fresh = False
        self._computing, self._exporting = (make_timer(job, self) for job in (self._compute, self._export))
        self._watching = make_timer(self._watch, self)
        self._watching.setSingleShot(False)
        self._forget_disc()

    # What is on show

    @property
    def disc(self) -> Disc | None:
        if not self.now or self._disc_id not in self.now.context.records:
            return None
        return self.now.disc(self.now.context.records[self._disc_id].name)

    @property
    def channels(self) -> tuple[str, ...]:
        """The channels as the file calls them."""
        return self.disc.record.channels if self.disc else self.image.channels if self.image else ()

    @property
    def recipe(self) -> Recipe:
        from napari_flyqma.study.recipe import Recipe

        return self.now.recipe if self.now else (self.image and self.image.recipe) or Recipe()

    @property
    def roles(self) -> Roles:
        """The roles by the names in `channels`; none if the recipe's do not fit them."""
        with suppress(InputError):
            return self.recipe.roles.resolve(self.channels)
        return Roles().resolve(self.channels)

    @property
    def scheme(self) -> Scheme:
        return self.now.scheme if self.now else self.recipe.scheme(self.roles.marker)

    @property
    def has_movies(self) -> bool:
        if not self.now:
            return False

        return self.now.context.has_movies

    @property
    def is_updating(self) -> bool:
        return self._computing.isActive() or self.worker.is_busy("results") or self.worker.is_busy("study")

    @property
    def is_analysing(self) -> bool:
        return self._asked or self.worker.is_busy("study") or self.worker.is_busy("batch")

    @property
    def is_idle(self) -> bool:
        return self.worker.is_idle and self.turns.is_idle and not self.is_updating

    # Changing what is on show

    def show_disc(self, name: str) -> None:
        self.turns.catch_up()  # what was just drawn belongs to the disc on show
        if self.now and (disc_id := self.now.disc(name).id) != self._disc_id:
            self._forget_disc(disc_id)
            self._follow(0)

    def close(self) -> None:
        """Let go of the study. Its edits are on disk already, and a worker brings its tables up to date."""
        self.worker.cancel("results", "study", "batch", "layers")
        with suppress(RuntimeError):  # Qt has deleted them if the program is quitting
            for timer in (self._computing, self._exporting, self._watching):
                timer.stop()
        if study := self.study:
            study.changed.disconnect(self._on_edit)
            self.worker.start("tables", partial(_finish, study))
        self.study = self.now = self.segmentation = None
        self.states, self.locked_out = {}, ""
        self._forget_disc()

    def select(self, cells: Iterable[Cell]) -> None:
        if (selection := frozenset(cells)) != self.selection:
            self.selection = selection
            self.selected.emit()

    def set_blind(self, blind: bool) -> None:
        self.blind = blind
        self.select(())  # a selected clone would show where the annotator drew its border
        self.changed.emit()

    def recompute(self) -> None:
        """Drop all results and compute them again, after work that segmented discs."""
        if self.study:
            self._follow(0)

    # Following the study

    def _forget_disc(self, disc_id: str = "") -> None:
        self._disc_id, self._asked, self.problem = disc_id, False, ""
        self.image = self.mask = self.outlines = self.last_cells = None
        self.results = self.analysis = self.agreement = None
        self.selection = frozenset()

    def _attach(self, study: Study, name: str | None) -> None:
        self.close()
        self.study = study
        study.changed.connect(self._on_edit)
        try:
            study.history.acquire()
        except StudyError as error:
            self.locked_out = str(error)
            report(error)
        self._disc_id = study.disc(name).id if name else ""
        self._watching.start(_WATCH_EVERY)
        self._follow(0)

    def _on_edit(self) -> None:
        application = QCoreApplication.instance()
        if application and QThread.currentThread() is application.thread():
            self._follow(_COMPUTE_AFTER)
        else:
            self.worker.send(self.recompute)

    def _watch(self) -> None:
        """Notice edits through another handle or by the program that has the study, and when that lets go."""
        if not (self.study and self.now and self.worker.is_idle):
            return
        if self.locked_out:
            with suppress(StudyError):
                self.study.history.acquire()
        if self.study.revision != self.now.revision or (self.locked_out and self.study.history.is_writer):
            self._follow(0)

    def _follow(self, delay: int) -> None:
        from napari_flyqma.plugin.computing import outlines_key

        assert self.study
        before, self.now = self.disc, self.study.snapshot(segment_new=False)
        if not self.disc:
            self._forget_disc(next(iter(self.now.context.records), ""))
        if before and (disc := self.disc) and before.id == disc.id:
            if (before.record.files, before.record.axes) != (disc.record.files, disc.record.axes):
                self.image = None
            if before.context.recipe.segmentation != self.recipe.segmentation:
                self.segmentation = None
        if self.outlines and self.disc and self.outlines.key != outlines_key(self.disc):
            self.outlines, self.last_cells, self.selection = None, None, frozenset()
        self.results = self.analysis = self.agreement = None
        self.problem = ""
        if self.study.history.is_writer:
            self.locked_out = ""
        self.worker.cancel("results")
        self._exporting.stop()
        self._computing.start(delay)
        self.changed.emit()

    def _compute(self) -> None:
        from napari_flyqma.plugin.computing import compute

        if not (self.study and self.disc):
            self.changed.emit()
            return
        work = partial(
            compute,
            self.study,
            self.disc.name,
            show=self._show,
            segment=self._asked,
            has_image=self.image is not None,
            has_outlines=self.outlines is not None,
        )
        title = "Analysing" if self._asked else ""
        self.worker.start("results", work, self._computed, title=title, failed=self._failed)

    def _show(self, revision: int, results: dict[str, Any]) -> None:
        if self.now and self.now.revision == revision:
            for name, value in results.items():
                setattr(self, name, value)
            self.changed.emit()

    def _computed(self, _: None) -> None:
        asked, is_fresh = self._asked, self._is_fresh and self.results and not self.problem
        self._asked = self._is_fresh = False
        self._exporting.start(0 if asked else _EXPORT_AFTER)
        self.changed.emit()
        if asked or is_fresh:
            self.analysed.emit()

    def _failed(self, error: Exception) -> None:
        if self._asked or not isinstance(error, FlyqmaError):
            report(error)
        self._asked, self.problem = False, str(error) or repr(error)
        self.changed.emit()

    def _export(self) -> None:
        from napari_flyqma.plugin.computing import export_tables

        if self.study and self.analysis:
            self.worker.start("tables", partial(export_tables, self.study))


def _finish(study: Study, job: Job) -> None:
    from napari_flyqma.plugin.computing import export_tables

    try:
        export_tables(study, job)
    finally:
        study.history.release()
