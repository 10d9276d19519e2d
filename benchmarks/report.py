"""The report's time and size: `python benchmarks/report.py [--picture]`.

`--picture` remakes `docs/images/report.png`, with the chromium on PATH.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from common import cpu_seconds
from PIL import Image

import napari_flyqma as fq
from napari_flyqma.api.runs import run_demo
from napari_flyqma.api.simulations import write_disc
from napari_flyqma.report.page import export_report
from napari_flyqma.simulation.settings import DiscSettings


def measure(folder, count, repeats, **settings):
    images = [
        write_disc(folder, f"disc{n}", DiscSettings(effect=2, seed=n, **settings)) for n in range(count)
    ]
    with fq.run(images, out=folder / "study", marker="RFP", reporter="GFP", report=False, workers=1) as study:
        seconds = cpu_seconds(lambda: export_report(study, study.results), repeats)
    megabytes = (study.folder / "report.html").stat().st_size / 1e6
    print(f"{count} of {settings['size']} pixels a side: {seconds:.2f} s, {megabytes:.1f} MB")


def photograph(folder):
    run_demo(folder / "demo")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update", "--hide-scrollbars"]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    flags += [f"--user-data-dir={folder / 'profile'}", f"--screenshot={folder / 'page.png'}"]
    page = (folder / "demo" / "report.html").as_uri()
    subprocess.run(["chromium", *flags, "--window-size=1200,1080", page], check=True, capture_output=True)
    target = Path(__file__).parents[1] / "docs" / "images" / "report.png"
    Image.open(folder / "page.png").convert("RGB").save(target, optimize=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if "--picture" in sys.argv:
            photograph(Path(scratch))
        else:
            measure(Path(scratch, "one"), 1, repeats=8, size=2048, diameter=30)
            measure(Path(scratch, "many"), 100, repeats=1, size=512)
