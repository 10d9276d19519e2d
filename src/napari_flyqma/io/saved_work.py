"""Fly-QMA 0.4 experiments and FlyEye Silhouette folders, as folders or zipped. No pickle is opened."""

import json
import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from napari_flyqma.io.files import (
    AnyPath,
    damaged,
    existing,
    in_order,
    is_clutter,
    naming,
    open_archive,
    read_text,
    reading,
    unpack,
)
from napari_flyqma.io.formats import plain
from napari_flyqma.io.hdf5 import member, open_hdf5, read_array
from napari_flyqma.io.images import IMAGE_SUFFIXES, choose_series, is_image, name_channels, read_image
from napari_flyqma.io.masks import fit_mask, read_mask
from napari_flyqma.model import limits
from napari_flyqma.model.arrays import Array, Integers
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.regions import Region, Selection
from napari_flyqma.model.roles import Roles
from napari_flyqma.model.schemes import UNLABELLED

_NEEDED = (".json", ".npy", ".hdf", ".tif", ".tiff")
_RENAMED = {"centroid_y": "y", "centroid_x": "x", "segment_id": "saved_id", "pixel_count": "area"}
_GENOTYPES = {"genotype": "genotype", "manual_label": "genotype_manual"}
# Mutant, heterozygous and wild type; Fly-QMA writes the copies themselves.
_COPIES = {"M": 0, "H": 1, "W": 2, "0": 0, "1": 1, "2": 2}
_SILHOUETTE_CHANNELS = ("r", "g", "b")
_SILHOUETTE_NOTE = (
    "Silhouette does not record what its channels show. Red (r) is taken for the marker, green (g) for the "
    "reporter and blue (b) for the nuclear stain; change them if that is wrong."
)


@dataclass(frozen=True, eq=False)
class SavedDisc:
    """A disc as it was saved.

    Attributes
    ----------
    image, axes
        What to give `read_image`; None if the picture was not saved.
    labels : (Z, Y, X) int32 or None
        Numbered through the whole stack, as the cells' `label` is.
    cells : DataFrame
        `z y x label area genotype genotype_manual` (-1 for none), `saved_id` (the program's number within
        its layer), and a column for each of `channels`.
    """

    name: str
    image: Path | None
    axes: str | None
    labels: Integers | None
    cells: pd.DataFrame
    selection: Selection
    roles: Roles
    channels: tuple[str, ...]
    notes: tuple[str, ...] = ()


def is_saved_work(path: AnyPath) -> bool:
    """Tell whether a folder or .zip holds a Fly-QMA experiment or stack, or a Silhouette folder."""
    try:
        with reading(path):
            found = existing(path, folder_allowed=True)
            if found.is_dir():
                return bool(_discs_in(found))
            return found.suffix.lower() == ".zip" and bool(_discs_in_archive(found))
    except InputError:
        return False


def read_saved_work(path: AnyPath, unpack_to: Path) -> list[SavedDisc]:
    """Read each disc. An archive is unpacked into `unpack_to`, where its images then stay."""
    found = existing(path, folder_allowed=True)
    with reading(path):
        if found.is_dir():
            folders = _discs_in(found)
        elif inside := _discs_in_archive(found):
            # A disc at the top of an archive is named for the archive.
            root = Path(unpack_to).absolute() / (found.stem if PurePosixPath() in inside else "")
            unpack(found, root, lambda name: name.suffix.lower() in _NEEDED)
            folders = [root / folder for folder in inside]
        else:
            folders = []
    if not folders:
        raise InputError(f"{path} holds no Fly-QMA experiment and no Silhouette folder.")
    discs = []
    for folder in folders:
        with reading(folder):
            discs.append(
                _read_silhouette(folder) if (folder / "feed.json").is_file() else _read_flyqma(folder)
            )
    counts = Counter(disc.name for disc in discs)
    return [
        replace(disc, name=f"{folder.parent.name}-{folder.name}") if counts[disc.name] > 1 else disc
        for disc, folder in zip(discs, folders, strict=True)
    ]


def _discs_in(folder: Path) -> list[Path]:
    def is_disc(path: Path) -> bool:
        return (path / "feed.json").is_file() or (
            (path / "metadata.json").is_file() and (path / "layers").is_dir()
        )

    return [folder] if is_disc(folder) else in_order(filter(is_disc, folder.iterdir()))


