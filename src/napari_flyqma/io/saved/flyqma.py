"""Stacks saved by Fly-QMA 0.4. Their pickled models are never opened."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from napari_flyqma.io.channels import name_channels
from napari_flyqma.io.failures import naming, reading
from napari_flyqma.io.formats import npy
from napari_flyqma.io.images import choose_series, is_image, read_image
from napari_flyqma.io.masks import fit_mask, read_mask
from napari_flyqma.io.ordering import in_order
from napari_flyqma.io.saved.disc import SavedDisc, read_json
from napari_flyqma.model import limits
from napari_flyqma.model.arrays import Array, Integers
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.regions import Region, Selection
from napari_flyqma.model.roles import Roles
from napari_flyqma.model.schemes import UNLABELLED

_RENAMED = {"centroid_y": "y", "centroid_x": "x", "segment_id": "saved_id", "pixel_count": "area"}
_GENOTYPES = {"genotype": "genotype", "manual_label": "genotype_manual"}


def read_stack(folder: Path) -> SavedDisc:
    """Read one stack's folder. Intensities are put back on the detector's scale."""
    metadata = read_json(folder / "metadata.json")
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
    images = [path for path in in_order(folder.iterdir()) if path.stem == folder.name and is_image(path)]
    images = images or [path for path in in_order(folder.glob("[!.]*.[tT][iI][fF]*")) if is_image(path)][:1]
    if not images:
        return None, None
    planes = choose_series(images[0]).planes
    assert planes is not None
    # Layers are depth, whatever the file calls them.
    return images[0], planes.axes if "Z" in planes.axes else planes.axes.replace("T", "Z")


def _read_measurements(layer: Path) -> pd.DataFrame | None:
    """Read the numeric blocks of pandas' fixed HDF format; the other blocks are pickles."""
    import h5py

    from napari_flyqma.io.hdf5 import member, read_array

    paths = [layer / "measurements" / name for name in ("processed.hdf", "measurements.hdf")]
    path = next((path for path in paths if path.is_file()), None)
    if path is None:
        return None
    columns: dict[str, Array] = {}
    with reading(path), naming(path), path.open("rb") as stream, h5py.File(stream) as file:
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
        if not read_json(layer / "selection" / "md.json").get("include", True):
            excluded.append((0, z))
        elif polygon.is_file():
            with reading(polygon):
                (stored,) = npy.scan(polygon)
                if len(stored.shape) == 2 and stored.shape[0] > 2:
                    outline = stored.read(())[:, ::-1].tolist()
                    regions.append(Region(outlines=(outline,), name=f"layer {z}", plane=(0, z)))
    return Selection(regions=tuple(regions), excluded_planes=tuple(excluded))


def _roles(folder: Path, layers: list[Path], channels: list[str]) -> Roles:
    def channel(stated: object) -> str | None:
        number = re.match(r"(?:ch)?(\d+)", str(stated))
        return channels[int(number[1])] if number and int(number[1]) < len(channels) else None

    layer = next(filter(None, (read_json(path / "metadata.json") for path in layers)), {})
    correction = next(filter(None, (read_json(path / "correction" / "data.json") for path in layers)), {})
    annotated = read_json(folder / "annotation" / "annotation.json").get("attribute")
    marker = channel(annotated) or channel(layer.get("params", {}).get("graph_weighted_by"))
    reporter = channel(correction.get("params", {}).get("yvar"))
    return Roles.parse(
        {
            "nuclear": channel(layer.get("bg")),
            "marker": marker,
            "reporter": None if reporter == marker else reporter,
        }
    )
