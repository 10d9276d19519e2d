"""Error, calibration and speed of annotation beside Fly-QMA 0.4, and the pictures of its method page.

python -m benchmarks.annotation [accuracy] [robustness] [tissue] [speed] [scale] [grid]
"""

import resource
import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile
from matplotlib.figure import Figure
from skimage.measure import regionprops_table

from benchmarks.common import cpu_seconds, data, run_peer
from napari_flyqma.annotation import AnnotationSettings, annotate
from napari_flyqma.evaluation.annotation import score_labels
from napari_flyqma.evaluation.settings import BenchmarkSettings
from napari_flyqma.measurement import measure
from napari_flyqma.plots.benchmark import draw_context_gain, draw_growth, draw_scores
from napari_flyqma.segmentation import segment
from napari_flyqma.simulation.growth import grow_culture
from napari_flyqma.simulation.settings import CultureSettings
from napari_flyqma.study.benchmark import run_benchmark

METHODS = ("field", "paper", "marginal")
IMAGES = Path(__file__).parents[1] / "docs" / "images"


def draw_reliability(ax, reliability):
    """Draw `evaluation.annotation.reliability` with standard errors; honest confidence is on the diagonal."""
    confidence, accuracy, cells = (reliability[name] for name in ("confidence", "accuracy", "cells"))
    lowest = min(confidence.min(), 0.5)
    smoothed = (accuracy * cells + 1) / (cells + 2)
    ax.plot([lowest, 1], [lowest, 1], ":", color="black", lw=0.8)
    ax.errorbar(
        confidence, accuracy, np.sqrt(smoothed * (1 - smoothed) / cells), fmt="o-", color="#D55E00", ms=4
    )
    ax.set(xlabel="Confidence", ylabel="Share right", ylim=(max(ax.get_ylim()[0], -0.02), 1.02))


def call(cells, marker="marker", **settings):
    return annotate(cells, [marker], AnnotationSettings(**settings))


def cultures():
    return {path.stem: pd.read_csv(path) for path in sorted((data() / "cultures").glob("*.csv"))}


def show(title, table):
    print(f"\n{title}\n{table.round(3).to_string()}", flush=True)


