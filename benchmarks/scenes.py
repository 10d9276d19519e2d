"""Ten ordinary experiments with known truth, analysed with the default settings.

    python benchmarks/scenes.py [--seed N] [NAME...]
    python benchmarks/scenes.py --source OTHER/src     # score another version on the same images
    python benchmarks/scenes.py --true-masks           # check the scenes; one that may be withheld can fail
    python benchmarks/scenes.py --keep FOLDER          # leave the images and studies there

A scene passes if every pair of genotypes is right: the estimate is within 15% of the truth, and the interval,
widened by 5% at each end, covers it. An empty result passes only where the images cannot settle the truth,
and nothing else passes where there are no clones.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import tifffile
from scipy import ndimage, stats
from scipy.spatial import KDTree
from scipy.special import expit

from napari_flyqma.simulation.optics import blur, detect_light, smooth_noise
from napari_flyqma.simulation.rendering import image_tissue
from napari_flyqma.simulation.settings import DiscSettings
from napari_flyqma.simulation.tissue import Tissue

TOLERANCE, SLACK = 1.15, 1.05
DISCS = 5
# The light is rendered without noise or leak, so that a scene can change it on its way to the detector.
IDEAL = DiscSettings(recombination_start=5, bleedthrough=0, noise=0, offset=0, ceiling=65535)
SMALL_CLONES = {"clone_bias": 1, "recombination_start": 7, "recombination_rate": 0.4}
ANALYSIS = """
import sys, napari_flyqma as fq
out, scheme, *paths = sys.argv[1:]
roles = dict(nuclear="C1", reporter="C2", marker="C3")
with fq.run(paths, out=out + "/study", scheme=scheme, report=False, workers=1, **roles) as study:
    study.comparison.to_csv(out + "/comparison.csv")
    study.cells.to_csv(out + "/cells.csv")
"""


class Mosaic(Tissue):
    """A tissue whose reporter has any three `levels`, by genotype."""

    levels = (1, 1, 1)

    def layer(self, depth=0.0):
        cells = super().layer(depth)
        return cells.assign(reporter=cells["reporter"] * np.take(self.levels, cells["genotype"]))


class Ring(Mosaic):
    """The reporter is high in a ring, as round a wing pouch, and mutant clones survive only there."""

    def _stripe(self, points):
        radius = np.hypot(*(points / self.settings.size - 0.5).T)
        return np.exp(-0.5 * ((radius - 0.3) / 0.1) ** 2)

    def layer(self, depth=0.0):
        cells = super().layer(depth)
        return cells.assign(
            reporter=cells["reporter"] * (0.7 + 0.5 * self._stripe(cells[["y", "x"]].to_numpy()))
        )


def groove(y, x, size):
    return np.exp(-0.5 * ((y - x) / size / 0.18) ** 2)


class Fold(Mosaic):
    """Mutant clones lie in a diagonal fold, where all nuclei sink. The reporter is even."""

    def _stripe(self, points):
        return groove(*points.T, self.settings.size)

    def layer(self, depth=0.0):
        cells = super().layer(depth)
        fold = self._stripe(cells[["y", "x"]].to_numpy())
        even = cells["reporter"] * 800 / (450 + 650 * fold)  # takes the simulator's stripe out again
        return cells.assign(reporter=even, depth=cells["depth"] + 0.22 * self.settings.diameter * fold)


class SmallTwins(Mosaic):
    """The +/+ twin of each clone has stopped growing at 6 cells."""

    def _lose_clones(self, culture):
        offsets = culture[["y", "x"]] - culture.groupby("founder")[["y", "x"]].transform("mean")
        rank = (offsets**2).sum(axis=1).groupby(culture["founder"]).rank()
        return np.where((culture["genotype"] == 2) & (rank > 6), 1, culture["genotype"])


# Each of these changes the (C, Z, Y, X) light of the stain, the reporter and the marker.


def in_a_fold(light, rng):
    return light * (1 - 0.4 * groove(*np.indices(light.shape[2:]), light.shape[2]))


def bleached(light, rng):
    """Each plane's scan bleaches those that follow, and each dye at its own rate."""
    return light * np.power.outer([0.95, 0.65, 0.75], np.arange(light.shape[1]))[..., None, None]


def shaded(light, rng):
    """A flap of tissue shades one side, and takes a little more of the shorter wavelengths."""
    y, x = np.indices(light.shape[2:]) / light.shape[2] - 0.5
    turn = rng.uniform(0, 2 * np.pi)
    under = expit((y * np.sin(turn) + x * np.cos(turn) - 0.1) / 0.04)
    return light * np.reshape([0.4, 0.45, 0.5], (3, 1, 1, 1)) ** under


def with_tracheae(light, rng):
    """Winding tubes half a nucleus wide, whose cuticle glows in every channel."""
    size = light.shape[2]
    tubes = np.zeros((size, size), np.float32)
    for _ in range(4):
        heading = rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.25, 40).cumsum()
        path = rng.uniform(0.2, 0.8, 2) * size + 8 * np.c_[np.cos(heading), np.sin(heading)].cumsum(axis=0)
        cv2.polylines(tubes, [path.astype(np.int32)], False, rng.uniform(0.7, 1.3), 7)
    return light + np.reshape([700, 900, 1100], (3, 1, 1, 1)) * blur(tubes, 1.5)


