"""Turns the session to an image that comes into the viewer, whoever opened it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from napari.layers import Labels
from qtpy.QtCore import QObject, Signal

from napari_flyqma.plugin.layers import listed
from napari_flyqma.plugin.layers.channels import LayerData
from napari_flyqma.plugin.layers.images import ImageLayers
from napari_flyqma.plugin.layers.units import lend_units
from napari_flyqma.plugin.session import Session
from napari_flyqma.plugin.turns import Steps
from napari_flyqma.plugin.worker import Job, make_timer

# Milliseconds to wait for the other layers of one drop.
_SETTLE = 50


class Arrivals(QObject):
    #: Sent when the viewer's images may have changed.
    noticed = Signal()

    def __init__(self, viewer: Any, session: Session, images: ImageLayers) -> None:
        super().__init__()
        self._viewer, self._session, self._images = viewer, session, images
        self._masks: set[object] = set()
        self._is_open = True
        self._timer = make_timer(lambda: session.turns.later(self._notice), self)
        viewer.layers.events.inserted.connect(self._on_layers)
        viewer.layers.events.removed.connect(self._on_layers)
        if len(viewer.layers):
            self._on_layers()

    @property
    def is_settled(self) -> bool:
        return not self._timer.isActive()

    def close(self) -> None:
        self._is_open = False
        self._viewer.layers.events.inserted.disconnect(self._on_layers)
        self._viewer.layers.events.removed.disconnect(self._on_layers)

    def open(self, read: Callable[[Job], list[LayerData]], title: str) -> None:
        """Have a worker read an image; then put its layers in the viewer."""

        def add(layers: list[LayerData]) -> Steps:
            yield from listed.create(self._viewer, lend_units(layers, self._viewer.layers.units))
            self._notice()

        self._session.worker.start("files", read, lambda new: self._session.turns.run(add(new)), title=title)

    def _on_layers(self) -> None:
        self._timer.start(_SETTLE)

    def _notice(self) -> None:
        """Look at the layers. An image from a file takes over; any other only where no study is open."""
        session, images = self._session, self._images
        if not self._is_open:
            return
        self._timer.stop()
        images.aside.forget_reopened()
        if not (self._viewer.layers or session.study):  # the user has emptied the viewer
            images.aside.layers = []
        images.find()
        new = [group for group in images.groups if not images.seen.issuperset(group.layers)]
        images.seen = {layer for group in images.groups for layer in group.layers}
        wanted = [
            group.image
            for group in new
            if any(layer.visible for layer in group.layers)
            and (group.image.paths or group.image.recipe or not session.study)
        ]
        if wanted:
            if session.image and wanted[-1].is_same(session.image):  # dropped again: the new layers take over
                wanted[-1].recipe = session.image.recipe
                images.forget_shown()
                session.changed.emit()
            session.show_image(wanted[-1])
        elif session.image and not session.study and not images.layers_of(session.image):
            present = [group.image for group in images.groups if group.layers[0] not in images.aside.layers]
            session.show_image(present[-1] if present else None)
        self._take_mask()
        self.noticed.emit()

    def _take_mask(self) -> None:
        """Let a file `NAME_mask` that was opened with a new image stand for its nuclei, as in a folder."""
        session, image = self._session, self._session.image
        if not (image and image.stack and image.paths) or session.study or image.existing_study():
            return
        from napari_flyqma.io.images import image_name
        from napari_flyqma.study.viewing.opened import is_mask_of

        for layer in self._viewer.layers:
            is_new = isinstance(layer, Labels) and layer.source.path and layer.unique_id not in self._masks
            if is_new and is_mask_of(image_name(Path(layer.source.path)), image_name(image.paths[0])):
                self._masks.add(layer.unique_id)
                session.mask, layer.visible = layer.data[0] if layer.multiscale else layer.data, False
