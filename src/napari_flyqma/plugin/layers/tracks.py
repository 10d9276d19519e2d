"""The Tracks layer: each cell's path, in the colour of its lineage, genotype or origin."""

import pandas as pd
from napari.layers import Tracks
from napari.utils.colormaps import Colormap

from napari_flyqma.lineage.tracks import ORIGIN_KEY
from napari_flyqma.model.schemes import Scheme
from napari_flyqma.plugin.layers.base import StudyLayer
from napari_flyqma.plugin.layers.channels import AXIS_LABELS, kept_axes

COLORINGS = ("lineage", "genotype", "origin")
_TAIL_FRAMES = 12
_LINEAGE_COLORS = Scheme("multicolor", ("",) * 8)


class TrackLayer(StudyLayer):
    coloring = COLORINGS[0]
    _drawn: tuple[object, ...] = ()

    def sync(self) -> None:
        """Draw a movie's tracks. One with a single frame has none."""
        graph, outlines = self.state.track_graph, self.state.outlines
        if (wanted := (graph, outlines, self.coloring)) == self._drawn:
            return
        self._drawn = wanted
        if not (graph and outlines):
            self.discard()
            return
        axes, scheme = [AXIS_LABELS[axis] for axis in kept_axes(outlines.array.shape)], self.state.scheme
        points = graph.points[graph.points["track"] > 0].sort_values(["track", "t"])
        if "t" not in axes or not len(points):
            self.discard()
            return
        data, born = points[["track", *axes]].to_numpy(float), graph.tracks.query("parent_track > 0")
        if self.layer is None or self.layer.ndim != len(axes):
            self.replace(
                Tracks(
                    data[:1],
                    name="Tracks",
                    tail_length=_TAIL_FRAMES,
                    tail_width=3,
                    blending="translucent_no_depth",
                )
            )
        self.layer.color_by = "track_id"  # the only feature that outlives new data
        self.layer.data = data
        self.layer.graph = {
            track: [mother] for track, mother in born[["track", "parent_track"]].to_numpy().tolist()
        }
        origins = graph.tracks["origin"].map(ORIGIN_KEY.names.index).to_numpy()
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
        self.layer.color_by = self.coloring
        self.show()
