"""Keeps the layers of the session's image on show, and turns the session to an image that is dropped."""

from __future__ import annotations

from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from napari.layers import Labels, Layer
from qtpy.QtCore import QObject, Signal

from napari_flyqma.plugin.layers import listed
from napari_flyqma.plugin.layers.aside import Aside
from napari_flyqma.plugin.layers.channels import (
    TAG,
    LayerData,
    Tag,
    channel_layers,
    contrast_limits,
    frame_shape,
)
from napari_flyqma.plugin.layers.placement import kept_axes, lend_units, restore_units
from napari_flyqma.plugin.session import Session
from napari_flyqma.plugin.turns import Steps
from napari_flyqma.plugin.worker import make_timer

if TYPE_CHECKING:
    from napari_flyqma.plugin.layers.finding import Finder, Group
    from napari_flyqma.study.viewing.opened import Opened

# Milliseconds to wait for the other layers of one drop.
_SETTLE = 50
_MOVES = ("scale", "translate", "rotate", "affine", "units")


class ImageLayers(QObject):
    """`groups` are the viewer's images. `channels` are the layers of the one on show, by channel number."""

    #: Sent when `groups` change.
    listed = Signal()
    #: Sent when `reference` is another layer, or is moved or scaled.
    moved = Signal()

    def __init__(self, viewer: Any, session: Session) -> None:
        super().__init__()
        self._viewer, self._session = viewer, session
        self.groups: list[Group] = []
        self.channels: dict[int, Any] = {}
        #: The layer that all others lie over; None for a table, or until an image is split into channels.
        self.reference: Any = None
        self._finder: Finder | None = None
        self._shown: tuple[Opened | None, bool] = (None, False)
        self._withheld: list[Any] = []
        self._aside = Aside(viewer)
        self._masks: set[object] = set()
        self._seen: set[Any] = set()
        self._timer = make_timer(lambda: session.turns.run(self._notice()), self)
        self._is_open = True
        session.analysed.connect(lambda: session.turns.run(self._restore()))
        viewer.layers.events.inserted.connect(self._on_layers)
        viewer.layers.events.removed.connect(self._on_layers)
        if len(viewer.layers):
            self._timer.start(_SETTLE)

    @property
    def is_settled(self) -> bool:
        return not self._timer.isActive()

    def close(self) -> None:
        self._timer.stop()
        self._viewer.layers.events.inserted.disconnect(self._on_layers)
        self._viewer.layers.events.removed.disconnect(self._on_layers)
        self._is_open = False
        self._session.turns.run(self._give_back())

    def _give_back(self) -> Steps:
        yield from self._withhold([])
        yield from self._bring_back(
            [each for each in self._aside.layers if not each.metadata[TAG].image.paths]
        )
        self._refer_to(None)

    def _notice(self) -> Steps:
        """Look at the layers. An image from a file takes over; any other only where no study is open."""
        if not self._is_open:
            return
        self._timer.stop()
        self._aside.forget_reopened()
        if not (self._viewer.layers or self._session.study):  # the user has emptied the viewer
            self._aside.layers = []
        self._find()
        session = self._session
        new = [group for group in self.groups if not self._seen.issuperset(group.layers)]
        self._seen = {layer for group in self.groups for layer in group.layers}
        wanted = [
            group.image
            for group in new
            if any(layer.visible for layer in group.layers)
            and (group.image.paths or group.image.recipe or not session.study)
        ]
        yield
        if wanted:
            if session.image and wanted[-1].is_same(session.image):  # dropped again: the new layers take over
                wanted[-1].recipe, self._shown = session.image.recipe, (None, False)
                session.changed.emit()
            session.show_image(wanted[-1])
        elif session.image and not session.study and not self._layers_of(session.image):
            present = [group.image for group in self.groups if group.layers[0] not in self._aside.layers]
            session.show_image(present[-1] if present else None)
        self._take_mask()
        self.listed.emit()

    def add(self, layers: list[LayerData]) -> None:
        """Put a new image's layers in the viewer, and turn to it."""

        def steps() -> Steps:
            yield from self._insert_new(self.welcome(layers))
            yield from self._notice()

        self._session.turns.run(steps())

    def welcome(self, layers: list[LayerData]) -> list[LayerData]:
        """Give a new image the units of the layers that it is about to replace, until those are gone.

        napari warns as soon as it has layers both in pixels and in micrometres.
        """
        present = self._viewer.layers.units or ()
        return [
            (data, lend_units(settings, present) if TAG in settings.get("metadata", ()) else settings, kind)
            for data, settings, kind in layers
        ]

    def retag(self, old: Opened, new: Opened) -> Steps:
        """Show an image that has no study yet as it was read with other axes."""
        layers = self._layers_of(old)
        if old.paths:
            yield from listed.remove(self._viewer, layers)
            yield from self._insert_new(channel_layers(new))
        else:
            for layer in layers:
                layer.metadata[TAG] = Tag(new, None, borrowed=True)
        self._session.show_image(new)
        yield from self.sync()

    def sync(self) -> Steps:
        session = self._session
        shown = (session.image, session.study is not None)
        is_table = session.disc is not None and not session.disc.record.files
        if shown != self._shown and (session.image or is_table or session.problem or not session.disc):
            (before, _), self._shown = self._shown, shown
            yield from self._withhold([])
            yield from self._switch(before, *shown)
        if session.blind or self._withheld:
            reporters = [session.channels.index(name) for name in session.roles.reporter]
            mixed = [layer for layer in self._layers_of(session.image) if layer not in self.channels.values()]
            secret = [layer for index, layer in self.channels.items() if index in reporters]
            yield from self._withhold([*secret, *mixed] if session.blind else [])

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

    def _restore(self) -> Steps:
        """Put back the channels that the user has deleted."""
        for layer in self.channels.values():
            if layer not in self._viewer.layers and layer not in self._withheld:
                self._seen.add(layer)
                yield from listed.insert(self._viewer, layer)

    def _on_layers(self) -> None:
        self._timer.start(_SETTLE)

    def _find(self) -> None:
        from napari_flyqma.plugin.layers.finding import Finder

        self._finder = self._finder or Finder()
        self.groups = self._finder.find([*self._aside.layers, *self._viewer.layers, *self._withheld])

    def _layers_of(self, image: Opened | None) -> list[Any]:
        own = (group.layers for group in reversed(self.groups) if group.image.is_same(image))
        return list(next(own, ()))

    def _switch(self, before: Opened | None, image: Opened | None, in_study: bool) -> Steps:
        self._find()
        layers, extent = self._layers_of(image), self._extent
        has_disc = bool(image and image.stack and in_study)
        takes_over = (image or in_study) and not (image and image.is_same(before) and not in_study)
        # Another disc of the study is a click away, so its layers can be used again, or go.
        spare = [layer for layer in self._viewer.layers if self._is_spare(layer) and layer not in layers]
        reused = [layer for layer in self.channels.values() if has_disc and layer in spare]
        if in_study and not has_disc:
            yield from listed.remove(self._viewer, spare)
        if takes_over:
            paths = image.paths if image and image.paths else None  # a file's other series stay
            others = [layer for each in self.groups if each.image.paths != paths for layer in each.layers]
            yield from self._aside.make_room(layers, [each for each in others if each not in layers + reused])
        yield from self._bring_back(layers)
        if image and has_disc:
            layers = yield from self._adopt(image, layers, reused)
        fits = image is not None and self._are_channels(image, layers)
        self.channels = {self._channel(layer, layers): layer for layer in layers} if fits else {}
        self._find()
        self._seen.update(layers)
        for layer in self._viewer.layers:
            restore_units(layer)
        self._refer_to(next(iter(self.channels.values()), None))
        yield
        if takes_over:
            yield from self._reveal(image, layers)
        if takes_over and (self._extent != extent or not self.channels):
            self._fit_view()

    @property
    def _extent(self) -> list[Any]:
        """The corners of the image on show. A view that suits one suits another with the same."""
        return [] if self.reference is None else list(self.reference.extent.world[:, -2:].flat)

    def _bring_back(self, layers: list[Any]) -> Steps:
        for layer in self._aside.take(layers):
            restore_units(layer)
            yield from listed.insert(self._viewer, layer)

    def _reveal(self, image: Opened | None, layers: list[Any]) -> Steps:
        if image and image.stack and not any(layer.visible for layer in layers):
            for index, layer in self.channels.items():
                if TAG in layer.metadata and not layer.metadata[TAG].borrowed:
                    layer.contrast_limits = contrast_limits(image.stack)[index]
        if not any(layer.visible for layer in layers):
            for layer in layers:
                layer.visible = True
                yield
        for layer in (layer for group in self.groups for layer in group.layers):
            if layer not in layers and layer.visible and layer in self._viewer.layers:
                layer.visible = False
                yield
        if layers:  # the sliders may be where another image left them, past the end of this one
            dims, (first, last) = self._viewer.dims, layers[0].extent.world
            for axis in range(-len(first), -2):
                if not first[axis] <= dims.point[axis] <= last[axis]:
                    dims.set_point(axis, first[axis])

    def _adopt(self, image: Opened, layers: list[Any], spare: list[Any]) -> Generator[None, None, list[Any]]:
        """Return a layer a channel for a study's disc: those that are open if they fit, else new ones."""
        split = [
            layer for layer in layers if TAG in layer.metadata and layer.metadata[TAG].channel is not None
        ]
        if self._are_channels(image, kept := layers if self._are_channels(image, layers) else split):
            numbers = [self._channel(layer, kept) for layer in kept]
            for number, layer in zip(numbers, kept, strict=True):
                borrowed = layer.metadata[TAG].borrowed if TAG in layer.metadata else True
                layer.metadata[TAG] = Tag(image, number, borrowed)
        else:
            kept = []
        gone = [
            layer for layer in layers if layer not in kept and (layer.source.path or self._is_spare(layer))
        ]
        for layer in layers:  # the file of each that goes has the same pixels; the others are the user's
            if layer not in kept + gone:
                layer.metadata[TAG] = Tag(image, None, borrowed=True)
        if not kept and _can_show(spare, image):
            kept, spare = spare, []
            yield from _refill(kept, channel_layers(image))
        yield from listed.remove(self._viewer, spare + gone)
        return kept or (yield from self._insert_new(channel_layers(image)))

    def _insert_new(self, described: list[LayerData]) -> Generator[None, None, list[Any]]:
        layers = []
        for description in described:
            layers.append(Layer.create(*description))
            yield
            yield from listed.insert(self._viewer, layers[-1])
        return layers

    def _fit_view(self) -> None:
        own = [layer for layer in self.channels.values() if layer.ndim == self._viewer.dims.ndim]
        self._viewer.fit_to_view(layers=own or None)

    def _is_spare(self, layer: Any) -> bool:
        tag, study = layer.metadata.get(TAG), self._session.study
        return bool(tag and study and not tag.borrowed and tag.image.existing_study() == study.folder)

    def _are_channels(self, image: Opened, layers: list[Any]) -> bool:
        if not image.stack or not layers or (image.axes and image.arrays and not image.axes.endswith("YX")):
            return False
        shape = frame_shape(image.stack)
        wanted = tuple(shape[axis] for axis in kept_axes(shape))
        numbers = {self._channel(layer, layers) for layer in layers}
        return len(numbers) == len(image.channels) and all(layer.data.shape == wanted for layer in layers)

    def _channel(self, layer: Any, layers: list[Any]) -> int:
        tag = layer.metadata.get(TAG)
        if tag and tag.channel is not None and len(tag.image.channels) > 1:
            return int(tag.channel)
        image = self._shown[0]
        if tag and image and len(image.paths) > 1 and tag.image.paths[0] in image.paths:
            return image.paths.index(tag.image.paths[0])
        return layers.index(layer)

    def _withhold(self, layers: list[Any]) -> Steps:
        """Take layers out of the list, since a hidden one still shows in its thumbnail."""
        back = [layer for layer in self._withheld if layer not in layers]
        self._withheld = [
            layer for layer in layers if layer in self._viewer.layers or layer in self._withheld
        ]
        for layer in back:
            yield from listed.insert(self._viewer, layer)
        yield from listed.remove(self._viewer, layers)

    def _refer_to(self, layer: Any) -> None:
        for name in _MOVES:
            if self.reference is not None:
                getattr(self.reference.events, name).disconnect(self._on_move)
            if layer is not None:
                getattr(layer.events, name).connect(self._on_move)
        self.reference = layer
        self.moved.emit()

    def _on_move(self) -> None:
        self.moved.emit()


def _can_show(layers: list[Any], image: Opened) -> bool:
    """Tell whether another disc's layers have the axes and the names for an image's channels."""
    assert image.stack
    wanted = len(kept_axes(frame_shape(image.stack))), image.channels
    return [(layer.ndim, layer.metadata[TAG].image.channels) for layer in layers] == [wanted] * len(
        image.channels
    )


def _refill(layers: list[Any], described: list[LayerData]) -> Steps:
    for layer, (data, settings, _) in zip(layers, described, strict=True):
        layer.data = data
        layer.metadata.update(settings["metadata"])
        layer.contrast_limits = settings["contrast_limits"]
        yield
    for layer, (_, settings, _) in zip(layers, described, strict=True):  # at once, or their units would clash
        if not np.array_equal(layer.scale, settings["scale"]):
            layer.scale = settings["scale"]
        layer.units = settings["units"]