def _discs_in_archive(path: Path) -> list[PurePosixPath]:
    with open_archive(path) as archive:
        names = {
            PurePosixPath(name.replace("\\", "/")) for name in archive.namelist() if not is_clutter(name)
        }
    layered = {name.parents[2] for name in names if name.parts[-3:-2] == ("layers",)}
    stacks = {folder for folder in layered if folder / "metadata.json" in names}
    # Fly-QMA can export a stack to a Silhouette folder inside it, which is the same disc.
    silhouettes = {
        name.parent for name in names if name.name == "feed.json" and stacks.isdisjoint(name.parents)
    }
    return sorted(stacks | silhouettes)


def _read_flyqma(folder: Path) -> SavedDisc:
    """Read one stack's folder. Intensities are put back on the detector's scale."""
    metadata = _read_json(folder / "metadata.json")
    layers = {int(path.name): path for path in (folder / "layers").iterdir() if path.name.isdecimal()}
    layers = dict(sorted(layers.items()))
    tables = {z: table for z, layer in layers.items() if (table := _read_measurements(layer)) is not None}
    if not tables:
        raise InputError(f"{folder} has no measured layer. Open its image instead.")
    image, axes = _find_image(folder)
    stack = read_image(image, axes=axes) if image else None
    count = sum(bool(re.fullmatch(r"ch\d+", name)) for name in next(iter(tables.values())))
    channels = stack.channels if stack else name_channels((), count)
    if len(channels) != count:
        raise InputError(f"{image} has {len(channels)} channels, but {count} were measured in it.")
    depth = stack.data.shape[2] if stack else max(layers) + 1
    labels = _read_labels({z: layers[z] for z in tables}, depth)
    if stack and labels is not None:
        fit_mask(labels, stack, folder / "layers")
    scale = 2.0 ** int(metadata.get("bits", 0))
    parts, last = [], 0
    for z, table in tables.items():
        parts.append(_cells(table, z, last, channels, scale))
        highest = int(table["segment_id"].max()) if len(table) else 0
        if labels is not None:
            highest = max(highest, int(labels[z].max()))
            labels[z][labels[z] > 0] += last
        last += highest
    notes = (
        () if stack else (f"The image of {folder.name} is not in its folder, so only its cells are shown.",)
    )
    cells = pd.concat(parts, ignore_index=True)
    roles = _roles(folder, list(layers.values()), channels)
    return SavedDisc(
        folder.name, image, axes, labels, cells, _selection(layers), roles, tuple(channels), notes
    )


def _find_image(folder: Path) -> tuple[Path | None, str | None]:
    images = [
        path
        for path in in_order(folder.iterdir())
        if path.stem == folder.name and path.suffix.lower() in IMAGE_SUFFIXES
    ]
    images = images or [path for path in in_order(folder.glob("[!.]*.[tT][iI][fF]*")) if is_image(path)][:1]
    if not images:
        return None, None
    planes = choose_series(images[0]).planes
    assert planes is not None
    # Layers are depth, whatever the file calls them.
    return images[0], planes.axes if "Z" in planes.axes else planes.axes.replace("T", "Z")


def _read_measurements(layer: Path) -> pd.DataFrame | None:
    """Read the numeric blocks of pandas' fixed HDF format; the other blocks are pickles."""
    paths = [layer / "measurements" / name for name in ("processed.hdf", "measurements.hdf")]
    path = next((path for path in paths if path.is_file()), None)
    if path is None:
        return None
    columns: dict[str, Array] = {}
    with reading(path), naming(path), open_hdf5(path) as file:
        table = member(file, "data")
        if table is None:
            raise InputError("It holds no table of measurements.")
        for key in (key for key in table if re.fullmatch(r"block\d+_items", key)):
            names = [name.decode() for name in read_array(table, key)]
            values = member(table, block := key.replace("items", "values"))
            if "shape" in values.attrs:  # pandas stores a placeholder for a table with no rows.
                columns |= {name: np.empty(0) for name in names}
            elif values.dtype.kind in "biuf":
                columns |= dict(zip(names, read_array(table, block).T, strict=True))
            elif lost := _GENOTYPES.keys() & names:
                raise InputError(
                    f"It keeps '{lost.pop()}' as pickled Python objects, which can run code and are not "
                    "opened. Save that column as numbers."
                )
        return pd.DataFrame(columns)


def _read_labels(layers: dict[int, Path], depth: int) -> Integers | None:
    paths = {z: layer / "segmentation" / "labels.npy" for z, layer in layers.items()}
    if not all(path.is_file() for path in paths.values()):
        return None
    labels = None
    for z, path in paths.items():
        plane = read_mask(path)[0, 0]
        if labels is None:
            limits.refuse_past(depth * plane.size, limits.FRAME_VOXELS, "voxels", path)
            labels = np.zeros((depth, *plane.shape), np.int32)
        labels[z] = plane
    return labels


