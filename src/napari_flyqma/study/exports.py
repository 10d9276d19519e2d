"""The tables and recipe that a study writes beside its own files."""

import shutil
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from napari_flyqma.io.export import write_table
from napari_flyqma.io.files import replacing
from napari_flyqma.model.parallel import thread_map
from napari_flyqma.study.recipe_file import write_recipe
from napari_flyqma.study.results.base import Results
from napari_flyqma.study.storage import folders
from napari_flyqma.study.storage.cache import Cache, Slot
from napari_flyqma.study.storage.history import History
from napari_flyqma.study.storage.store import digest


def export_tables(history: History, results: Results) -> None:
    writers = {
        f"{name}.csv": partial(write_table, table=table, workers=results.context.workers)
        for name, table in results.tables.items()
    }
    export(history, results, {**writers, "recipe.toml": partial(write_recipe, recipe=results.recipe)})


def export(history: History, results: Results, writers: Mapping[str, Callable[[Path], object]]) -> None:
    """Write files of `folders.exported_files` to the study's folder, and keep the outdated notice true."""
    folder = history.store.path.parent
    history.acquire()
    with history.exporting:
        if results.revision != history.current()[1]:
            return  # an edit came first, and these may be older than the files that are there
        try:
            thread_map(
                lambda name: _write_sparing_changes(folder / name, writers[name], results.context.cache),
                list(writers)[::-1],  # the largest come last, and should start first
                results.context.workers,
            )
        finally:
            with history.guard:
                if results.revision != history.current()[1]:
                    folders.mark_outdated(folder)
        with history.guard:
            if results.revision == history.current()[1]:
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
