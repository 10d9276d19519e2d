"""From each detection's parent to tracks, lineages and generations."""

import numpy as np
import pandas as pd

from napari_flyqma.model.arrays import Integers
from napari_flyqma.model.columns import check_positions, find_column, numbers
from napari_flyqma.model.errors import InputError

#: The parent of a detection that has none, and the track, lineage and generation of a rejected one.
NONE = -1


def read_ids(table: pd.DataFrame) -> Integers:
    """Return the column `id`, which must hold distinct whole numbers other than -1."""
    ids = _whole_numbers(table, "id")
    if (unusable := ids == NONE).any():
        raise InputError(
            f"Column 'id' is empty or -1, which stands for no parent, in row {int(np.argmax(unusable)) + 1}."
        )
    if (repeated := pd.Index(ids).duplicated()).any():
        row = int(np.argmax(repeated))
        raise InputError(
            f"The id {ids[row]} is used again in row {row + 1}. Give each detection an id of its own, "
            "or remove the column 'id'."
        )
    return ids


def parent_rows(table: pd.DataFrame) -> Integers:
    """Find the row of each detection's parent.

    Parameters
    ----------
    table : DataFrame
        N rows with `id`, `t` and `parent` (an `id` in an earlier frame; -1 or empty for none).

    Returns
    -------
    (N,) int
        Row numbers from 0, and -1 for no parent.

    Examples
    --------
    >>> linked = pd.DataFrame({"id": [7, 8, 9], "t": [0, 1, 1], "parent": [-1, 7, 7]})
    >>> parent_rows(linked).tolist()
    [-1, 0, 0]
    """
    check_positions(table, ["t"])
    ids, parents, times = read_ids(table), _whole_numbers(table, "parent"), numbers(table, "t")
    rows: Integers = pd.Index(ids).get_indexer(parents)
    for wrong, cause in (
        ((rows == NONE) & (parents != NONE), "is the id of no detection"),
        ((rows != NONE) & (times[rows] >= times), "is not in an earlier frame"),
    ):
        if wrong.any():
            row = int(np.argmax(wrong))
            raise InputError(f"The parent {parents[row]} in row {row + 1} {cause}.")
    return rows


def number_tracks(table: pd.DataFrame) -> pd.DataFrame:
    """Number the tracks and lineages of linked detections.

    Parameters
    ----------
    table : DataFrame
        Has `id`, `t` and `parent` (an `id` in an earlier frame; -1 or empty for none).

    Returns
    -------
    DataFrame
        The same rows with `track` (one cell, from its birth to its fate), `lineage` (all that descend from
        one founder), both counted from 1 in order of time, and `generation` (0 for a founder). All three
        are -1 where a boolean column `rejected` is true for a detection that has no links.

    Examples
    --------
    >>> linked = pd.DataFrame({"id": [7, 8, 9], "t": [0, 1, 1], "parent": [-1, 7, 7]})
    >>> number_tracks(linked)[["track", "lineage", "generation"]].to_numpy().tolist()
    [[1, 1, 0], [2, 1, 1], [3, 1, 1]]
    """
    parent = parent_rows(table)
    rows = np.arange(len(table))
    children = count_children(parent)
    kept = np.ones(len(table), bool)
    if "rejected" in table and pd.api.types.is_bool_dtype(table["rejected"]):
        kept = ~table["rejected"].to_numpy(bool, na_value=False) | (parent != NONE) | (children > 0)
    founder = parent == NONE
    born = ~founder & (children[parent] > 1)
    track_start, _ = find_roots(np.where(founder | born, NONE, parent), born)
    root, generation = find_roots(parent, born)
    in_time = np.argsort(numbers(table, "t"), kind="stable")

    def numbered(first: Integers) -> Integers:
        number = np.empty(len(table), np.int64)
        number[in_time] = np.cumsum((kept & (first == rows))[in_time])
        return np.where(kept, number[first], NONE)

    return table.assign(
        track=numbered(track_start), lineage=numbered(root), generation=np.where(kept, generation, NONE)
    )


def count_children(parent: Integers) -> Integers:
    """Count the rows that name each row as their parent."""
    return np.bincount(parent[parent != NONE], minlength=len(parent))


def find_roots(parent: Integers, marks: np.typing.ArrayLike) -> tuple[Integers, Integers]:
    """Return each row's root, and the sum of `marks` over the rows on the way there, the root's aside."""
    above = np.where(parent == NONE, np.arange(len(parent)), parent)
    total = np.where(parent == NONE, 0, marks).astype(np.int64)
    while not np.array_equal(further := above[above], above):
        total += total[above]
        above = further
    return above, total


def _whole_numbers(table: pd.DataFrame, name: str) -> Integers:
    """Read a column of ids, with -1 where it is empty."""
    column = table[find_column(table, name)]
    if pd.api.types.is_integer_dtype(column):  # Floats would round ids above 2**53.
        exact: Integers = column.to_numpy(np.int64, na_value=NONE)
        return exact
    values = numbers(table, name)
    values[np.isnan(values)] = NONE
    if (wrong := (values != np.rint(values)) | (np.abs(values) > 2**53)).any():
        row = int(np.argmax(wrong))
        raise InputError(f"Column '{name}' has {values[row]:g} in row {row + 1}; ids are whole numbers.")
    return values.astype(np.int64)
