"""What a reader of a study's numbers should know."""

import pandas as pd

from napari_flyqma.comparison import describe_age
from napari_flyqma.model.lists import first_few
from napari_flyqma.study.results.analysis import Analysis
from napari_flyqma.study.results.disc_results import DiscResults

_NAMED = 3


def disc_notes(results: DiscResults) -> list[str]:
    """Return the notes on one disc's file, nuclei, manual labels and annotation."""
    disc = results.disc
    notes = [*filter(None, [disc.problem]), *disc.record.notes, *disc.notes]
    if disc.lost_marks:
        notes.append(f"Manual labels that lie in no nucleus: {disc.lost_marks}. They are kept.")
    if disc.record.given_genotypes:
        notes.append("Its automatic genotypes are those that it was imported with.")
    notes += map(str, results.annotation_notes)
    if results.annotation_notes and _may_need_ring(results):
        notes.append("If the marker is in the cytoplasm or membrane, have it measured in a ring (--ring).")
    return notes


def _may_need_ring(results: DiscResults) -> bool:
    """Tell whether an image's marker shows no clones, and was looked for only in the nuclei."""
    disc = results.disc
    in_nuclei = not (disc.record.table or disc.recipe.measurement.ring)
    return in_nuclei and results.cells["genotype_auto"].nunique() == 1


def study_notes(analysis: Analysis) -> list[str]:
    """Return the notes on the study as a whole: discs left out, the correction, age and the statistics."""
    notes = [*map(str, analysis.correction.notes)]
    if analysis.roles.reporter:
        furrows = {disc.selection.furrow is not None for disc in analysis.included}
        settings = analysis.recipe.comparison
        if len(furrows) > 1 and settings.age == "auto":
            notes.append("Age is the distance from the furrow where one is drawn, and x in the other discs.")
        else:
            notes.append(describe_age(settings, True in furrows))
    states = list_discs(analysis)["state"]
    for state, phrase in (("new", "not analysed yet"), ("excluded", "excluded"), ("failed", "failed")):
        if count := int((states == state).sum()):
            notes.append(f"Left out of the results: {count} of {len(states)} images ({phrase}).")
    if refused := analysis.context.last_run.refused:
        notes.append(f"Left out of the last run, because they could not be read: {refused} of the files.")
    return [*notes, *map(str, analysis.compared.notes)]


def list_discs(analysis: Analysis) -> pd.DataFrame:
    """Return `discs.csv`: a row an image, with its state, number of cells and notes."""
    rows, included, failures = [], analysis.included, analysis.failures
    for name, disc in analysis.discs.items():
        record = disc.record
        rows.append(
            {
                "disc": record.part_of or name,
                "image": name,
                "condition": record.condition or "",
                "state": "failed" if name in failures else "control" if record.control else disc.state,
                "cells": len(disc.measured) if disc in included else 0,
                "notes": " ".join(disc_notes(analysis.results(name)))
                if disc in included
                else failures.get(name, ""),
            }
        )
    return pd.DataFrame(rows)


def all_notes(analysis: Analysis) -> list[str]:
    """Return the discs' notes, each once with the discs that it concerns, and then the study's."""
    concerned: dict[str, list[str]] = {}
    for disc in analysis.included:
        for note in disc_notes(analysis.results(disc.name)):
            concerned.setdefault(note, []).append(disc.name)
    notes = [
        note if len(names) == len(analysis.included) else f"{first_few(names, _NAMED)}: {note}"
        for note, names in concerned.items()
    ]
    return notes + study_notes(analysis)
