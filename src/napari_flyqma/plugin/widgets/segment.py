"""The Segment panel: finding nuclei, taking them from elsewhere, and mending them."""

from functools import partial
from typing import Any

import numpy as np
from napari.layers import Labels

from napari_flyqma.model.errors import InputError
from napari_flyqma.plugin.layers.channels import frame_shape
from napari_flyqma.plugin.layers.owned import VIEW
from napari_flyqma.plugin.layers.placement import shows_planes
from napari_flyqma.plugin.widgets import dialogs
from napari_flyqma.plugin.widgets.form import SettingsForm
from napari_flyqma.plugin.widgets.panel import Fold, Panel
from napari_flyqma.plugin.widgets.parts import Choice, Text, button, paragraphs, row
from napari_flyqma.plugin.widgets.tools import Tools
from napari_flyqma.plugin.workbench import Workbench
from napari_flyqma.plugin.worker import Job
from napari_flyqma.segmentation import SegmentationSettings
from napari_flyqma.study.discs.channels import require_nuclear
from napari_flyqma.study.discs.image_disc import ImageDisc
from napari_flyqma.study.viewing.previews import preview_nuclei

_FOUND, _GIVEN, _FILE = "The nuclear stain", "Labels made elsewhere", "A mask file…"


class SegmentPanel(Panel):
    is_blind_safe = True

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        session, views = bench.session, bench.views
        self._views = views
        self.summary = self.add(Text())
        self.source = Choice(
            self._choose_source, "Any Labels layer or mask, as from Cellpose or StarDist, can stand in."
        )
        self._source_row = self.add(row("Nuclei from", self.source))
        self.form = SettingsForm(session.recipe.segmentation, self._hold)
        self.preview = button(
            "Preview in view", self._preview, "Try the settings on the area in view. Nothing is saved."
        )
        self.again = button(
            "Segment", session.analyse, "Use the settings. Manual genotypes stay with their places."
        )
        self.previewed = Text(role="hint")
        self.settings = self.fold("Settings", self.form, row(self.preview, self.again), self.previewed)
        self.measurement = SettingsForm(
            session.recipe.measurement, lambda new: session.set_recipe(measurement=new)
        )
        self._measuring = self.fold("Cytoplasm and membrane", self.measurement)
        self._tools = tools = Tools(bench, self)
        self.add_tool = tools.mouse("Add", "add", "Click where a nucleus is missing.")
        self.split_tool = tools.mouse(
            "Split", "split", "Draw a line across a nucleus, or click it. K splits the selected one."
        )
        self.merge = button(
            "Merge", views.curator.merge, "Make the selected nuclei one (J). Ctrl-click selects several."
        )
        self.delete = button("Delete", views.curator.delete, "Delete the selected nuclei (Delete).")
        self.paint, self.erase = (
            tools.napari(text, partial(views.nuclei.use_tool, mode), partial(self._is_held, mode), tip)
            for text, mode, tip in (
                (
                    "Paint",
                    "paint",
                    "Paint onto the selected nucleus with napari's brush, or a new one if none is selected.",
                ),
                ("Erase", "erase", "Rub out parts of nuclei with napari's eraser."),
            )
        )
        self.mending = self.add(
            Fold(
                "Mend nuclei",
                row(self.add_tool, self.split_tool, self.merge, self.delete),
                row(self.paint, self.erase),
                Text("Only the nuclei that you touch are measured again.", "hint"),
            )
        )
        self.mending.toggle.click()

    def refresh(self) -> None:
        session, disc = self.session, self.session.disc
        has_pixels = bool(disc.record.files if disc else session.image and session.image.stack)
        for part in (self._source_row, self.settings, self._measuring):
            part.setVisible(has_pixels)
        self.mending.setVisible(has_pixels and session.outlines is not None)
        self.form.display(session.segmentation or session.recipe.segmentation)
        self.measurement.display(session.recipe.measurement, session.channels)
        self.again.setText("Segment again" if session.outlines else "Segment")
        self._list_sources()
        self._tools.refresh()
        if self._views.preview.layer is None:
            self.previewed.say("Not used yet: press Segment." if session.segmentation else "")
        results = session.results
        if not has_pixels:
            self.summary.say("This is a table of cells, so there is nothing to segment.")
        elif results and isinstance(results.disc, ImageDisc):
            self.summary.say(paragraphs(_describe(results.disc)), markup=True)
        else:
            self.summary.withdraw(self.why_no_results)

    def entered(self) -> None:
        self.session.turns.later(partial(self._views.genotypes.show_only_outlines, True))

    def left(self) -> None:
        views, turns = self._views, self.session.turns
        views.preview.discard()
        turns.later(views.put_tools_away)
        turns.later(partial(views.nuclei.set_visible, False))
        turns.later(partial(views.genotypes.show_only_outlines, False))

    def _is_held(self, mode: str, layer: Any) -> bool:
        return layer is self._views.nuclei.layer and layer.mode == mode

    def _hold(self, settings: SegmentationSettings) -> None:
        self.session.segmentation = None if settings == self.session.recipe.segmentation else settings
        self.previewed.say("Not used yet: press Segment." if self.session.segmentation else "")

    def _stand_ins(self) -> dict[str, Any]:
        layers = self.bench.viewer.layers
        return {
            f"Layer: {layer.name}": layer
            for layer in layers
            if isinstance(layer, Labels) and VIEW not in layer.metadata
        }

    def _list_sources(self) -> None:
        record = self.session.disc and self.session.disc.record
        is_given = self.session.mask is not None or bool(record and (record.given_nuclei or record.mask))
        found = [] if record and record.mask else [_FOUND]
        self.source.offer(
            [*found, *[_GIVEN] * is_given, *self._stand_ins(), _FILE], _GIVEN if is_given else _FOUND
        )

    def _choose_source(self) -> None:
        chosen = self.source.currentText()
        self._list_sources()
        if chosen == _FOUND:
            self._use(None)
        elif chosen == _FILE and (path := dialogs.ask_file(self, "Choose a mask")):

            def read(_: Job) -> Any:
                from napari_flyqma.io.masks import read_mask

                return read_mask(path)

            self.session.worker.start("study", read, self._use, title="Reading the mask")
        elif layer := self._stand_ins().get(chosen):
            layer.visible = False
            self._use(layer.data[0] if layer.multiscale else layer.data)

    def _use(self, labels: Any) -> None:
        if disc := self.session.disc:
            self.session.run("Using these nuclei", lambda study, _: study.use_nuclei(labels, disc=disc.name))
        else:
            self.session.mask = labels
            self.refresh()

    def _preview(self) -> None:
        session, reference, views = self.session, self.bench.images.reference, self._views
        stack = session.image and session.image.stack
        if not stack or reference is None or not shows_planes(self.bench.viewer):
            raise InputError("A preview needs the image's channels in view as layers, seen from above.")
        nuclear = f"C{session.channels.index(require_nuclear(session.roles, session.channels)) + 1}"
        settings, plane = session.segmentation or session.recipe.segmentation, views.plane()
        box = self._in_view(reference, frame_shape(stack)[2:])

        def show(found: tuple[Any, float | None]) -> None:
            labels, diameter = found
            views.preview.put(views.workings.labels(labels, "Preview", opacity=0.5))
            across = f", about {diameter:.0f} pixels across" if diameter else ""
            self.previewed.say(
                f"Preview: {np.count_nonzero(np.unique(labels[box])):,} nuclei in view{across}."
            )

        session.worker.cancel("layers")
        work = partial(preview_nuclei, stack, nuclear, settings, plane, box)
        session.worker.start("layers", work, show, title="Previewing")

    def _in_view(self, layer: Any, shape: tuple[int, ...]) -> tuple[slice, slice]:
        viewer = self.bench.viewer
        half, corners = np.array(viewer.canvas.size) / 2 / viewer.scene.camera.zoom, []
        for side in ((-1, -1), (-1, 1), (1, -1), (1, 1)):
            world = np.array(viewer.dims.point)
            world[list(viewer.dims.displayed)] = np.add(viewer.scene.camera.center[-2:], half * side)
            corners.append(layer.world_to_data(world)[-2:])
        low, high = (
            np.clip(np.rint(end), 0, shape).astype(int)
            for end in (np.min(corners, 0), np.max(corners, 0) + 1)
        )
        return slice(low[0], high[0]), slice(low[1], high[1])


def _describe(disc: ImageDisc) -> list[str]:
    record, planes = disc.nuclei[1], disc.record.shape[0] * disc.record.shape[1]
    across = f", about {record.diameter:.0f} pixels across" if record.diameter else ""
    depth = ", followed in 3D" if record.volumetric else f" in {planes} planes" * (planes > 1)
    lost = f"{disc.lost_marks} of your labels found no nucleus. They are kept." if disc.lost_marks else ""
    return [
        f"{len(disc.measured):,} nuclei{depth}{across}.",
        lost,
        *(note.text for note in disc.notes if note.code not in ("input", "file-missing")),
    ]