def _cells(table: pd.DataFrame, z: int, offset: int, channels: list[str], scale: float) -> pd.DataFrame:
    cells = table[list(_RENAMED)].rename(columns=_RENAMED).astype({"saved_id": int})
    cells.insert(0, "z", z)
    cells.insert(3, "label", cells["saved_id"] + offset)
    for number, name in enumerate(channels):
        cells[name] = table[f"ch{number}"] * scale
    for theirs, ours in _GENOTYPES.items():
        cells[ours] = table[theirs].fillna(UNLABELLED).astype(int) if theirs in table else UNLABELLED
    manual = cells["genotype_manual"]
    return cells.assign(genotype=manual.where(manual != UNLABELLED, cells["genotype"]))


def _selection(layers: dict[int, Path]) -> Selection:
    regions, excluded = [], []
    for z, layer in layers.items():
        polygon = layer / "selection" / "selection.npy"
        if not _read_json(layer / "selection" / "md.json").get("include", True):
            excluded.append((0, z))
        elif polygon.is_file():
            with reading(polygon):
                (header,) = plain.scan(polygon)
                if len(header.shape) == 2 and header.shape[0] > 2:
                    outline = header.read(())[:, ::-1].tolist()
                    regions.append(Region(outlines=(outline,), name=f"layer {z}", plane=(0, z)))
    return Selection(regions=tuple(regions), excluded_planes=tuple(excluded))


def _roles(folder: Path, layers: list[Path], channels: list[str]) -> Roles:
    def channel(stated: object) -> str | None:
        number = re.match(r"(?:ch)?(\d+)", str(stated))
        return channels[int(number[1])] if number and int(number[1]) < len(channels) else None

    layer = next(filter(None, (_read_json(path / "metadata.json") for path in layers)), {})
    correction = next(filter(None, (_read_json(path / "correction" / "data.json") for path in layers)), {})
    annotated = _read_json(folder / "annotation" / "annotation.json").get("attribute")
    marker = channel(annotated) or channel(layer.get("params", {}).get("graph_weighted_by"))
    reporter = channel(correction.get("params", {}).get("yvar"))
    return Roles.parse(
        {
            "nuclear": channel(layer.get("bg")),
            "marker": marker,
            "reporter": None if reporter == marker else reporter,
        }
    )


def _read_silhouette(folder: Path) -> SavedDisc:
    """Read the cells of every layer. Labels that are not genotypes stay in `silhouette_label`."""
    given = {
        (int(layer["id"]), int(contour["id"])): str(contour["label"]).strip()
        for layer in _read_json(folder / "feud.json").get("layers", [])
        for contour in layer.get("contours", [])
        if contour.get("label") is not None
    }
    rows: list[tuple[object, ...]] = []
    for z in sorted({int(layer) for layer in _read_json(folder / "feed.json")["layer_ids"]}):
        for contour in _read_json(existing(folder / f"{z}.json"))["contours"]:
            (x, y), number = map(float, contour["centroid"]), int(contour["id"])
            levels = (float(contour["color_avg"][channel]) for channel in _SILHOUETTE_CHANNELS)
            rows.append((z, y, x, number, int(contour["pixel_count"]), *levels, given.get((z, number))))
        limits.refuse_past(len(rows), limits.CELLS, "cells", folder)
    if not rows:
        raise damaged(folder, "it holds no cell")
    cells = pd.DataFrame(
        rows, columns=["z", "y", "x", "saved_id", "area", *_SILHOUETTE_CHANNELS, "silhouette_label"]
    )
    cells.insert(3, "label", cells.index + 1)
    copies = [_COPIES.get(str(label).upper(), UNLABELLED) for label in cells["silhouette_label"]]
    cells = cells.assign(genotype=copies, genotype_manual=copies)
    roles = Roles(nuclear="b", marker=("r",), reporter=("g",))
    return SavedDisc(
        folder.stem, None, None, None, cells, Selection(), roles, _SILHOUETTE_CHANNELS, (_SILHOUETTE_NOTE,)
    )


def _read_json(path: Path) -> dict[str, Any]:
    """Read a JSON object; an empty one if there is no such file."""
    with reading(path):
        return dict(json.loads(read_text(path, limits.DOCUMENT_BYTES))) if path.exists() else {}
