"""The layers, mouse and keys of a study, kept in step with the session."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from qtpy.QtCore import QObject, Signal

from napari_flyqma.model.regions import Plane
from napari_flyqma.plugin.curator import Curator
from napari_flyqma.plugin.keys import Keys
from napari_flyqma.plugin.layers import listed
from napari_flyqma.plugin.layers.channels import frame_shape
from napari_flyqma.plugin.layers.furrow import FurrowLayer
from napari_flyqma.plugin.layers.genotypes import GenotypeLayer
from napari_flyqma.plugin.layers.images import ImageLayers
from napari_flyqma.plugin.layers.nuclei import NucleusLayer
from napari_flyqma.plugin.layers.owned import VIEW, Owned
from napari_flyqma.plugin.layers.placement import kept_axes, shown_plane
from napari_flyqma.plugin.layers.regions import RegionLayer
from napari_flyqma.plugin.layers.workings import Workings
from napari_flyqma.plugin.mouse import Mouse
from napari_flyqma.plugin.session import Session
from napari_flyqma.plugin.turns import Steps
from napari_flyqma.study.discs.disc import Cell
from napari_flyqma.study.storage.records import DiscRecord

# A review zooms in until a nucleus is this many pixels of the screen across.
_REVIEW_WIDTH = 45


class Views(QObject):
    #: Sent when the sliders move, or the axes are turned.
    plane_changed = Signal()

    def __init__(self, viewer: Any, session: Session, images: ImageLayers) -> None:
        super().__init__()
        self._viewer, self._session, self._images = viewer, session, images
        self.genotypes = GenotypeLayer(viewer, session, images)
        self.nuclei = NucleusLayer(viewer, session, images, self.genotypes.redraw)
        self.regions = RegionLayer(viewer, session, images, self.cell_plane)
        self.furrow = FurrowLayer(viewer, session, images, lambda: self.mouse.use("posterior"))
        self.workings = Workings(viewer, session, images, self.plane)
        self.preview = Owned(viewer, session)
        #: Layers of other panels, which go when the study or the dock is closed.
        self.extras: list[Owned] = []
        self.mouse = Mouse(viewer, session, self.genotypes, self.regions.add, self.furrow.mark_posterior)
        self.curator = Curator(session, self.centre_on)
        self._keys = Keys(viewer, self._actions())
        self._was_blind = False
        self._kind: object = None
        self._plane: Plane = (0, 0)
        images.moved.connect(self._place)
        session.selected.connect(self.genotypes.sync)
        session.analysed.connect(lambda: session.turns.run(self._restore()))
        for event in self._view_events:
            event.connect(self._on_view)

    def close(self) -> None:
        for event in self._view_events:
            event.disconnect(self._on_view)
        self.mouse.close()
        self._keys.unbind()
        own = [layer for layer in self._viewer.layers if VIEW in layer.metadata]
        self._session.turns.run(listed.remove(self._viewer, own))

    def sync(self) -> None:
        """Follow the session as far as that is quick: patch the layers, or hide those of other outlines."""
        session = self._session
        self._keys.bind() if session.study else self._keys.unbind()
        if self.genotypes.outlines is not session.outlines or session.blind != self._was_blind:
            self.curator.visited, self.mouse.cell, self._was_blind = [], None, session.blind
            self.preview.discard()
        self.nuclei.sync()
        self.genotypes.sync()
        self._drop_lost_selection()
        self.workings.sync()

    def clear(self) -> Steps:
        """Remove the layers that the disc on show cannot take over. Their units might clash with its own."""
        session = self._session
        if (kind := session.disc and _kind(session.disc.record)) != self._kind:
            self._kind = kind
            self.regions.written = self.furrow.written = None
            self.nuclei.suspend()
            self.genotypes.suspend()
            yield from self._remove([self.regions, self.furrow, self.nuclei, self.genotypes, *self.extras])
        elif not (session.outlines or session.is_updating):
            yield from self._remove([self.nuclei, self.genotypes])

    def fill(self) -> Steps:
        """Give the layers the disc's outlines and drawings."""
        session = self._session
        yield from self.nuclei.take_outlines()
        yield from self.genotypes.take_outlines()
        if self.genotypes.outlines and not self.genotypes.is_shown:
            yield from self.genotypes.show()
            self.genotypes.draw_visible()
        # They wait for the outlines, so as to lie over them.
        if session.outlines or self.regions.is_shown or self.furrow.is_shown or not session.is_updating:
            yield from self.regions.sync()
            yield from self.furrow.sync()

    def put_tools_away(self) -> None:
        """Go back to clicking nuclei, with the Genotypes layer active."""
        self.mouse.use("click")
        if self.genotypes.is_shown:
            self._viewer.layers.selection.active = self.genotypes.layer

    def plane(self) -> Plane:
        """Return the (t, z) in view."""
        image, reference = self._session.image, self._images.reference
        if self.genotypes.outlines and self.genotypes.is_shown:
            return shown_plane(self._viewer, self.genotypes.layer, self.genotypes.outlines.array.shape)
        if image and image.stack and reference in self._viewer.layers:
            return shown_plane(self._viewer, reference, frame_shape(image.stack))
        return 0, 0

    def cell_plane(self) -> Plane:
        """Return the (t, z) in view as the cell table counts them, which for a table need not be from 0."""
        t, z = self.plane()
        grid = self._session.outlines and self._session.outlines.grid
        return (t, round(grid.origin[1] + z * grid.step[1])) if grid else (t, z)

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
        if self._session.disc and self.genotypes.is_shown:
            self._follow_plane()
            self.genotypes.draw_visible()
            self._session.turns.run(self.regions.sync())
            self.workings.sync()
            self.plane_changed.emit()
        self.preview.discard()

    def _follow_plane(self) -> None:
        before, self._plane = self._plane, self.plane()
        if self._plane != before:
            self.mouse.forget_cell()
            if self._plane[0] != before[0] or self.nuclei.is_flat:
                self.nuclei.unload_brush()

    def _remove(self, views: list[Owned]) -> Steps:
        return listed.remove(self._viewer, [view.layer for view in views])

    def _restore(self) -> Steps:
        """Put back the layers that the user has deleted."""
        if self.nuclei.outlines:
            yield from self.nuclei.show()
        for drawn in (self.regions, self.furrow):
            if drawn.layer is not None and drawn.layer.nshapes:
                yield from drawn.show()

    def _place(self) -> None:
        for view in (self.nuclei, self.genotypes, self.regions, self.furrow):
            view.place()

    def _drop_lost_selection(self) -> None:
        if (results := self._session.results) and (cells := list(self._session.selection)):
            rows = results.disc.rows(cells)
            self._session.select(cell for cell, row in zip(cells, rows, strict=True) if row >= 0)
        if results and self.mouse.cell and results.disc.rows([self.mouse.cell])[0] < 0:
            self.mouse.forget_cell()

    def _escape(self) -> None:
        self.mouse.use("click")
        self.curator.stop()

    def _toggle_overlay(self) -> None:
        if self.genotypes.is_shown:
            self.genotypes.layer.visible = not self.genotypes.layer.visible

    def _actions(self) -> dict[str, Callable[[], object]]:
        curator, session = self.curator, self._session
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
            "Control-Z": partial(session.step_history, back=True),
            "Control-Shift-Z": partial(session.step_history, back=False),
            "PageDown": partial(session.step_disc, 1),
            "PageUp": partial(session.step_disc, -1),
        }


def _kind(record: DiscRecord) -> object:
    """Return what settles the axes and units of a disc's layers."""
    return bool(record.files), kept_axes(record.shape), [size is None for size in record.pixel_size]
