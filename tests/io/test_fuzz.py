"""Damaged copies of small files give a result or an `InputError`, and no warning or log record.

FLYQMA_FUZZ_ROUNDS sets the number of copies of each.
"""

import os
import shutil
from contextlib import suppress

import numpy as np
import pytest

from napari_flyqma.io.cell_tables import read_cells
from napari_flyqma.io.files import read_toml
from napari_flyqma.io.images import list_series
from napari_flyqma.io.masks import read_mask
from napari_flyqma.io.regions import read_furrow, read_regions
from napari_flyqma.io.samples import read_samples
from napari_flyqma.io.saved_work import read_saved_work
from napari_flyqma.model.errors import InputError

ROUNDS = int(os.environ.get("FLYQMA_FUZZ_ROUNDS", "30"))
PIECES = [
    b"\0\0\0\0",
    b"\xff\xff\xff\x7f",
    b"\xff\xff",
    b"-",
    b"9999",
    b'"',
    b"\n",
    b",",
    b";",
    b"e9",
    b"null",
]


def image(path):
    for series in list_series(path):
        if series.stack:
            assert np.asarray(series.stack.data[-1, -1, -1]).shape == series.stack.data.shape[3:]


def drawn(path):
    with suppress(InputError):
        read_furrow(path)
    for region in read_regions(path):
        region.geometry()


def saved(path):
    read_saved_work(path, path.parent / "unpacked")


READERS = {
    **dict.fromkeys(["imagej.tif", "plain.ome.tif", "tiled.OME.TIFF", "pages.tif", "a.czi", "a.lif"], image),
    **dict.fromkeys(["a.png", "a.ome.zarr"], image),
    "a.npy": read_mask,
    **dict.fromkeys(["cells.csv", "cells.txt", "cells.xlsx", "cells.parquet"], read_cells),
    "samples.csv": read_samples,
    "recipe.toml": read_toml,
    **dict.fromkeys(["regions.zip", "regions.geojson", "region.roi", "shapes.csv"], drawn),
    **dict.fromkeys(["experiment", "experiment.zip", "silhouette.zip"], saved),
}


def damage(content, random):
    content = bytearray(content)
    for _ in range(random.integers(1, 4)):
        # Headers are at either end, so the ends are hit most.
        at = int(random.beta(0.4, 0.6) * len(content))
        piece = PIECES[random.integers(len(PIECES))] if random.random() < 0.5 else random.bytes(1)
        replaced = random.choice([len(piece), 0, 8, len(content)], p=[0.7, 0.1, 0.1, 0.1])
        content[at : at + replaced] = piece
    return content


@pytest.mark.parametrize("name", READERS)
def test_damaged_files(made, tmp_path, name, caplog, recwarn):
    random = np.random.default_rng(0)
    READERS[name](made / name)
    recwarn.clear()
    for number in range(ROUNDS):
        path = tmp_path / str(number) / name
        path.parent.mkdir()
        (shutil.copytree if (made / name).is_dir() else shutil.copy)(made / name, path)
        files = [file for file in sorted(path.parent.rglob("*")) if file.is_file()]
        target = files[random.integers(len(files))]
        target.write_bytes(damage(target.read_bytes(), random))
        with suppress(InputError):
            READERS[name](path)
        shutil.rmtree(path.parent)
    assert not caplog.records
    assert not [str(warning) for warning in recwarn]
