"""The layers, mouse and keys of a study, kept in step with the state."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from qtpy.QtCore import QObject, Signal

from napari_flyqma.model.regions import Plane
from napari_flyqma.plugin.curation import Curator, Keys, LinkEditor
from napari_flyqma.plugin.layers.base import remove_layers
from napari_flyqma.plugin.layers.channels import cell_plane, frame_shape, kept_axes, shown_plane
from napari_flyqma.plugin.layers.diagnostics import DiagnosticLayer
from napari_flyqma.plugin.layers.images import ImageLayers
from napari_flyqma.plugin.layers.labels import GenotypeLayer, NucleusLayer
from napari_flyqma.plugin.layers.shapes import FurrowLayer, RegionLayer
from napari_flyqma.plugin.layers.tracks import TrackLayer
from napari_flyqma.plugin.mouse import Mouse
from napari_flyqma.plugin.worker import guarded
from napari_flyqma.study.discs.disc import Cell

# A review zooms in until a nucleus is this many pixels of the screen across.
_REVIEW_WIDTH = 45


class StudyLayers(QObject):
    #: Sent when the sliders move, or the axes are turned.
    plane_changed = Signal()

    def __init__(self, images: ImageLayers) -> None:
        super().__init__()
        self._viewer, self._state, self._images = images.viewer, images.state, images
        self.genotypes = GenotypeLayer(images)
        self.nuclei = NucleusLayer(images, self.genotypes.redraw)
        self.regions = RegionLayer(images, self.cell_plane)
        self.furrow = FurrowLayer(images, lambda: self.mouse.use("posterior"))
        self.tracks = TrackLayer(images)
        self.diagnostics, self.preview = DiagnosticLayer(images), DiagnosticLayer(images)
        self._all = (
            self.nuclei,
            self.genotypes,
            self.regions,
            self.furrow,
            self.tracks,
            self.diagnostics,
            self.preview,
        )
        self.mouse = Mouse(self.genotypes, self.regions.add, self.furrow.mark_posterior)
        self.curator = Curator(self._state, self.centre_on)
        self.links = LinkEditor(self._state, self.centre_on)
        self._keys = Keys(self._viewer, self._actions())
        self._shown: tuple[object, ...] = ()
        self._plane = self._flat_plane = (0, 0)
        images.moved.connect(guarded(self._place))
        self._state.selected.connect(guarded(self.genotypes.sync))
        self._state.analysed.connect(guarded(self._restore))
        for event in self._view_events:
            event.connect(self._on_view)

    def close(self) -> None:
        for event in self._view_events:
            event.disconnect(self._on_view)
        self.mouse.close()
        self._keys.unbind()
        remove_layers(self._viewer, [each.layer for each in self._all])

    def sync(self) -> None:
        """Make the layers show the state, changing only what differs."""
        state = self._state
        self._keys.bind() if state.study else self._keys.unbind()
        if (shown := (state.outlines, state.blind)) != self._shown:
            self._shown, self.curator.visited, self.links.visited, self.mouse.cell = shown, [], [], None
            self.preview.discard()
        for each in (self.nuclei, self.genotypes, self.tracks, self.regions, self.furrow):
            each.sync()
        self._place()
        self._drop_lost_selection()
        self._follow_plane()
        self._sync_flat_layers()

    def put_tools_away(self) -> None:
        """Go back to clicking nuclei, with the Genotypes layer active."""
        self.mouse.use("click")
        if self.genotypes.is_shown:
            self._viewer.layers.selection.active = self.genotypes.layer

    def plane(self) -> Plane:
        """Return the (t, z) in view."""
        image, reference = self._state.image, self._images.reference
        if self.genotypes.outlines and self.genotypes.is_shown:
            return shown_plane(self._viewer, self.genotypes.layer, self.genotypes.outlines.array.shape)
        if image and image.stack and reference in self._viewer.layers:
            return shown_plane(self._viewer, reference, frame_shape(image.stack))
        return 0, 0

    def cell_plane(self) -> Plane:
        """Return the (t, z) in view as the cell table counts them."""
        outlines = self._state.outlines
        return cell_plane(outlines.grid, self.plane()) if outlines else self.plane()

    def centre_on(self, cell: Cell, *, zoom: bool = True) -> None:
        """Bring a nucleus to the middle of the canvas, and `zoom` in if it is too small to judge."""
        outlines, layer, viewer = self.genotypes.outlines, self.genotypes.layer, self._viewer
        if not outlines or not (voxels := np.array(outlines.stored.voxels(cell[0], [cell[1]]))).size:
            return
        self.mouse.cell, centre = None, voxels.mean(axis=1)
        centre[:2] = np.rint(centre[:2])
        world = np.array(viewer.dims.point)
        world[-layer.ndim :] = layer.data_to_world(centre[kept_axes(outlines.array.shape)])
        for axis in viewer.dims.not_displayed:  # moving the others would make napari read every layer again
            viewer.dims.set_point(axis, world[axis])
        camera = viewer.scene.camera
        camera.center = tuple(world[list(viewer.dims.displayed)])
        if zoom and not self.curator.visited[1:]:
            width = (np.ptp(voxels[2:], axis=1) + 1).max() * abs(layer.scale[-1])
            camera.zoom = max(camera.zoom, min(_REVIEW_WIDTH / width, 20 / abs(layer.scale[-1])))

    @property
    def _view_events(self) -> tuple[Any, ...]:
        events = self._viewer.dims.events
        return events.point, events.order, events.ndisplay

    def _on_view(self) -> None:
        self._follow_plane()
        # Later, since napari also moves the sliders halfway through adding or removing a layer.
        self._state.worker.send(self._sync_flat_layers)

    def _follow_plane(self) -> None:
        before, self._plane = self._plane, self.plane()
        self.genotypes.draw_visible()
        if self._plane != before:
            self.mouse.forget_cell()
            if self._plane[0] != before[0] or self.nuclei.is_flat:
                self.nuclei.unload_brush()
            self.plane_changed.emit()

    def _sync_flat_layers(self) -> None:
        """These have no slider of their own, so they are filled anew for each plane."""
        self.regions.sync()
        self.diagnostics.sync(self._plane)
        if self._plane != self._flat_plane:
            self._flat_plane = self._plane
            self.preview.discard()

    def _restore(self) -> None:
        """Put back the layers that the user has deleted."""
        for each in (self.nuclei, self.tracks, self.regions, self.furrow):
            if each.layer is not None and len(each.layer.data):
                each.show()

    def _place(self) -> None:
        if not self._state.study:  # before another image comes, whose units might clash with theirs
            remove_layers(self._viewer, [each.layer for each in self._all if each is not self.preview])
        for each in self._all:
            each.place()

    def _drop_lost_selection(self) -> None:
        if (results := self._state.results) and (cells := list(self._state.selection)):
            rows = results.disc.rows(cells)
            self._state.select(cell for cell, row in zip(cells, rows, strict=True) if row >= 0)
        if results and self.mouse.cell and results.disc.rows([self.mouse.cell])[0] < 0:
            self.mouse.forget_cell()

    def _escape(self) -> None:
        self.mouse.use("click")
        self.curator.stop()

    def _toggle_overlay(self) -> None:
        if self.genotypes.is_shown:
            self.genotypes.layer.visible = not self.genotypes.layer.visible

    def _actions(self) -> dict[str, Callable[[], object]]:
        curator, state = self.curator, self._state
        return {
            **{str(digit): partial(curator.label, digit) for digit in range(10)},
            "U": partial(curator.label, None),
            "X": curator.exclude,
            "Y": curator.accept,
            "W": curator.select_clones,
            "N": curator.next,
            "Shift-N": curator.previous,
            "H": self._toggle_overlay,
            "J": curator.merge,
            "K": curator.split,
            "Delete": curator.delete,
            "Backspace": curator.delete,
            "Escape": self._escape,
            "Control-Z": partial(state.step_history, back=True),
            "Control-Shift-Z": partial(state.step_history, back=False),
            "PageDown": partial(state.step_disc, 1),
            "PageUp": partial(state.step_disc, -1),
        }
