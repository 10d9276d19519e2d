"""Keeps the layers of the session's image on show, and those of other images out of the way."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from qtpy.QtCore import QObject, Signal

from napari_flyqma.plugin.layers import listed, matching
from napari_flyqma.plugin.layers.aside import Aside
from napari_flyqma.plugin.layers.channels import TAG, Tag, channel_layers, contrast_limits
from napari_flyqma.plugin.layers.units import restore_units
from napari_flyqma.plugin.session import Session
from napari_flyqma.plugin.turns import Steps

if TYPE_CHECKING:
    from napari_flyqma.plugin.layers.finding import Finder, Group
    from napari_flyqma.study.viewing.opened import Opened

_MOVES = ("scale", "translate", "rotate", "affine", "units")


class ImageLayers(QObject):
    """`groups` are the viewer's images. `channels` are the layers of the one on show, by channel number."""

    #: Sent when `reference` is another layer, or is moved or scaled.
    moved = Signal()

    def __init__(self, viewer: Any, session: Session) -> None:
        super().__init__()
        self._viewer, self._session = viewer, session
        self.groups: list[Group] = []
        self.channels: dict[int, Any] = {}
        #: The layer that all others lie over; None for a table, or until an image is split into channels.
        self.reference: Any = None
        #: The layers that are no longer news to the dock.
        self.seen: set[Any] = set()
        self.aside = Aside(viewer)
        self._finder: Finder | None = None
        self._shown: tuple[Opened | None, bool] = (None, False)
        self._withheld: list[Any] = []
        session.analysed.connect(lambda: session.turns.run(self._restore()))

    def close(self) -> Steps:
        """Give back the layers that could not be opened again."""
        yield from self._withhold([])
        yield from self._bring_back(
            [each for each in self.aside.layers if not each.metadata[TAG].image.paths]
        )
        self._refer_to(None)

    def find(self) -> None:
        """Bring `groups` up to date."""
        from napari_flyqma.plugin.layers.finding import Finder

        self._finder = self._finder or Finder()
        self.groups = self._finder.find([*self.aside.layers, *self._viewer.layers, *self._withheld])

    def layers_of(self, image: Opened | None) -> list[Any]:
        own = (group.layers for group in reversed(self.groups) if group.image.is_same(image))
        return list(next(own, ()))

    def forget_shown(self) -> None:
        """Have the next `sync` look afresh for the image's layers."""
        self._shown = (None, False)

    def retag(self, old: Opened, new: Opened) -> Steps:
        """Show an image that has no study yet as it was read with other axes."""
        layers = self.layers_of(old)
        if old.paths:
            yield from listed.remove(self._viewer, layers)
            yield from listed.create(self._viewer, channel_layers(new))
        else:
            for layer in layers:
                layer.metadata[TAG] = Tag(new, None, borrowed=True)
        self._session.show_image(new)
        yield from self.sync()

    def sync(self) -> Steps:
        session = self._session
        image, in_study = shown = (session.image, session.study is not None)
        is_table = session.disc is not None and not session.disc.record.files
        if shown != self._shown and (image or is_table or session.problem or not session.disc):
            (before, was_in_study), self._shown, extent = self._shown, shown, self._extent
            self.find()
            if image and in_study and self._can_take_over(image):
                yield from matching.refill(list(self.channels.values()), image)
            else:
                for _ in self._switch(before, image, in_study):
                    if not session.blind:  # a pause would show the reporter
                        yield
            self.find()
            is_other = not (image and image.is_same(before)) and (before or was_in_study or in_study)
            if is_other and (image or in_study) and (self._extent != extent or not self.channels):
                self._fit_view()
        if session.blind or self._withheld:
            reporters = [session.channels.index(name) for name in session.roles.reporter]
            mixed = [layer for layer in self.layers_of(session.image) if layer not in self.channels.values()]
            secret = [layer for index, layer in self.channels.items() if index in reporters]
            yield from self._withhold([*secret, *mixed] if session.blind else [])

    def _can_take_over(self, image: Opened) -> bool:
        """Tell whether the channels on show are another disc's, and will do for this one."""
        layers, present = list(self.channels.values()), [*self._viewer.layers, *self._withheld]
        are_spare = all(layer in present and self._is_spare(layer) for layer in layers)
        return are_spare and not self.layers_of(image) and matching.can_show(layers, image)

    def _switch(self, before: Opened | None, image: Opened | None, in_study: bool) -> Steps:
        yield from self._withhold([])
        layers = self.layers_of(image)
        others = [layer for group in self.groups for layer in group.layers if layer not in layers]
        others = [layer for layer in others if layer in self.seen]  # one just dropped has yet to be noticed
        takes_over = in_study or (image and not image.is_same(before))
        if in_study:
            yield from listed.remove(self._viewer, filter(self._is_spare, others))
        if takes_over:
            paths = image.paths if image and image.paths else None  # a file's other series stay
            series = [layer for group in self.groups if group.image.paths == paths for layer in group.layers]
            yield from self.aside.make_room(layers, [layer for layer in others if layer not in series])
        yield from self._bring_back(layers)
        if image and image.stack and in_study:
            yield from self._adopt(image, layers)
            layers = [layer for layer in self._viewer.layers if matching.is_channel_of(layer, image)]
        fits = image is not None and matching.are_channels(layers, image)
        self.channels = matching.by_channel(layers, image) if image and fits else {}
        self.seen.update(layers)
        for layer in self._viewer.layers:
            restore_units(layer)
        self._refer_to(next(iter(self.channels.values()), None))
        yield
        if takes_over:
            self.find()
            yield from self._reveal(image, layers)

    def _adopt(self, image: Opened, layers: list[Any]) -> Steps:
        """Give a study's disc a layer a channel: those that are open if they fit, else new ones."""
        split = [each for each in layers if TAG in each.metadata and each.metadata[TAG].channel is not None]
        kept = next((each for each in (layers, split) if matching.are_channels(each, image)), [])
        for number, layer in matching.by_channel(kept, image).items():
            borrowed = layer.metadata[TAG].borrowed if TAG in layer.metadata else True
            layer.metadata[TAG] = Tag(image, number, borrowed)
        rest = [layer for layer in layers if layer not in kept]
        on_disk = [layer for layer in rest if layer.source.path or self._is_spare(layer)]
        for layer in rest:
            layer.metadata[TAG] = Tag(image, None, borrowed=True)
        yield from listed.remove(self._viewer, on_disk)
        if not kept:
            yield from listed.create(self._viewer, channel_layers(image))

    def _bring_back(self, layers: list[Any]) -> Steps:
        for layer in self.aside.take(layers):
            restore_units(layer)
            yield from listed.insert(self._viewer, layer)

    def _restore(self) -> Steps:
        """Put back the channels that the user has deleted."""
        for layer in self.channels.values():
            if layer not in self._withheld:
                self.seen.add(layer)
                yield from listed.insert(self._viewer, layer)

    def _reveal(self, image: Opened | None, layers: list[Any]) -> Steps:
        """Show an image's layers if all are hidden, and hide the other images."""
        if not any(layer.visible for layer in layers):
            for index, layer in self.channels.items():
                if image and image.stack and TAG in layer.metadata and not layer.metadata[TAG].borrowed:
                    layer.contrast_limits = contrast_limits(image.stack)[index]
            for layer in layers:
                layer.visible = True
                yield
        for layer in list(self._viewer.layers):
            if layer in self.seen and layer not in layers and layer.visible:
                layer.visible = False
                yield
        if layers:  # the sliders may be where another image left them, past the end of this one
            dims, (first, last) = self._viewer.dims, layers[0].extent.world
            for axis in range(-min(len(first), dims.ndim), -2):
                if not first[axis] <= dims.point[axis] <= last[axis]:
                    dims.set_point(axis, first[axis])

    def _withhold(self, layers: list[Any]) -> Steps:
        """Take layers out of the list, since a hidden one still shows in its thumbnail."""
        for layer in [layer for layer in self._withheld if layer not in layers]:
            yield from listed.insert(self._viewer, layer)
        self._withheld = [each for each in layers if each in self._viewer.layers or each in self._withheld]
        yield from listed.remove(self._viewer, layers)

    @property
    def _extent(self) -> list[Any]:
        """The corners of the image on show. A view that suits one suits another with the same."""
        return [] if self.reference is None else list(self.reference.extent.world[:, -2:].flat)

    def _fit_view(self) -> None:
        own = [layer for layer in self.channels.values() if layer.ndim == self._viewer.dims.ndim]
        self._viewer.fit_to_view(layers=own or None)

    def _is_spare(self, layer: Any) -> bool:
        """Tell whether we made a layer of one of the study's discs, which is a click away."""
        tag, study = layer.metadata.get(TAG), self._session.study
        return bool(tag and study and not tag.borrowed and tag.image.existing_study() == study.folder)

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
