"""The Nuclei layer, on which napari's own brush, eraser and bucket edit the study."""

from collections.abc import Callable
from typing import Any

import numpy as np
from napari.layers import Labels

from napari_flyqma.model.arrays import Array, Integers
from napari_flyqma.plugin.layers.images import ImageLayers
from napari_flyqma.plugin.layers.outlined import Outlined
from napari_flyqma.plugin.layers.placement import kept_axes
from napari_flyqma.plugin.messages import report
from napari_flyqma.plugin.session import Session
from napari_flyqma.plugin.turns import Steps
from napari_flyqma.study.discs.image_disc import ImageDisc
from napari_flyqma.study.storage.labels import Voxels


class NucleusLayer(Outlined):
    """`changed` is called with the voxels of one plane whenever they get other labels."""

    def __init__(
        self, viewer: Any, session: Session, images: ImageLayers, changed: Callable[[Voxels], None]
    ) -> None:
        super().__init__(viewer, session, images)
        self._changed = changed

    @property
    def is_flat(self) -> bool:
        """Whether each nucleus lies in one plane."""
        disc = self.session.disc
        return bool(self.outlines and isinstance(disc, ImageDisc) and not disc.nuclei[1].volumetric)

    def take_outlines(self) -> Steps:
        """Show the session's outlines, if they are others."""
        outlines, disc = self.session.outlines, self.session.disc
        if outlines and outlines is not self.outlines and disc and disc.record.files:
            self.outlines = outlines
            yield from self.display(outlines.array)
            yield from self.resume()

    def make(self, data: Array, transform: dict[str, Any]) -> Labels:
        # Filled, since napari's contours take as long as three repaints of a large plane.
        layer = Labels(data, name="Nuclei", opacity=0.4, visible=False, **transform)
        layer.events.paint.connect(self._on_paint)
        layer.events.data.connect(self.on_data)
        layer.events.mode.connect(self._load_brush)
        layer.events.visible.connect(self._load_brush)
        return layer

    def sync(self) -> None:
        """Follow edits to the outlines on show."""
        outlines, disc = self.outlines, self.session.disc
        if not (outlines and disc and outlines is self.session.outlines):
            self.suspend()
        elif disc.labels is not outlines.stored:
            earlier, outlines.stored = outlines.stored, disc.labels
            for voxels, _, labels in outlines.stored.differences(earlier):
                self.patch_voxels(voxels, labels)
                self._changed(voxels)

    def use_tool(self, mode: str) -> None:
        """Hand the user one of napari's tools, loaded with the selected nucleus's label or else a new one."""
        if self.outlines:
            self.session.turns.run(self.show(activate=True))
            self.session.turns.later(lambda: self._take_tool(mode), urgent=True)

    def _take_tool(self, mode: str) -> None:
        if not (self.outlines and (disc := self.session.disc)):
            return
        chosen = min(self.session.selection, default=None)
        self.layer.selected_label = chosen[1] if chosen else self.outlines.stored.unused_label
        record = disc.nuclei[1]  # type: ignore[attr-defined]
        self.layer.brush_size = max(2, round((record.diameter or 15) / 3))
        self.layer.n_edit_dimensions = 3 if record.volumetric else 2
        self.layer.mode = mode

    def unload_brush(self) -> None:
        """Take a new label, since the brush's would add to another nucleus on a plane that has its own."""
        if self.outlines and self.layer.visible and self.layer.mode in ("paint", "polygon", "fill"):
            self.layer.selected_label = self.outlines.stored.unused_label

    def on_data(self) -> None:
        """Take an array that was put in the layer for the disc's nuclei."""
        if self.outlines and (disc := self.session.disc):
            labels = np.array(self.layer.data)
            self.outlines = None  # the next look at the study puts its own array back
            self.session.run("Using these nuclei", lambda study, _: study.use_nuclei(labels, disc=disc.name))

    def _load_brush(self) -> None:
        """napari's tools start with label 1, which would add to a nucleus somewhere else."""
        if not self.layer.visible:  # napari fails to add a hidden layer whose brush has a label above 255
            self.layer.selected_label = 1
        is_unset = self.layer.selected_label == 1 and (0, 1) not in self.session.selection
        if self.outlines and self.layer.visible and self.layer.mode in ("paint", "polygon") and is_unset:
            self.layer.selected_label = self.outlines.stored.unused_label

    def _on_paint(self, event: Any) -> None:
        if not (outlines := self.outlines):
            return
        touched = np.concatenate([_touched(atom) for atom in event.value], axis=1)
        places = np.zeros((4, touched.shape[1]), np.int64)
        places[kept_axes(outlines.array.shape)] = touched
        voxels: Voxels = tuple(places)  # type: ignore[assignment]
        try:
            self.session.edit(
                lambda study, disc: study.paint_nuclei(voxels, outlines.array[voxels], disc=disc)
            )
        except Exception as error:
            self.patch_voxels(voxels, outlines.stored.at(voxels))
            report(error)


def _touched(atom: Any) -> Integers:
    """Return the (axes, N) indices in one item of a `paint` event: a masked box, or indices with values."""
    if not isinstance(atom[0][0], slice):
        return np.array(np.broadcast_arrays(*atom[0])).reshape(len(atom[0]), -1)
    box, mask, before = atom[:3]
    corner = np.array([[part.start or 0] for part in box])
    indices: Integers = np.array(np.nonzero(np.ones(before.shape, bool) if mask is None else mask)) + corner
    return indices