def with_fat(light, rng):
    """Lobes of fat body lie out of focus under a fifth of the disc."""
    lobes = smooth_noise(light.shape[2], 30, rng)
    glow = blur((lobes > np.quantile(lobes, 0.8)).astype(np.float32), 14)
    return light + np.reshape([100, 650, 200], (3, 1, 1, 1)) * glow


# And each of these the counts that are saved.


def as_8_bit(counts, rng):
    """Exported with a display range that burns out the brightest nuclei of the reporter."""
    white = np.reshape([3500, 1550, 3500], (3, 1, 1, 1))
    return np.rint(255 * np.clip((counts - 30) / (white - 30), 0, 1)).astype(np.uint8)


def retuned(counts, rng):
    """Each detector's gain and offset are set anew for each disc, which changes the leak too."""
    gains, offsets = 2 ** rng.uniform(-1, 1.5, (3, 1, 1, 1)), rng.uniform(0, 600, (3, 1, 1, 1))
    return np.rint(counts * gains + offsets).astype(np.uint16)


@dataclass(frozen=True)
class Scene:
    """The true reporter `levels` by genotype (None for no clones), and the marker's `leak` into it."""

    levels: tuple[float, ...] | None
    leak: float = 0.0
    settings: dict = field(default_factory=dict)
    tissue: type = Mosaic
    light: Callable = lambda light, rng: light
    save: Callable = lambda counts, rng: counts.clip(max=4095).astype(np.uint16)
    may_withhold: bool = False


SCENES = {
    "ring": Scene((1, 1, 1), 0.1, SMALL_CLONES, Ring),
    "fold": Scene((1.5, 1, 1), 0.1, SMALL_CLONES | {"optical_section": 0.5}, Fold, in_a_fold),
    # The tissue fills the field, so no pixel shows the background without the reporter.
    "cytoplasmic_reporter": Scene((0.5, 1, 1), 0, {"cytoplasmic_reporter": 0.45}, may_withhold=True),
    "eight_bit": Scene((1, 1.4, 1.4), 0.15, save=as_8_bit),
    "gain_by_disc": Scene((1, 1, 1), 0.25, save=retuned),
    "bleaching": Scene((1, 1.3, 1.7), 0.2, {"planes": 3, "size": 384}, light=bleached),
    "fat_and_small_twins": Scene((0.6, 1, 1), 0.15, {}, SmallTwins, with_fat),
    # An image cannot say whether a larger nucleus is brighter or only fills more of the plane.
    "large_nuclei": Scene(
        (1, 1, 1), 0.1, {"mutant_size": 1.25, "mutant_stain": 0.55, "optical_section": 0.7}, may_withhold=True
    ),
    "none_tracheae": Scene(None, 0.1, {"scheme": "binary", "recombination_rate": 0}, light=with_tracheae),
    "none_shaded": Scene(None, 0.1, {"recombination_rate": 0}, light=shaded),
}


def draw(name, seed, number):
    """Return one disc's (C, Z, Y, X) image, its truth, and the leak in the image's own units."""
    scene, rng = SCENES[name], np.random.default_rng([seed, number, zlib.crc32(name.encode())])
    settings = IDEAL.replace(seed=int(rng.integers(2**31)), **scene.settings)
    tissue = scene.tissue(settings, rng)
    tissue.levels = scene.levels or (1, 1, 1)
    disc = image_tissue(tissue)
    light = scene.light(disc.stack.data[0].astype(float), rng)
    light[1] += scene.leak * light[2]
    counts = detect_light(light, settings.replace(noise=1, offset=30), rng)
    image = scene.save(counts, rng)
    unclipped = counts < 1500
    gains = [np.polyfit(counts[c][unclipped[c]], image[c][unclipped[c]], 1)[0] for c in (1, 2)]
    return image, disc, scene.leak * gains[0] / gains[1]


def analyse(name, drawn, folder, source):
    """Run the default analysis; return its comparison and the share of its genotypes that are right."""
    paths = [folder / f"disc{number}.tif" for number in range(DISCS)]
    for path, (image, disc, _) in zip(paths, drawn, strict=True):
        step, pixel, _ = disc.stack.pixel_size
        metadata = {"axes": "ZCYX", "unit": "um", "spacing": step or 1}
        tifffile.imwrite(
            path, image.swapaxes(0, 1), imagej=True, resolution=(1 / pixel,) * 2, metadata=metadata
        )
    scheme = SCENES[name].settings.get("scheme", "dosage")
    environment = os.environ | ({"PYTHONPATH": source} if source else {})
    subprocess.run(
        [sys.executable, "-W", "ignore", "-c", ANALYSIS, folder, scheme, *paths], env=environment, check=True
    )
    cells, right = pd.read_csv(folder / "cells.csv"), []
    for path, (_, disc, _) in zip(paths, drawn, strict=True):
        own = cells[cells["disc"] == path.stem]
        nearest = KDTree(places(disc.cells)).query(places(own))[1]
        right.extend(own["genotype"] == disc.cells["genotype"].to_numpy()[nearest])
    return pd.read_csv(folder / "comparison.csv"), np.mean(right) if right else np.nan


