"""The layers that we made of files that are open but not on show."""

import re
from collections.abc import Sequence
from typing import Any

from napari_flyqma.plugin.layers import listed
from napari_flyqma.plugin.layers.channels import TAG
from napari_flyqma.plugin.turns import Steps


class Aside:
    """They are kept out of the viewer, and the dock still lists their images.

    Even when hidden they would stretch the sliders, clash in units and take the channels' names.
    """

    def __init__(self, viewer: Any) -> None:
        self._viewer, self._list = viewer, viewer.layers
        self.layers: list[Any] = []

    def make_room(self, shown: Sequence[Any], others: Sequence[Any]) -> Steps:
        """Take our layers among `others` out of the viewer."""
        tagged = [layer for layer in others if layer in self._list and TAG in layer.metadata]
        if not (ours := [layer for layer in tagged if not layer.metadata[TAG].borrowed]):
            return
        self.layers += ours
        yield from listed.remove(self._viewer, ours)
        for layer in shown:  # napari numbered those whose names were taken
            if (name := re.fullmatch(r"(.*) \[\d+\]", layer.name)) and name[1] not in self._list:
                layer.name = name[1]

    def take(self, wanted: Sequence[Any]) -> list[Any]:
        """Give up those of some layers that are here."""
        found = [layer for layer in wanted if layer in self.layers]
        self.layers = [layer for layer in self.layers if layer not in found]
        return found

    def forget_reopened(self) -> None:
        present = [layer.metadata[TAG].image for layer in self._list if TAG in layer.metadata]
        self.take([layer for layer in self.layers if any(map(layer.metadata[TAG].image.is_same, present))])
