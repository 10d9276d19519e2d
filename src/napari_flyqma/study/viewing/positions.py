"""Tables whose position columns the user has to name."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from napari_flyqma.io.cell_tables import add_positions
from napari_flyqma.io.tables import TABLE_SUFFIXES, read_table
from napari_flyqma.model.errors import InputError


def position_candidates(file: Path) -> tuple[str, ...]:
    """Return a table's columns of numbers, if choosing x and y among them is all that it needs."""
    if file.suffix.lower() in TABLE_SUFFIXES:
        with suppress(InputError):
            table = read_table(file)
            with suppress(InputError):
                add_positions(table)
                return ()
            if len(names := tuple(map(str, table.select_dtypes("number")))) >= 2:
                add_positions(table, *names[:2])
                return names
    return ()


def doubtful_tables(paths: Sequence[Path]) -> dict[tuple[str, ...], list[Path]]:
    """Group the tables that need a choice by their candidates, so that like ones need one answer."""
    groups: dict[tuple[str, ...], list[Path]] = {}
    for file in paths:
        if names := position_candidates(file):
            groups.setdefault(names, []).append(file)
    return groups
