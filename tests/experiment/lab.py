"""Small tissue with a known truth, and ways to save it."""

import numpy as np
import pandas as pd
import tifffile

from napari_flyqma.study.inputs.plan import Inputs, read_experiment

ROLES = {"nuclear": "C1", "reporter": "C2", "marker": "C3", "report": False, "workers": 1}
LEVELS = {"marker": "lacZ", "reporter": "Yan", "report": False, "workers": 1}


def cells(seed, side=9):
    """A row a nucleus, 14 pixels apart, in three stripes of 0, 1 and 2 copies."""
    rng = np.random.default_rng(seed)
    y, x = (axis.ravel() * 14 + 10 + rng.uniform(-2, 2, side**2) for axis in np.indices((side, side)))
    copies = np.arange(side**2) * 3 // side**2
    noise = rng.lognormal(0, 0.06, (3, side**2))
    levels = {"stain": 1400, "Yan": 400 * 1.3**copies, "lacZ": np.array([90, 600, 1250])[copies]}
    return (
        pd.DataFrame({"x": x, "y": y, **levels})
        .mul(np.c_[np.ones((side**2, 2)), noise.T])
        .assign(copies=copies)
        .round(2)
    )


def mask(seed, side=9):
    labels, (y, x) = np.zeros((side * 14 + 8,) * 2, np.uint16), np.indices((side * 14 + 8,) * 2)
    for number, cell in enumerate(cells(seed, side).itertuples(), 1):
        labels[np.hypot(y - cell.y, x - cell.x) < 4.6] = number
    return labels


def picture(seed, side=9):
    """(C, Y, X): the stain, the reporter and the marker."""
    levels = np.pad(cells(seed, side)[["stain", "Yan", "lacZ"]].to_numpy().T, ((0, 0), (1, 0)))
    return np.random.default_rng(seed).poisson(levels[:, mask(seed, side)] + 30).astype(np.uint16)


def noise(name, *shape):
    """Pixels that differ for each name, where no analysis is needed."""
    return np.random.default_rng(list(str(name).encode())).integers(1, 4000, (*shape, 8, 10), np.uint16)


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(path, pixels, imagej=True, metadata={"axes": "ZCYX"[-pixels.ndim :]})
    return path


def lay_out(folder, *names, channels=()):
    """Save noise under some names, and return the experiment that the folder then holds."""
    for name in names:
        save(folder / f"{name}.tif", noise(name, *channels))
    return read_experiment(Inputs([folder]))


def files(found, folder):
    """Each image's files, by their paths from `folder` with no suffix."""
    return {i.name: [f.relative_to(folder).with_suffix("").as_posix() for f in i.files] for i in found.images}
