"""A characterisation test: it shows that a result has changed, and the others whether it is right."""

import numpy as np

from tests.bleedthrough.flat_disc import corrected, flat_disc

CASES = {
    "glow": ({"glow": 500, "reporter_share": 0.2, "levels": (1, 2, 2), "limits": (0, 1500)}, {}),
    "nuclear marker": ({"marker_share": 0, "stain": (2, 1, 1)}, {}),
    "cytoplasm": ({"reporter_share": 0.8, "marker_share": 0.2}, {}),
    "paper": ({}, {"method": "paper"}),
    "control": ({}, {"control": flat_disc(1, across=12, levels=(0, 0, 0))}),
}


def test_corrections(pinned):
    numbers = {}
    for name, (drawn, options) in CASES.items():
        correction = corrected(flat_disc(across=16, **drawn), **options)
        one = correction.reporters["0"]["GFP"]
        numbers |= {f"{name} {key}": correction.table[key][0] for key in ("coefficient", "ci_high", "pixels")}
        numbers[f"{name} level"] = one.levels.mean()
        for each in one.uncertainties:
            numbers[f"{name} {each.code}"] = np.abs(each.term).mean() * (each.error + each.most - each.least)
    pinned(numbers, rel=1e-4)
