"""The Tracks layer: each cell's path, in the colour of its lineage, genotype or origin."""

from typing import Any

import pandas as pd
from napari.layers import Tracks
from napari.utils.colormaps import Colormap

from napari_flyqma.lineage.tracks import ORIGIN_KEY
from napari_flyqma.model.schemes import Scheme
from napari_flyqma.plugin.layers.images import ImageLayers
from napari_flyqma.plugin.layers.owned import Owned
from napari_flyqma.plugin.layers.placement import AXIS_LABELS, apply_transform, kept_axes, transform_like
from napari_flyqma.plugin.session import Session
from napari_flyqma.plugin.turns import Steps
from napari_flyqma.study.viewing.tracing import Traced

COLORINGS = ("lineage", "genotype", "origin")
_TAIL_FRAMES = 12
_LINEAGE_COLORS = Scheme("multicolor", ("",) * 8)


class TrackLayer(Owned):
    def __init__(self, viewer: Any, session: Session, images: ImageLayers) -> None:
        super().__init__(viewer, session)
        self._images = images
        images.moved.connect(self._place)

    def display(self, traced: Traced | None, coloring: str) -> Steps:
        """Draw a movie's tracks. One with a single frame has none."""
        if not (traced and (outlines := self.session.outlines)):
            yield from self.remove()
            return
        axes, scheme = [AXIS_LABELS[axis] for axis in kept_axes(outlines.array.shape)], self.session.scheme
        points = traced.points[traced.points["track"] > 0].sort_values(["track", "t"])
        if "t" not in axes or not len(points):
            yield from self.remove()
            return
        data, born = points[["track", *axes]].to_numpy(float), traced.tracks.query("parent_track > 0")
        if self.layer is None or self.layer.ndim != len(axes):
            yield from self.remove()
            self.replace(
                Tracks(
                    data[:1],
                    name="Tracks",
                    tail_length=_TAIL_FRAMES,
                    tail_width=3,
                    blending="translucent_no_depth",
                )
            )
            yield
        self.layer.color_by = "track_id"  # the only feature that outlives new data
        self.layer.data = data
        self.layer.graph = {
            track: [mother] for track, mother in born[["track", "parent_track"]].to_numpy().tolist()
        }
        origins = traced.tracks["origin"].map(ORIGIN_KEY.names.index).to_numpy()
        classes = {
            "lineage": (points["lineage"].to_numpy() % len(_LINEAGE_COLORS.names), _LINEAGE_COLORS),
            "genotype": (points["genotype"].to_numpy(), scheme),
            "origin": (origins[points["track"] - 1], ORIGIN_KEY),
        }
        # A colormap takes values from 0 to 1, so each class gets an equal part of that; unlabelled the first.
        self.layer.features = pd.DataFrame(
            {name: (own + 1.5) / (len(key.names) + 1) for name, (own, key) in classes.items()}
        )
        self.layer.colormaps_dict = {
            name: Colormap([key.color(each) for each in range(-1, len(key.names))], interpolation="zero")
            for name, (_, key) in classes.items()
        }
        self.layer.color_by = coloring
        self._place()
        yield
        yield from self.show()

    def _place(self) -> None:
        reference = self._images.reference
        if self.layer is not None and (reference is None or reference.ndim == self.layer.ndim):
            apply_transform(self.layer, transform_like(reference, self.layer.ndim))