def save_panels(name, panels, columns):
    rows = -(-len(panels) // columns)
    figure = Figure((3.6 * columns, 2.8 * rows), layout="constrained")
    for ax, draw in zip(figure.subplots(rows, columns).ravel(), panels, strict=True):
        draw(ax)
    figure.savefig(IMAGES / name, dpi=90)


def accuracy():
    rows, pooled = [], []
    for name, cells in cultures().items():
        truth = cells["dosage"].to_numpy()
        for sigma in range(10, 70, 10):
            case = {"culture": name, "σ": sigma / 100}
            rows.append(
                case
                | {"method": "Fly-QMA"}
                | score_labels(cells[f"flyqma_{sigma}"].to_numpy(), truth).metrics
            )
            for method in METHODS:
                found = call(cells, f"marker_{sigma}", method=method)
                score = score_labels(found.genotype, truth, confidence=found.confidence)
                rows.append(case | {"method": method} | score.metrics)
                if method == "field":
                    pooled.append((found.genotype, truth, found.confidence))
    table = pd.DataFrame(rows)
    show("Cultures", table.groupby("method")[["error", "balanced_error", "accuracy", "confidence"]].mean())
    show("Error by culture", table.pivot(index=["culture", "method"], columns="σ", values="error"))
    field = table[table["method"] == "field"]
    print("Widest gap of confidence from accuracy:", (field["confidence"] - field["accuracy"]).abs().max())

    layer = pd.read_csv(data() / "labelled-layer" / "cells.csv")
    human, scores = layer["human"].fillna(-1).to_numpy(int), {}
    for method in METHODS:
        found = call(layer, "RFP", method=method)
        scores[method] = score_labels(found.genotype, human, confidence=found.confidence)
    show("Labelled layer", pd.DataFrame({method: score.metrics for method, score in scores.items()}).T)
    genotype, truth, confidence = np.hstack(pooled)
    curves = {
        "Cultures": score_labels(genotype, truth, confidence=confidence).reliability,
        "Labelled layer": scores["field"].reliability,
    }
    panels = [
        lambda ax, name=name: (draw_reliability(ax, curves[name]), ax.set_title(name)) for name in curves
    ]
    save_panels("annotation-reliability.png", panels, 2)

    fields = []
    for mask in sorted((data() / "marcm-gut").glob("*_mask.ome.tif")):
        image = tifffile.imread(str(mask).replace("_mask", "")).squeeze()
        measured = regionprops_table(
            tifffile.imread(mask).squeeze(), image[1], ("centroid", "intensity_mean")
        )
        fields.append(pd.DataFrame(measured).set_axis(["y", "x", "marker"], axis=1).assign(disc=mask.name))
    guts = pd.concat(fields)
    agrees = call(guts, scheme="binary").genotype == (guts["marker"] > 1000)
    worst = agrees.groupby(guts["disc"]).mean().min()
    print(f"\nGuts: {agrees.mean():.3f} of {len(guts)}; worst field {worst:.3f}")
    print("GFP of the nuclei that differ:", np.sort(guts["marker"][~agrees]).round())


def robustness():
    rng, rows = np.random.default_rng(0), {}
    for name, cells in cultures().items():
        dosage, one = cells["dosage"], np.ones(len(cells), int)
        slope = 2 ** ((cells["x"] - cells["x"].min()) / np.ptp(cells["x"]))
        waves = rng.normal(0, 15 / np.ptp(cells["x"]), (2, 50))
        patches = np.exp(
            0.05 * np.cos(cells[["y", "x"]].to_numpy() @ waves + rng.uniform(0, 7, 50)).sum(axis=1)
        )
        cases = {
            "no clones": (one, 1),
            "no clones, twofold gradient": (one, slope),
            "no clones, patches": (one, patches),
            "three genotypes, patches": (dosage, (dosage + 0.05) * patches),
            "0 and 1 copies": (np.minimum(dosage, 1), 2.0 ** np.minimum(dosage, 1)),
            "1 and 2 copies": (np.maximum(dosage, 1), np.maximum(dosage, 1)),
            "−/− exactly zero": (dosage, dosage),
            "three genotypes": (dosage, 2.0**dosage),
            "three genotypes, fourfold gradient": (dosage, 2.0**dosage * slope**2),
        }
        rows[name] = {
            case: (
                call(cells.assign(marker=level * rng.lognormal(0, 0.2, len(cells)))).genotype == truth
            ).mean()
            for case, (truth, level) in cases.items()
        }
    show("Share right at σ 0.2", pd.DataFrame(rows))


def tissue():
    """Real images through the default segmentation and measurement."""

    def measured(path, marker):
        image = tifffile.imread(path).squeeze()
        channels = {"DAPI": image[None, 0], "marker": image[None, marker]}
        return measure(segment(channels["DAPI"]), channels, stain="DAPI")

    def genotypes(cells, scheme, marker="marker", nuclear="DAPI"):
        return annotate(cells, [marker], AnnotationSettings(scheme=scheme), nuclear=nuclear).genotype

    crops = [measured(path, 1) for path in sorted((data() / "tissue" / "gut-no-clones").glob("*.tif"))]
    print("\nClone-free crops with a marked cell:", sum((genotypes(c, "binary") == 1).any() for c in crops))
    for name in ("whole", "closer"):
        cells = measured(data() / "tissue" / "eye-disc-whole" / f"{name}.ome.tif", 2)
        print(name, "by RFP:", np.bincount(genotypes(cells, "dosage") + 1)[1:])
        for noise, nuclear in product((0, 0.1, 0.2), ("DAPI", None)):
            cells["copy"] = cells["DAPI"] * np.random.default_rng(0).lognormal(0, noise, len(cells))
            others = (genotypes(cells, "dosage", "copy", nuclear) != 1).mean()
            print(f"  DAPI with noise {noise} as the marker, stain {nuclear}: {others:.1%} differ")
    folder = data() / "tissue" / "gut-experiment"
    samples = pd.read_csv(folder / "samples.csv")
    held_out = []
    for row in samples.itertuples():
        channels = {"DAPI": tifffile.imread(folder / row.DAPI), "marker": tifffile.imread(folder / row.GFP)}
        channels = {name: plane.squeeze()[None] for name, plane in channels.items()}
        held_out.append(measure(segment(channels["DAPI"]), channels, stain="DAPI"))
    guts = [measured(path, 1) for path in sorted((data() / "marcm-gut").glob("*p1.ome.tif"))]
    for name, fields in (("marcm-gut", guts), ("gut-experiment", held_out)):
        agrees = [genotypes(cells, "binary") == (cells["marker"] > 1000) for cells in fields]
        print(
            f"{name}: {np.concatenate(agrees).mean():.3f}; by field", np.round([a.mean() for a in agrees], 2)
        )


def speed():
    cells = cultures()["start2"].rename(columns={"marker_30": "marker"})
    cells = cells.loc[np.hypot(cells["x"], cells["y"]).nsmallest(2000).index, ["x", "y", "dosage", "marker"]]
    with tempfile.TemporaryDirectory() as folder:
        cells.to_csv(f"{folder}/cells.csv", index=False)
        rows = {"Fly-QMA": run_peer("flyqma", "flyqma_annotation.py", f"{folder}/cells.csv")}
    for method in METHODS:
        error = (call(cells, method=method).genotype - cells["dosage"]).abs().mean()
        rows[method] = {
            "seconds": cpu_seconds(lambda method=method: call(cells, method=method)),
            "error": error,
        }
    table = pd.DataFrame(rows).T
    show("2,000 cells", table.assign(speedup=table["seconds"]["Fly-QMA"] / table["seconds"]))


def scale():
    rng, rows = np.random.default_rng(0), {}
    tile = grow_culture(CultureSettings(cells=10_000, recombination_start=5))
    width = np.ptp(tile[["x", "y"]].to_numpy())
    call(tile.assign(marker=2.0 ** tile["genotype"]))
    for count in (1, 10, 100):
        tiles = [
            tile.assign(x=tile["x"] + width * (k % 10), y=tile["y"] + width * (k // 10)) for k in range(count)
        ]
        cells = pd.concat(tiles)
        cells["marker"] = 2.0 ** cells["genotype"] * rng.lognormal(0, 0.2, len(cells))
        found = []
        rows[len(cells)] = {
            "seconds": cpu_seconds(lambda cells=cells, found=found: found.append(call(cells)), 1),
            "accuracy": (found[0].genotype == cells["genotype"]).mean(),
            "peak MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000,
        }
    show("Scale", pd.DataFrame(rows).T)


def grid():
    with tempfile.TemporaryDirectory() as folder:
        result = run_benchmark(folder, BenchmarkSettings(clone_sizes=8, replicates=5), workers=0)
    scores = result.scores
    show("Grid", scores.groupby("method")[["error", "balanced_error", "accuracy", "confidence"]].mean())
    for metric in ("error", "balanced_error"):
        show(
            metric, scores.pivot(index=["method", "start", "clone_size"], columns="ambiguity", values=metric)
        )
    panels = [lambda ax, method=method: draw_scores(ax, scores, method) for method in METHODS]
    panels += [lambda ax, method=method: draw_context_gain(ax, scores, method) for method in METHODS[:2]]
    save_panels("annotation-benchmark.png", [*panels, lambda ax: draw_growth(ax, result.clone_sizes)], 3)


if __name__ == "__main__":
    for part in (accuracy, robustness, tissue, speed, scale, grid):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
