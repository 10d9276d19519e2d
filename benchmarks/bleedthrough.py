"""Bleedthrough: accuracy of the whole analysis on rendered discs, the real disc, and time beside Fly-QMA.

Run as `python benchmarks/bleedthrough.py [recovery] [pooled] [effects] [flat] [real] [time] [picture]`.
No name runs all.
"""

import itertools
import runpy
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile
from common import cpu_seconds, data, run_peer
from matplotlib.figure import Figure

from napari_flyqma.annotation import annotate
from napari_flyqma.bleedthrough import BleedthroughSettings, correct, decide, read_planes, survey
from napari_flyqma.comparison import ComparisonSettings, add_age, compare
from napari_flyqma.measurement import MeasurementSettings, measure
from napari_flyqma.model.roles import Roles
from napari_flyqma.model.schemes import make_scheme
from napari_flyqma.plots.bleedthrough import draw_background, draw_before_after
from napari_flyqma.segmentation import segment
from napari_flyqma.simulation.rendering import render_disc
from napari_flyqma.simulation.settings import DiscSettings

ROLES = Roles(nuclear="DAPI", reporter="GFP", marker="RFP")
METHODS = ("auto", "paper")


def segmented(image):
    """Return the labels and channels of a (C, Z, Y, X) image."""
    return np.stack([segment(plane) for plane in image[0]]), dict(
        zip(["DAPI", "GFP", "RFP"], image, strict=True)
    )


def fit(frame, method):
    settings = BleedthroughSettings(method=method)
    found = survey(read_planes([frame], ROLES, settings))
    return found, decide({"disc": found}, ROLES, settings).table


def annotated(frame):
    cells = measure(*frame, volumetric=False, settings=MeasurementSettings())
    return cells.assign(genotype=annotate(cells, ["RFP"]).genotype)


def real_image():
    return tifffile.imread(data() / "eye-disc" / "disc.tif").swapaxes(0, 1)


def recovery(seeds=20):
    for truth in (0, 0.1, 0.3):
        discs = (render_disc(DiscSettings(bleedthrough=truth, seed=seed)) for seed in range(seeds))
        frames = [segmented(disc.stack.data[0]) for disc in discs]
        for method in METHODS:
            table = pd.concat(fit(frame, method)[1] for frame in frames)
            yield {
                "truth": truth,
                "method": method,
                "mean": table["coefficient"].mean(),
                "largest error": (table["coefficient"] - truth).abs().max(),
                "interval covers": ((table["ci_low"] <= truth) & (truth <= table["ci_high"])).mean(),
                "applied": table["applied"].mean(),
            }


def rendered(settings):
    disc = render_disc(settings)
    frame = segmented(disc.stack.data[0])
    return frame, add_age(annotated(frame), ComparisonSettings(), disc.furrow)


def extremes(cells):
    """Compare +/+ with −/−."""
    return compare(cells, ["GFP"]).table.query("genotype_a == 0 and genotype_b == 2").iloc[0]


def pooled(seeds=20):
    """The paper's test on uncorrected discs with no true effect: each alone, and six together as there."""
    discs = [rendered(DiscSettings(seed=seed))[1].assign(disc=str(seed)) for seed in range(seeds)]
    for size in (1, 6):
        groups = (
            pd.concat(discs[at : at + size], ignore_index=True) for at in range(0, seeds - size + 1, size)
        )
        p = pd.Series([extremes(cells)["p_mann_whitney"] for cells in groups])
        yield {
            "discs": size,
            "trials": len(p),
            "under 1e-5": (p < 1e-5).sum(),
            "median": p.median(),
            "largest": p.max(),
        }


def analyse(settings):
    frame, cells = rendered(settings)
    for method in METHODS:
        table = fit(frame, method)[1]
        corrected = correct(cells, table, ROLES)
        row = extremes(corrected)
        means = corrected.groupby("genotype")[["GFP", "GFP_corrected"]].mean()
        raw, left = means.loc[2] - means.loc[0]
        yield {
            "method": method,
            "applied": table["applied"].item(),
            "before": extremes(cells)["fold_change"],
            "after": row["fold_change"],
            "significant": row["p"] < 0.05,
            "left": left / raw,
        }


