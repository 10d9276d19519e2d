"""Doubts that belong beside a fold change, for a reader who sees only its row."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import pandas as pd

from napari_flyqma.io.experiment import possible_fields
from napari_flyqma.model.notes import codes

if TYPE_CHECKING:
    from napari_flyqma.study.results.mosaic import ImageResults, Replicate

_GUESSED = "The marker has two levels{}, so which genotypes they are is a guess."
_REPEATED = "Some discs are copies of one another, so p is too small."
_FIELDS = "The names suggest that some discs are fields of one animal. If so, p is too small."


def add_caveats(table: pd.DataFrame, effects: pd.DataFrame, replicates: Sequence[Replicate]) -> pd.DataFrame:
    """Return the comparison with `caveat`: the doubts about the discs that each of its rows rests on."""
    keys = ["reporter", "condition", "genotype_a", "genotype_b"]
    by_name = {replicate.name: replicate for replicate in replicates}
    used: dict[tuple[object, ...], list[Replicate]] = {}
    for disc, *key in effects[["disc", *keys]].to_numpy(object).tolist():
        used.setdefault(tuple(key), []).append(by_name[disc])
    rows = table[keys].to_numpy(object).tolist()
    caveats = [" ".join(_caveats(row[0], used.get(tuple(row), []))) for row in rows]
    return table.assign(caveat=pd.Series(caveats, table.index, str))


def _caveats(reporter: str, replicates: Sequence[Replicate]) -> Iterator[str]:
    doubts = [{doubt for image in one.images for doubt in _doubts(image, reporter)} for one in replicates]
    for doubt in (_GUESSED,):
        if count := sum(doubt in found for found in doubts):
            yield doubt.format("" if count == len(doubts) else f" in {count} of {len(doubts)} discs")
    if len({_fingerprint(one, reporter) for one in replicates}) < len(replicates):
        yield _REPEATED
    if possible_fields(disc.context.images[disc.id] for one in replicates for disc in one.discs):
        yield _FIELDS


def _doubts(image: ImageResults, reporter: str) -> Iterator[str]:
    if "two-levels" in codes(image.annotation_notes):
        yield _GUESSED


def _fingerprint(replicate: Replicate, reporter: str) -> int:
    """The same for two files of one image, such as a microscope's own and its export."""
    return hash(tuple(image.disc.measured[reporter].to_numpy().tobytes() for image in replicate.images))
