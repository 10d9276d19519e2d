"""How soon a folder of 10,000 files shows its table, against reading their headers alone.

Run it from the repository's root: python -m benchmarks.folders [FILES]
"""

import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import tifffile

from napari_flyqma.io.experiment import doubt_replicates, list_images
from napari_flyqma.io.images import list_series
from napari_flyqma.study.inputs.plan import Inputs, read_experiment

FILES = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000
DYES = ("DAPI", "GFP", "RFP", "Elav")
LAYOUTS = {
    "a file an image": lambda: (f"line{n % 10}/disc{n}" for n in range(FILES)),
    "a folder a channel, and masks": lambda: (
        f"{part}/g{n // 4}p{n % 4}" for part, n in product((*DYES, "masks"), range(FILES // 5))
    ),
    "a file a plane and channel": lambda: (
        f"disc{n}_z{z:03}_ch{c:02}" for n, z, c in product(range(FILES // 100), range(25), range(4))
    ),
}


def headers(folder):
    for path in folder.rglob("*.tif"):
        with tifffile.TiffFile(path) as tiff:
            _ = tiff.series[0].shape


for title, names in LAYOUTS.items():
    with tempfile.TemporaryDirectory() as scratch:
        folder, rng, reports = Path(scratch), np.random.default_rng(0), []
        for name in names():
            (folder / name).parent.mkdir(exist_ok=True)
            tifffile.imwrite(folder / f"{name}.tif", rng.integers(0, 4096, (32, 32), np.uint16), imagej=True)
        began = time.process_time()
        headers(folder)
        bare = time.process_time()
        _ = [list_series(path) for path in folder.rglob("*.tif")]
        read = time.process_time()
        found = read_experiment(
            Inputs([folder]), progress=lambda *_, r=reports: r.append(time.process_time())
        )
        table, _ = list_images(found.images), doubt_replicates(found.images)
        shown = time.process_time()
        print(
            f"{title}: {len(table):,} images in {shown - read:.1f} s of CPU, "
            f"{(shown - read) / (read - bare):.1f} times that of our headers and "
            f"{(shown - read) / (bare - began):.1f} times that of tifffile's alone; "
            f"at most {np.diff([read, *reports, shown]).max():.1f} s "
            "between reports of progress"
        )
