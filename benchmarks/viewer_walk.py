"""A long random walk in a real viewer. It prints each traceback, doubled layer and wrong overlay.

xvfb-run -a -s '-screen 0 1600x1000x24' python -m benchmarks.viewer_walk [STEPS [SEED [HASTE]]]

HASTE is the share of steps after which it does not wait for the worker.
"""

import faulthandler
import gc
import os
import sys
import tempfile
import time
import traceback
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
    faults = 0
    for step in range(1, int(steps) + 1):
        try:
            walk.step()
        except Exception:
            faults += 1
            traceback.print_exc()
        if step % 100 == 0 or step == steps:
            seconds, compared = time.monotonic() - start, walk.overlays_checked
            print(
                f"{step} steps in {seconds:.0f} s: {faults} faults, {compared} overlays compared", flush=True
            )
    user.close_dock()
    user.viewer.close()
    return faults


if __name__ == "__main__":
    faulthandler.enable()
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(main(Path(temporary), *map(float, sys.argv[1:])) > 0)
