"""What the dock is working on: a study and one of its discs, or an image that has no study yet."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_flyqma.model.errors import InputError
from napari_flyqma.plugin.following import Following
from napari_flyqma.plugin.worker import Job

if TYPE_CHECKING:
    from napari_flyqma.study.study import Study
    from napari_flyqma.study.viewing.opened import Opened


class Session(Following):
    """The one source of all that layers and panels show, and all that a user can do to it."""

    def show_image(self, image: Opened | None) -> None:
        """Turn to an open image: in the open study, in the study that it has, or with none yet."""
        from napari_flyqma.study.viewing.remembered import recall

        if image and self.now:
            from napari_flyqma.study.viewing.starting import find_disc

            if name := find_disc(self.now, image):
                image.study = self.now.context.store.path.parent
                self.show_disc(name)
                return
        self.close()
        self.image = image
        if image:
            image.recipe = image.recipe or recall(image.channels)
            if folder := image.existing_study():
                self.open_study(folder, image)
        self.changed.emit()

    def open_study(self, path: Path, image: Opened | None = None) -> None:
        """Open a study, a folder of images or saved work, at the disc that `image` is."""

        def work(_: Job) -> tuple[Study, str | None]:
            from napari_flyqma.study.viewing.starting import find_disc, open_collection

            study = open_collection(path)
            study.history.release()
            first = next(iter(study.results.discs), None)
            return study, find_disc(study.results, image) if image and image.stack else first

        def done(found: tuple[Study, str | None]) -> None:
            if image and not found[1]:  # Analyse will add it
                image.recipe = found[0].recipe
                self.changed.emit()
            else:
                self._attach(*found)
                self._is_fresh = True

        self.worker.start("study", work, done, title="Opening the study")

    def step_disc(self, step: int) -> None:
        if self.now and self.disc:
            names = list(self.now.discs)
            self.show_disc(names[(names.index(self.disc.name) + step) % len(names)])

    def analyse(self, *, segment_only: bool = False) -> None:
        """Run every step on what is on show, giving it a study if it has none.

        With `segment_only` it needs no marker, and then gets nuclei but no genotypes.
        """
        from napari_flyqma.study.discs.channels import require_marker, require_nuclear
        from napari_flyqma.study.viewing.remembered import remember

        study, disc, image, mask, channels = self.study, self.disc, self.image, self.mask, self.channels
        if not (disc or image):
            raise InputError("Open an image first: drop it on napari's window.")
        record = disc.record if disc else None
        has_nuclei = record and (record.mask or record.given_nuclei or record.table)
        if mask is None and not has_nuclei and (record or (image and image.stack)):
            require_nuclear(self.roles, channels)
        if not (segment_only or (record and record.given_genotypes)):
            require_marker(self.roles, channels)
        recipe = self.recipe.replace(segmentation=self.segmentation or self.recipe.segmentation)

        def work(_: Job) -> tuple[Study, str]:
            from napari_flyqma.study.viewing.starting import start_study

            target, name = (study, disc.name) if study and disc else start_study(image, recipe)  # type: ignore[arg-type]
            if study and recipe != study.recipe:
                target.set_recipe(recipe)
            if mask is not None:
                target.use_nuclei(mask, disc=name)
            remember(channels, recipe)
            if target is not self.study:
                target.history.release()  # until it is on show, which a cancel would prevent
            return target, name

        def done(found: tuple[Study, str]) -> None:
            if found[0] is not self.study:
                self._attach(*found)
            self._asked, self.mask = True, None
            self._follow(0)

        self.worker.start("study", work, done, title="Analysing")

    def analyse_all(self, then: Callable[[], object] = lambda: None) -> None:
        """Analyse every disc, and write the tables and the report. Each disc is saved as it is finished."""
        if self.segmentation:
            self.set_recipe(segmentation=self.segmentation)

        def work(study: Study, job: Job) -> None:
            from napari_flyqma.api.runs import finish

            try:
                finish(study, job, interactive=True)
            finally:  # also when it is cancelled, since discs have nuclei that had none
                self.worker.send(self.recompute)

        self.run("Analysing all discs", work, lambda _: then(), lane="batch")

    def edit(self, action: Callable[[Study, str], object]) -> None:
        """Make a quick edit, given the study and the name of the disc on show."""
        if not (self.study and self.disc):
            raise InputError("Press Analyse first.")
        with self._refreshing_if_refused():
            action(self.study, self.disc.name)

    def run(
        self,
        title: str,
        work: Callable[[Study, Job], Any],
        done: Callable[[Any], object] = lambda _: None,
        lane: str = "study",
    ) -> None:
        """Make a slow edit or write a file in a worker, and call `done` with the result."""
        if not (study := self.study):
            raise InputError("Press Analyse first.")

        def run(job: Job) -> Any:
            try:
                return work(study, job)
            finally:
                if study is not self.study:  # it was closed meanwhile, and writing locked it again
                    study.history.release()

        self.worker.start(lane, run, done, title=title)

    def set_recipe(self, **sections: Any) -> None:
        """Replace some sections of the recipe."""
        recipe = self.recipe.replace(**sections)
        if self.study:
            with self._refreshing_if_refused():
                self.study.set_recipe(recipe)
        elif self.image:
            self.image.recipe = recipe
            self.changed.emit()

    def step_history(self, *, back: bool) -> None:
        """Undo or redo one edit, and turn to the disc that it concerns."""
        self.turns.catch_up()
        if self.study and (step := self.study.history.store.next_step(back=back)):
            self.study.history.step(back=back)
            if self.now and (record := self.now.context.records.get(step[1].disc or "")):
                self.show_disc(record.name)

    def finish_adding(self, failures: list[str]) -> None:
        """Show the discs that a worker has added, and say which files it could not."""
        self.recompute()
        if failures:
            raise InputError("\n".join(failures))

    def cancel(self) -> None:
        """Stop the work that the progress bar shows."""
        for job in self.worker.shown:
            job.cancelled = True
        self._asked = False
        self.changed.emit()

    @contextmanager
    def _refreshing_if_refused(self) -> Iterator[None]:
        """A box that was ticked, or a choice that was made, must not stay on show if it was not saved."""
        try:
            yield
        except Exception:
            self.changed.emit()
            raise
