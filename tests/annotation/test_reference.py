"""Hard cases, each held to its truth and to the figures that it gave, so that no change goes unseen.

After a deliberate change, `python -m tests.annotation.test_reference` writes the figures anew.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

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
}


def figures(name):
    make, arguments, least = CASES[name]
    cells = make()
    found = call(cells, **arguments)
    assert (found.genotype == cells["genotype"]).mean() > least
    shown = [one for disc in found.diagnostics.values() for one in disc]
    numbers = [*np.bincount(found.genotype + 1), np.nansum(1 - found.confidence), len(found.notes)]
    return [float(f"{number:.7g}") for number in numbers + [s for one in shown for s in one.scores.values()]]


@pytest.mark.parametrize("name", CASES)
def test_a_hard_case_gives_the_figures_that_it_gave(name):
    assert figures(name) == pytest.approx(json.loads(FIGURES.read_text())[name], rel=1e-4, abs=1e-4)


if __name__ == "__main__":
    lines = (f" {json.dumps(name)}: {json.dumps(figures(name))}" for name in CASES)
    FIGURES.write_text("{\n" + ",\n".join(lines) + "\n}\n")
