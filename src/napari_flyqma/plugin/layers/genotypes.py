"""The Genotypes layer: each nucleus in the colour of its label."""

from typing import Any

import numpy as np
import pandas as pd
from napari.utils.colormaps import CyclicLabelColormap

from napari_flyqma.model.arrays import Array, Integers
from napari_flyqma.plugin.layers import looks
from napari_flyqma.plugin.layers.images import ImageLayers
from napari_flyqma.plugin.layers.outlined import Outlined
from napari_flyqma.plugin.layers.placement import shown_plane, shows_planes
from napari_flyqma.plugin.session import Session
from napari_flyqma.study.storage.labels import Voxels

# Past this many nuclei it is quicker to draw their planes anew.
_MOST_PATCHED = 24


class GenotypeLayer(Outlined):
    """A plane is drawn when it comes into view, and after that only where it changes."""

    def __init__(self, viewer: Any, session: Session, images: ImageLayers) -> None:
        super().__init__(viewer, session, images)
        self.only_disagreements = False
        self._cells: pd.DataFrame | None = None
        self._automatic = looks.Automatic.of(None)
        self._looks = looks.Looks(self._automatic.keys, np.empty(0, np.uint8))
        self._pixels: Array = np.zeros((1, 1, 1, 1), np.uint8)
        self._drawn: set[tuple[int, int]] = set()

    def sync(self) -> None:
        session = self.session
        if not (session.outlines and session.disc):
            self.outlines = None
            return
        if session.last_cells is not self._cells:
            self._cells, self._automatic = session.last_cells, looks.Automatic.of(session.last_cells)
        before = self._looks
        self._looks = looks.choose_looks(
            self._automatic,
            session.disc.marked,
            session.selection,
            session.scheme,
            blind=session.blind,
            only_disagreements=self.only_disagreements,
        )
        if session.outlines is not self.outlines:
            self._start()
        elif len(changed := self._looks.differing(before)) > _MOST_PATCHED:
            self._drawn.clear()
            self.draw_visible()
        else:
            for t in np.unique(changed >> 32).tolist():
                self._redraw_nuclei(t, changed[changed >> 32 == t] & 0xFFFFFFFF)

    def mute(self, muted: bool) -> None:
        """Show only the selection, so that outlines can be judged against the stain."""
        if self.layer is not None:
            self.layer.colormap = _colormap(muted)

    def draw_visible(self) -> None:
        """Draw the planes in view that are not drawn yet."""
        if not (self.outlines and self.is_shown):
            return
        shape = self._pixels.shape
        planes = (
            {shown_plane(self.viewer, self.layer, shape)}
            if shows_planes(self.viewer)
            else np.ndindex(shape[:2])
        )
        if missing := set(planes) - self._drawn:
            for t, z in missing:
                self._pixels[t, z] = self._looks.render(self.outlines.array[t, z], t)
            self._drawn |= missing
            self.layer.refresh(extent=False)

    def redraw(self, voxels: Voxels) -> None:
        """Draw again the box about some voxels of one plane, edges of their neighbours included."""
        t, z = int(voxels[0][0]), int(voxels[1][0])
        if not self.outlines or self.outlines is not self.session.outlines or (t, z) not in self._drawn:
            return
        # A pixel's edge depends on those beside it, so one more is read than is written.
        written, read = (
            tuple(
                slice(max(int(index.min()) - margin, 0), int(index.max()) + 1 + margin)
                for index in voxels[2:]
            )
            for margin in (1, 2)
        )
        inner = tuple(slice(w.start - r.start, w.stop - r.start) for w, r in zip(written, read, strict=True))
        fresh = self._looks.render(self.outlines.array[t, z][read], t)[inner]
        y, x = np.nonzero(fresh != self._pixels[t, z][written])
        if len(y):
            changed = (np.full_like(y, t), np.full_like(y, z), y + written[0].start, x + written[1].start)
            self.patch_voxels(changed, fresh[y, x])

    def _redraw_nuclei(self, t: int, labels: Integers) -> None:
        assert self.outlines
        voxels = np.array(self.outlines.stored.voxels(t, labels.tolist()))
        sections = voxels[1] << 32 | self.outlines.array[tuple(voxels)]
        for section in np.unique(sections):
            self.redraw(tuple(voxels[:, sections == section]))

    def _start(self) -> None:
        self.outlines = self.session.outlines
        assert self.outlines
        self._pixels, self._drawn = np.zeros(self.outlines.array.shape, np.uint8), set()
        if self.display(self._pixels, name="Genotypes", colormap=_colormap(False), opacity=1.0):
            # Painting on it would change colours and no label.
            self.layer.editable = False
            self.layer.events.editable.connect(self._keep_uneditable)
        self.show(activate=not self.is_shown)
        self.draw_visible()

    def _keep_uneditable(self) -> None:
        self.layer.editable = False


def _colormap(only_selection: bool) -> Any:
    """A cycle as long as a byte is a plain table. napari's direct colormap would compile for a second."""
    return CyclicLabelColormap(colors=looks.colors(only_selection=only_selection))
