"""The layers, mouse and keys of a study, kept in step with the session."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from qtpy.QtCore import QObject, Signal

from napari_flyqma.model.regions import Plane
from napari_flyqma.plugin.curator import Curator
from napari_flyqma.plugin.keys import Keys
from napari_flyqma.plugin.layers.channels import frame_shape
from napari_flyqma.plugin.layers.furrow import FurrowLayer
from napari_flyqma.plugin.layers.genotypes import GenotypeLayer
from napari_flyqma.plugin.layers.images import ImageLayers
from napari_flyqma.plugin.layers.nuclei import NucleusLayer
from napari_flyqma.plugin.layers.owned import Owned
from napari_flyqma.plugin.layers.placement import kept_axes, shown_plane
from napari_flyqma.plugin.layers.regions import RegionLayer
from napari_flyqma.plugin.layers.workings import Workings
from napari_flyqma.plugin.mouse import Mouse
from napari_flyqma.plugin.session import Session
from napari_flyqma.study.discs.disc import Cell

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
        self.mouse = Mouse(viewer, session, self.genotypes, self.furrow.mark_posterior)
        self.curator = Curator(session, self.centre_on)
        self._keys = Keys(viewer, self._actions())
        self._state: object = None
        images.moved.connect(self._place)
        session.selected.connect(self.genotypes.sync)
        session.analysed.connect(self._restore)
        for event in self._view_events:
            event.connect(self._on_view)

    def close(self) -> None:
        for event in self._view_events:
            event.disconnect(self._on_view)
        self.mouse.close()
        self._keys.unbind()
        drawn = self.regions, self.furrow
        self._remove([*self.extras, *drawn, self.workings, self.preview, self.genotypes, self.nuclei])

    def sync(self) -> bool:
        """Follow the session, and tell whether that is done. It stops after adding a layer, which is slow."""
        session = self._session
        self._keys.bind() if session.study else self._keys.unbind()
        if self.genotypes.outlines is not session.outlines or session.blind != self._state:
            self.curator.visited, self.mouse.cell, self._state = [], None, session.blind
            self.preview.remove()
        if self._adds_layer(self.nuclei) or self._adds_layer(self.genotypes):
            return False
        gone: list[Owned] = [] if session.disc else [self.regions, self.furrow, *self.extras]
        for view in (self.nuclei, self.genotypes):
            if not view.outlines:
                view.suspend()
                gone += [] if session.disc and session.is_updating else [view]
        if self.genotypes.outlines and not self.genotypes.is_shown:
            self.genotypes.show()
            self.genotypes.draw_visible()
        self._drop_lost_selection()
        # They wait for the outlines, so as to lie over them.
        is_waiting = session.is_updating and not (
            session.outlines or self.regions.is_shown or self.furrow.is_shown
        )
        if not is_waiting and (self._adds_layer(self.regions) or self._adds_layer(self.furrow)):
            return False
        self._remove(gone)
        self.workings.sync()
        return True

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
            self.genotypes.draw_visible()
            self.regions.sync()
            self.workings.sync()
            self.plane_changed.emit()
        self.preview.remove()

    @staticmethod
    def _adds_layer(view: NucleusLayer | GenotypeLayer | RegionLayer | FurrowLayer) -> bool:
        before = view.layer if view.is_shown else None
        view.sync()
        return view.is_shown and view.layer is not before

    def _remove(self, views: list[Owned]) -> None:
        if any(view.is_shown for view in views):
            with self._viewer.layers.batched_update():  # or napari collects garbage after each
                for view in views:
                    view.remove()

    def _restore(self) -> None:
        """Put back the layers that the user has deleted."""
        if self.nuclei.outlines:
            self.nuclei.show()
        for drawn in (self.regions, self.furrow):
            if drawn.layer is not None and drawn.layer.nshapes:
                drawn.show()

    def _place(self) -> None:
        for view in (self.nuclei, self.genotypes, self.regions, self.furrow):
            view.place()

    def _drop_lost_selection(self) -> None:
        if (results := self._session.results) and (cells := list(self._session.selection)):
            rows = results.disc.rows(cells)
            self._session.select(cell for cell, row in zip(cells, rows, strict=True) if row >= 0)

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
