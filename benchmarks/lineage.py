"""Lineages and genotypes on simulated movies, and cycle lengths beside those of btrack's own tracks.

python benchmarks/lineage.py [movies] [genotypes] [mdck]
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import data

import napari_flyqma as fq
from napari_flyqma import lineage
from napari_flyqma.annotation import AnnotationSettings, annotate
from napari_flyqma.evaluation.tracking import match_detections
from napari_flyqma.io.export import write_image
from napari_flyqma.simulation.growth import marker_columns
from napari_flyqma.simulation.movie import render_movie, simulate_detections
from napari_flyqma.simulation.settings import MovieSettings

MOVIES, SEEDS = 4, 3
CASES = {
    "dosage": {},
    "dosage, σ 0.3": {"ambiguity": 0.3},
    "dosage, no lag": {"lag": 0},
    "twin spots": {"scheme": "twin-spot"},
    "MARCM": {"scheme": "binary"},
    "flip-out": {"scheme": "binary", "flip_out": True},
}


def movies():
    """Rendered movies at the simulator's defaults, through our own segmentation."""
    rendered = [render_movie(MovieSettings(seed=seed)) for seed in range(MOVIES)]
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / f"{seed}.ome.tif" for seed in range(MOVIES)]
        for path, movie in zip(paths, rendered, strict=True):
            write_image(path, movie.stack)
        study = fq.track_movies(
            paths, Path(folder) / "study", nuclear="H2B", marker="RFP", report=False, workers=1
        )
        print(
            "| Movie | Detections | MOTA | Division F1 | Genotype errors | Frame by frame |\n|" + " --- |" * 6
        )
        for (name, cells), movie in zip(study.detections.groupby("disc"), rendered, strict=True):
            truth, scores = movie.detections, fq.score(cells, movie.detections)
            partner, _ = match_detections(truth, cells, "position", None)
            matched = partner >= 0
            true = truth["genotype"].to_numpy()[partner[matched]]
            errors = [
                np.mean(found[matched] != true)
                for found in (cells["genotype"], annotate(cells, ["RFP"]).genotype)
            ]
            print(
                f"| {name} | {len(cells):,} | {scores['mota']:.4f} | {scores['division_f1']:.3f} "
                f"| {errors[0]:.2%} | {errors[1]:.2%} |"
            )
        rates = study.lineages.rates.query("measure == 'cycle length'")
        study.history.release()
    for row in rates.itertuples():
        low, high = 1 / row.ci_high, 1 / row.ci_low
        print(
            f"Cycle of {row.genotype_a} over {row.genotype_b}: {1 / row.ratio:.3f} "
            f"({low:.3f} to {high:.3f}), p = {row.p:.2g}"
        )


def genotypes():
    """Tables of detections with 3% missed and 1% false, through our own tracking."""
    print("| Mosaic | Errors along lineages | Frame by frame | Ratio |\n|" + " --- |" * 4)
    for name, changes in CASES.items():
        errors = []
        for seed in range(SEEDS):
            movie = MovieSettings(seed=10 + seed, miss_rate=0.03, false_rate=0.01, **changes)
            truth, markers = simulate_detections(movie), marker_columns(movie.scheme)
            cells = truth.drop(columns=["genotype", "parent"])
            ours = fq.track(cells, marker=markers, scheme=movie.scheme)["genotype"]
            by_frame = annotate(cells, markers, AnnotationSettings(scheme=movie.scheme)).genotype
            errors.append(
                [(found != truth["genotype"])[truth["genotype"] >= 0].mean() for found in (ours, by_frame)]
            )
        ours, by_frame = np.mean(errors, axis=0)
        print(f"| {name} | {ours:.2%} | {by_frame:.2%} | {ours / by_frame:.2f} |", flush=True)


def mdck():
    """btrack's example detections: its own published tracks, and ours."""
    detections = pd.read_csv(data() / "lineages" / "mdck-detections.csv")
    sides = {
        "btrack": fq.read_detections(data() / "formats" / "tracks" / "btrack-mdck.h5"),
        "ours": fq.track(detections, state="label"),
    }
    columns = {}
    for name, cells in sides.items():
        tracks = lineage.list_tracks(cells)
        trend, cycles = lineage.cycle_trend(tracks), tracks["cycle_length"][~tracks["implausible"]]
        last = tracks["origin"][tracks["fate"] == "alive"]
        columns[name] = {
            "Tracks": len(tracks),
            "Divisions": (tracks["fate"] == "divided").sum(),
            "Implausible cycles": tracks["implausible"].sum(),
            "Whole cycles": trend.whole,
            "Their median (quartiles), frames": "{:.0f} ({:.0f} to {:.0f})".format(
                *cycles.quantile([0.5, 0.25, 0.75])
            ),
            "Median with those cut off": f"{trend.median:.0f}",
            "Survivors among the last cells": f"{np.mean(last == 'survivor'):.0%}",
        }
        for row in lineage.kinship_correlations(tracks).dropna(subset="pearson").itertuples():
            for kind in ("pearson", "spearman"):
                values = (getattr(row, kind + end) for end in ("", "_low", "_high"))
                columns[name][f"{row.kinship}, {kind.title()}"] = (
                    "{:.2f} ({:.2f} to {:.2f}), {} pairs".format(*values, row.pairs)
                )
    print("| | btrack | ours |\n|" + " --- |" * 3)
    for title, row in pd.DataFrame(columns).fillna("–").iterrows():
        print(f"| {title} | {row['btrack']} | {row['ours']} |")


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    for part in sys.argv[1:] or ["movies", "genotypes", "mdck"]:
        {"movies": movies, "genotypes": genotypes, "mdck": mdck}[part]()
