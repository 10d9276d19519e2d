"""What the benchmarks share: the real data, the peers' environments and the clock."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"], "1"
)


def _required(variable, meaning):
    if not os.environ.get(variable):
        sys.exit(f"Set {variable} to {meaning}.")
    return Path(os.environ[variable])


def data():
    return _required("FLYQMA_TEST_DATA", "the folder of real data")


def run_peer(peer, script, *arguments):
    """Run `peers/<script>` on one thread in a peer's own environment; return the JSON on its last line."""
    python = _required(f"{peer.upper()}_PYTHON", f"the Python of an environment that has {peer}")
    command = [python, Path(__file__).parent / "peers" / script, *map(str, arguments)]
    output = subprocess.run(
        command, env=os.environ | ONE_THREAD, stdout=subprocess.PIPE, text=True, check=True
    )
    return json.loads(output.stdout.splitlines()[-1])


def cpu_seconds(function, repeats=3):
    """The least processor time of several calls, which other load on the machine disturbs least."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return min(times)


def another_disc(image, path, number):
    """Save an image with one pixel changed, since a copy would count once."""
    from dataclasses import replace

    import numpy as np

    from napari_flyqma.io.export import write_image
    from napari_flyqma.io.images import read_image

    stack = read_image(image)
    pixels = np.array(stack.data)
    pixels[0, 0, :, 0, 0] += number + 1
    write_image(path, replace(stack, data=pixels))
    return path
