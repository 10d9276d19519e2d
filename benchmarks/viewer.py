"""How quickly a genotype key shows its colour, beside napari's own repaint. It needs a display.

    xvfb-run -a -s '-screen 0 1600x1000x24' python -m benchmarks.viewer

Times are the processor time of the Qt thread, which other load on the machine disturbs least.
The target: a key takes no more than twice napari's bare repaint of the same layers.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

os.environ["LP_NUM_THREADS"] = "0"  # a software renderer then paints on the Qt thread, and is counted
SPACING, RADIUS = 14, 5.5
CLICKS = 15


def milliseconds(action):
    start = time.thread_time()
    action()
    return 1000 * (time.thread_time() - start)


def write_plane(path, count):
    """Write about `count` round nuclei on a grid, in square clones."""
    import tifffile

    side = round(count**0.5)
    y, x = np.mgrid[:SPACING, :SPACING] - (SPACING - 1) / 2
    dot = np.hypot(y, x) < RADIUS
    random = np.random.default_rng(0)
    dosage = np.kron(random.integers(0, 3, (side // 8 + 1,) * 2), np.ones((8, 8)))[:side, :side]
    levels = np.array([np.ones_like(dosage), 1 + dosage / 2, 0.5 * 2**dosage])
    levels *= 500 * random.lognormal(0, 0.15, levels.shape)
    pixels = np.kron(levels, dot) + random.normal(60, 8, (3, side * SPACING, side * SPACING))
    names = {"axes": "CYX", "Channel": {"Name": ["DAPI", "GFP", "RFP"]}}
    tifffile.imwrite(path, pixels.astype(np.uint16), metadata=names, photometric="minisblack")


def time_keys(user, cells):
    """Return the median milliseconds from a key to its colour on screen, and of a repaint with no key."""
    from tests.plugin.user import centre, color_at

    def click(cell):
        overlay, paint = user.viewer.layers["Genotypes"], user.canvas.grabFramebuffer
        user.click(centre(cell))
        bare = milliseconds(lambda: (overlay.refresh(), paint()))
        key = milliseconds(lambda: (user.key(str((cell["genotype"] + 1) % 3), wait=False), paint()))
        assert color_at(user, centre(cell))[3] == 1
        return key, bare

    return np.median([click(cell) for cell in cells], axis=0)


def main(folder, counts):
    os.environ |= {"XDG_CONFIG_HOME": str(folder), "XDG_DATA_HOME": str(folder)}
    import napari

    from tests.plugin.user import User, inner_cells

    user = User(napari.Viewer())
    print("| Nuclei | Layers | Key, ms | Bare repaint, ms | Ratio |\n| ---: | --- | ---: | ---: | ---: |")
    for count in counts:
        write_plane(folder / f"{count}.ome.tif", count)
        user.drop(folder / f"{count}.ome.tif")
        user.analyse(marker="RFP", reporter="GFP")
        user.tab("Curate")
        nuclei, cells = len(user.state.results.cells), inner_cells(user, 2 * CLICKS)
        for first, layers in enumerate(("Three channels and the overlay", "The overlay alone")):
            for layer in user.controller.images.channels.values():
                layer.visible = not first
            key, bare = time_keys(user, cells[first::2])
            print(f"| {nuclei:,} | {layers} | {key:.0f} | {bare:.0f} | {key / bare:.2f} |", flush=True)
    user.close_dock()
    user.viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), [int(count) for count in sys.argv[1:]] or (2_000, 20_000))
