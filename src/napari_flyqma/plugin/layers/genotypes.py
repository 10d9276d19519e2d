"""The Genotypes layer: each nucleus in the colour of its label."""

from typing import Any

import numpy as np
import pandas as pd
from napari.layers import Labels
from napari.utils.colormaps import CyclicLabelColormap

from napari_flyqma.model.arrays import Array, Integers
from napari_flyqma.plugin.layers import looks
from napari_flyqma.plugin.layers.images import ImageLayers
from napari_flyqma.plugin.layers.outlined import Outlined
from napari_flyqma.plugin.layers.placement import shown_plane, shows_planes
from napari_flyqma.plugin.session import Session
from napari_flyqma.plugin.turns import Steps
from napari_flyqma.study.storage.labels import Voxels

# Past this many nuclei it is quicker to draw their planes anew.
_MOST_PATCHED = 24
# The pixels that are drawn in one step.
_BAND = 500_000


class GenotypeLayer(Outlined):
    """A plane is drawn when it comes into view, and after that only where it changes."""

    def __init__(self, viewer: Any, session: Session, images: ImageLayers) -> None:
        super().__init__(viewer, session, images)
        self.only_disagreements = False
        self._only_outlines = False
        self._cells: pd.DataFrame | None = None
        self._automatic = looks.Automatic.of(None)
        self._looks = looks.Looks(self._automatic.keys, np.empty(0, np.uint8))
        self._pixels: Array = np.zeros((1, 1, 1, 1), np.uint8)
        self._drawn: set[tuple[int, int]] = set()

    def take_outlines(self) -> Steps:
        """Show the session's outlines, if they are others."""
        if (outlines := self.session.outlines) and outlines is not self.outlines and self.session.disc:
            is_new, self.outlines = not self.is_shown, outlines
            self._pixels, self._drawn = np.zeros(outlines.array.shape, np.uint8), set()
            self._choose_looks()
            yield from self.display(self._pixels)
            yield from self._draw()
            yield from self.resume()
            # Taking over from a layer with a tool in hand would cut short the shape that is being drawn.
            has_tool = getattr(self.viewer.layers.selection.active, "mode", "pan_zoom") != "pan_zoom"
            yield from self.show(activate=is_new and self.outlines is outlines and not has_tool)

    def make(self, data: Array, transform: dict[str, Any]) -> Labels:
        layer = Labels(data, name="Genotypes", colormap=self._colormap(), opacity=1.0, **transform)
        # Painting on it would change colours and no label.
        layer.editable = False
        layer.events.editable.connect(self._keep_uneditable)
        return layer

    def sync(self) -> None:
        """Follow the labels and the selection of the outlines on show."""
        if not (self.outlines and self.session.disc and self.outlines is self.session.outlines):
            self.suspend()
            return
        before = self._looks
        self._choose_looks()
        if len(changed := self._looks.differing(before)) > _MOST_PATCHED:
            self._drawn.clear()
            self.draw_visible()
        else:
            for t in np.unique(changed >> 32).tolist():
                self._redraw_nuclei(t, changed[changed >> 32 == t] & 0xFFFFFFFF)

    def show_only_outlines(self, only: bool) -> None:
        """Leave out the genotypes' colours, so that outlines can be judged against the stain."""
        self._only_outlines = only
        if self.layer is not None:
            self.layer.colormap = self._colormap()

    def draw_visible(self) -> None:
        """Have the planes in view drawn, if they are not yet."""
        self.session.turns.run(self._draw())

    def redraw(self, voxels: Voxels) -> None:
        """Draw again the box about some voxels of one plane, edges of their neighbours included."""
        t, z = int(voxels[0][0]), int(voxels[1][0])
        if not self.outlines or self.outlines is not self.session.outlines or (t, z) not in self._drawn:
            return
        written = tuple(slice(max(int(index.min()) - 1, 0), int(index.max()) + 2) for index in voxels[2:])
        fresh = self._looks.render(self.outlines.array[t, z], t, written)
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

    def _choose_looks(self) -> None:
        session = self.session
        assert session.disc
        if session.last_cells is not self._cells:
            self._cells, self._automatic = session.last_cells, looks.Automatic.of(session.last_cells)
        self._looks = looks.choose_looks(
            self._automatic,
            session.disc.marked,
            session.selection,
            session.scheme,
            blind=session.blind,
            only_disagreements=self.only_disagreements,
        )

    def _draw(self) -> Steps:
        if not ((outlines := self.outlines) and self.is_shown):
            return
        shape = self._pixels.shape
        planes = (
            {shown_plane(self.viewer, self.layer, shape)}
            if shows_planes(self.viewer)
            else np.ndindex(shape[:2])
        )
        missing, rows = set(planes) - self._drawn, max(1, _BAND // shape[3])
        self._drawn |= missing  # from here on, so that an edit between two bands is patched in
        for t, z in missing:
            for top in range(0, shape[2], rows):
                band = slice(top, top + rows), slice(0, shape[3])
                self._pixels[t, z][band] = self._looks.render(outlines.array[t, z], t, band)
                yield
        if missing:
            self.layer.refresh(extent=False)
            yield

    def _colormap(self) -> Any:
        """A cycle as long as a byte is a plain table. napari's direct colormap would compile for a second."""
        return CyclicLabelColormap(colors=looks.colors(only_outlines=self._only_outlines))

    def _keep_uneditable(self) -> None:
        self.layer.editable = False
