"""A long random walk in a real viewer. It stops at the first traceback, doubled layer or wrong overlay.

xvfb-run -a -s '-screen 0 1600x1000x24' python -m benchmarks.viewer_walk [STEPS [SEED [HASTE]]]

HASTE is the share of steps after which it does not wait for the worker.
"""

import faulthandler
import gc
import os
import sys
import tempfile
import time
from pathlib import Path


def main(folder, steps=2000, seed=0, haste=0.5):
    os.environ |= {"XDG_CONFIG_HOME": str(folder), "XDG_DATA_HOME": str(folder)}
    import napari

    from tests.plugin.user import User
    from tests.plugin.walk import Walk, write_inputs

    write_inputs(folder)
    user, start = User(napari.Viewer(), (1000, 640)), time.monotonic()
    gc.freeze()  # napari collects all garbage whenever a layer is removed, which would take most of the time
    walk = Walk(user, folder, int(seed), haste)
    for done in range(0, int(steps), 100):
        walk.run(min(100, int(steps) - done))
        print(f"{len(walk.history)} steps", flush=True)
    seconds = time.monotonic() - start
    print(
        f"{steps:.0f} steps of seed {seed:.0f} in {seconds:.0f} s; {walk.overlays_checked} overlays compared"
    )
    user.close_dock()
    user.viewer.close()


if __name__ == "__main__":
    faulthandler.enable()
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), *map(float, sys.argv[1:]))
