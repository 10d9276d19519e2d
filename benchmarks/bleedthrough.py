"""Bleedthrough: accuracy on rendered discs and on the real disc, and time beside Fly-QMA.

Run as `python benchmarks/bleedthrough.py [effects] [pooled] [real] [clipping] [time] [picture]`.
No name runs all.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile
from common import cpu_seconds, data, run_peer
from matplotlib.figure import Figure

from napari_flyqma.annotation import annotate
from napari_flyqma.bleedthrough import BleedthroughSettings, Levels, correct, survey
from napari_flyqma.comparison import compare
from napari_flyqma.measurement import measure
from napari_flyqma.model.roles import Roles
from napari_flyqma.model.schemes import make_scheme
from napari_flyqma.plots.bleedthrough import draw_before_after, draw_fit
from napari_flyqma.segmentation import SegmentationSettings, segment_stack
from napari_flyqma.simulation.rendering import render_disc
from napari_flyqma.simulation.settings import DiscSettings

ROLES = Roles(nuclear="DAPI", reporter="GFP", marker="RFP")
METHODS = ("auto", "paper")


def analysed(image):
    """Return the labels and channels of a (C, Z, Y, X) image, and its cells with their genotypes."""
    labels = segment_stack(image[0], SegmentationSettings(dimensions="2d")).labels
    frame = labels, dict(zip(["DAPI", "GFP", "RFP"], image, strict=True))
    cells = measure(*frame, stain="DAPI")
    return frame, cells.assign(genotype=annotate(cells, ["RFP"]).genotype)


def fit(frame, cells, method):
    settings = BleedthroughSettings(method=method)
    levels = Levels.of(cells, cells["genotype"], survey([frame], ROLES, settings))
    return correct({"disc": levels}, ROLES, settings)


def extremes(cells, **options):
    """Compare +/+ with −/−."""
    return compare(cells, ["GFP"], **options).table.query("genotype_a == 0 and genotype_b == 2").iloc[0]


def real_image():
    return tifffile.imread(data() / "eye-disc" / "disc.tif").swapaxes(0, 1)


def trial(settings):
    frame, cells = analysed(render_disc(settings).stack.data[0])
    for method in METHODS:
        correction = fit(frame, cells, method)
        doubts = {"GFP": correction.reporters["disc"]["GFP"].uncertainties}
        row = extremes(cells.assign(**correction.columns("disc")), uncertainties=doubts)
        low, high = (
            row[["ci_low", "ci_high"]] if row["p"] >= 0 else row[["fold_change_least", "fold_change_most"]]
        )
        yield {
            "method": method,
            "coefficient": correction.table["coefficient"].item(),
            "fold": row["fold_change"],
            "covers": low <= settings.effect <= high,
        }


def effects(seeds=20):
    for effect, leak, share in [
        (1, 0.25, 0),
        (2, 0.25, 0),
        (2, 0, 0.2),
        (2, 0, 0.5),
        (2, 0.25, 0.2),
        (2, 0.25, 0.5),
    ]:
        settings = DiscSettings(effect=effect, bleedthrough=leak, cytoplasmic_reporter=share)
        table = pd.DataFrame(row for seed in range(seeds) for row in trial(settings.replace(seed=seed)))
        for method, rows in table.groupby("method"):
            yield {"effect": effect, "leak": leak, "cytoplasm": share, "method": method} | {
                "coefficient": rows["coefficient"].mean(),
                "answered": rows["fold"].notna().mean(),
                **rows["fold"].agg(["mean", "min", "max"]),
                "interval or bounds cover": rows["covers"].mean(),
            }


def pooled(seeds=20):
    """The paper's test on uncorrected discs with no true effect: each alone, and six together as there."""
    images = (render_disc(DiscSettings(seed=seed)).stack.data[0] for seed in range(seeds))
    discs = [analysed(image)[1].assign(disc=str(seed)) for seed, image in enumerate(images)]
    for size in (1, 6):
        groups = (
            pd.concat(discs[at : at + size], ignore_index=True) for at in range(0, seeds - size + 1, size)
        )
        p = pd.Series([extremes(cells)["p_mann_whitney"] for cells in groups])
        yield {"discs": size, "trials": len(p), "under 1e-5": (p < 1e-5).sum(), **p.agg(["median", "max"])}


def real():
    """The real disc, whose leak is about 0.26, as it is and spoilt on purpose."""
    for added, offset, ceiling in [(0, 0, 4095), (0.2, 0, 9999), (0, 900, 9999), (0, 0, 1500)]:
        image = real_image().astype(float)
        image[1] = np.minimum(image[1] + added * image[2] + offset, ceiling)
        frame, cells = analysed(image)
        for method in METHODS:
            row = fit(frame, cells, method).table.loc[0, ["coefficient", "ci_low", "ci_high", "applied"]]
            yield {"leak added": added, "offset": offset, "ceiling": ceiling, "method": method, **row}


def clipping():
    """The real disc's brightest 30% of nuclei, clipped on purpose: their level over the true one."""
    (labels, channels), true = analysed(real_image())
    for name in ("GFP", "RFP"):
        bright = true[name] > true[name].quantile(0.7)
        for share in (0.1, 0.3, 0.5):
            ceiling = np.quantile(channels[name][labels > 0], 1 - share)
            cells = measure(labels, channels | {name: np.minimum(channels[name], ceiling)}, stain="DAPI")
            kept = cells[bright].mean() / true[bright].mean()
            yield {"channel": name, "clipped": share, "plain": kept[name], "restored": kept[f"{name}_core"]}


def time():
    image = np.tile(real_image()[:, :1], (1, 1, 5, 5))[..., :2048, :2048].copy()
    frame, cells = analysed(image)
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder) / "plane.npy", image[:, 0])
        peer = run_peer("flyqma", "flyqma_bleedthrough.py", path)["seconds"]
    yield {"method": "Fly-QMA 0.4", "seconds": peer, "times as fast": 1}
    for method in METHODS:
        seconds = cpu_seconds(lambda method=method: fit(frame, cells, method))
        yield {"method": method, "seconds": seconds, "times as fast": peer / seconds}


def picture():
    frame, cells = analysed(real_image())
    figure = Figure((10.2, 2.8), layout="constrained")
    axes = figure.subplots(1, 3)
    for ax, method in zip(axes, METHODS[::-1], strict=False):
        correction = fit(frame, cells, method)
        draw_fit(ax, correction.reporters["disc"]["GFP"], correction.table, "GFP")
    draw_before_after(axes[2], cells.assign(**correction.columns("disc")), "GFP", make_scheme())
    figure.savefig(path := Path(__file__).parents[1] / "docs" / "images" / "bleedthrough.png", dpi=90)
    yield {"wrote": path.name}


if __name__ == "__main__":
    parts = {part.__name__: part for part in (effects, pooled, real, clipping, time, picture)}
    for name in sys.argv[1:] or parts:
        print(pd.DataFrame(parts[name]()).to_string(index=False, float_format="{:.3g}".format), end="\n\n")
