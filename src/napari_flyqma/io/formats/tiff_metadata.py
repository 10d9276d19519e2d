"""Channel names, colours and pixel size in each dialect of TIFF."""

import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from napari_flyqma.io.formats.stored import Index, Stored, ceiling, micrometres
from napari_flyqma.model.arrays import Array

_RESOLUTION_UNITS = {2: 25_400.0, 3: 10_000.0, 4: 1_000.0, 5: 1.0}
# A pixel of more micrometres than this in the resolution tags is a screen's or a printer's dots per inch.
_COARSEST_PIXEL = 20.0
_ALPHA = (tifffile.EXTRASAMPLE.ASSOCALPHA, tifffile.EXTRASAMPLE.UNASSALPHA)
# ImageJ keeps signed 16-bit values unsigned, with this straight line (function 0) as their calibration.
_SIGNED = {"cf": 0, "c0": -(2**15), "c1": 1}


def read_ome(tiff: tifffile.TiffFile) -> ElementTree.Element:
    """Return a file's OME metadata, which are empty if it has none."""
    return ElementTree.fromstring(tiff.ome_metadata or "<OME/>")


def stated_planes(ome: ElementTree.Element) -> int:
    """Count the planes that OME metadata promise, for each of which tifffile makes room."""
    images = ome.findall("{*}Image/{*}Pixels")
    sized = sum(math.prod(int(image.get(f"Size{axis}", 1)) for axis in "TCZ") for image in images)
    runs = ome.findall("{*}Image/{*}Pixels/{*}TiffData")
    return max(sized, sum(int(run.get("PlaneCount", run.get("NumPlanes", 0))) for run in runs))


def other_files(ome: ElementTree.Element) -> set[str]:
    """Return the names of the files that tifffile opens for an OME set's planes."""
    links = ome.iterfind("{*}Image/{*}Pixels/{*}TiffData/{*}UUID")
    return {link.get("FileName", "") for link in links if link.text != ome.get("UUID")}


def describe(
    tiff: tifffile.TiffFile,
    ome: ElementTree.Element,
    found: list[tifffile.TiffPageSeries],
    series: list[Stored],
) -> list[Stored]:
    """Add to each series, which tifffile has `found`, what the file's metadata say of it."""
    images = ome.findall("{*}Image") if found[0].kind in ("ome", "mmstack") else []
    if found[0].kind == "mmstack":
        # Micro-Manager's positions are one series to tifffile, and have the same channels.
        images = images[:1]
    elif len(images) != len(series):
        # tifffile passes over an image none of whose planes is there.
        uses = Counter(image.get("Name") for image in images)
        named = {image.get("Name"): image for image in images}
        images = [named[one.name] for one in series] if all(uses[one.name] == 1 for one in series) else []
    described = []
    for number, stored in enumerate(series):
        page = found[number].keyframe
        if images:
            stored = _ome(stored, images[number])
        elif tiff.is_lsm:
            stored = _lsm(stored, tiff.lsm_metadata or {})
        else:
            stored = _imagej(_plain(stored, page), page, tiff.imagej_metadata or {})
        described.append(_without_alpha(stored, page))
    return described


def _plain(stored: Stored, page: tifffile.TiffPage) -> Stored:
    y, x = (_per_pixel(page, tag) * _RESOLUTION_UNITS.get(page.resolutionunit, 0) for tag in "YX")
    return replace(stored, pixel_size=(None, y, x)) if 0 < x < _COARSEST_PIXEL else stored


def _per_pixel(page: tifffile.TiffPage, axis: str) -> float:
    pixels, units = page.tags.valueof(f"{axis}Resolution", (0, 1))[:2]
    return float(units / pixels) if pixels else 0.0


def _imagej(stored: Stored, page: tifffile.TiffPage, metadata: dict[str, Any]) -> Stored:
    if unit := metadata.get("unit"):
        z = micrometres(metadata.get("spacing"), metadata.get("zunit", unit))
        y = micrometres(_per_pixel(page, "Y"), metadata.get("yunit", unit))
        x = micrometres(_per_pixel(page, "X"), unit)
        stored = replace(stored, pixel_size=(z, y, x)) if x else stored
    if stored.dtype == np.uint16 and _SIGNED.items() <= metadata.items():
        stored = replace(stored, dtype=np.dtype(np.int16), read=partial(_read_signed, stored.read))
    tables = np.reshape(metadata.get("LUTs", []), (-1, 3, 256))
    colors = [f"#{bytes(table[:, -1].tolist()).hex()}" for table in tables]
    return replace(stored, channels=_imagej_names(stored, metadata), colors=colors)


def _read_signed(read: Callable[[Index], Array], index: Index) -> Array:
    return (read(index).astype(np.int32) + _SIGNED["c0"]).astype(np.int16)


def _imagej_names(stored: Stored, metadata: dict[str, Any]) -> list[str]:
    """Slice labels name the channels if they repeat with them; Bio-Formats' `c:1/3 ...` are no names."""
    count = dict(zip(stored.axes, stored.shape, strict=True)).get("C", 1)
    labels = metadata.get("Labels", [])
    labels = [label.split("\n")[0] for label in ([labels] if isinstance(labels, str) else labels)]
    names: list[str] = labels[:count]
    repeats = labels == names * (len(labels) // count) and len(set(names)) == count
    return names if repeats and not any(re.match(r"[czt]:\d+", name) for name in names) else []


def _ome(stored: Stored, image: ElementTree.Element) -> Stored:
    pixels = image.findall("{*}Pixels")[0]
    z, y, x = (
        micrometres(pixels.get(f"PhysicalSize{axis}"), pixels.get(f"PhysicalSize{axis}Unit", "µm"))
        for axis in "ZYX"
    )
    channels = pixels.findall("{*}Channel")
    # A colour is a signed integer of red, green, blue and alpha.
    colors = [channel.get("Color", "") for channel in channels]
    return replace(
        stored,
        channels=[channel.get("Name") or channel.get("Fluor") for channel in channels],
        colors=[f"#{int(c) >> 8 & 0xFFFFFF:06x}" if re.fullmatch(r"-?\d+", c) else None for c in colors],
        pixel_size=(z, y, x),
        saturation=ceiling(pixels.get("SignificantBits")),
    )


def _lsm(stored: Stored, metadata: dict[str, Any]) -> Stored:
    z, y, x = (micrometres(metadata.get(f"VoxelSize{axis}"), "m") for axis in "ZYX")
    channels = metadata.get("ChannelColors") or {}
    return replace(
        stored,
        channels=channels.get("ColorNames", ()),
        colors=[f"#{bytes(color[:3]).hex()}" for color in channels.get("Colors", ())],
        pixel_size=(z, y, x),
    )


def _without_alpha(stored: Stored, page: tifffile.TiffPage) -> Stored:
    """Drop alpha from a picture. Arrays of four channels saved from Python are tagged as RGBA too."""
    if not stored.axes.endswith("S") or not page.extrasamples or page.extrasamples[-1] not in _ALPHA:
        return stored
    if page.is_shaped and stored.dtype != np.uint8:
        return stored
    return replace(stored, shape=(*stored.shape[:-1], stored.shape[-1] - 1))