def effects(seeds=20):
    cases = [(1, 0.25, 0), (2, 0.25, 0), (2, 0, 0.2), (2, 0, 0.5), (2, 0.25, 0.2), (2, 0.25, 0.5)]
    for effect, bleedthrough, share in cases:
        settings = DiscSettings(effect=effect, bleedthrough=bleedthrough, cytoplasmic_reporter=share)
        table = pd.DataFrame(row for seed in range(seeds) for row in analyse(settings.replace(seed=seed)))
        for method, rows in table.groupby("method"):
            yield {
                "effect": effect,
                "bleedthrough": bleedthrough,
                "cytoplasm": share,
                "method": method,
                "applied": rows["applied"].mean(),
                "fold before": rows["before"].mean(),
                "fold after": rows["after"].mean(),
                "least": rows["after"].min(),
                "most": rows["after"].max(),
                "p < 0.05": rows["significant"].mean(),
                "least difference left": rows["left"].min() if not bleedthrough else np.nan,
            }


def flat(seeds=5):
    """Small discs from the tests' own renderer, whose cytoplasm may follow the genotype but not the cell."""
    flat_disc = runpy.run_path(Path(__file__).parents[1] / "tests/bleedthrough/flat_disc.py")["flat_disc"]
    cases = [(0, 2, 0.2), (0, 2, 0.5), (0.1, 1, 0), (0.1, 2, 0), (0.3, 1, 0), (0.3, 2, 0), (0.3, 2, 0.2)]
    for (truth, effect, share), follows in itertools.product(cases, [("GFP", "RFP"), ()]):
        case = {"bleedthrough": truth, "effect": effect, "reporter_share": share, "follows_cells": follows}
        discs = (
            flat_disc(seed, marker_share=marker_share, across=18, **case)
            for seed, marker_share in itertools.product(range(seeds), (0.1, 0.3, 0.6, 1))
        )
        table = pd.concat(fit(disc[:2], "auto")[1] for disc in discs)
        errors = (table["coefficient"] - truth).abs()[table["applied"]]
        yield case | {"applied": len(errors), "within 0.015": (errors <= 0.015).sum(), "worst": errors.max()}


def real():
    for name, planes in {"all": np.s_[:], "1": np.s_[:1], "2": np.s_[1:2], "3": np.s_[2:]}.items():
        frame = segmented(real_image()[:, planes])
        for method in METHODS:
            row = fit(frame, method)[1].iloc[0]
            yield {"planes": name, "method": method, **row[["coefficient", "ci_low", "ci_high", "applied"]]}


def time():
    image = np.tile(real_image()[:, :1], (1, 1, 5, 5))[..., :2048, :2048].copy()
    frame = segmented(image)
    cells = measure(*frame, volumetric=False, settings=MeasurementSettings())
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder) / "plane.npy", image[:, 0])
        peer = run_peer("flyqma", "flyqma_bleedthrough.py", path)["seconds"]
    yield {"method": "Fly-QMA 0.4", "seconds": peer, "times as fast": 1}
    for method in METHODS:
        seconds = cpu_seconds(lambda method=method: correct(cells, fit(frame, method)[1], ROLES))
        yield {"method": method, "seconds": seconds, "times as fast": peer / seconds}


def picture():
    frame = segmented(real_image())
    figure = Figure((10.2, 2.6), layout="constrained")
    axes = figure.subplots(1, 3)
    for ax, method in zip(axes[1::-1], METHODS, strict=True):
        draw_background(ax, *fit(frame, method), "GFP")
    draw_before_after(axes[2], correct(annotated(frame), fit(frame, "auto")[1], ROLES), "GFP", make_scheme())
    figure.savefig(path := Path(__file__).parents[1] / "docs" / "images" / "bleedthrough.png", dpi=90)
    yield {"wrote": path.name}


if __name__ == "__main__":
    parts = {part.__name__: part for part in (recovery, pooled, effects, flat, real, time, picture)}
    for name in sys.argv[1:] or parts:
        print(pd.DataFrame(parts[name]()).to_string(index=False, float_format="{:.3g}".format), end="\n\n")
