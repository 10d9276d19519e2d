"""100 discs serially, and on a real Dask scheduler that loses a worker; and memory by the number of discs.

python -m benchmarks.batch
"""

import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.common import ONE_THREAD, another_disc
from benchmarks.speed import FLAGS, FLYQMA, make_inputs, process
from napari_flyqma import Study

DASK = Path(sys.executable).with_name("dask")
DISCS, DISTINCT = 100, 10


def start(*command):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(list(map(str, command)), env=os.environ | ONE_THREAD, **quiet)


def analysed(folder):
    is_started = (folder / "study.flyqma").exists()
    return sum(disc.is_analysed for disc in Study.open(folder).results.discs.values()) if is_started else 0


def on_cluster(command, out):
    """Run with two workers, and kill one when a third of the discs are done."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    local = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    address = f"tcp://127.0.0.1:{port}"
    servers = [start(DASK, "scheduler", "--port", port, *local)]
    servers += [start(DASK, "worker", address, "--nthreads", 1, "--no-nanny", *local) for _ in range(2)]
    try:
        run = start(*command, "--out", out, "--scheduler", address)
        while run.poll() is None and analysed(out) < DISCS / 3:
            time.sleep(0.5)
        servers[-1].kill()
        print(f"Killed a worker after {analysed(out)} discs; the run's exit status is {run.wait()}.")
    finally:
        for server in servers:
            server.kill()


with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    distinct = [make_inputs(folder, f"source{index}", 768) for index in range(DISTINCT)]
    images = [folder / f"disc{index}.ome.tif" for index in range(DISCS)]
    for index, image in enumerate(images):
        another_disc(distinct[index % DISTINCT], image, index)
    for count in (DISTINCT, DISCS):
        command = (FLYQMA, "run", *images[:count], *FLAGS, "--no-report")
        run = process(*command, "--workers", 1, "--out", folder / str(count))
        print(f"{count} discs of 768², serially: {run['seconds']:.1f} s, {run['megabytes']:.0f} MB")
    on_cluster(command, folder / "cluster")
    tables = sorted((folder / str(DISCS)).glob("*.csv"))
    same = [table.read_bytes() == (folder / "cluster" / table.name).read_bytes() for table in tables]
    print(f"{sum(same)} of {len(tables)} tables are the same, byte for byte.")
