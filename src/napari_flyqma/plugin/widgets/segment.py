"""The Segment panel: finding nuclei, taking them from elsewhere, and mending them."""

from functools import partial
from typing import Any

import numpy as np
from napari.layers import Labels

from napari_flyqma.io.masks import read_mask
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.roles import require_nuclear
from napari_flyqma.plugin.controller import Controller
from napari_flyqma.plugin.layers.base import VIEW
from napari_flyqma.plugin.layers.channels import frame_shape, shows_planes
from napari_flyqma.plugin.layers.images import pixels
from napari_flyqma.plugin.widgets import dialogs
from napari_flyqma.plugin.widgets.panel import Fold, Panel, SettingsForm, Tools
from napari_flyqma.plugin.widgets.parts import Choice, Text, button, paragraphs, row
from napari_flyqma.plugin.worker import Job
from napari_flyqma.segmentation import SegmentationSettings
from napari_flyqma.study.discs.image_disc import ImageDisc
from napari_flyqma.study.viewing.results import preview_nuclei

_FOUND, _GIVEN, _FILE = "The nuclear stain", "Labels made elsewhere", "A mask file…"


class SegmentPanel(Panel):
    is_blind_safe = True

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        state, layers = controller.state, controller.layers
        self._layers = layers
        self.summary = self.add(Text())
        self.source = Choice(
            self._choose_source, "Any Labels layer or mask, as from Cellpose or StarDist, can stand in."
        )
        self._source_row = self.add(row("Nuclei from", self.source))
        self.form = SettingsForm(state.recipe.segmentation, self._hold)
        self.preview = button(
            "Preview in view", self._preview, "Try the settings on the area in view. Nothing is saved."
        )
        self.again = button(
            "Segment", state.analyse, "Use the settings. Manual genotypes stay with their places."
        )
        self.previewed = Text(role="hint")
        self.settings = self.fold("Settings", self.form, row(self.preview, self.again), self.previewed)
        self.measurement = SettingsForm(
            state.recipe.measurement, lambda new: state.set_recipe(measurement=new)
        )
        self._measuring = self.fold("Cytoplasm and membrane", self.measurement)
        self._tools = tools = Tools(controller, self)
        self.add_tool = tools.mouse("Add", "add", "Click where a nucleus is missing.")
        self.split_tool = tools.mouse(
            "Split", "split", "Draw a line across a nucleus, or click it. K splits the selected one."
        )
        self.merge = button(
            "Merge", layers.curator.merge, "Make the selected nuclei one (J). Ctrl-click selects several."
        )
        self.delete = button("Delete", layers.curator.delete, "Delete the selected nuclei (Delete).")
        self.paint, self.erase = (
            tools.napari(text, partial(layers.nuclei.use_tool, mode), partial(self._is_held, mode), tip)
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
        state, disc = self.state, self.state.disc
        has_pixels = bool(disc.record.files if disc else state.image and state.image.stack)
        for part in (self._source_row, self.settings, self._measuring):
            part.setVisible(has_pixels)
        self.mending.setVisible(has_pixels and state.outlines is not None)
        self.form.display(state.segmentation or state.recipe.segmentation)
        self.measurement.display(state.recipe.measurement, state.channels)
        self.again.setText("Segment again" if state.outlines else "Segment")
        self._list_sources()
        self._tools.refresh()
        if self._layers.preview.layer is None:
            self.previewed.say("Not used yet: press Segment." if state.segmentation else "")
        results = state.results
        if not has_pixels:
            self.summary.say("This is a table of cells, so there is nothing to segment.")
        elif results and isinstance(results.disc, ImageDisc):
            self.summary.say(paragraphs(_describe(results.disc)), markup=True)
        else:
            self.summary.withdraw(self.why_no_results)

    def entered(self) -> None:
        self._layers.genotypes.show_only_outlines(True)

    def left(self) -> None:
        layers = self._layers
        layers.preview.discard()
        layers.put_tools_away()
        layers.genotypes.show_only_outlines(False)
        if layers.nuclei.layer is not None:
            layers.nuclei.layer.visible = False

    def _is_held(self, mode: str, layer: Any) -> bool:
        return layer is self._layers.nuclei.layer and layer.mode == mode

    def _hold(self, settings: SegmentationSettings) -> None:
        self.state.segmentation = None if settings == self.state.recipe.segmentation else settings
        self.previewed.say("Not used yet: press Segment." if self.state.segmentation else "")

    def _stand_ins(self) -> dict[str, Any]:
        layers = self.controller.viewer.layers
        return {
            f"Layer: {layer.name}": layer
            for layer in layers
            if isinstance(layer, Labels) and VIEW not in layer.metadata
        }

    def _list_sources(self) -> None:
        record = self.state.disc and self.state.disc.record
        is_given = self.state.mask is not None or bool(record and (record.given_nuclei or record.mask))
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
                return read_mask(path)

            self.state.worker.start("study", read, self._use, title="Reading the mask")
        elif layer := self._stand_ins().get(chosen):
            layer.visible = False
            self._use(pixels(layer))

    def _use(self, labels: Any) -> None:
        if disc := self.state.disc:
            self.state.run("Using these nuclei", lambda study, _: study.use_nuclei(labels, disc=disc.name))
        else:
            self.state.mask = labels
            self.refresh()

    def _preview(self) -> None:
        state, reference, layers = self.state, self.controller.images.reference, self._layers
        stack = state.image and state.image.stack
        if not stack or reference is None or not shows_planes(self.controller.viewer):
            raise InputError("A preview needs the image's channels in view as layers, seen from above.")
        nuclear = f"C{state.channels.index(require_nuclear(state.roles, state.channels)) + 1}"
        settings, plane = state.segmentation or state.recipe.segmentation, layers.plane()
        box = self._in_view(reference, frame_shape(stack)[2:])

        def show(found: tuple[Any, float | None]) -> None:
            labels, diameter = found
            layers.preview.put("Preview", (labels, {"opacity": 0.5}, "labels"))
            across = f", about {diameter:.0f} pixels across" if diameter else ""
            self.previewed.say(
                f"Preview: {np.count_nonzero(np.unique(labels[box])):,} nuclei in view{across}."
            )

        state.worker.cancel("layers")
        work = partial(preview_nuclei, stack, nuclear, settings, plane, box)
        state.worker.start("layers", work, show, title="Previewing")

    def _in_view(self, layer: Any, shape: tuple[int, ...]) -> tuple[slice, slice]:
        viewer = self.controller.viewer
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
