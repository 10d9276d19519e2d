"""What the Regions and Furrow layers share. Both are flat, so what is drawn on them shows on every plane."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from napari.layers import Shapes

from napari_flyqma.model.arrays import Floats
from napari_flyqma.model.errors import InputError
from napari_flyqma.plugin.layers.images import ImageLayers
from napari_flyqma.plugin.layers.owned import Owned
from napari_flyqma.plugin.layers.placement import apply_transform, transform_like
from napari_flyqma.plugin.messages import report
from napari_flyqma.plugin.session import Session
from napari_flyqma.plugin.turns import Steps

# A line's width as a share of the disc's.
_LINE_WIDTH = 1 / 250


class Drawn(Owned):
    """A subclass says what it `wanted`, how to `write` that to the layer, and how to `save` the layer."""

    name = ""
    color = "white"

    def __init__(self, viewer: Any, session: Session, images: ImageLayers) -> None:
        super().__init__(viewer, session)
        self._images = images
        #: What the layer stands for, as `wanted` gave it.
        self.written: object = None
        self._writing = self._in_gesture = self._has_names = self._is_due = False

    def wanted(self) -> tuple[object, ...]:
        """Return what the study says the layer should show, the disc's id first; empty for nothing."""
        raise NotImplementedError

    def write(self) -> None:
        raise NotImplementedError

    def save(self) -> None:
        raise NotImplementedError

    @property
    def extent(self) -> float:
        """The disc's longer side in the units of its cells' positions."""
        outlines, disc = self.session.outlines, self.session.disc
        if outlines:
            return float(max(outlines.array.shape[2:]) * outlines.grid.step[3])
        return float(max(disc.record.shape[2:])) if disc else 0.0

    def sync(self) -> Steps:
        """Show what the study has, if that is something else."""
        if self.layer is None and any(self.wanted()[1:2]):
            self._make()
            yield
        if self.layer is not None and self.wanted() != self.written:
            self.rewrite()
            yield
            if self.layer.nshapes:
                yield from self.show()
        yield from self._show_names()

    def rewrite(self) -> None:
        if self.layer is not None and (wanted := self.wanted()) != self.written:
            self.written = wanted
            with self.writing():
                self.write()
            self._in_gesture = False

    def place(self) -> None:
        if self.layer is not None:
            apply_transform(self.layer, transform_like(self._images.reference, 2))

    def use_tool(self, mode: str) -> None:
        """Hand the user one of napari's tools for shapes, on a layer that may be empty."""
        if not self.session.disc:
            raise InputError("Press Analyse first.")

        def steps() -> Steps:
            self._make()
            yield
            yield from self.sync()
            yield from self.show(activate=True)
            self.layer.selected_data = set()
            self.layer.current_edge_width = self.extent * _LINE_WIDTH
            self.layer.mode = mode

        self.session.turns.run(steps(), urgent=True)

    @contextmanager
    def writing(self) -> Iterator[None]:
        self._writing = True
        try:
            yield
        finally:
            self._writing = False

    def set_shapes(self, shapes: Sequence[tuple[Floats, str]]) -> None:
        self.layer.data = []
        if shapes:
            vertices, kinds = zip(*shapes, strict=True)
            self.layer.add(list(vertices), shape_type=list(kinds), edge_width=self.extent * _LINE_WIDTH)

    def _make(self) -> None:
        if self.layer is not None:
            return
        layer = Shapes(
            ndim=2,
            name=self.name,
            features={"name": np.empty(0, object), "ring": np.empty(0, int)},
            feature_defaults={"name": "", "ring": -1},
            text={
                "string": "{name}",
                "color": self.color,
                "size": 10,
                "anchor": "upper_left",
                "visible": False,
            },
            edge_color=self.color,
            face_color="transparent",
            opacity=1.0,
            **transform_like(self._images.reference, 2),
        )
        layer.events.data.connect(self._on_data)
        layer.events.features.connect(self._on_change)  # all that pasting sends
        self.replace(layer)

    def _show_names(self) -> Steps:
        """Show them after the shapes, since the first paint of each compiles its shaders."""
        if not self._has_names and self.is_shown and self.layer.nshapes:
            self._has_names = self.layer.text.visible = True
            yield

    def _on_data(self, event: Any) -> None:
        self._in_gesture = str(event.action).endswith("ing")
        self._on_change()

    def _on_change(self) -> None:
        # napari is still in its own handler when it tells of a change.
        if not (self._writing or self._is_due):
            self._is_due = True
            self.session.turns.later(self._save_gesture, urgent=True)

    def _save_gesture(self) -> None:
        self._is_due = False
        if self._in_gesture or self.written != self.wanted() or not self.session.disc:
            return
        try:
            self.save()
        except Exception as error:
            self.written = None
            self.rewrite()
            report(error)
