"""One drawn shape, whichever program drew it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from napari_flyqma.model.arrays import Floats
from napari_flyqma.model.regions import Plane

#: Fiji and QuPath put whole numbers at a pixel's corner, and we at its centre.
CORNER = 0.5
# With this many sides a polygon is within 0.1 pixel of a circle 2,000 pixels across.
_ELLIPSE_SIDES = 256


@dataclass(frozen=True)
class Drawing:
    """An area (whose inner outlines are holes), a line or a point, as (N, 2) arrays of y, x.

    `pinned` tells that `plane` is meant, and not merely where the image stood while it was drawn.
    `mode` is a region's and `band` a furrow's, where the file was written by us.
    `open_axis` is that of `plane` along which Fiji gives no position, which to Fiji means all.
    """

    kind: Literal["area", "line", "point"]
    outlines: list[Floats]
    name: str = ""
    plane: Plane | None = None
    pinned: bool = False
    mode: str | None = None
    band: tuple[float, float] | None = None
    open_axis: int | None = None


def ellipse(centre: Floats, first: Floats, second: Floats) -> Floats:
    """Return the outline of an ellipse, given its centre and two semi-axes as vectors."""
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_SIDES, endpoint=False)[:, None]
    outline: Floats = centre + np.cos(angles) * first + np.sin(angles) * second
    return outline
