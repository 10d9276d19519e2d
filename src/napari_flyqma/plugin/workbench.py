"""All that a panel works with."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from qtpy.QtCore import QObject, Signal

from napari_flyqma.plugin.layers.arrivals import Arrivals
from napari_flyqma.plugin.layers.graphics import switch_off_vertex_arrays
from napari_flyqma.plugin.layers.images import ImageLayers
from napari_flyqma.plugin.messages import guarded
from napari_flyqma.plugin.preloading import Preloader
from napari_flyqma.plugin.session import Session
from napari_flyqma.plugin.turns import Steps

if TYPE_CHECKING:
    from napari_flyqma.plugin.views import Views


class Workbench(QObject):
    """A viewer, the session, and the layers that show it."""

    #: Sent after the layers have followed a change of the session, or the viewer's images have changed.
    changed = Signal()

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self.viewer = viewer
        self.session = Session()
        self.images = ImageLayers(viewer, self.session)
        self.arrivals = Arrivals(viewer, self.session, self.images)
        self._views: Views | None = None
        self._is_open = True
        self._is_due = False
        self.preloader = Preloader(viewer, self.session, self)
        viewer.layers.events.removed.connect(switch_off_vertex_arrays)
        self.session.changed.connect(guarded(self._sync))
        self.arrivals.noticed.connect(self.changed)

    @property
    def views(self) -> Views:
        """The study's layers, mouse and keys. They import the science, so they are made when first needed."""
        from napari_flyqma.plugin.views import Views

        if not self._views:
            self._views = Views(self.viewer, self.session, self.images)
            self._views.sync()
        return self._views

    @property
    def is_idle(self) -> bool:
        """Whether all that was set going has arrived."""
        return self.session.is_idle and self.preloader.is_settled and self.arrivals.is_settled

    def close(self) -> None:
        """Take the study's layers and keys out of the viewer, since nothing would save edits to them."""
        if self._is_open:
            self.abandon()
            if self._views:
                self._views.close()
            self.session.turns.run(self.images.close())

    def abandon(self) -> None:
        """Stop all work and let go of the study, touching no widget: the window may be gone."""
        if self._is_open:
            self._is_open = False
            self.session.turns.drop()
            self.arrivals.close()
            self.session.worker.cancel(*self.session.worker.lanes - {"tables"})
            self.session.close()

    def _sync(self) -> None:
        if not self._is_open:
            return
        self.preloader.prepare_shapes()
        if not self._is_due:
            self._is_due = True
            self.session.turns.run(self._arrange())
        try:
            if self._views:
                self._views.sync()
        finally:
            self.changed.emit()

    def _arrange(self) -> Steps:
        """Add, remove and refill layers, if the session calls for that; then follow it once more."""
        self._is_due, has_changed = False, False
        for _ in self._layer_steps():
            has_changed = True
            yield
        if has_changed:
            self._sync()

    def _layer_steps(self) -> Steps:
        if self._views or self.session.study:
            yield from self.views.clear()
        yield from self.images.sync()
        if self._views:
            yield from self._views.fill()
