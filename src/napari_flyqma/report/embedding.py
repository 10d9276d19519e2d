"""Making a page: plots described but not drawn yet, plots and pictures as data, and the template filled."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import jinja2
import numpy as np
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure

from napari_flyqma import __version__
from napari_flyqma.io.files import replacing
from napari_flyqma.model.arrays import Array
from napari_flyqma.plots.export import COLUMN, Draw, Size, make_figure, rgb_pixels, svg_bytes


@dataclass(frozen=True, eq=False)
class Plot:
    """`name` heads its caption and names its file. `draw` must be picklable to be drawn in a worker."""

    name: str
    caption: str
    draw: Draw
    size: Size = COLUMN


# Colour is kept at full resolution, since outlines are thin.
_JPEG = (cv2.IMWRITE_JPEG_QUALITY, 75, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444)
_WEBP = (cv2.IMWRITE_WEBP_QUALITY, 55)
_SMALL_DPI = 120
# SVG takes about 100 bytes for each point, so clouds of more than this many become a bitmap within it.
_MOST_VECTOR_POINTS = 800


@dataclass(frozen=True)
class Embedded:
    """An image as a `data:` address, with its caption and a key of (name, colour)."""

    source: str
    name: str
    caption: str
    key: Sequence[tuple[str, str]] = ()


def embed_plot(plot: Plot, *, small: bool = False) -> Embedded:
    """Draw a plot as SVG or, where a page has hundreds and each must be `small`, as a bitmap."""
    figure = make_figure(plot.draw, plot.size)
    for ax in figure.axes:
        ax.minorticks_off()  # those of a logarithmic axis take as long as all the rest
    if small:
        return embed_picture(rgb_pixels(figure, _SMALL_DPI), plot.name, plot.caption, small=True)
    _rasterize_clouds(figure)
    return Embedded(_address("image/svg+xml", svg_bytes(figure)), plot.name, plot.caption)


def embed_picture(
    picture: Array, name: str, caption: str, key: Sequence[tuple[str, str]] = (), *, small: bool = False
) -> Embedded:
    """Pack a (Y, X, 3) picture as JPEG, which is quick, or if it must be `small` as WebP."""
    kind, options = ("webp", _WEBP) if small else ("jpeg", _JPEG)
    _, data = cv2.imencode(f".{kind}", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR), options)
    return Embedded(_address(f"image/{kind}", data.tobytes()), name, caption, key)


def _address(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def _rasterize_clouds(figure: Figure) -> None:
    for ax in figure.axes:
        clouds = {line: np.size(line.get_xdata()) for line in ax.lines if line.get_linestyle() == "None"}
        dots = {
            part: np.size(part.get_offsets()) // 2
            for part in ax.collections
            if isinstance(part, PathCollection)
        }
        sizes = clouds | dots
        if sum(sizes.values()) > _MOST_VECTOR_POINTS:
            for artist, size in sizes.items():
                artist.set_rasterized(size > _MOST_VECTOR_POINTS / 10)


def write_page(path: Path, template: str, **values: Any) -> None:
    """Write one of `templates/`, which extend `base.html`, whole or not at all. Every value is escaped."""
    parts = _environment().get_template(template).generate(version=__version__, **values)
    with (
        replacing(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="replace", newline="\n") as file,
    ):
        file.writelines(parts)


@cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
