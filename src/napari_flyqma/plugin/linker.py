"""Keeps a movie's tracks in step with the study, and turns the selection into edits of its links."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from napari_flyqma.model.errors import InputError
from napari_flyqma.plugin import computing
from napari_flyqma.plugin.layers.tracks import COLORINGS, TrackLayer
from napari_flyqma.plugin.messages import NotYetError, guarded, report
from napari_flyqma.plugin.workbench import Workbench
from napari_flyqma.plugin.worker import Job
from napari_flyqma.study.discs.disc import Cell
from napari_flyqma.study.inputs.movie_sources import add_movies, find_movies
from napari_flyqma.study.recipe import Recipe
from napari_flyqma.study.results.movies import Movie, MovieResults
from napari_flyqma.study.storage import folders
from napari_flyqma.study.study import Study
from napari_flyqma.study.viewing.tracing import Traced, trace
from napari_flyqma.tracking.numbering import NONE

_LANE = "tracks"


class Linker:
    """`traced` is the latest state of the links, perhaps outdated; `lineages` is None until it is current."""

    def __init__(self, bench: Workbench, changed: Callable[[], object]) -> None:
        self._bench, self._session, self._changed = bench, bench.session, changed
        self.layer = TrackLayer(bench.viewer, bench.session, bench.images)
        self.coloring = COLORINGS[0]
        self.traced: Traced | None = None
        self.lineages: MovieResults | None = None
        self.problem = ""
        self._visited: list[Cell] = []
        self._wanted: tuple[object, ...] | None = None
        self._drawn: tuple[object, ...] | None = None
        self._is_asked = False
        bench.views.extras.append(self.layer)
        bench.changed.connect(guarded(self.follow))

    @property
    def is_tracking(self) -> bool:
        return self._session.has_movies

    # Starting

    def track(self) -> None:
        """Track what is on show, giving it a study if it has none, or track it again around the edits."""
        session, image = self._session, self._session.image
        if image and image.stack and image.stack.data.shape[0] == 1:
            raise InputError(
                "This image has one time point. If its planes are frames, change its axes in Channels."
            )
        self._is_asked, self._wanted, self._drawn = True, None, None
        if session.disc:
            self._hand_over()
        elif image and len(image.paths) == 1 and session.mask is None:
            self.open(image.paths[0], image.axes)
        else:
            session.analyse(segment_only=True)

    def open(self, path: Path, axes: str | None = None, positions: tuple[str, str] | None = None) -> None:
        """Track a file in the study that goes beside it. `positions` are a table's x and y columns."""
        session = self._session
        image = session.image if session.image and path in session.image.paths else None
        recipe = session.recipe if image else Recipe()
        recipe = recipe.replace(segmentation=session.segmentation or recipe.segmentation).with_options(
            axes=axes
        )
        x, y = positions or (image.positions if image else (None, None))

        def work(_: Job) -> Path:
            movies, failures = find_movies([path], recipe, x=x, y=y)
            if not movies:
                raise InputError(failures[0])
            study = Study.create(folders.folder_for(path))
            try:
                add_movies(study, movies, recipe if image or not study.results.discs else study.recipe)
            finally:
                study.history.release()
            return study.folder

        if not image:  # the layers of what is on show go before the new ones come
            session.show_image(None)
        self._is_asked = True
        session.worker.start(
            "study", work, lambda folder: session.open_study(folder, image), title="Reading the movie"
        )

    # Following the study

    def follow(self) -> None:
        session, study, disc = self._session, self._session.study, self._session.disc
        if self._is_asked and disc and not self.is_tracking and not session.worker.is_busy("study"):
            self._hand_over()
            return
        wanted = None
        if (
            study
            and disc
            and session.now
            and self.is_tracking
            and (self._is_asked or disc.is_analysed or self._wanted)
        ):
            wanted = (study, disc.id, session.now.revision)
        if wanted != self._wanted:
            if not (wanted and self._wanted and wanted[:2] == self._wanted[:2]):
                self.traced, self._visited = None, []
            self._wanted, self.lineages, self.problem = wanted, None, ""
            session.worker.cancel(_LANE)
            if wanted and study and disc:
                self._is_asked = False
                title = "" if self.traced and Movie(disc).is_tracked else "Tracking"
                work = partial(self._compute, study, disc.name, self.traced)
                session.worker.start(_LANE, work, self._finished, title=title, failed=self._failed)
            self._changed()
        self.draw()

    def draw(self) -> None:
        drawn = (self.traced, self._session.outlines, self.coloring)
        if drawn != self._drawn:
            self._drawn = drawn
            self._session.turns.run(self.layer.display(self.traced, self.coloring))

    def _hand_over(self) -> None:
        self._session.edit(lambda study, disc: study.retrack(disc=disc))
        self.follow()

    def _compute(self, study: Study, name: str, before: Traced | None, job: Job) -> MovieResults:
        analysis = computing.snapshot(study, job)
        movie = Movie(analysis.disc(name))
        _ = movie.linked
        if before and movie.disc.roles.marker and before.movie.disc.measured_key == movie.disc.measured_key:
            job.post(self._show, trace(movie, before.points["genotype"].to_numpy()))
        job.post(self._show, trace(movie))
        assert isinstance(analysis, MovieResults)
        lineages = analysis
        _ = lineages.tables, lineages.trend, lineages.notes
        if study.history.is_writer:
            study.export(analysis)
        return lineages

    def _show(self, traced: Traced) -> None:
        session, self.traced = self._session, traced
        cells = traced.points.sort_values(["t", "label"]).rename(columns={"genotype": "genotype_auto"})
        session.last_cells = cells.assign(in_region=True)
        session.changed.emit() if session.outlines else session.recompute()

    def _finished(self, lineages: MovieResults) -> None:
        self.lineages = lineages
        self._changed()

    def _failed(self, error: Exception) -> None:
        self.traced, self.problem = None, str(error)
        report(error)
        self.follow()
        self._changed()

    # Editing

    def cut(self) -> None:
        ids = self._selected((1, 2), "Select the detection that follows the wrong one.")
        self._session.edit(lambda study, disc: study.cut_link(ids[-1], disc=disc))

    def join(self) -> None:
        ids = self._selected((2,), "Select a cell in one frame, then Ctrl-click it in a later one.")
        self._session.edit(lambda study, disc: study.join_link(*ids, disc=disc))

    def divide(self) -> None:
        ids = self._selected((3,), "Select the mother, then Ctrl-click both daughters in a later frame.")
        self._session.edit(lambda study, disc: study.mark_division(*ids, disc=disc))

    def accept(self) -> None:
        ids = self._selected((1, 2), "Select the detection whose link is right.")
        self._session.edit(lambda study, disc: study.confirm_link(ids[-1], disc=disc))
        with suppress(NotYetError):  # that was the last
            self.next()

    def _selected(self, counts: tuple[int, ...], how: str) -> list[int]:
        disc = self._session.disc
        if not (disc and self.is_tracking and (movie := Movie(disc)).is_tracked):
            raise NotYetError(
                "Wait until the movie is tracked." if self.is_tracking else "Press Track first."
            )
        rows = movie.rows(sorted(self._session.selection))
        if len(rows) not in counts or NONE in rows:
            raise NotYetError(how)
        return [int(each) for each in movie.linked["id"].to_numpy()[rows]]

    # The queue of doubtful links

    def next(self) -> None:
        if not (traced := self.traced):
            raise NotYetError("Press Track first.")
        waiting = traced.doubtful[~np.isin(traced.doubtful, traced.rows(frozenset(self._visited)))]
        if not len(waiting):
            self._visited = []
            raise NotYetError(
                "That was the last doubtful link." if len(traced.doubtful) else "No link is in doubt."
            )
        self._visited.append(traced.cell(waiting[0]))
        self._visit()

    def previous(self) -> None:
        if len(self._visited) > 1:
            self._visited.pop()
            self._visit()

    def _visit(self) -> None:
        """Select both ends of the link, and turn to the later."""
        assert self.traced
        cell = self._visited[-1]
        parents = self.traced.parent[self.traced.rows(frozenset([cell]))]
        self._session.select([cell, *(self.traced.cell(row) for row in parents if row != NONE)])
        self._bench.views.centre_on(cell, zoom=len(self._visited) == 1)
