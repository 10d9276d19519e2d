"""A characterisation test: it shows that a result has changed, and the others whether it is right."""

import numpy as np

from napari_flyqma.bleedthrough import survey
from tests.bleedthrough.flat_disc import ROLES, corrected, flat_disc

CASES = {
    "glow": ({"glow": 500, "reporter_share": 0.2, "levels": (1, 2, 2), "limits": (0, 1500)}, {}),
    "nuclear marker": ({"marker_share": 0, "stain": (2, 1, 1)}, {}),
    "cytoplasm": ({"reporter_share": 0.8, "marker_share": 0.2}, {}),
    "lost": ({"limits": (0, 900)}, {}),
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


def test_a_deep_stack_and_a_faint_control(pinned):
    labels, channels, _ = flat_disc(across=6)
    fading = np.linspace(1, 0.5, 40)[:, None, None]
    stack = {name: one * fading for name, one in channels.items()}
    numbers = survey([(labels[[0] * 40], stack)], ROLES).darkest
    noise = np.random.default_rng(0).normal(size=labels.shape)
    controls = [channels | {"RFP": channels["RFP"] + level * noise} for level in np.geomspace(300, 9000, 30)]
    numbers["usable"] = sum(len(survey([(labels, one)], ROLES, control=True).lines) for one in controls)
    pinned(numbers, rel=1e-4)
