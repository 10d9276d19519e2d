"""Sentences that say why a number is missing, and what the numbers cover."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from napari_flyqma.comparison.inference import ENOUGH_DISCS
from napari_flyqma.comparison.results import DiscComparison, ReporterResult
from napari_flyqma.comparison.sample import FATES, FEWEST_CELLS
from napari_flyqma.comparison.strays import TIMES_BRIGHTER
from napari_flyqma.model.errors import first_few

_TAKEN = {
    "excluded": "excluded",
    "outside_region": "outside the region",
    "outside_gate": "outside the gate",
    "no_value": "with no value",
    "border": "on a border",
    "unmatched_age": "with no cell of another genotype at their age",
    "too_few": f"in discs with fewer than {FEWEST_CELLS} left",
}
_NAMED_DISCS = 5


def explain_gap(results: Sequence[ReporterResult], pair: tuple[int, int]) -> str:
    """Say why no disc gave a comparison of two genotypes."""
    filters = [result.tables["filters"] for result in results]
    fates = {
        own: {fate: sum(int(f[fate][f["genotype"] == own].sum()) for f in filters) for fate in FATES}
        for own in pair
    }
    for own, counts in fates.items():
        if not any(counts.values()):
            return f"No cell has genotype {own}."
    if not any(np.isin(pair, f["genotype"]).all() for f in filters):
        return "No disc has both genotypes."
    # A genotype that a filter emptied leaves the other unmatched, so the emptied one is named first.
    for own, counts in sorted(fates.items(), key=lambda item: item[1]["unmatched_age"]):
        if not counts["compared"]:
            taken = ", ".join(f"{counts[fate]:,} {words}" for fate, words in _TAKEN.items() if counts[fate])
            return f"No cell of genotype {own} is left to compare: {taken}."
    return (
        "No disc has enough cells of both genotypes at the same age. In an eye disc, check that the furrow "
        "is drawn; for a wing disc or gut, set age to none."
    )


def write_notes(
    parts: Sequence[DiscComparison], reporters: Sequence[str], table: pd.DataFrame
) -> tuple[str, ...]:
    """Return what a reader should know; `reporters` are those whose levels, not shares, are compared."""
    notes = []
    if (table["test"] == "within discs").any():
        notes.append(
            f"Where fewer than {ENOUGH_DISCS} discs have both genotypes, p and the interval allow for the "
            "likeness of neighbouring cells but speak for those discs alone, not for other animals."
        )
    if small := [part for part in parts if any(result.kept_borders for result in part.reporters.values())]:
        notes.append(
            f"In {_list(small)}, a genotype has almost no inner cells, so its border cells were compared "
            "too. Light from their neighbours can make an effect look smaller."
        )
    for reporter in reporters:
        contrasts = {
            part: [pair.contrast for pair in part.reporters[reporter].pairs.values()] for part in parts
        }
        if strays := {part: count for part in parts if (count := part.reporters[reporter].strays)}:
            notes.append(
                f"In {_list(list(strays))}, stray cells ({sum(strays.values()):,}) have over "
                f"{TIMES_BRIGHTER} times the {reporter} of the other bright cells, and count as no brighter "
                "than those. If such cells are what you study, compare it as a yes-or-no reporter."
            )
        if dim := [part for part, found in contrasts.items() if any(c.at_limit for c in found)]:
            notes.append(
                f"In {_list(dim)}, {reporter} cannot be told from zero in one genotype. The limit of "
                "detection stands in for its level, so the true change may be larger than shown."
            )
        if dark := [part for part, found in contrasts.items() if any(c.log_fold is None for c in found)]:
            notes.append(
                f"In {_list(dark)}, {reporter} is not above zero in either genotype of a pair, which gives "
                "no fold change there. Check the background and the bleedthrough correction."
            )
    return tuple(notes)


def _list(parts: Sequence[DiscComparison]) -> str:
    return first_few([str(part.disc) for part in parts], _NAMED_DISCS)
