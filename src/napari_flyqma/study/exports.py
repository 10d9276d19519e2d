"""The tables and recipe that a study writes beside its own files."""

import shutil
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import pandas as pd

from napari_flyqma.io.export import write_table
from napari_flyqma.io.files import replacing
from napari_flyqma.model.parallel import thread_map
from napari_flyqma.study.recipe_file import write_recipe
from napari_flyqma.study.results.analysis import Analysis
from napari_flyqma.study.results.lineages import lineages_of
from napari_flyqma.study.results.notes import list_discs
from napari_flyqma.study.storage import folders
from napari_flyqma.study.storage.cache import Cache, Slot
from napari_flyqma.study.storage.history import History
from napari_flyqma.study.storage.links import is_tracking
from napari_flyqma.study.storage.store import digest


def tables(analysis: Analysis) -> dict[str, pd.DataFrame]:
    """Return every table by name, the result first."""
    if is_tracking(analysis.context):
        return lineages_of(analysis).tables
    return {
        "comparison": analysis.comparison,
        "conditions": analysis.conditions,
        "effects": analysis.compared.discs,
        "filters": analysis.compared.filters,
        "zones": analysis.compared.zones,
        "coverage": analysis.coverage,
        "bleedthrough": analysis.bleedthrough,
        "discs": list_discs(analysis),
        "clones": analysis.clones,
        "cells": analysis.cells,
    }


def export_tables(history: History, analysis: Analysis) -> None:
    writers = {
        f"{name}.csv": partial(write_table, table=table, workers=analysis.context.workers)
        for name, table in tables(analysis).items()
    }
    export(history, analysis, {**writers, "recipe.toml": partial(write_recipe, recipe=analysis.recipe)})


def export(history: History, analysis: Analysis, writers: Mapping[str, Callable[[Path], object]]) -> None:
    """Write files of `folders.EXPORTS` to the study's folder, and keep the outdated notice true."""
    folder = history.store.path.parent
    history.acquire()
    with history.exporting:
        if analysis.revision != history.current()[1]:
            return  # an edit came first, and these may be older than the files that are there
        try:
            thread_map(
                lambda name: _write_sparing_changes(folder / name, writers[name], analysis.context.cache),
                list(writers)[::-1],  # the largest come last, and should start first
                analysis.context.workers,
            )
        finally:
            with history.guard:
                if analysis.revision != history.current()[1]:
                    folders.mark_outdated(folder)
        with history.guard:
            if analysis.revision == history.current()[1]:
                folders.clear_outdated(folder, writers)


def _write_sparing_changes(path: Path, write: Callable[[Path], object], cache: Cache) -> None:
    """Write a file. If someone has changed the one that we wrote before, keep theirs beside it."""
    written = Slot(f"written/{path.name}", "", str)
    if (ours := cache.find(written)) and path.is_file() and (found := digest(path.read_bytes())) != ours:
        with replacing(path.with_stem(f"{path.stem} (your version {found[:6]})")) as temporary:
            shutil.copyfile(path, temporary)
    write(path)
    cache.put(written, digest(path.read_bytes()))


def has_outdated_tables(folder: Path) -> bool:
    return not {"cells.csv", "detections.csv"}.isdisjoint(folders.list_outdated(folder))
