"""A small simulated experiment, to try the program on."""

from pathlib import Path

from napari_flyqma.api.runs import Outcome, run_batch
from napari_flyqma.api.simulations import write_disc
from napari_flyqma.model.progress import Progress, silent, within
from napari_flyqma.simulation.settings import DiscSettings
from napari_flyqma.study.storage import folders

DISCS = 4
#: The reporter's true level in +/+ over that in −/−.
EFFECT = 2.0


def run_demo(folder: Path, progress: Progress = silent) -> Outcome:
    """Simulate discs into `folder` and analyse them there. An earlier demo in it is resumed."""
    folders.check_free(folder)
    images = []
    for index in range(DISCS):
        progress("Simulating discs", 0.2 * index / DISCS)
        settings = DiscSettings(effect=EFFECT, seed=index)
        images.append(write_disc(folder / "simulated", f"disc{index + 1}", settings))
    return run_batch(
        images,
        folder,
        marker="RFP",
        reporter="GFP",
        furrow=folder / "simulated",
        progress=within(progress, 0.2, 1),
    )