def places(cells):
    return cells[["z", "y", "x"]].to_numpy(float) * [1000, 1, 1]


def log_levels(image, disc, leak, background):
    """Estimate the log reporter of +/− and +/+ over −/− from one image, given its true nuclei and leak.

    The background is taken from around each nucleus, unless it is given.
    """
    cells, reporter = disc.cells, image[1] - leak * image[2].astype(float)
    away, nearest = ndimage.distance_transform_edt(disc.labels == 0, (1000, 1, 1), return_indices=True)
    core = ndimage.binary_erosion(disc.labels, np.ones((1, 3, 3))) * disc.labels
    around = disc.labels[tuple(nearest)] * (away > 2)
    area = np.bincount(core.ravel(), minlength=len(cells) + 1)[1:]
    with np.errstate(invalid="ignore"):
        background = background or ndimage.mean(reporter, around, cells["label"])
        level = ndimage.median(reporter, core, cells["label"]) - background
    # Burnt-out places are told by a cell's neighbours, so that its own level does not select it.
    clipped = ndimage.mean(image[1] == image[1].max(), disc.labels, cells["label"])
    burnt = clipped[KDTree(places(cells)).query(places(cells), 19)[1][:, 1:]].mean(axis=1) > 0.1
    kept = (level > 0) & (area > 30) & ~burnt
    genotype = cells["genotype"].to_numpy()[kept]
    table = np.c_[np.log(level[kept]), genotype == 1, genotype == 2]
    points = places(cells[kept])
    table -= table[KDTree(points).query(points, 9)[1][:, 1:]].mean(axis=1)
    return np.r_[0, np.linalg.lstsq(table[:, 1:], table[:, 0], rcond=None)[0]]


def with_true_masks(name, drawn):
    """Compare each nucleus with its neighbours, which shows that the images hold the stated truth."""
    if all(disc.cells["genotype"].nunique() == 1 for _, disc, _ in drawn):
        return pd.DataFrame(columns=["fold_change", "p"])
    # The offset and the autofluorescence.
    background = 130 if "cytoplasmic_reporter" in SCENES[name].settings else None
    logs, rows = np.array([log_levels(*disc, background) for disc in drawn]), []
    for a, b in combinations(range(3), 2):
        test = stats.ttest_1samp(steps := logs[:, b] - logs[:, a], 0)
        rows.append((a, b, *np.exp([steps.mean(), *test.confidence_interval()]), test.pvalue))
    return pd.DataFrame(rows, columns=["genotype_a", "genotype_b", "fold_change", "ci_low", "ci_high", "p"])


def judge(scene, table):
    """Return whether all pairs are right, and a description of the worst."""
    given = table[table["fold_change"].notna() | table["p"].notna()]
    if scene.levels is None:
        return given.empty, f"no clones; {len(given)} pairs compared"
    rows, verdicts = {(row.genotype_a, row.genotype_b): row for row in given.itertuples()}, []
    for a, b in combinations(range(3), 2):
        truth, row = scene.levels[b] / scene.levels[a], rows.get((a, b))
        if row is None:
            verdicts.append((not scene.may_withhold, -1, f"{b}/{a} truth {truth:.2f} left empty"))
            continue
        error = abs(np.log(row.fold_change / truth))
        right = error <= np.log(TOLERANCE) and row.ci_low / SLACK <= truth <= row.ci_high * SLACK
        text = f"{b}/{a} truth {truth:.2f} got {row.fold_change:.2f} [{row.ci_low:.2f}, {row.ci_high:.2f}]"
        verdicts.append((not right, np.nan_to_num(error), text))
    wrong, _, text = max(verdicts)
    return not wrong, text


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", help=", ".join(SCENES))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--source", help="the src folder of the version to score")
    parser.add_argument("--true-masks", action="store_true")
    parser.add_argument("--keep", type=Path, help="a new folder")
    options = parser.parse_args()
    if unknown := set(options.names) - set(SCENES):
        parser.error(f"there is no scene {unknown.pop()}")
    passed = []
    for name in options.names or SCENES:
        drawn = [draw(name, options.seed, number) for number in range(DISCS)]
        with tempfile.TemporaryDirectory() as temporary:
            (folder := Path(options.keep or temporary) / name).mkdir(parents=True)
            try:
                table, accuracy = (
                    (with_true_masks(name, drawn), 1)
                    if options.true_masks
                    else analyse(name, drawn, folder, options.source)
                )
                right, text = judge(SCENES[name], table)
            except subprocess.CalledProcessError:
                right, accuracy, text = False, np.nan, "the analysis stopped"
        passed.append(right)
        print(f"{'pass' if right else 'FAIL'} {name:21} genotypes {accuracy:.3f}  {text}", flush=True)
    print(f"{sum(passed)} of {len(passed)} pass")


if __name__ == "__main__":
    main()
