"""A layer that the plugin makes once and changes in place, and that the user is free to delete."""

from typing import Any

from napari.layers import Labels

from napari_flyqma.model.arrays import Array, Integers
from napari_flyqma.plugin.layers import listed
from napari_flyqma.plugin.session import Session
from napari_flyqma.plugin.turns import Steps

#: The key of `layer.metadata` that marks a layer as a view of the study, and says what it shows.
VIEW = "flyqma_view"
#: The key of a function that returns the session, by which the writers find the study.
SESSION = "flyqma_session"


class Owned:
    """Holds at most one layer. Deleting that from the viewer loses nothing, and `show` puts it back."""

    def __init__(self, viewer: Any, session: Session) -> None:
        self.viewer, self.session = viewer, session
        self.layer: Any = None

    @property
    def is_shown(self) -> bool:
        return self.layer is not None and self.layer in self.viewer.layers

    def replace(self, layer: Any) -> None:
        self.discard()
        layer.metadata.update({VIEW: layer.name, SESSION: lambda: self.session})
        self.layer = layer

    def discard(self) -> None:
        """Hide the layer at once, and let go of it."""
        if self.is_shown:
            self.layer.visible = False
            self.session.turns.run(self.remove())
        self.layer = None

    def show(self, *, activate: bool = False) -> Steps:
        """Put the layer in the viewer. Unless asked to `activate` it, leave the user's tool as it is."""
        if self.layer is not None:
            yield from listed.insert(self.viewer, self.layer)
        if activate and self.is_shown and not self.layer.visible:  # napari draws it anew even if it was
            self.layer.visible = True
            yield
        if activate and self.is_shown:
            self.viewer.layers.selection.active = self.layer
            yield

    def put(self, layer: Any) -> None:
        """Show another layer in its place."""

        def steps() -> Steps:
            yield from self.show()
            layer.visible = self.layer is layer

        layer.visible = False  # or napari would draw it in the same step that adds it
        self.replace(layer)
        self.session.turns.run(steps())

    def remove(self) -> Steps:
        return listed.remove(self.viewer, [self.layer])

    def patch(self, index: tuple[Integers, ...], values: Array) -> None:
        """Change pixels of a Labels layer, and repaint only those."""
        layer: Labels = self.layer
        if self.is_shown and layer.visible and layer.loaded:
            with layer.events.paint.blocker():
                layer.data_setitem(index, values)
        else:
            layer.data[index] = values
