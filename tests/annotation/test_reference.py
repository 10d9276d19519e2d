"""Hard cases, each held to its truth and to the figures that it gave, so that no change goes unseen.

After a deliberate change, `python -m tests.annotation.test_reference` writes the figures anew.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from napari_flyqma.annotation.field.naming import match_levels
from napari_flyqma.annotation.signals import Tissue
from tests.annotation.mosaics import call, culture, patches, scatter
from tests.annotation.test_troubles import LIGHTS, imaged, lit

FIGURES = Path(__file__).with_name("reference.json")


def drawn(level, spread=0.2, genotype=lambda g: g, cells=600):
    table = culture(cells, 4.0)
    table["genotype"] = genotype(table["genotype"].to_numpy())
    return table.assign(marker=level(table, table["genotype"], scatter(table, spread)))


def specked():
    cells, truth = imaged(6, 20)
    return cells.assign(genotype=truth.astype(int))


def discs():
    return pd.concat(
        [drawn(lambda c, g, s, k=k: (g * s + 0.05) * k, cells=300).assign(disc=k) for k in (1, 2)]
    )


def planes():
    return pd.concat(
        [drawn(lambda c, g, s, z=z: 2.0**g * s * 0.8**z, cells=150).assign(z=z) for z in range(7)]
    )


def banded(levels, shares, spread=0.1, cells=300, genotypes=(0, 1, 2), scattered=False):
    """Bands of these levels and genotypes, or as many cells of each at random."""
    table = culture(cells, 4.0)
    place = pd.Series(scatter(table, seed=5)) if scattered else table["x"]
    band = np.digitize(place.rank(pct=True), np.cumsum(shares))
    return table.assign(
        genotype=np.take(genotypes, band), marker=np.take(levels, band) * scatter(table, spread)
    )


def lattice(side, clone, spread):
    """A triangular lattice with clones of `clone` by `clone` cells."""
    y, x = np.indices((side, side)).reshape(2, -1)
    table = pd.DataFrame({"y": y * 0.87, "x": x + y / 2, "genotype": (x // clone - y // clone) % 3})
    return table.assign(marker=2.0 ** table["genotype"] * scatter(table, spread))


def spaced():
    """Marked cells that never touch."""
    y, x = np.indices((21, 21)).reshape(2, -1)
    table = pd.DataFrame({"y": y * 0.87, "x": x + y / 2, "genotype": ((x + 3 * y) % 7 == 0).astype(int)})
    return table.assign(marker=20 ** table["genotype"] * scatter(table))


def tied(lowest, highest):
    table = drawn(lambda c, g, s: 2.0**g * s, cells=150)
    ranked = np.sort(table["marker"])
    return table.assign(marker=table["marker"].clip(ranked[lowest - 1], ranked[-highest]))


def spilled(share):
    table = banded([0, 1, 2], [0.3, 0.4])
    around = Tissue(table).neighbour_mean(table["marker"].to_numpy())
    return table.assign(marker=(table["marker"] + share * around + 0.02) * scatter(table, 0.05, 2))


def learned():
    return call(drawn(lambda c, g, s: 2.0**g * s)).models[""]


def every(step, genotype):
    return {"fixed": np.where(np.arange(300) % step, -1, genotype)}


BINARY = {"scheme": "binary"}
# Each is a table, the settings, and the least share that is right.
CASES = {
    "noisy": (lambda: drawn(lambda c, g, s: 2.0**g * s, 0.5), {}, 0.7),
    "slope": (lambda: drawn(lambda c, g, s: (g * s + 0.05) * 2 ** c["x"] * patches(c, 0.2)), {}, 0.8),
    "grazed": (
        lambda: lit(culture(600), LIGHTS["grazed"](culture(600)) * 2 ** culture(600)["y"]),
        {"nuclear": "stain"},
        0.97,
    ),
    "raised": (lambda: drawn(lambda c, g, s: 2.0**g * s + 6, 0.15), {}, 0.95),
    "clipped": (lambda: drawn(lambda c, g, s: np.minimum(g * s, 1.9)), {}, 0.95),
    "exact": (lambda: drawn(lambda c, g, s: 2.0**g), {}, 0.99),
    "spilled": (
        lambda: drawn(lambda c, g, s: g * s + 0.3 * patches(c, 0.5), 0.25, lambda g: np.minimum(g, 1)),
        {},
        0.9,
    ),
    "none": (lambda: drawn(lambda c, g, s: s * patches(c, 0.4), 0.2, np.ones_like), {}, 0.99),
    "specks": (specked, {"scheme": "binary", "nuclear": "stain"}, 0.85),
    "shared": (discs, {"shared": True}, 0.95),
    "labelled": (
        lambda: drawn(lambda c, g, s: 2.0**g * s, 0.3, lambda g: np.maximum(g, 1)),
        {"fixed": np.where(np.arange(600) % 100, -1, np.maximum(culture(600, 4.0)["genotype"], 1))},
        0.85,
    ),
    "planes": (planes, {}, 0.9),
    "twins": (
        lambda: drawn(lambda c, g, s: g * s).assign(other=lambda c: (2 - c["genotype"]) * scatter(c, seed=4)),
        {"scheme": "twin-spot", "markers": ["marker", "other"]},
        0.97,
    ),
    "marginal": (lambda: drawn(lambda c, g, s: g * s, cells=700), {"method": "marginal"}, 0.8),
    "paper": (lambda: banded([1, 2, 4], [0.3, 0.4], 0.15, 600), {"method": "paper"}, 0.95),
    "large": (lambda: lattice(112, 20, 0.3), {}, 0.95),
    "few": (lambda: drawn(lambda c, g, s: 2.0**g * s * 1.3 ** c["x"], cells=120), {}, 0.85),
    "tied": (lambda: tied(2, 4), {}, 0.9),
    "7 values": (lambda: drawn(lambda c, g, s: np.round(2.0**g * s * 1.4), cells=300), {}, 0.75),
    "13 values": (lambda: drawn(lambda c, g, s: np.round(2.0**g * s * 2.5), cells=300), {}, 0.85),
    "nearly exact": (lambda: banded([1, 2, 4], [0.3, 0.4], 1e-4), {}, 0.99),
    "dark": (lambda: banded([1e-3, 1, 3.2], [0.3, 0.4]), {}, 0.99),
    "much spilled": (lambda: spilled(0.4), {}, 0.98),
    "overruled": (
        lambda: banded([1, 2], [0.3], genotypes=(1, 2)),
        {"fixed": np.where(np.arange(300) % 50, -1, banded([1, 2], [0.3], genotypes=(1, 2))["genotype"])},
        0.95,
    ),
    "all one clone": (lambda: banded([1, 1], [0.5], genotypes=(2, 2)), every(50, 2), 0.99),
    "strays": (lambda: banded([1, 8], [0.98], genotypes=(1, 2)), {}, 0.99),
    "no strays": (lambda: banded([1, 8], [0.955]), {}, 0.99),
    "rare singles": (lambda: banded([1, 2, 4], [0.03, 0.94], 0.2, 600, scattered=True), {}, 0.9),
    "singles": (lambda: banded([1, 2, 4], [0.06, 0.88], 0.15, 600, scattered=True), {}, 0.95),
    "mostly on": (lambda: banded([1, 5], [0.2], 0.25, scattered=True), BINARY, 0.99),
    "switched on": (lambda: banded([1, 14], [0.2], 0.7, scattered=True), BINARY, 0.95),
    "mostly glowing": (lambda: banded([1, 4], [0.2], 0.4, genotypes=(0, 0), scattered=True), BINARY, 0.99),
    "small step": (lambda: banded([1, 1.35], [0.5], genotypes=(1, 1)), {}, 0.99),
    "dim gathered": (
        lambda: drawn(
            lambda c, g, s: s / (1 + (patches(c, 1, 0.08) * scatter(c, 1.5, 9) > 2)), 0.25, np.ones_like
        ),
        {},
        0.99,
    ),
    "noisy, labelled": (
        lambda: drawn(lambda c, g, s: 2.0**g * s, 0.4, cells=300),
        every(10, culture(300, 4.0)["genotype"]),
        0.8,
    ),
    "spaced": (spaced, BINARY, 0.99),
    "applied": (lambda: drawn(lambda c, g, s: 2.0**g * s, 0.6), {"model": learned}, 0.65),
    "sampled": (lambda: lattice(102, 20, 0.02), {"method": "marginal"}, 0.99),
}


def figures(name):
    make, arguments, least = CASES[name]
    if arguments.get("method") == "paper":
        pytest.importorskip("infomap")
    cells = make()
    found = call(cells, **{key: value() if callable(value) else value for key, value in arguments.items()})
    assert (found.genotype == cells["genotype"]).mean() > least
    shown = [one for disc in found.diagnostics.values() for one in disc]
    numbers = [*np.bincount(found.genotype + 1), np.nansum(1 - found.confidence), len(found.notes)]
    if name in ("labelled", "all one clone"):
        # The odds of each naming by another disc's levels, as bright as this one and far brighter.
        other = learned().signals[0]
        for unit in (other.unit, 50 * other.unit):
            numbers += [
                cost for cost, _ in match_levels(other.replace(unit=unit), shown[0].model, 1).values()
            ]
    numbers += [one.correlation.values.sum() for one in shown if one.correlation]
    return [float(f"{number:.7g}") for number in numbers + [s for one in shown for s in one.scores.values()]]


@pytest.mark.parametrize("name", CASES)
def test_a_hard_case_gives_the_figures_that_it_gave(name):
    assert figures(name) == pytest.approx(json.loads(FIGURES.read_text())[name], rel=1e-4, abs=1e-4)


if __name__ == "__main__":
    lines = (f" {json.dumps(name)}: {json.dumps(figures(name))}" for name in CASES)
    FIGURES.write_text("{\n" + ",\n".join(lines) + "\n}\n")
