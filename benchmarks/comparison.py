"""False positives, coverage and power of the comparison, beside the paper's pooled Mann-Whitney test.

python -m benchmarks.comparison [TRIALS [WORD...]]

Words choose the cases whose names hold them.
"""

import sys

import numpy as np
import pandas as pd

from benchmarks.common import cpu_seconds, data
from napari_flyqma.clones import find_clones
from napari_flyqma.comparison import combine_discs, compare, compare_disc
from tests.comparison import mosaics
from tests.comparison.mosaics import made_up_clones, mosaic

# The stripe of reporter behind the furrow in the real layer, along x.
FURROW_REGION = (450, 1100)


def real_layer(clone_cells, region=False):
    layer = pd.read_csv(data() / "labelled-layer" / "cells.csv")
    layer = layer[layer.x.between(*FURROW_REGION)] if region else layer

    def draw(rng, fold):
        genotype = made_up_clones(layer[["y", "x"]].to_numpy(), rng, clone_cells)
        return layer.assign(genotype=genotype, GFP=layer.GFP * np.where(genotype == 1, fold, 1))

    return draw


def cases():
    """Yield each case's name, a function that draws a disc, its true fold change, and numbers of discs."""
    yield "Simulated", mosaic, 1, (1, 2, 3, 6, 12)
    yield "Simulated", mosaic, 1.2, (6,)
    yield "Two genotypes", lambda rng, fold: mosaic(rng, fold, odds=(0.6, 0.4)), 1, (1, 3)
    for name, draw in mosaics.TROUBLES.items():
        yield name, draw, 1, (1, 5)
    for clone_cells, region in ((60, True), (117, False), (30, False)):
        for fold in (1, 1.15):
            name = f"Real layer, {'stripe' if region else 'whole'}, patches of {clone_cells}"
            yield name, real_layer(clone_cells, region), fold, (1,)


def report(name, rows, truth):
    rows = pd.DataFrame(rows)
    done = rows.dropna(subset="p")
    shares = (done.p < 0.05, done.p_mann_whitney < 0.05, (done.ci_low <= truth) & (truth <= done.ci_high))
    percentages = " | ".join(f"{share.mean():.1%}" for share in shares)
    fold = done.fold_change.median()
    print(f"| {name} | {truth:g} | {len(done)} of {len(rows)} | {percentages} | {fold:.3f} |", flush=True)


def main(trials=400, *words):
    print("| Data | True fold | Trials with a result | p < 0.05 | Mann-Whitney | Covered | Median fold |")
    print("| --- " * 7 + "|")
    for seed, (name, draw, fold, counts) in enumerate(cases()):
        if words and not any(word in name for word in words):
            continue
        rng = np.random.default_rng([int(trials), seed])
        # Fitting a disc is the slow part, so an experiment draws its discs from a pool of fitted ones.
        pool = int(trials)
        parts = [compare_disc(draw(rng, fold), ["GFP"]) for _ in range(pool)]
        for count in counts:
            draws = [[n] for n in range(pool)]
            if count > 1:
                draws = [rng.choice(pool, count, replace=False) for _ in range(int(trials))]
            results = (combine_discs([parts[n] for n in some], ["GFP"], genotypes=(0, 1)) for some in draws)
            report(f"{name}, {count} disc{'s' * (count > 1)}", [r.table.iloc[0] for r in results], fold)
    if not words or "speed" in words:
        print("\n| Cells | Comparing |\n| --- | --- |")
        for side in (55, 100, 316, 1000):
            cells = find_clones(mosaic(np.random.default_rng(0), side=side))
            seconds = cpu_seconds(lambda: compare(cells, ["GFP"]), 1 if side > 100 else 3)  # noqa: B023
            print(f"| {len(cells):,} | {seconds:.2f} s |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
