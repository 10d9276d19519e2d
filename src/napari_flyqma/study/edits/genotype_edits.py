"""Edits to what a user says of single cells."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from napari_flyqma.model.errors import InputError
from napari_flyqma.model.schemes import Scheme
from napari_flyqma.study.discs.disc import Cell, Disc
from napari_flyqma.study.results.mosaic import MosaicResults
from napari_flyqma.study.storage.history import Draft
from napari_flyqma.study.storage.records import Mark


def mark_cells(draft: Draft, disc: Disc, cells: Sequence[Cell], revision: int, **changes: Any) -> None:
    """Change fields of the marks on some cells. A mark that says nothing is removed."""
    cells = list(dict.fromkeys((int(t), int(label)) for t, label in cells))
    rows = disc.rows(cells)
    if (rows < 0).any():
        raise InputError(f"{disc.name} has no nucleus {cells[int(rows.argmin())][1]}.")
    updates: dict[str, Mark | None] = {}
    changed = set()
    for cell, anchor in zip(cells, disc.anchors(disc.measured.iloc[rows]), strict=True):
        before = disc.marked.get(cell, Mark())
        if any(getattr(before, field) != value for field, value in changes.items()):
            after = before.model_copy(update={**changes, "revision": revision})
            updates[anchor] = after if after.genotype is not None or after.excluded else None
            changed.add(cell)
    superseded = {anchor: None for anchor, (cell, _) in disc.marks.items() if cell in changed}
    draft.put(f"marks/{disc.id}", superseded | updates)


def give_marks(draft: Draft, disc: Disc, given: bool) -> None:
    """Hand the disc's manual genotypes to the annotator as evidence, or take them back."""
    updates = {
        anchor: mark.model_copy(update={"given": given})
        for anchor, (_, mark) in disc.marks.items()
        if mark.genotype is not None
    }
    draft.put(f"marks/{disc.id}", updates)


def check_genotype(genotype: object, scheme: Scheme) -> int | None:
    if genotype is None:
        return None
    if genotype not in scheme.genotypes:
        known = ", ".join(f"{number} ({scheme.label(number)})" for number in scheme.genotypes)
        raise InputError(f"{genotype!r} is no genotype of the scheme {scheme.name}, which has {known}.")
    return scheme.genotypes.index(genotype)  # type: ignore[arg-type]


def find_rows(results: MosaicResults, rows: Hashable | Iterable[Hashable]) -> dict[str, list[Cell]]:
    """Turn index labels of the study's cell table, or a mask over it, into each disc's (t, label)."""
    discs = [image.disc for image in results.images]
    starts = np.cumsum([0, *(len(disc.measured) for disc in discs)])
    wanted = np.array(list(rows) if isinstance(rows, Iterable) else [rows])
    if wanted.dtype == bool and len(wanted) == starts[-1]:
        wanted = np.flatnonzero(wanted)
    if len(wanted) and (wanted.dtype.kind not in "iu" or wanted.min() < 0 or wanted.max() >= starts[-1]):
        raise InputError(f"Rows are index labels of the study's cells, which run from 0 to {starts[-1] - 1}.")
    owners = np.searchsorted(starts, wanted, side="right") - 1
    found = {}
    for owner in np.unique(owners):
        chosen = discs[owner].measured.iloc[wanted[owners == owner] - starts[owner]]
        found[discs[owner].name] = list(zip(chosen["t"], chosen["label"], strict=True))
    return found
